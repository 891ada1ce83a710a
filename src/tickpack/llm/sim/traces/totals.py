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
    widths, columns = clock.since_arrival("end time"), log.find("request count")[:1]
    starts, places = np.unique(clock.arrivals, return_inverse=True)
    steps = np.diff(starts)
    is_grid = len(steps) > 0 and np.allclose(steps / steps.min(), np.round(steps / steps.min()))
    if not columns:
        lengths = widths if widths is not None else steps[:1] if is_grid and log.find("count") else steps[:0]
        if len(starts) > 1 and len(lengths) and np.ptp(lengths) == 0 and lengths[0] in INTERVALS:
            raise TickpackError(
                f"{log.path} holds totals for intervals of {lengths[0]:,.0f} s, but no column num_requests with the "
                "number of requests in each"
            )
        return None
    if widths is None and is_grid:
        widths = np.full(len(log.rows), steps.min())
    elif widths is None and len(steps):  # months, for instance
        widths = np.append(steps, steps[-1])[places]
    is_coarse = widths is None or widths.min() >= INTERVALS[0]
    if not (is_coarse or is_grid or log.find("end time")):
        return None
    counts = log.whole_numbers(columns, 0, MAX_REQUESTS, empty=0)
    are_totals = np.nansum(log.merged(outputs, Column.counts)) >= counts.sum()
    if (counts.max() <= 1 and (widths is None or not is_coarse)) or not (are_totals or is_coarse):
        return None  # the rows are requests
    if not are_totals:
        raise TickpackError(f"{log.path} has fewer output tokens than {columns[0].name!r}: give each interval's totals")
    if widths is None:
        raise TickpackError(f"{log.path} holds the totals of one interval, but not its length: add a column end_time")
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
