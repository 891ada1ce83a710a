"""What can be chosen about a build. No choice changes what the program computes."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tickpack.common.errors import TickpackError

_RANGES = {
    "seed": (0, 2**32 - 1),
    "effort": (0.01, 20.0),
    "flow_share": (0.1, 2.0),
    "load_share": (0.1, 2.0),
    "plan": (0, 100),
}


@dataclass(frozen=True)
class Tuning:
    """The choices that `tune` searches over. Tuning records store them by these names."""

    seed: int = 0
    effort: float = 1.0
    """How long the scheduler searches, relative to its default."""
    flow_share: float = 0.975
    """How busy to keep the flow engine, relative to the arithmetic ones. It has little to do in ramp-up and drain."""
    load_share: float = 0.96
    """The same for the load engine."""
    plan: int | None = None
    """Which plan for the gathers to take, counting from the one with the best estimate. None tries a few."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            is_number = isinstance(value, int if isinstance(low, int) else int | float)
            if not (is_number and low <= value <= high) and not (name == "plan" and value is None):
                raise TickpackError(f"{name} must be from {low} to {high}, not {value!r:.20}")


class TileLimits(NamedTuple):
    """A processor that overlaps iterations by itself needs far smaller tiles than a VLIW machine does."""

    vectors: Callable[[float, float, list[int]], float] | None = None
    """The most in a tile, from the instructions for one, the cycles of its longest chain, and each gather's range."""
    widest_total: int = 512
    """The vectors in a row that is reduced by straight code."""
    work_per_point: float = math.inf
    """A value of which each point needs many words is stored, if it would take more operations than this."""


@dataclass(frozen=True)
class Options:
    disabled: frozenset[str] = frozenset()
    """Names of passes to switch off."""
    tuning: Tuning = field(default_factory=Tuning)
    workspace: int | None = None
    """The most words that the program may use after its buffers, if there is a limit."""
    tiles: TileLimits = field(default_factory=TileLimits)

    def on(self, name: str) -> bool:
        return name not in self.disabled

    def without(self, names: Iterable[str]) -> "Options":
        return replace(self, disabled=self.disabled.union(names))
