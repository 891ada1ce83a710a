"""Arithmetic on 64 bits, which only a CPU has. An operation takes two numbers as four words, and gives one word.

The operands of `*.upper`, for example, are the lower and upper words of a, and then those of b.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "^": np.bitwise_xor,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "<<": np.left_shift,
    ">>": np.right_shift,
    "min": np.minimum,
    "max": np.maximum,
    "smin": lambda a, b: np.minimum(a.view(np.int64), b.view(np.int64)).view(np.uint64),
    "smax": lambda a, b: np.maximum(a.view(np.int64), b.view(np.int64)).view(np.uint64),
}
HALVES = ("lower", "upper")
WIDE = {f"{op}.{name}": (op, half) for op in _FUNCTIONS for half, name in enumerate(HALVES)}
"""By name: the operation on whole numbers, and which half of its result. Shifts by 64 or more give 0."""


def apply_wide(name: str, *words: NDArray[np.uint32]) -> NDArray[np.uint32]:
    op, half = WIDE[name]
    a, b = (lower.astype(np.uint64) | upper.astype(np.uint64) << 32 for lower, upper in (words[:2], words[2:]))
    result: NDArray[np.uint32] = (_FUNCTIONS[op](a, b) >> 32 * half).astype(np.uint32)
    return result
