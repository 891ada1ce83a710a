"""The one profile of a run, which every view shows."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from tickpack.vliw.check.differential import CycleRange
from tickpack.vliw.machine import Program
from tickpack.vliw.report.advice import Advice, advise
from tickpack.vliw.report.as_written import work_on
from tickpack.vliw.report.bounds import busiest
from tickpack.vliw.report.dataflow import Dataflow, follow
from tickpack.vliw.report.footprint import Footprint, measure_footprint
from tickpack.vliw.report.phases import Phase, find_phases
from tickpack.vliw.report.remarks import CostedRemark, find_remarks
from tickpack.vliw.report.sources import Attribution, Cost, Link, attribute, critical_chain, rank_costs, work_by_source
from tickpack.vliw.report.stalls import EmptySlots, explain_empty_slots
from tickpack.vliw.report.summary import Summary
from tickpack.vliw.report.trace import Trace, record
from tickpack.vliw.sim.table import KINDS

if TYPE_CHECKING:
    from tickpack.vliw.pipeline import Build

MAX_PROFILED_CYCLES = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    name: str
    summary: Summary
    busiest: str
    """The resource whose lost cycles and empty slots are counted."""
    phases: list[Phase]
    footprint: Footprint
    lines: list[Cost]
    overhead: list[Cost]
    critical_chain: list[Link]
    empty_slots: list[EmptySlots]
    remarks: list[CostedRemark]
    advice: list[Advice]
    trace: Trace
    dataflow: Dataflow
    attribution: Attribution
    cycle_range: CycleRange | None = None
    """Over several inputs, if the cycles depend on the data."""

    @property
    def operations(self) -> dict[str, int]:
        """How often each instruction issued."""
        counts = zip(KINDS, self.trace.work(self.trace.runs).tolist(), strict=True)
        return {f"{kind.engine} {kind.operation}": count for kind, count in counts if count}

    @property
    def caveat(self) -> str:
        """Says so, if other inputs take other times, or if the run was too long to keep every dependence."""
        caveats = [f"The cycles {self.cycle_range}. This profile is of one."] if self.cycle_range else []
        if self.dataflow.detailed_cycles < self.trace.cycles:
            caveats.append(
                "The critical chain, the empty slots and each operation's dependences cover the first "
                f"{self.dataflow.detailed_cycles:,} cycles; everything else covers the whole run."
            )
        return " ".join(caveats)

    def to_dict(self) -> dict[str, Any]:
        listed = ("phases", "lines", "overhead", "critical_chain", "empty_slots", "advice")
        return {
            "name": self.name,
            **asdict(self.summary),
            "cycle_range": self.cycle_range and asdict(self.cycle_range),
            "machine": {"name": self.trace.machine.name, **self.trace.machine.settings()},
            "bundles": len(self.trace.table.program),
            "operations": self.operations,
            "busiest": self.busiest,
            "detailed_cycles": self.dataflow.detailed_cycles,
            **asdict(self.footprint),
            "remarks": [each.remark._asdict() | {"cycles": each.cycles} for each in self.remarks],
            **{key: [asdict(item) for item in getattr(self, key)] for key in listed},
        }

    def __repr__(self) -> str:
        return f"<Profile of {self.name}: {self.summary.verdict()}>"


def profile(program: Program, memory: ArrayLike, name: str = "program", build: Build | None = None) -> Profile:
    """Run `program` once on `memory`, and find where its cycles went. With its `build`, also hold it to its source."""
    written = work_on(build.graphs.get("trace") if build else None, memory)
    trace = record(program, memory, MAX_PROFILED_CYCLES)
    dataflow, attribution = follow(trace), attribute(trace)
    summary = Summary.of(trace, dataflow, written)
    resource = busiest(trace.machine, trace.work(trace.runs))
    phases = find_phases(trace, resource)
    empty_slots = [empty for engine in resource.engines for empty in explain_empty_slots(trace, dataflow, engine)]
    source_work = work_by_source(trace, attribution)
    costs = rank_costs(source_work, trace.machine)
    remarks = find_remarks(trace, attribution, written, build.remarks) if build else []
    return Profile(
        name,
        summary,
        resource.name,
        phases,
        measure_footprint(trace, dataflow),
        [cost for cost in costs if not cost.source.overhead],
        [cost for cost in costs if cost.source.overhead],
        critical_chain(trace, dataflow, attribution),
        empty_slots,
        remarks,
        advise(trace, dataflow, summary, phases, empty_slots, source_work, remarks),
        trace,
        dataflow,
        attribution,
    )
