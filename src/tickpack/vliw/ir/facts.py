"""What is known of every word of a value: its range and its fixed bits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

MASK = 0xFFFFFFFF


class Facts(NamedTuple):
    low: int = 0
    high: int = MASK
    zeros: int = 0
    ones: int = 0


def infer(op: str, operands: Sequence[Facts], data: Any) -> Facts:
    return Facts(data, data, MASK ^ data, data) if op == "const" else Facts()
