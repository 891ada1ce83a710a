"""The optimisation ladder: the compiler's passes turned on a rung at a time."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from tickpack.common.pages import PALETTE, inline_svg, new_figure, render_page
from tickpack.vliw.kernel import Kernel
from tickpack.vliw.machine import DEFAULT_MACHINE, Machine
from tickpack.vliw.options import Options
from tickpack.vliw.passes import PASSES, RUNGS
from tickpack.vliw.report.layout import Table, bar, document
from tickpack.vliw.report.measure import Measurement, Report, Variant, measure_all

BASELINE = "scalar baseline"
HAND_LAID_BASELINE = "one slot a bundle"  # its vectors are its author's, so it cannot be made scalar
TUNED = "tuning record"
_NEEDED_AT_ANY_SIZE = ("roll",)  # it saves code, not cycles, and a large shape has no baseline without it


@dataclass(frozen=True)
class Rung:
    name: str
    passes: list[str]
    """Those that it turns on."""
    measured: Measurement
    gained: int | None
    """Cycles saved since the last rung that could be measured."""
    speedup: float | None
    """Over the first rung that could be measured."""


@dataclass(frozen=True)
class Ladder:
    rungs: list[Rung]

    @property
    def measurements(self) -> list[Measurement]:
        return [rung.measured for rung in self.rungs]

    def verdict(self) -> str:
        measured = [rung for rung in self.rungs if rung.measured.verified]
        if len(measured) < 2:
            return "Too few rungs could be built and verified to compare."
        first, last = measured[0], measured[-1]
        return (
            f"From {first.measured.cycles:,} cycles ({first.name}) to {last.measured.cycles:,}: "
            f"{last.speedup or 1:,.1f} times as fast. {len(measured)} of {len(self.rungs)} rungs built and verified."
            f"{last.measured.caveat}"
        )

    def tables(self) -> list[Table]:
        rows = [
            [
                rung.name,
                "" if rung.gained is None else f"{rung.gained:,}",
                "" if rung.speedup is None else f"{rung.speedup:,.1f}x",
                *rung.measured.cells(),
            ]
            for rung in self.rungs
        ]
        summaries = {each.name: each.summary for each in PASSES}
        passes = [
            ["" if index else rung.name, name, summaries[name]]
            for rung in self.rungs
            for index, name in enumerate(rung.passes)
        ]
        return [
            Table("Rungs", ["rung", ">gained", ">speed-up", ">cycles", ">bound", "limit"], rows),
            Table("What each rung turns on", ["rung", "pass", ""], passes, "--disable PASS switches one off alone."),
        ]

    def text(self, title: str) -> str:
        cycles = {rung.name: rung.measured.cycles for rung in self.rungs if rung.measured.cycles}
        lengths = {name: 1 + math.log2(count / min(cycles.values())) for name, count in cycles.items()}
        bars = [[name, f"{bar(lengths[name] / max(lengths.values()))} {count:,}"] for name, count in cycles.items()]
        figures, passes = self.tables()
        return document(
            f"{self.verdict()}\n{title}", [figures, Table("Cycles, on a log scale", ["", ""], bars), passes]
        )

    def page(self, title: str) -> str:
        figure = new_figure(height=1 + 0.4 * len(self.rungs))
        axes = figure.subplots()
        drawn = [rung for rung in self.rungs if rung.measured.cycles]
        names, cycles = [rung.name for rung in drawn], [rung.measured.cycles or 0 for rung in drawn]
        labels = [
            f"{count:,}" + (f"  ({-rung.gained:+,})" if rung.gained else "")
            for rung, count in zip(drawn, cycles, strict=True)
        ]
        axes.bar_label(axes.barh(names, cycles, color=PALETTE[0], log=True), labels, padding=4)
        axes.plot([rung.measured.bound or 1 for rung in drawn], names, "|", color=PALETTE[1], ms=18, mew=3)
        axes.set(xlabel="cycles, on a log scale", xmargin=0.3)
        axes.invert_yaxis()
        context = {"title": title, "verdict": self.verdict(), "charts": [inline_svg(figure)], "tables": self.tables()}
        return render_page(__package__, "chart.html", key="An orange mark is the rung's lower bound.", **context)

    def to_dict(self) -> dict[str, Any]:
        rungs = [asdict(rung) for rung in self.rungs]
        return {"rungs": [{**rung.pop("measured"), **rung} for rung in rungs]}


def climb(
    kernel: Kernel,
    shape: Mapping[str, Any],
    machine: Machine = DEFAULT_MACHINE,
    disabled: frozenset[str] = frozenset(),
    records: bool = True,
    jobs: int = -1,
    report: Report = lambda done, total: None,
) -> Ladder:
    """`disabled` passes stay off on every rung. A stored tuning record that gains adds one more rung at the top."""
    baseline = HAND_LAID_BASELINE if kernel.hand_laid_out else BASELINE
    additions: dict[str, list[str]] = {name: [] for name in (baseline, *RUNGS)}
    for each in PASSES:
        if each.name not in disabled:
            additions[baseline if each.name in _NEEDED_AT_ANY_SIZE else each.rung].append(each.name)
    off, variants = disabled | {each.name for each in PASSES}, []
    for names in additions.values():
        off = off.difference(names)
        variants.append(Variant(machine, Options(disabled=off)))
    variants.append(Variant(machine, Options(disabled=off), records and any(kernel.record_key(shape, machine).paths())))
    *measurements, tuned = measure_all(kernel, shape, variants, jobs, report)
    if tuned != measurements[-1]:
        additions[TUNED] = []
        measurements.append(tuned)
    rungs = []
    earlier: list[int] = []
    for (name, names), measured in zip(additions.items(), measurements, strict=True):
        gained = speedup = None
        if measured.cycles:
            gained = earlier[-1] - measured.cycles if earlier else None
            earlier.append(measured.cycles)
            speedup = earlier[0] / measured.cycles
        rungs.append(Rung(name, names, measured, gained, speedup))
    return Ladder(rungs)
