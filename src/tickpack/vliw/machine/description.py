"""What differs from one machine to the next: slots, lanes, scratch, latencies and floats."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.vliw.machine.instructions import ENGINES, FLOAT_OPERATIONS, INSTRUCTIONS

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
    float32: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.float32, bool):
            raise TickpackError(f"float32 must be true or false, not {self.float32!r:.40}")
        _check_count("lanes", self.lanes, MAX_LANES)
        _check_count("scratch", self.scratch, MAX_SCRATCH)
        for engine, count in self.slots.items():
            _check_name(f"slots.{engine}", engine, ENGINES)
            _check_count(f"slots.{engine}", count, MAX_SLOTS)
        object.__setattr__(self, "slots", MappingProxyType({**_BENCHMARK_SLOTS, **self.slots}))
        object.__setattr__(self, "latencies", MappingProxyType(_by_operation(self.latencies, self.float32)))

    def latency(self, engine: str, operation: str) -> int:
        """A result issued in cycle t can be read in cycle t + latency."""
        return self.latencies.get(f"{engine}.{operation}", 1)

    def with_settings(self, settings: Mapping[str, int]) -> "Machine":
        """A copy with these keys of the machine file changed, such as `lanes`, `slots.alu` or `latency.load`."""
        slots, latencies = dict(self.slots), dict(self.latencies)
        sizes: dict[str, Any] = {"lanes": self.lanes, "scratch": self.scratch, "float32": self.float32}
        given_latencies = {}
        for key, value in settings.items():
            table, _, rest = key.partition(".")
            if table == "slots" and rest:
                slots[rest] = value
            elif table == "latency" and rest:
                given_latencies[rest] = value
            else:
                _check_name(key, key, (*sizes, "slots.ENGINE", "latency.ENGINE[.OPERATION]"))
                sizes[key] = value
        latencies.update(_by_operation(given_latencies, sizes["float32"], keep_ones=True))
        return replace(self, slots=slots, latencies=latencies, **sizes)

    def without_floats(self) -> "Machine":
        kept = {key: cycles for key, cycles in self.latencies.items() if key.partition(".")[2] not in FLOAT_OPERATIONS}
        return replace(self, latencies=kept, float32=False)

    def settings(self) -> dict[str, int]:
        """Every key of the machine file, in a fixed order; equal machines give equal settings."""
        return {
            "lanes": self.lanes,
            "scratch": self.scratch,
            **{f"slots.{engine}": count for engine, count in self.slots.items()},
            **{f"latency.{key}": cycles for key, cycles in self.latencies.items()},
            **({"float32": True} if self.float32 else {}),
        }

    def __hash__(self) -> int:
        return hash(tuple(self.settings().items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Machine, (self.name, dict(self.slots), self.lanes, self.scratch, dict(self.latencies), self.float32)


def _by_operation(latencies: Mapping[str, int], float32: bool, keep_ones: bool = False) -> dict[str, int]:
    """One spelling for each set of latencies: an entry for each operation, in the table's order."""
    for key, cycles in latencies.items():
        engine, dot, operation = key.partition(".")
        _check_name(f"latency.{key}", engine, ENGINES)
        if dot:
            _check_name(f"latency.{key}", operation, [name for owner, name in INSTRUCTIONS if owner == engine])
            if not INSTRUCTIONS[engine, operation].has_latency:
                raise TickpackError(f"latency.{key} would have no effect: {operation} has no result to wait for")
            if INSTRUCTIONS[engine, operation].is_float and not float32:
                raise TickpackError(f"latency.{key} would have no effect without float32 = true")
        _check_count(f"latency.{key}", cycles, MAX_LATENCY)
    spelled_out = {
        f"{engine}.{operation}": latencies.get(f"{engine}.{operation}", latencies.get(engine, 0))
        for (engine, operation), kind in INSTRUCTIONS.items()
        if kind.has_latency and (float32 or not kind.is_float)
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
