"""The graph's operations on NumPy arrays, with one row for each case, or one row that all cases share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tickpack.vliw.ir.floats import FLOAT_BINARY
from tickpack.vliw.ir.graph import Strided

Rows = NDArray[np.uint32]

# NumPy shifts by 32 or more to 0, as the machine does. A zero divisor is for the caller to refuse.
BINARY: dict[str, Callable[[Rows, Rows], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "//": lambda a, b: a // np.maximum(b, 1),
    "%": lambda a, b: a % np.maximum(b, 1),
    "^": np.bitwise_xor,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "<<": np.left_shift,
    ">>": np.right_shift,
    "<": lambda a, b: (a < b).astype(np.uint32),
    "==": lambda a, b: (a == b).astype(np.uint32),
    **FLOAT_BINARY,
}

_REDUCTIONS: dict[str, np.ufunc] = {
    "+": np.add,
    "^": np.bitwise_xor,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "min": np.minimum,
    "max": np.maximum,
}


def row(words: Any) -> Rows:
    return np.array(words, dtype=np.uint32, ndmin=2)


def select(condition: Rows, a: Rows, b: Rows) -> Rows:
    # Several times as fast as np.where, whose branches random conditions defeat.
    chosen: Rows = b ^ (a ^ b) * (condition != 0)
    return chosen


def reduce(op: str, values: Rows, totals: int) -> Rows:
    """One total for each of so many equal parts."""
    reduced: Rows = _REDUCTIONS[op].reduce(values.reshape(len(values), totals, -1), axis=2, dtype=np.uint32)
    return reduced


def concatenate(parts: Sequence[Rows]) -> Rows:
    cases = max(map(len, parts))
    return np.concatenate([np.broadcast_to(part, (cases, part.shape[1])) for part in parts], axis=1)


def read(source: Rows, where: Strided) -> Rows:
    """A copy of the words that `where` picks."""
    return _window(source, where).copy().reshape(len(source), -1)


def write(target: Rows, where: Strided, values: Rows) -> None:
    shape = where.shape if values.shape[1] > 1 else (1,) * len(where.shape)
    _window(target, where)[...] = values.reshape(len(values), *shape)


def gather(table: Rows, index: Rows) -> Rows:
    """Every index must be in range."""
    if len(index) == 1:
        words: Rows = table.take(index[0], axis=1)
    else:
        words = table.ravel().take(_flat_positions(table, index))
    return words


def scatter(target: Rows, index: Rows, values: Rows) -> None:
    """`target` is contiguous and has a row for each case. Of equal indices the last wins."""
    positions = _flat_positions(target, index)
    target.put(positions, values if values.shape == positions.shape else np.broadcast_to(values, positions.shape))


def _flat_positions(table: Rows, index: Rows) -> NDArray[np.intp]:
    return np.arange(0, table.size, table.shape[1])[:, np.newaxis] + index


def _window(source: Rows, where: Strided) -> Rows:
    low, high = where.extent
    if low < 0 or high >= source.shape[1]:
        raise IndexError(f"{where} reaches outside {source.shape[1]} words")
    if where.strides == (1,):
        return source[:, low : high + 1]
    between_cases, between_words = source.strides
    strides = (between_cases, *(stride * between_words for stride in where.strides))
    return as_strided(source[:, where.start :], (len(source), *where.shape), strides)
