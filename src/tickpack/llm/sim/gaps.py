"""The gaps between tokens, kept as arithmetic series so that billions of them have exact percentiles."""

from collections.abc import Sequence
from dataclasses import dataclass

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
    def of(cls, runs: Sequence[np.ndarray], stalls: Floats) -> "Gaps":
        """The gaps in entries of `records.RUN`, and those that span several steps."""
        ones = np.ones_like(stalls)
        single = {"first": stalls, "slope": 0 * ones, "steps": ones, "streams": ones}
        return cls(*(np.concatenate([*(each[name] for each in runs), values]) for name, values in single.items()))

    def __len__(self) -> int:
        return int((self.steps * self.streams).sum())

    def mean(self) -> float:
        return float(((self.first + self.slope * (self.steps - 1) / 2) * self.steps * self.streams).sum() / len(self))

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
        """Bisect on the value, dropping the series that lie wholly to one side."""
        gaps, low, high = self, 0.0, float(self._last().max()) * 1.001
        while high - low > 1e-13 * high:
            middle = (low + high) / 2
            if gaps.count_within(middle) > index:
                high = middle
                gaps = gaps._where(gaps.first <= high)
            else:
                low = middle
                is_below = gaps._last() < low
                index -= len(gaps._where(is_below))
                gaps = gaps._where(~is_below)
        return high

    def _last(self) -> Floats:
        return self.first + self.slope * (self.steps - 1)

    def _where(self, mask: np.ndarray) -> "Gaps":
        return Gaps(self.first[mask], self.slope[mask], self.steps[mask], self.streams[mask])
