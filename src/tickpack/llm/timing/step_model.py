"""A step's time, as a sum of a few tables that are quick to read."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tickpack.llm.scheduler import Plan
from tickpack.llm.timing.correction import Floats

# Every table is linear between its knots, which reach past any size that the scheduler allows.
# Saved models depend on the knots: changing them needs a new format version in storage.py.
HUGE: Floats = np.exp2(np.arange(16.0, 32))
TOKENS: Floats = np.unique(
    np.concatenate([np.arange(513), np.arange(512, 4608, 16), np.arange(4608, 65536, 512), HUGE])
)
BATCHES: Floats = np.unique(np.concatenate([[0], np.round(2 ** np.arange(0, 16, 0.25)), HUGE]))
CONTEXTS: Floats = np.unique(np.concatenate([[0], 2 ** np.arange(4, 16), 3 * 2 ** np.arange(7, 15), HUGE]))
AXES = {
    "tokens": (TOKENS,),  # the layers' matrices, all-reduces and any fixed cost, by the step's tokens
    "sequences": (TOKENS,),  # logits and sampling
    "prefill": (BATCHES, CONTEXTS),  # one prefill's attention, by its new and its cached tokens
    "decode": (BATCHES, CONTEXTS),  # the decodes' attention, by their number and mean context
    "mixed": (BATCHES, CONTEXTS),  # the same in a step that has a prefill, where kernels are often slower
    # Unequal contexts cost as much as equal ones that lie this share of the way from their mean to the longest.
    "decode_skew": (BATCHES,),
    "mixed_skew": (BATCHES,),
}


class Step(NamedTuple):
    """What a step's time depends on."""

    decodes: int
    context: int  # the decodes' cached tokens, in all
    longest: int  # and those of the longest
    prefills: Sequence[tuple[int, int]]  # the new and the cached tokens of each

    @classmethod
    def of(cls, plan: Plan) -> "Step":
        """Ask before the plan is passed to `update`."""
        return cls(plan.decodes, plan.context, plan.longest, plan.chunks())


def rising(table: Floats) -> Floats:
    """A table as it is read: a longer context is never quicker, whatever noise the measurements had."""
    return np.maximum.accumulate(table, axis=1) if table.ndim == 2 else table


class Curve(dict[int, float]):
    """A table of one size, which remembers the values that it was asked for."""

    def __init__(self, knots: Floats, values: Floats) -> None:
        self._knots, self._values = knots.tolist(), values.tolist()

    def __missing__(self, size: int) -> float:
        index = bisect_right(self._knots, size)
        low, high = self._knots[index - 1 : index + 1]
        first, last = self._values[index - 1 : index + 1]
        value: float = first + (last - first) * (size - low) / (high - low)
        self[size] = value
        return value


class Surface(dict[tuple[int, int], tuple[float, float, float, float]]):
    """A table of a batch size and a context, which remembers the straight pieces that it was asked for."""

    __slots__ = ("_batches", "_contexts", "_values")

    def __init__(self, values: Floats) -> None:
        self._batches: list[float] = BATCHES.tolist()
        self._contexts: list[float] = CONTEXTS.tolist()
        self._values: list[list[float]] = values.tolist()

    def line(self, batch: int, context: float) -> tuple[float, float, float]:
        """The value, its growth with each token of context, and the context at which that growth changes."""
        first, slope, start, end = self[batch, bisect_right(self._contexts, context)]
        return first + slope * (context - start), slope, end

    def __missing__(self, key: tuple[int, int]) -> tuple[float, float, float, float]:
        batch, column = key
        row = bisect_right(self._batches, batch)
        share = (batch - self._batches[row - 1]) / (self._batches[row] - self._batches[row - 1])
        below, above = self._values[row - 1], self._values[row]
        first = below[column - 1] + (above[column - 1] - below[column - 1]) * share
        last = below[column] + (above[column] - below[column]) * share
        start, end = self._contexts[column - 1], self._contexts[column]
        self[key] = piece = first, (last - first) / (end - start), start, end
        return piece


@dataclass(frozen=True)
class StepModel:
    name: str
    tables: dict[str, Floats]  # one for each of AXES; seconds, except the skews
    error: float  # the relative error bar of a step's time
    measured: dict[str, int]  # the most `tokens`, `decodes` and `context` in any measurement
    caveats: list[str] = field(default_factory=list)  # where it rests on no measurement, whatever the step
    calibrated: bool = True
    padding: float = 0.0  # seconds per decode and token of the largest prefill: some kernels pad one to the other
    defaults: dict[str, bool | int] = field(default_factory=dict)  # options of the server that was measured
    # The server's own time for a request, outside the steps: HTTP, tokenizing, and passing it between processes.
    request_seconds: float = 0.0
    prompt_token_seconds: float = 0.0
    ranks: int = 1  # data-parallel ranks, which compute different prefills side by side
    eager_seconds: float = 0.0  # the least that a step with a prefill takes, where the host launches its kernels
    cache_tokens: int = 0  # an estimate for the server that was measured, for use when its model is not given

    def server_seconds(self, prompt_tokens: int) -> float:
        """How much later than the steps alone would have it a request gets each of its tokens."""
        return self.request_seconds + self.prompt_token_seconds * prompt_tokens

    def seconds(self, decodes: int, context: int, longest: int, prefills: Sequence[tuple[int, int]]) -> float:
        """The time of a step; the arguments are the fields of `Step`."""
        if not prefills:
            return self.decode_series(decodes, context, longest)[0]
        by_tokens, by_sequences, _, skew = self._curves
        prefill, _, mixed = self._surfaces
        seconds, slowest, tokens, largest = 0.0, 0.0, decodes, 0
        for new, cached in prefills:
            own = prefill.line(new, cached)[0]
            seconds += own
            tokens += new
            slowest = own if own > slowest else slowest
            largest = new if new > largest else largest
        if self.ranks > 1:
            seconds = max(slowest, seconds / self.ranks)
        seconds += by_sequences[decodes + len(prefills)]
        if decodes:
            mean = context / decodes
            seconds += mixed.line(decodes, mean + skew[decodes] * (longest - mean))[0]
            seconds += self.padding * decodes * largest
        seconds += by_tokens[tokens]
        return seconds if seconds > self.eager_seconds else self.eager_seconds

    def decode_series(self, decodes: int, context: int, longest: int) -> tuple[float, float, int]:
        """A decode step's time, how much longer each repeat takes, and for how many steps that holds."""
        by_tokens, by_sequences, skew, _ = self._curves
        mean = context / decodes
        mean += skew[decodes] * (longest - mean)
        seconds, slope, end = self._surfaces[1].line(decodes, mean)
        return seconds + by_tokens[decodes] + by_sequences[decodes], slope, int(end - mean) + 1

    def scaled(self, factor: float) -> "StepModel":
        tables = {name: table if name.endswith("skew") else table * factor for name, table in self.tables.items()}
        names = ("padding", "request_seconds", "prompt_token_seconds", "eager_seconds")
        costs = {name: getattr(self, name) * factor for name in names}
        return replace(self, tables=tables, **costs)

    @cached_property
    def _curves(self) -> list[Curve]:
        return [
            Curve(AXES[name][0], self.tables[name]) for name in ("tokens", "sequences", "decode_skew", "mixed_skew")
        ]

    @cached_property
    def _surfaces(self) -> list[Surface]:
        return [Surface(rising(self.tables[name])) for name in ("prefill", "decode", "mixed")]
