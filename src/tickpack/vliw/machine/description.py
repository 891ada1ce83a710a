"""What differs from one machine to the next: slots, lanes, scratch and latencies."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.vliw.machine.instructions import ENGINES, INSTRUCTIONS

MAX_SLOTS = 256
MAX_LANES = 256
MAX_SCRATCH = 1 << 20
MAX_LATENCY = 256

_BENCHMARK_SLOTS = {"alu": 12, "valu": 6, "load": 2, "store": 2, "flow": 1}


@dataclass(frozen=True)
class Machine:
    """A VLIW SIMD machine. What is left out is as on the benchmark machine; the name takes no part in equality.

    `latencies` maps an engine, or `"engine.operation"`, to cycles; the operation's own entry wins.
    """

    name: str = field(default="custom", compare=False)
    slots: Mapping[str, int] = field(default_factory=dict)
    lanes: int = 8
    scratch: int = 1536
    latencies: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_count("lanes", self.lanes, MAX_LANES)
        _check_count("scratch", self.scratch, MAX_SCRATCH)
        for engine, count in self.slots.items():
            _check_name(f"slots.{engine}", engine, ENGINES)
            _check_count(f"slots.{engine}", count, MAX_SLOTS)
        object.__setattr__(self, "slots", MappingProxyType({**_BENCHMARK_SLOTS, **self.slots}))
        object.__setattr__(self, "latencies", MappingProxyType(_by_operation(self.latencies)))

    def latency(self, engine: str, operation: str) -> int:
        """A result issued in cycle t can be read in cycle t + latency."""
        return self.latencies.get(f"{engine}.{operation}", 1)

    def with_settings(self, settings: Mapping[str, int]) -> "Machine":
        """A copy with these keys of the machine file changed, such as `lanes`, `slots.alu` or `latency.load`."""
        slots, latencies, sizes = dict(self.slots), dict(self.latencies), {"lanes": self.lanes, "scratch": self.scratch}
        given_latencies = {}
        for key, value in settings.items():
            table, _, rest = key.partition(".")
            if table == "slots" and rest:
                slots[rest] = value
            elif table == "latency" and rest:
                given_latencies[rest] = value
            else:
                _check_name(key, key, ("lanes", "scratch", "slots.ENGINE", "latency.ENGINE[.OPERATION]"))
                sizes[key] = value
        latencies.update(_by_operation(given_latencies, keep_ones=True))
        return replace(self, slots=slots, latencies=latencies, lanes=sizes["lanes"], scratch=sizes["scratch"])

    def settings(self) -> dict[str, int]:
        """Every key of the machine file, in a fixed order; equal machines give equal settings."""
        return {
            "lanes": self.lanes,
            "scratch": self.scratch,
            **{f"slots.{engine}": count for engine, count in self.slots.items()},
            **{f"latency.{key}": cycles for key, cycles in self.latencies.items()},
        }

    def __hash__(self) -> int:
        return hash(tuple(self.settings().items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Machine, (self.name, dict(self.slots), self.lanes, self.scratch, dict(self.latencies))


def _by_operation(latencies: Mapping[str, int], keep_ones: bool = False) -> dict[str, int]:
    """One spelling for each set of latencies: an entry for each operation, in the table's order."""
    for key, cycles in latencies.items():
        engine, dot, operation = key.partition(".")
        _check_name(f"latency.{key}", engine, ENGINES)
        if dot:
            _check_name(f"latency.{key}", operation, [name for owner, name in INSTRUCTIONS if owner == engine])
        _check_count(f"latency.{key}", cycles, MAX_LATENCY)
    spelled_out = {
        f"{engine}.{operation}": latencies.get(f"{engine}.{operation}", latencies.get(engine, 0))
        for engine, operation in INSTRUCTIONS
    }
    return {key: cycles for key, cycles in spelled_out.items() if cycles > (0 if keep_ones else 1)}


def _check_name(key: str, name: str, known: Iterable[str]) -> None:
    if name not in known:
        raise TickpackError(f"unknown key {key!r}: expected one of {', '.join(known)}")


def _check_count(key: str, value: object, limit: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not 1 <= value <= limit:
        raise TickpackError(f"{key} must be a whole number from 1 to {limit:,}, not {value!r}")


DEFAULT_MACHINE = Machine("default")
"""The benchmark machine."""
