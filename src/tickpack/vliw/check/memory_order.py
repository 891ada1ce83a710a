"""Find two memory accesses that may overlap and that a schedule has put in the wrong order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.words import Access, Loop, Op


class TimedAccess(NamedTuple):
    """One execution of a load or a store. It also stands for the same one up to `skipped` iterations later."""

    op: Op
    issued: int
    lands: int
    serial: int
    loop: Loop | None
    iteration: int
    skipped: int

    @property
    def words(self) -> Access:
        assert self.op.access
        moved = self.op.access.advance * self.iteration
        return self.op.access._replace(low=self.op.access.low + moved, high=self.op.access.high + moved)


def first_disorder(accesses: Sequence[TimedAccess]) -> tuple[Op, Op] | None:
    """Two operations, in the order of `accesses`, of which the second takes effect first."""
    if not accesses:
        return None
    low, high = np.array([access.words.span for access in accesses]).T
    # A load reads as its cycle starts. Stores land as a cycle ends, in the order in which they were issued.
    times = [(a.lands, a.serial) if a.op.engine == "store" else (a.issued, 0) for a in accesses]
    effect = np.array(times) @ np.array([max(access.serial for access in accesses) + 1, 1])
    # Outside these, all earlier accesses take effect earlier, and all later ones later.
    firsts = np.searchsorted(np.maximum.accumulate(effect), effect)
    ends = np.searchsorted(np.minimum.accumulate(effect[::-1])[::-1], effect)
    order = np.arange(len(accesses))
    for k, store in enumerate(accesses):
        if store.op.engine == "store":
            near = slice(firsts[k], max(ends[k], k))
            overlaps = (low[near] <= high[k]) & (high[near] >= low[k])
            for other in order[near][overlaps & ((order[near] < k) != (effect[near] < effect[k]))].tolist():
                words = accesses[other].words
                if words.runs and not any(first <= high[k] and low[k] <= last for first, last in words.runs):
                    continue
                if store.loop is not accesses[other].loop or _meet(store.words, words, store.skipped):
                    return accesses[min(k, other)].op, accesses[max(k, other)].op
    return None


def _meet(a: Access, b: Access, iterations: int) -> bool:
    """Whether they share a word after both have advanced for some number of iterations, from 0 to this."""
    if a.dynamic or b.dynamic or bool(a.bounds) != bool(b.bounds):
        return True
    if a.advance < b.advance:
        a, b = b, a
    gain, least, most = a.advance - b.advance, b.low - a.high, b.high - a.low
    if gain == 0:
        return least <= 0 <= most
    return max(-(-least // gain), 0) <= min(most // gain, iterations)
