"""Sweeps of machine settings as small charts on one scale.

A sweep's first setting runs along the axis, its second has a line for each value, and any others have a chart for each.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from markupsafe import Markup

from tickpack.common.pages import NARROW, PALETTE, inline_svg, new_figure
from tickpack.vliw.report.measure import Measurement

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KEY = (
    "The star is the base machine, and the dotted line its cycles. A dashed line is the lower bound. "
    "A cross marks a machine with no verified build."
)
_MOST_LINES = 6
_MOST_TICKS = 9
_CHARACTERS_ACROSS = 30


class Result(NamedTuple):
    settings: dict[str, int]
    measured: Measurement


def sweep_charts(sweeps: Sequence[list[Result]], base: Result) -> list[Markup]:
    most = max(result.measured.cycles or 1 for sweep in [[base], *sweeps] for result in sweep)
    return [_chart(lines, base, most) for sweep in sweeps for lines in _split(sweep)]


def _split(sweep: list[Result]) -> Iterator[list[list[Result]]]:
    """The lines of each chart."""
    charts: dict[tuple[int, ...], dict[tuple[int, ...], list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in sweep:
        values = tuple(result.settings.values())
        charts[values[2:]][values[1:2]].append(result)
    for chart in charts.values():
        lines = list(chart.values())
        yield from (lines[first : first + _MOST_LINES] for first in range(0, len(lines), _MOST_LINES))


def _chart(lines: list[list[Result]], base: Result, most: int) -> Markup:
    first = lines[0][0].settings
    across, *others = first
    figure = new_figure(NARROW, 2.8 + 0.6 * bool(others) + 0.2 * len(others[1:]))
    axes = figure.subplots()
    values = sorted({result.settings[across] for result in (base, *lines[0]) if across in result.settings})
    # Later lines have smaller dots, so that those which coincide all show.
    for line, colour, size in zip(lines, PALETTE, range(2 + 2 * len(lines), 2, -2), strict=False):
        places = [values.index(result.settings[across]) for result in line]
        label = str(line[0].settings[others[0]]) if others else None
        axes.plot(places, [each.cycles or math.nan for _, each in line], "o-", color=colour, ms=size, label=label)
        axes.plot(places, [each.bound or math.nan for _, each in line], "--", color=colour, linewidth=1)
        failed = [place for place, (_, each) in zip(places, line, strict=True) if not each.cycles]
        axes.plot(failed, [0.04 * most] * len(failed), "x", color=colour)
        passes_base = all(line[0].settings[key] == base.settings.get(key) for key in others)
        if base.measured.cycles and passes_base and across in base.settings:
            axes.plot(values.index(base.settings[across]), base.measured.cycles, "*k", ms=13, zorder=3)
    if base.measured.cycles:
        axes.axhline(base.measured.cycles, color="black", linestyle=":", linewidth=0.8)
    _label_values(axes, values)
    axes.set(xlabel=across, ylabel="cycles", ylim=(0, 1.08 * most), xlim=(-0.4, len(values) - 0.6))
    axes.set_title("\n".join(f"{key}={first[key]}" for key in others[1:]), fontsize="medium")
    axes.yaxis.set_major_formatter("{x:,.10g}")
    if others:
        columns = math.ceil(len(lines) / math.ceil(len(lines) / 3))
        figure.legend(title=others[0], loc="outside lower center", ncols=columns, frameon=False)
    return inline_svg(figure)


def _label_values(axes: "Axes", values: list[int]) -> None:
    """Evenly spaced, as sweeps often double."""
    places = range(0, len(values), math.ceil(len(values) / _MOST_TICKS))
    labels = [f"{values[place]:,}" for place in places]
    is_crowded = len(labels) * (len(labels[-1]) + 1) > _CHARACTERS_ACROSS
    axes.set_xticks(places, labels, rotation=90 if is_crowded else 0)
