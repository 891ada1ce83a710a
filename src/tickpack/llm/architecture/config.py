"""A checkpoint's `config.json`, read a key at a time so that an error names its key."""

from typing import Any, TypeVar

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler.settings import MAX_TOKENS, check_count

T = TypeVar("T")
MOST_FACTOR = 10_000


class Config:
    """Where a method takes several keys, they are different models' names for one thing. Null counts as missing."""

    def __init__(self, values: object, source: str) -> None:
        if not isinstance(values, dict):
            raise TickpackError(f"{source}: it must be a JSON object")
        self.values: dict[str, Any] = values
        self.source = source
        self.asked: set[str] = set()  # the keys that something has taken into account

    def get(self, kind: type[T], *keys: str) -> T | None:
        self.asked.update(keys)
        key = next((key for key in keys if self.values.get(key) is not None), None)
        if key is None or type(self.values[key]) is kind:
            return None if key is None else self.values[key]
        from tickpack.llm.validation import validate  # pydantic is slow to import, and seldom needed here

        return validate(kind, self.values[key], f"{self.source}: {key}")

    def count(self, *keys: str) -> int:
        """Zero if it is missing."""
        value = self.get(int, *keys) or 0
        check_count(f"{self.source}: {keys[0]}", value, 0, MAX_TOKENS)
        return value

    def size(self, *keys: str) -> int:
        if not (value := self.count(*keys)):
            raise TickpackError(f"{self.source}: {keys[0]} is required, and must be at least 1")
        return value

    def factor(self, key: str) -> float:
        """One if it is missing."""
        value = self.get(float, key) or 1.0
        if not 0 < value <= MOST_FACTOR:
            raise TickpackError(f"{self.source}: {key} must be above 0 and at most {MOST_FACTOR:,}, not {value}")
        return value

    def flag(self, *keys: str) -> bool:
        return bool(self.get(bool, *keys))

    def word(self, *keys: str) -> str:
        return (self.get(str, *keys) or "").strip().lower()

    def section(self, *keys: str) -> "Config":
        """A nested object, which is empty if it is missing."""
        return Config(self.get(dict, *keys) or {}, f"{self.source}: {keys[0]}")

    def of_layer(self, index: int, *keys: str) -> Any:
        """A layer's entry in a list that has one for each layer, or None if there is no such list."""
        entries = self.get(list, *keys)
        if entries and index >= len(entries):
            raise TickpackError(f"{self.source}: {keys[0]} has {len(entries)} entries, which is fewer than the layers")
        return entries[index] if entries else None

    def with_values(self, values: dict[str, Any]) -> "Config":
        """What is asked of the result counts as asked of this config."""
        changed = Config(self.values | values, self.source)
        changed.asked = self.asked
        return changed

    def refusal(self, feature: str) -> TickpackError:
        return TickpackError(f"{self.source} has {feature}, which is not modelled")

    @property
    def hidden(self) -> int:
        return self.size("hidden_size")
