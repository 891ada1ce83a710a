"""What can be chosen about a build. No choice changes what the program computes."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Tuning:
    """The choices that `tune` searches over."""

    seed: int = 0
    effort: float = 1.0
    """How long the scheduler searches, relative to its default."""
    flow_share: float = 0.975
    """How busy to keep the flow engine, relative to the arithmetic ones. It has little to do in ramp-up and drain."""
    load_share: float = 0.96
    """The same for the load engine."""
    plan: int | None = None
    """Which plan for the gathers to take, counting from the one with the best estimate. None tries a few."""


@dataclass(frozen=True)
class Options:
    disabled: frozenset[str] = frozenset()
    """Names of passes to switch off."""
    tuning: Tuning = field(default_factory=Tuning)

    def on(self, name: str) -> bool:
        return name not in self.disabled
