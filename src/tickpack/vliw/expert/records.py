"""Gather several words a lane, for the price of one: a `vload` takes the same slot as a `load`."""

from collections.abc import Callable

from tickpack.vliw.expert.assembler import Reach
from tickpack.vliw.expert.words import Words, refuse


class Records:
    """The record at each address, landed in overlapping windows so that its first `keep` words survive.

    With `from_end` its last `keep` words do, and the lanes land from the last to the first. `prepare(lane)` runs before
    each load, and `visit(lane, record)` may use all of a record's words, before the next load lands on top of them.
    """

    def __init__(
        self,
        addresses: Words,
        reach: Reach | None,
        keep: int,
        visit: Callable[[int, Words], object] | None = None,
        *,
        prepare: Callable[[int], object] | None = None,
        from_end: bool = False,
    ) -> None:
        self.code, self.count, self.keep = addresses.code, len(addresses), keep
        lanes = self.code.lanes
        if not 1 <= keep <= lanes:
            refuse(f"a record keeps from 1 to {lanes} words, not {keep}")
        self._kept = range(lanes - keep, lanes) if from_end else range(keep)
        # Lanes that are `keep` apart share a window and lie as far apart in it, so a packed condition lines up.
        self._spans = [range(first, self.count, keep)[-1] - first + 1 for first in range(min(keep, self.count))]
        self._windows = [self.code.window(span - 1 + lanes) for span in self._spans]
        for lane in sorted(range(self.count), reverse=from_end):
            if prepare:
                prepare(lane)
            record = self.code.vload(addresses[lane], reach, into=self._landed(lane)[:lanes])
            if visit:
                visit(lane, record)

    def __getitem__(self, field: int) -> Words:
        """That word of every record."""
        self._check(field)
        return Words.join(self._landed(lane)[field] for lane in range(self.count))

    def select(self, condition: Words, chosen: int, other: int) -> Words:
        """Word `chosen` of each record whose condition is not 0, and word `other` of the rest: a `vselect` a window."""
        self._check(chosen)
        self._check(other)
        picked = [
            self.code.select(condition[first:][:span], window[chosen:][:span], window[other:][:span])
            for first, (window, span) in enumerate(zip(self._windows, self._spans, strict=True))
        ]
        return Words.join(picked[lane % self.keep][lane - lane % self.keep] for lane in range(self.count))

    def _landed(self, lane: int) -> Words:
        return self._windows[lane % self.keep][lane - lane % self.keep :]

    def _check(self, field: int) -> None:
        if field not in self._kept:
            refuse(f"word {field} of a record is gone: only {self.keep} are kept")
