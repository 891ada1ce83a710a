"""The gaps between tokens, kept as arithmetic series so that billions of them have exact percentiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tickpack.llm.timing.correction import Floats

TINY = 1e-300


@dataclass(frozen=True)
class Gaps:
    """Series i is `steps[i]` gaps that start at `first[i]` and grow by `slope[i]`, seen by `streams[i]` requests."""

    first: Floats
    slope: Floats
    steps: Floats
    streams: Floats

    @classmethod
    def of(cls, runs: Sequence[np.ndarray], stalls: np.ndarray) -> "Gaps":
        """The gaps in entries of `records.RUN` and `records.STALL`."""
        ones = np.ones(len(stalls))
        single = {"first": stalls["seconds"], "slope": 0 * ones, "steps": ones, "streams": stalls["streams"]}
        return cls(*(np.concatenate([*(each[name] for each in runs), values]) for name, values in single.items()))

    def __len__(self) -> int:
        return int(self._sizes.sum())

    def mean(self) -> float:
        return float(((self.first + self.slope * (self.steps - 1) / 2) * self._sizes).sum() / len(self))

    def count_within(self, seconds: float) -> float:
        with np.errstate(over="ignore"):
            terms = np.floor((seconds - self.first) / np.maximum(self.slope, TINY)) + 1
        return float((np.clip(terms, 0, self.steps) * self.streams).sum())

    def percentile(self, percent: float) -> float:
        """As numpy's, on the list of every gap."""
        place = percent / 100 * (len(self) - 1)
        below = self._sorted_at(int(place))
        return below + (self._sorted_at(int(np.ceil(place))) - below) * (place - int(place))

    def _sorted_at(self, index: int) -> float:
        """Bisect on the value. Only the few series that reach between its bounds need counting each time."""
        low, high = (float(values[np.searchsorted(counts, index, "right")]) for values, counts in self._extremes)
        is_below = self._last < low
        index -= int(self._sizes.sum(where=is_below))
        near = np.flatnonzero(~is_below & (self.first <= high))
        gaps = Gaps(self.first[near], self.slope[near], self.steps[near], self.streams[near])
        while high - low > 1e-13 * high:
            middle = (low + high) / 2
            low, high = (low, middle) if gaps.count_within(middle) > index else (middle, high)
        return high

    @cached_property
    def _sizes(self) -> Floats:
        return self.steps * self.streams

    @cached_property
    def _last(self) -> Floats:
        return self.first + self.slope * (self.steps - 1)

    @cached_property
    def _extremes(self) -> list[tuple[Floats, Floats]]:
        """The sorted gaps and their running count, were each as short as its series' first, or as long as its last."""
        orders = ((values, values.argsort()) for values in (self.first, self._last))
        return [(values[order], self._sizes[order].cumsum()) for values, order in orders]
