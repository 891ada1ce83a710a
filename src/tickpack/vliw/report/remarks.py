"""Remarks by source line: where a program does far more than its line asks for, and what the passes said."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.remarks import Remark
from tickpack.vliw.report.as_written import Place, Work, source_cycles
from tickpack.vliw.report.bounds import POOLED, resources
from tickpack.vliw.report.sources import Attribution
from tickpack.vliw.report.trace import Trace
from tickpack.vliw.sim.table import KINDS, Integers

_NOTABLE = 0.05  # of the run's cycles, for one line
_FEWER_LIVE = "Keep fewer values live at once: use each soon after making it, or carry less state through a repeat."


class CostedRemark(NamedTuple):
    remark: Remark
    cycles: int
    """About what it costs, on the engine that it loads most."""

    @property
    def label(self) -> str:
        return f"{Path(self.remark.file).name}:{self.remark.line}"


def find_remarks(
    trace: Trace, attribution: Attribution, written: Mapping[Place, Work], from_passes: Iterable[Remark]
) -> list[CostedRemark]:
    """The dearest first."""
    done = _work_by_line(trace, attribution)
    excess = max(trace.cycles - source_cycles(written, trace.machine), 0)
    found = [
        CostedRemark(Remark(*place, kind, text, advice), round(cycles))
        for place, by_overhead in done.items()
        for kind, cycles, text, advice in _Line(trace, by_overhead, written.get(place, Work())).findings()
        if cycles >= _NOTABLE * trace.cycles
    ]
    for remark in from_passes:
        own = _cycles(trace, sum(done.get(remark[:2], {}).values(), _nothing()))
        found.append(CostedRemark(remark, excess if remark.kind == "serial" else min(round(own), excess)))
    return sorted(found, key=lambda each: -each.cycles)


def _nothing() -> Integers:
    return np.zeros(len(KINDS), dtype=np.int64)


def _work_by_line(trace: Trace, attribution: Attribution) -> dict[Place, dict[str, Integers]]:
    """The issues of each kind of instruction that serve a line, by kind of overhead; its own work is under ''."""
    sources, work = attribution.sources, defaultdict[Place, dict[str, Integers]](lambda: defaultdict(_nothing))
    keys, row_key = np.unique(attribution.line * len(sources) + attribution.charged, return_inverse=True)
    issues = np.zeros((len(keys), len(KINDS)), dtype=np.int64)
    np.add.at(issues, (row_key, trace.table.kind), trace.runs)
    for key, counts in zip(keys.tolist(), issues, strict=True):
        line, charged = (sources[number] for number in divmod(key, len(sources)))
        work[line.file, line.line][charged.overhead] += counts
    return work


def _cycles(trace: Trace, work: Integers) -> float:
    return max(resource.cycles(work) for resource in resources(trace.machine))


def _issues(work: Integers, *names: str) -> int:
    return sum(int(count) for kind, count in zip(KINDS, work, strict=True) if kind.operation in names)


class _Line(NamedTuple):
    trace: Trace
    done: dict[str, Integers]
    written: Work

    def findings(self) -> Iterator[tuple[str, float, str, str]]:
        """Each one's kind, cycles, text and advice."""
        machine, own, written = self.trace.machine, self.done[""], self.written
        selects = _issues(own, "vselect") + (_issues(own, "select") - written.selects) / machine.lanes
        in_vain = selects / machine.slots["flow"] - written.gathered / machine.slots["load"]
        if written.gathered and in_vain > 0:
            each = selects * machine.lanes / written.gathered
            advice = "Write the table to a buffer, and index the buffer."
            yield "selects", in_vain, f"This lookup became {each:,.0f} selects for each vector.", advice

        spills = self.done["spill"]
        stored, loaded = _issues(spills, "store", "vstore"), _issues(spills, "load", "vload")
        text = f"Scratch was full here, so values were spilled: {stored:,} stores and {loaded:,} loads."
        yield "spill", _cycles(self.trace, spills), text, _FEWER_LIVE

        again = self.done["recompute"]
        text = f"This was dropped from scratch and made again: {again.sum():,} operations."
        yield "recompute", _cycles(self.trace, again), text, _FEWER_LIVE

        copies = self.done["copy"]
        text = f"Its operands do not lie side by side, so {copies.sum():,} operations only move words into vectors."
        yield (
            "copy",
            _cycles(self.trace, copies),
            text,
            "Lay the data out so that the last axis is long and has step 1.",
        )

        pooled = next(resource for resource in resources(machine) if resource.name == POOLED)
        times = float(own @ pooled.weights) / max(written.arithmetic + 2 * written.selects + written.gathered, 1)
        if written.arithmetic and not written.gathered and times >= 3:
            text = f"Repeated or part-filled vectors take {times:,.0f} times the arithmetic that this asks for."
            advice = "Work on longer arrays, and write a value that several statements read to a buffer first."
            yield "repeated", pooled.cycles(own) * (1 - 1 / times), text, advice
