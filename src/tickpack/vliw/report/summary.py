"""A run in a few numbers: its cycles, each engine's work, and the bounds."""

from collections.abc import Mapping
from dataclasses import dataclass

from numpy.typing import ArrayLike

from tickpack.vliw.ir.graph import Graph
from tickpack.vliw.machine import Program
from tickpack.vliw.report.as_written import Place, Work, source_cycles, work_on
from tickpack.vliw.report.bounds import Bound, find_bounds
from tickpack.vliw.report.dataflow import Dataflow, follow
from tickpack.vliw.report.trace import Trace, engine_use, record, slots_by_engine

_LARGE_RATIO = 1.5
_START_AND_END = 50  # cycles that even the least work may take, to load its operands and store its results


@dataclass(frozen=True)
class Summary:
    cycles: int
    bound: int
    """The greatest of `bounds`."""
    gap: int
    limit: str
    """The name of that bound."""
    bounds: list[Bound]
    slots: dict[str, int]
    """Executed slots by engine."""
    use: dict[str, float]
    """The share of each engine's slots that were filled."""
    source_cycles: int | None = None
    """About what the work would take as the kernel's source wrote it, if there is a source."""

    @classmethod
    def of(cls, trace: Trace, dataflow: Dataflow, written: Mapping[Place, Work]) -> "Summary":
        work = trace.work(trace.runs)
        bounds, slots = find_bounds(trace.machine, work, dataflow.critical_path), slots_by_engine(work)
        use = engine_use(trace.machine, slots, trace.cycles)
        bound, limit = bounds[0].cycles, bounds[0].limit
        as_written = source_cycles(written, trace.machine) if written else None
        return cls(trace.cycles, bound, trace.cycles - bound, limit, bounds, slots, use, as_written)

    def verdict(self) -> str:
        """A program can be at its own bound and still do far too much, so a large gap to the source comes first."""
        written = self.source_cycles
        if not written:
            return self._against_bound()
        if self.cycles < _LARGE_RATIO * written + _START_AND_END:
            return f"{self._against_bound()} As written, the work would take about {written:,}."
        ratio = self.cycles / written
        return (
            f"{self.cycles:,} cycles: {ratio:,.1f} times the {written:,} that the work as written needs. "
            f"The compiled operations need at least {self.bound:,}. The limit is {self.limit}."
        )

    def _against_bound(self) -> str:
        if not self.gap:
            return f"{self.cycles:,} cycles, which is the lower bound. The limit is {self.limit}."
        share = f" ({self.gap / self.bound:.1%})" if self.bound else ""
        return (
            f"{self.cycles:,} cycles: {self.gap:,}{share} above the lower bound of {self.bound:,}. "
            f"The limit is {self.limit}."
        )


def summarise(program: Program, memory: ArrayLike, source: Graph | None = None) -> Summary:
    """Run `program` once. This is the cheap part of a profile. `source` is the kernel's traced graph."""
    trace = record(program, memory)
    return Summary.of(trace, follow(trace, detailed=False), work_on(source, memory))
