"""What to try next, ranked by the most cycles that it could save.

A kernel's author can change only the kernel, so only the author of a finished program is told how to schedule it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tickpack.vliw.report import stalls
from tickpack.vliw.report.bounds import CRITICAL_PATH, POOLED, find_bounds
from tickpack.vliw.report.dataflow import Dataflow
from tickpack.vliw.report.phases import DRAIN, RAMP_UP, STEADY_STATE, Phase
from tickpack.vliw.report.remarks import CostedRemark
from tickpack.vliw.report.sources import Source
from tickpack.vliw.report.summary import Summary
from tickpack.vliw.report.trace import Trace
from tickpack.vliw.sim.table import Integers

_NAMED_SOURCES = 3
_NEARLY = 0.97
_WITHIN_TUNING = 0.05  # of the cycles: `tune` seldom gains more

_KERNEL_RELIEF = {
    POOLED: "Do less arithmetic: compute shared terms once, or look results up in a small table",
    "alu": "Work on arrays whose last axis is long and has step 1, so that the arithmetic is done in vectors",
    "valu": "Multiply less",
    "load": "Load less: a gather takes a slot a word and a slice one a vector, so use slices, or compute instead",
    "store": "Store less: a scatter takes a slot a word and a slice one a vector",
    "flow": "Choose less: each where, minimum and maximum is a select, and so is each word of a table in scratch",
    CRITICAL_PATH: "Shorten the critical chain, or give the machine more independent elements to work on",
}
_PROGRAM_RELIEF = _KERNEL_RELIEF | {
    POOLED: "Do less arithmetic: fold constants, use multiply_add, or turn arithmetic into selects or table look-ups",
    "alu": "Do the scalar arithmetic in vectors",
    "valu": "Do some multiply_adds as a multiply and an add, which the alu can share",
    "flow": "Select and jump less: choose with masks or arithmetic, or unroll loops",
}
_PHASE_REMEDIES = {
    RAMP_UP: "Shorten the ramp-up: set up less before the first elements start",
    DRAIN: "Shorten the drain: let the last elements finish together, and store each as it is done",
}
_STALL_REMEDIES = {
    stalls.ORDER: "issue work as soon as it is ready",
    stalls.SCRATCH: "reuse scratch words less eagerly, or keep fewer values live",
    stalls.JUMP: "unroll or software-pipeline the loop",
    stalls.FINISHED: "spread this engine's work over the whole run",
}


@dataclass(frozen=True)
class Advice:
    saves: int
    """At most, and if nothing else changes. Savings overlap, so they do not add up."""
    text: str


def advise(
    trace: Trace,
    dataflow: Dataflow,
    summary: Summary,
    phases: list[Phase],
    empty_slots: list[stalls.EmptySlots],
    source_work: dict[Source, Integers],
    remarks: list[CostedRemark],
) -> list[Advice]:
    if trace.table.program.origins is None:
        advice = [
            *_on_the_limit(summary, _PROGRAM_RELIEF),
            *_on_the_schedule(trace, summary, phases, empty_slots),
            *_on_unread_results(trace, dataflow, summary),
        ]
    else:
        advice = [
            *_on_remarks(remarks),
            *_on_the_limit(summary, _KERNEL_RELIEF),
            *_on_waiting(summary),
            *_on_lines(trace, dataflow, summary, source_work),
        ]
    return sorted((item for item in advice if item.saves > 0), key=lambda item: -item.saves)


def _on_remarks(remarks: list[CostedRemark]) -> Iterator[Advice]:
    """Each piece of advice once, with the lines that it is for."""
    for text in dict.fromkeys(each.remark.advice for each in remarks if each.remark.advice):
        alike = [each for each in remarks if each.remark.advice == text]
        lines = list(dict.fromkeys(each.label for each in alike))[:_NAMED_SOURCES]
        yield Advice(max(each.cycles for each in alike), f"{', '.join(lines)}: {text}")


def _on_the_limit(summary: Summary, relief: dict[str, str]) -> Iterator[Advice]:
    """Limits that nearly tie must be eased together; the next one below them caps the gain."""
    bounds = [bound for bound in summary.bounds if bound.limit not in ("alu", "valu") or bound.limit == summary.limit]
    binding = [bound.limit for bound in bounds if bound.cycles >= _NEARLY * summary.bound]
    if len(binding) < len(bounds):
        after = bounds[len(binding)]
        tie = f"Ease {' and '.join(binding)} together. " if len(binding) > 1 else ""
        remedies = " ".join(f"{relief[limit]}." for limit in binding)
        yield Advice(
            summary.bound - after.cycles, f"{tie}{remedies} The next limit is {after.limit}, at {after.cycles:,}."
        )


def _on_waiting(summary: Summary) -> Iterator[Advice]:
    within_tuning = min(summary.gap, round(_WITHIN_TUNING * summary.cycles))
    yield Advice(within_tuning, "Search for a tighter schedule: run tickpack vliw tune on this kernel.")
    if summary.gap > within_tuning:
        yield Advice(summary.gap, "Give the engines more to overlap: put more independent elements in each statement.")


def _on_the_schedule(
    trace: Trace, summary: Summary, phases: list[Phase], empty_slots: list[stalls.EmptySlots]
) -> Iterator[Advice]:
    if summary.limit == CRITICAL_PATH:
        yield Advice(summary.gap, "Issue each operation of the critical chain as soon as it is ready.")
        return
    for phase in phases:
        saves = min(summary.gap, round(phase.lost))
        if phase.name != STEADY_STATE:
            yield Advice(saves, f"{_PHASE_REMEDIES[phase.name]}.")
        elif empty_slots:
            worst = max(empty_slots, key=lambda empty: (empty.reason != stalls.FINISHED, empty.cycles))
            remedy = _STALL_REMEDIES.get(worst.reason, "interleave more independent work")
            yield Advice(saves, f"Fill the steady state: {remedy}. Most often on {worst.engine}: {worst.reason}.")
    unsplit = -(-summary.slots["valu"] // trace.machine.slots["valu"])
    yield Advice(unsplit - summary.bound, f"Split vector operations onto the alu: valu alone needs {unsplit:,} cycles.")


def _saving(trace: Trace, dataflow: Dataflow, summary: Summary, work: Integers) -> int:
    """How far the bound would fall without this work."""
    return summary.bound - find_bounds(trace.machine, trace.work(trace.runs) - work, dataflow.critical_path)[0].cycles


def _on_lines(
    trace: Trace, dataflow: Dataflow, summary: Summary, source_work: dict[Source, Integers]
) -> Iterator[Advice]:
    lines = {source: work for source, work in source_work.items() if not source.overhead}
    savings = {source: _saving(trace, dataflow, summary, work) for source, work in lines.items()}
    for source in sorted(savings, key=lambda source: -savings[source])[:_NAMED_SOURCES]:
        yield Advice(savings[source], f"Make {source.label} cheaper: {source.text}")


def _on_unread_results(trace: Trace, dataflow: Dataflow, summary: Summary) -> Iterator[Advice]:
    if dataflow.detailed_cycles == trace.cycles:
        rows = dataflow.issues.row
        unread = rows[trace.table.writes[rows] & (np.bincount(dataflow.producers, minlength=len(rows)) == 0)]
        saves = _saving(trace, dataflow, summary, trace.work(np.bincount(unread, minlength=len(trace.runs))))
        yield Advice(saves, f"Remove the {len(unread):,} operations whose results are never read.")
