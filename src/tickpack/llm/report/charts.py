"""A simulation's charts: latency by percentile, and load over time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from markupsafe import Markup
from numpy.typing import ArrayLike

from tickpack.common.pages import NARROW, PALETTE, inline_svg, new_figure
from tickpack.llm.report.text import LATENCIES
from tickpack.llm.sim.result import PERCENTILES, Result, kv_use
from tickpack.llm.timing.correction import Floats

BINS = 300
PERCENTS = np.union1d(100 * (1 - np.geomspace(1, 0.001, 40)).round(6), PERCENTILES)


class Levels(NamedTuple):
    """Quantities that each hold from a start to an end, in seconds."""

    starts: Floats
    ends: Floats
    values: Floats

    def peaks(self, edges: Floats) -> Floats:
        """The greatest value in each bin."""
        first, last = (np.searchsorted(edges[1:-1], times, "right") for times in (self.starts, self.ends))
        counts = last - first + 1
        bins = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(counts.sum())
        peaks = np.zeros(len(edges) - 1)
        np.maximum.at(peaks, bins, np.repeat(self.values, counts))
        return peaks


def latency_charts(result: Result) -> Iterator[Markup]:
    """On an axis that stretches the tail. The table's percentiles are marked."""
    of_requests = {"ttft_ms": result.ttft, "tpot_ms": result.tpot, "e2e_ms": result.e2e}
    percentile: dict[str, Callable[[Floats], ArrayLike]] = {
        name: partial(np.nanpercentile, seconds) for name, seconds in of_requests.items() if np.isfinite(seconds).any()
    }
    if len(result.gaps):
        percentile["itl_ms"] = np.vectorize(result.gaps.percentile)
    places, marked = -np.log10(1 - PERCENTS / 100), np.isin(PERCENTS, PERCENTILES)
    for name in filter(percentile.__contains__, LATENCIES):
        milliseconds = np.multiply(percentile[name](PERCENTS), 1e3)
        chart = new_figure(NARROW, 2.6)
        axes = chart.subplots()
        axes.plot(places, milliseconds, "o-", color=PALETTE[0], markevery=list(marked), ms=5)
        points = zip(PERCENTS[marked], milliseconds[marked], strict=True)
        labels = [f"p{percent:g}\n{value:,.{0 if value >= 1000 else 1}f}" for percent, value in points]
        axes.set_xticks([*places[marked], places[-1]], [*labels, f"p{PERCENTS[-1]:g}"], fontsize=9)
        axes.set_title(f"{LATENCIES[name]}, ms", fontsize="medium")
        axes.set_ylim(0, 1.08 * milliseconds.max() or 1)
        axes.yaxis.set_major_formatter("{x:,.10g}")
        axes.grid()
        yield inline_svg(chart)


def waiting(result: Result) -> Levels:
    """How many requests have arrived and not yet started."""
    arrivals, starts = (np.asarray(times) for times in (result.records.arrival, result.records.scheduled))
    arrivals, starts = np.sort(arrivals[np.isfinite(starts)]), np.sort(starts[np.isfinite(starts)])
    times = np.union1d(arrivals, starts)
    counts = np.searchsorted(arrivals, times, "right") - np.searchsorted(starts, times, "right")
    return Levels(times[:-1], times[1:], counts[:-1].astype(float))


def load_chart(result: Result, duration: float) -> Markup:
    """Peaks, not means, so that a short burst shows and the top of each chart is the summary's figure."""
    start, first, slope, steps = map(result.of_runs, ("start", "first", "slope", "steps"))
    end = start + steps * (first + slope * (steps - 1) / 2)
    cache_used = 100 * kv_use(result.of_runs("free_blocks"), result.deployment)
    where = ", on the fullest replica" if len(result.runs) > 1 else ""
    series = [
        ("Waiting to start", "requests", "{:,.0f}", waiting(result)),
        (f"Batch size{where}", "requests", "{:,.0f}", Levels(start, end, result.of_runs("running"))),
        (f"KV cache used{where}", "percent", "{:.1f}%", Levels(start, end, cache_used)),
    ]
    edges = np.linspace(0, duration, BINS + 1, dtype=np.float64)
    chart = new_figure(height=6)
    for axes, (title, unit, style, levels), colour in zip(
        chart.subplots(3, sharex=True), series, PALETTE, strict=False
    ):
        peaks = levels.peaks(edges)
        axes.stairs(peaks, edges, fill=True, color=colour)
        axes.set_title(f"{title}: peak {style.format(peaks.max())}", loc="left", fontsize="medium")
        axes.set(ylabel=unit, xlim=(0, duration), ylim=(0, max(1.05 * peaks.max(), 1)))
        axes.locator_params("y", integer=True, nbins=4)
    axes.set_xlabel(f"seconds; each bar is the peak over {duration / BINS:,.3g} s")
    return inline_svg(chart)
