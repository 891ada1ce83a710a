"""A simulation as one offline HTML page."""

from typing import Any

import numpy as np
from markupsafe import Markup

from tickpack.common.pages import PALETTE, inline_svg, new_figure, render_page
from tickpack.llm.report.text import LATENCIES, figure
from tickpack.llm.sim.result import Result, kv_use
from tickpack.llm.timing.correction import Floats

BINS = 400
PERCENTS = 100 * (1 - np.geomspace(1, 0.001, 40))


def simulation_page(result: Result) -> str:
    summary: dict[str, Any] = result.summary()
    charts = (_distributions(result), _over_time(result, summary["duration_s"])) if summary["finished"] else None
    return render_page(
        "tickpack.llm.report", "simulation.html", summary=summary, latencies=LATENCIES, figure=figure, charts=charts
    )


def _distributions(result: Result) -> Markup:
    """Latency by percentile, on an axis that stretches the tail."""
    curves = {
        name: np.nanpercentile(values, PERCENTS)
        for name, values in [("ttft_ms", result.ttft), ("tpot_ms", result.tpot), ("e2e_ms", result.e2e)]
        if np.isfinite(values).any()
    }
    if len(result.gaps):
        curves["itl_ms"] = np.array([result.gaps.percentile(percent) for percent in PERCENTS])
    chart = new_figure(12, 3)
    for axes, (name, label), colour in zip(chart.subplots(1, 4), LATENCIES.items(), PALETTE, strict=False):
        axes.set_title(f"{label}, ms", fontsize=10)
        if name in curves:
            axes.plot(-np.log10(1 - PERCENTS / 100), curves[name] * 1e3, color=colour)
        axes.set_xticks([np.log10(2), 1, 2, 3], ["p50", "p90", "p99", "p99.9"])
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    return inline_svg(chart)


def _over_time(result: Result, duration: float) -> Markup:
    edges = np.linspace(0, duration, BINS + 1)
    busy = [runs for runs in result.runs if len(runs)]
    arrivals, starts = (np.asarray(times) for times in (result.records.arrival, result.records.scheduled))
    served = np.isfinite(starts)
    series = {
        "waiting to start": _mean_level(edges, arrivals[served], starts[served], np.ones(served.sum())),
        "batch size, a replica": sum(_mean_of_runs(edges, runs, runs["running"]) for runs in busy) / len(result.runs),
        "KV cache used, %": sum(
            _mean_of_runs(edges, runs, 100 * kv_use(runs["free_blocks"], result.deployment)) for runs in busy
        )
        / len(result.runs),
    }
    chart = new_figure(12, 6)
    for axes, (label, values), colour in zip(chart.subplots(3, sharex=True), series.items(), PALETTE, strict=False):
        axes.stairs(values, edges, fill=True, color=colour)
        axes.set_ylabel(label)
        axes.set_xlim(0, duration)
    axes.set_xlabel("seconds")
    return inline_svg(chart)


def _mean_of_runs(edges: Floats, runs: np.ndarray, levels: Floats) -> Floats:
    seconds = runs["steps"] * (runs["first"] + runs["slope"] * (runs["steps"] - 1) / 2)
    return _mean_level(edges, runs["start"], runs["start"] + seconds, levels)


def _mean_level(edges: Floats, starts: Floats, ends: Floats, levels: Floats) -> Floats:
    """The time average, in each bin, of a sum of levels that each last from a start to an end."""
    times = np.concatenate([starts, ends])
    order = np.argsort(times, kind="stable")
    heights = np.concatenate([levels, -levels])[order].cumsum()
    area = np.concatenate([[0], (heights[:-1] * np.diff(times[order])).cumsum()])
    return np.asarray(np.diff(np.interp(edges, times[order], area)) / np.diff(edges)).clip(min=0)
