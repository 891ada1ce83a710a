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
    """The requests in each row and the seconds that it covers, or None if each row is a request."""
    stated, columns = clock.since_arrival("end time"), log.find("request count")[:1]
    widths = _implied_widths(clock.arrivals) if stated is None else stated
    if not columns:
        is_regular = widths is not None and len(widths) > 1 and np.ptp(widths) == 0 and widths[0] in INTERVALS
        if is_regular and (stated is not None or log.find("count")):
            raise TickpackError(
                f"{log.path} holds totals by interval, but no column num_requests with the number of requests in each"
            )
        return None
    if widths is None and np.ptp(clock.arrivals):
        return None
    counts = log.whole_numbers(columns, 0, MAX_REQUESTS, empty=0)
    is_coarse = widths is not None and widths.min() >= INTERVALS[0]
    are_totals = np.nansum(log.merged(outputs, Column.counts)) >= counts.sum()
    if not is_coarse and (counts.max() <= 1 or not are_totals):
        return None
    if not are_totals:
        raise TickpackError(f"{log.path} has fewer output tokens than {columns[0].name!r}: give each interval's totals")
    if widths is None:
        raise TickpackError(f"{log.path} holds the totals of one interval, but not its length: add a column end_time")
    log.require(widths > 0, "an interval must end after it starts")
    if counts.sum() > MAX_REQUESTS:
        raise TickpackError(f"{log.path} stands for more than the limit of {MAX_REQUESTS:,} requests")
    return counts, widths


def _implied_widths(arrivals: Floats) -> Floats | None:
    """The step of a grid or, for long intervals such as months, the time until the next. None for any other times."""
    starts, places = np.unique(arrivals, return_inverse=True)
    if not len(steps := np.diff(starts)):
        return None
    if np.allclose(steps / steps.min(), np.round(steps / steps.min())):
        return np.full(len(arrivals), steps.min())
    return np.append(steps, steps[-1])[places] if steps.min() >= INTERVALS[0] else None


def spread(starts: Floats, widths: Floats, counts: Ints, totals: list[Ints]) -> tuple[Floats, list[Ints]]:
    """Arrivals at random in each interval, which is a Poisson process, and each total in equal parts."""
    row = np.repeat(np.arange(len(counts)), counts)
    place = np.arange(len(row)) - (counts.cumsum() - counts)[row]
    arrivals = starts[row] + widths[row] * np.random.default_rng(0).random(len(row))
    shares = (np.divmod(total[row], counts[row]) for total in totals)
    return arrivals, [share + (place < rest) for share, rest in shares]
