"""A comparison as text, and as one offline page."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup

from tickpack.common.pages import NARROW, PALETTE, inline_svg, new_figure, render_page
from tickpack.llm.measure.comparison import Comparison
from tickpack.llm.measure.noise import noise_notes
from tickpack.llm.report.charts import PERCENTS
from tickpack.llm.report.text import LATENCIES, figure

SHOWN = [("tpot_ms", "mean"), ("ttft_ms", "mean"), ("ttft_ms", "p99"), ("itl_ms", "p99"), ("e2e_ms", "mean")]
HEADINGS = ("engine, ms", "simulator, ms", "error")
Row = tuple[str, str, str, str]


def comparison_text(comparison: Comparison) -> str:
    summary = comparison.summary()
    lines = [summary["model"], *_notes(summary)]
    for verdict, rows in _tables(summary):
        lines += ["", verdict]
        lines += [
            f"  {label:28}" + "".join(f"{cell:>15}" for cell in cells) for label, *cells in [("", *HEADINGS), *rows]
        ]
    return "\n".join(lines)


def comparison_page(comparison: Comparison) -> str:
    summary = comparison.summary()
    content = {"notes": list(_notes(summary)), "tables": list(_tables(summary)), "charts": _charts(comparison)}
    return render_page("tickpack.llm.measure", "comparison.html", model=summary["model"], headings=HEADINGS, **content)


def _notes(summary: dict[str, Any]) -> Iterator[str]:
    load = summary["load"]
    arriving = "all at once" if load is None else f"at {load:.0%} of the rate that the engine can serve"
    yield f"{summary['requests']:,} requests, arriving {arriving}; {summary['rejected']:,} rejected as too long."
    if load is not None and load >= 1:
        yield "The engine is saturated, so queueing magnifies every error: try --load 0.5."
    yield from noise_notes(max(score["other_load"] for score in summary["policies"].values()))


def _tables(summary: dict[str, Any]) -> Iterator[tuple[str, list[Row]]]:
    limits = "p99 first token {ttft_p99_ms:,g} ms and p99 gap {itl_p99_ms:,g} ms".format(**summary["limits"])
    for policy, score in summary["policies"].items():
        rows = []
        for key, statistic in SHOWN:
            measured, simulated, error = (score[side][key][statistic] for side in ("measured", "simulated", "error"))
            label = f"{statistic} {LATENCIES[key]}"
            rows.append((label, figure(measured), figure(simulated), "-" if error is None else f"{error:+.1%}"))
        yield f"{policy}: the engine {'holds' if score['holds'] else 'misses'} the limits of {limits}", rows


def _charts(comparison: Comparison) -> list[Markup]:
    charts = [new_figure(NARROW, NARROW + 0.4) for _ in range(3)]
    first, per_token, gaps = (chart.subplots() for chart in charts)
    for number, (policy, (measured, simulated, _)) in enumerate(comparison.runs.items()):
        style: dict[str, Any] = {"color": PALETTE[number % len(PALETTE)], "s": 10, "alpha": 0.7, "label": policy}
        first.scatter(measured.ttft * 1e3, simulated.ttft * 1e3, **style)
        per_token.scatter(measured.tpot * 1e3, simulated.tpot * 1e3, **style)
        if len(measured.gaps):
            predicted = np.array([simulated.gaps.percentile(percent) for percent in PERCENTS])
            gaps.scatter(np.percentile(measured.gaps, PERCENTS) * 1e3, predicted * 1e3, **style)
    titles = f"{LATENCIES['ttft_ms']}, each request", f"{LATENCIES['tpot_ms']}, each request", "gaps, p0 to p99.9"
    for axes, title in zip((first, per_token, gaps), titles, strict=True):
        top = max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot([0, top], [0, top], color="grey", linewidth=0.8)
        axes.set_title(title, fontsize="medium")
        axes.set(xlabel=HEADINGS[0], ylabel=HEADINGS[1], xlim=(0, top), ylim=(0, top))
    for chart in charts:
        chart.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9, columnspacing=0.5, handletextpad=0)
    return [inline_svg(chart) for chart in charts]
