"""Recognising the log of a load test with a fixed number of clients.

Its arrival times are results, not causes: replayed as logged, they would swamp a server that is 1% slower.
"""

import numpy as np

from tickpack.llm.sim.workload import Ints, Turns
from tickpack.llm.timing.correction import Floats

ROUNDING = 0.002  # seconds by which a logged arrival may seem to precede the end that it followed
LONGEST_PAUSE = 0.1
FEWEST_REQUESTS = 10


def closed_loop(arrivals: Floats, e2e: Floats, previous: Ints) -> Turns | None:
    """Who followed whom, if most requests were sent just as another ended, with the same number under way."""
    count, ends = len(arrivals), arrivals + e2e
    if count < FEWEST_REQUESTS or not (e2e > 2 * ROUNDING).all():
        return None
    starts, finishes = np.sort(arrivals), np.sort(ends)
    clients = _most_under_way(starts, finishes)
    if count < 2 * clients:
        return None
    # In an open loop, the most under way is a rare peak, so many arrivals pass before a place is taken again.
    brief = min(max(np.ptp(starts) / count / 4, np.median(e2e) / 200), LONGEST_PAUSE)
    if np.median(starts[clients:] - finishes[:-clients]) > brief:
        return None
    # A turn follows the one before it, and the other requests take the clients that come free, in order.
    after = np.where((previous >= 0) & (ends[previous] <= arrivals + ROUNDING), previous, -1)
    is_first_follower = np.isin(np.arange(count), np.unique(after, return_index=True)[1])
    after[~is_first_follower] = -1
    openers, closers = np.flatnonzero(after < 0), np.setdiff1d(np.arange(count), after)
    openers, closers = openers[arrivals[openers].argsort(kind="stable")], closers[ends[closers].argsort()]
    clients = _most_under_way(arrivals[openers], ends[closers])
    after[openers[clients:]] = closers[: len(openers) - clients]
    return Turns(after, np.maximum(arrivals - ends[after], 0))


def _most_under_way(starts: Floats, finishes: Floats) -> int:
    """Both are sorted."""
    return int((np.arange(1, len(starts) + 1) - np.searchsorted(finishes, starts + ROUNDING, side="right")).max())
