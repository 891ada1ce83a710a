"""A table of totals by interval, such as a usage export, as the requests that it stands for."""

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.sim.traces.columns import Column, Log
from tickpack.llm.sim.traces.times import Clock
from tickpack.llm.sim.workload import MAX_REQUESTS, Ints
from tickpack.llm.timing.correction import Floats

MOST_IN_A_TOTAL = 1 << 53
INTERVALS = (60, 300, 600, 900, 1800, 3600, 86400)  # the seconds that exports offer


def request_counts(log: Log, clock: Clock, outputs: list[Column]) -> tuple[Ints, Floats] | None:
    """The requests in each row and the seconds that it covers, if rows are intervals."""
    widths, steps = clock.since_arrival("end time"), np.diff(np.unique(clock.arrivals))
    if not (columns := log.find("request count")[:1]):
        if widths is not None and len(widths) > 1 and np.ptp(widths) == 0 and widths[0] in INTERVALS:
            raise TickpackError(
                f"{log.path} holds totals for intervals of {widths[0]:,.0f} s, but not how many requests are in each: "
                "add a column num_requests"
            )
        return None
    if widths is None:
        if not len(steps) or not np.allclose(steps / steps.min(), np.round(steps / steps.min())):
            return None
        widths = np.full(len(log.rows), steps.min())
    counts = log.whole_numbers(columns, 0, MAX_REQUESTS, empty=0)
    if counts.max() <= 1 and widths.min() < INTERVALS[0]:
        return None
    if np.nansum(log.merged(outputs, Column.counts)) < counts.sum():
        if widths.min() < INTERVALS[0]:
            return None  # then it counts something else
        raise TickpackError(f"{log.path} has fewer output tokens than {columns[0].name!r}: give each interval's totals")
    log.require(widths > 0, "an interval must end after it starts")
    if counts.sum() > MAX_REQUESTS:
        raise TickpackError(f"{log.path} stands for more than the limit of {MAX_REQUESTS:,} requests")
    return counts, widths


def spread(starts: Floats, widths: Floats, counts: Ints, totals: list[Ints]) -> tuple[Floats, list[Ints]]:
    """Arrivals at random in each interval, which is a Poisson process, and each total in equal parts."""
    row = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(row)) - (counts.cumsum() - counts)[row]
    arrivals = starts[row] + widths[row] * np.random.default_rng(0).random(len(row))
    shares = (np.divmod(total[row], counts[row]) for total in totals)
    return arrivals, [share + (place < rest) for share, rest in shares]
