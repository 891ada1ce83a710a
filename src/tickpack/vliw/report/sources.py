"""Charges a run's work to the lines of the kernel, with the compiler's own overhead apart."""

import linecache
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from tickpack.vliw.machine import Machine, Origin
from tickpack.vliw.machine.instructions import DEBUG
from tickpack.vliw.report.bounds import POOLED, resources
from tickpack.vliw.report.dataflow import Dataflow
from tickpack.vliw.report.trace import Trace, slots_by_engine
from tickpack.vliw.sim.table import KINDS, Integers

COST_RESOURCES = (POOLED, "load", "store", "flow")


@dataclass(frozen=True)
class Source:
    """A line of the kernel or, if `overhead` names one, a kind of work that the compiler added."""

    file: str = ""
    line: int = 0
    text: str = ""
    overhead: str = ""

    @property
    def label(self) -> str:
        if self.overhead:
            return f"overhead: {self.overhead}"
        return f"{Path(self.file).name}:{self.line}" if self.file else ""


@dataclass(frozen=True, eq=False)
class Attribution:
    """For each row, indices into `sources` and its group. Rows of overhead have a line too, which they serve."""

    sources: list[Source]
    charged: Integers
    line: Integers
    group: Integers


@dataclass(frozen=True)
class Cost:
    source: Source
    cycles: dict[str, float]
    """Its work on each resource, as cycles of that resource."""
    slots: dict[str, int]


@dataclass(frozen=True)
class Link:
    """Consecutive operations of the critical chain that have one source."""

    source: Source
    operations: list[str]
    first_cycle: int
    last_cycle: int
    waited: int
    """The cycles that they spent ready but not issued."""


def attribute(trace: Trace) -> Attribution:
    program = trace.table.program
    if program.origins is None:
        nothing = np.zeros(len(trace.table.kind), dtype=np.int64)
        return Attribution([Source()], nothing, nothing, nothing - 1)
    distinct: dict[Origin, int] = {}
    by_row = [
        distinct.setdefault(origin, len(distinct))
        for bundle, origins in zip(program.bundles, program.origins, strict=True)
        for engine, slots in bundle.items()
        if slots and engine != DEBUG
        for origin in origins[engine]
    ]
    numbers: dict[Source, int] = {}
    facts = np.zeros((len(distinct), 3), dtype=np.int64)
    for row, origin in zip(facts, distinct, strict=True):
        line = Source(origin.file, origin.line, linecache.getline(origin.file, origin.line).strip())
        charged = Source(overhead=origin.overhead) if origin.overhead else line
        row[:] = numbers.setdefault(charged, len(numbers)), numbers.setdefault(line, len(numbers)), origin.group
    return Attribution(list(numbers), *facts[by_row].T)


def work_by_source(trace: Trace, attribution: Attribution) -> dict[Source, Integers]:
    """The issues of each kind of instruction, for each known source that has any."""
    work = np.zeros((len(attribution.sources), len(KINDS)), dtype=np.int64)
    np.add.at(work, (attribution.charged, trace.table.kind), trace.runs)
    return {source: row for source, row in zip(attribution.sources, work, strict=True) if source.label and row.any()}


def rank_costs(work: dict[Source, Integers], machine: Machine) -> list[Cost]:
    charged = [resource for resource in resources(machine) if resource.name in COST_RESOURCES]
    costs = [
        Cost(source, {resource.name: resource.cycles(row) for resource in charged}, slots_by_engine(row))
        for source, row in work.items()
    ]
    return sorted(costs, key=lambda cost: -max(cost.cycles.values()))


def critical_chain(trace: Trace, dataflow: Dataflow, attribution: Attribution) -> list[Link]:
    issues, chain = dataflow.issues, np.array(dataflow.chain, dtype=np.int64)
    rows, cycles = issues.row[chain], issues.cycle[chain]
    steps = zip(
        attribution.charged[rows].tolist(),
        trace.table.kind[rows].tolist(),
        cycles.tolist(),
        (cycles - issues.ready[chain]).tolist(),
        strict=True,
    )
    links = []
    for source, members in groupby(steps, key=lambda step: step[0]):
        _, kinds, issued, waits = zip(*members, strict=True)
        operations = [KINDS[kind].operation for kind in kinds]
        links.append(Link(attribution.sources[source], operations, issued[0], issued[-1], sum(waits)))
    return links
