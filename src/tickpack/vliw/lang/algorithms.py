"""NumPy's scans, searches, sorts and filters, written in the language itself."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.lang.arithmetic import binary, maximum, minimum, ordered, promoted, where
from tickpack.vliw.lang.arranging import along, pad
from tickpack.vliw.lang.buffers import temporary
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import resolve_axis
from tickpack.vliw.lang.limits import MAX_SORT_WORDS
from tickpack.vliw.lang.loops import repeat
from tickpack.vliw.lang.making import arange, concatenate, stack
from tickpack.vliw.lang.reductions import as_count
from tickpack.vliw.lang.values import Operand, Value

_SHORT_AXIS = 64
_BLOCK = 8
_LONG_ROW = 16
_ENOUGH_ROWS = 8  # to fill a vector


def accumulate(op: str, x: Value, axis: int | None = 0) -> Value:
    """Running totals: of a short axis step by step or by doubling, and of a long one in a loop or in blocks."""
    if axis is None:
        return accumulate(op, x.ravel())
    axis = resolve_axis(axis, x.ndim)
    length = x.shape[axis]
    if 0 < length <= _SHORT_AXIS and x.size >= _ENOUGH_ROWS * length:
        return stack(_running(op, [along(x, axis, position) for position in range(length)]), axis)
    if length > _SHORT_AXIS and math.prod(x.shape[axis + 1 :]) >= _LONG_ROW:
        return _row_by_row(op, x, axis)
    if length > _SHORT_AXIS and x.size:
        return _in_blocks(op, x, axis)
    for distance in (1 << power for power in range(max(length - 1, 0).bit_length())):
        later = binary(op, along(x, axis, slice(distance, None)), along(x, axis, slice(-distance)))
        x = concatenate([along(x, axis, slice(distance)), later], axis)
    return x


def _running(op: str, terms: list[Value]) -> list[Value]:
    return list(itertools.accumulate(terms, partial(binary, op)))


def _row_by_row(op: str, x: Value, axis: int) -> Value:
    totals, before = temporary(x.shape, x.dtype), (slice(None),) * axis
    totals[*before, 0] = x[*before, 0]

    def step(i: Value, total: Value) -> Value:
        totals[*before, i + 1] = total = binary(op, total, x[*before, i + 1])
        return total

    repeat(x.shape[axis] - 1, step, along(x, axis, 0).copy())
    return totals[...].converted(x.dtype, x.strength)


def _in_blocks(op: str, x: Value, axis: int) -> Value:
    """Scan the totals of short blocks, and then carry each through its block.

    The blocks start at the second element, so that the first is the first carry and no identity is needed.
    """
    blocks = (x.shape[axis] - 1) // _BLOCK
    end = 1 + blocks * _BLOCK
    columns = [along(x, axis, slice(1 + column, end, _BLOCK)) for column in range(_BLOCK)]
    carries = accumulate(op, concatenate([along(x, axis, slice(1)), _running(op, columns)[-1]], axis), axis)
    inside = stack(_running(op, [along(carries, axis, slice(-1)), *columns[:-1]]), axis + 1)
    last = [along(x, axis, slice(position, position + 1)) for position in range(end, x.shape[axis])]
    joined = inside.reshape(*x.shape[:axis], end - 1, *x.shape[axis + 1 :])
    return concatenate([joined, *_running(op, [along(carries, axis, slice(-1, None)), *last])], axis)


def first_extreme(op: str, x: Value, axis: int | None = None) -> Value:
    """The first position of the `min` or the `max`."""
    if axis is None:
        return first_extreme(op, x.ravel(), 0)
    axis = resolve_axis(axis, x.ndim)
    positions = arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
    is_extreme = x == x.reduce(op, axis, keepdims=True)
    return as_count(where(is_extreme | (x != x) if x.dtype.kind == "f" else is_extreme, positions, MASK).min(axis))


def sort(x: Value, axis: int = -1) -> Value:
    length = x.shape[resolve_axis(axis, x.ndim)]
    if length > MAX_SORT_WORDS:
        raise KernelError(f"np.sort takes an axis of at most {MAX_SORT_WORDS} words, as it builds a sorting network")
    words = [along(x, axis, position) for position in range(length)]
    for low, high in _network(length):
        words[low], words[high] = _in_order(words[low], words[high])
    return stack(words, axis) if words else x


def _in_order(a: Value, b: Value) -> tuple[Value, Value]:
    if a.dtype.kind != "f":
        return minimum(a, b), maximum(a, b)
    is_sorted = _sorts_before(a, b)
    return where(is_sorted, a, b), where(is_sorted, b, a)


def _sorts_before(a: Value, b: Value) -> Value:
    """NaN sorts last."""
    return binary("|", a < b, (b != b) & (a == a)) if "f" in (a.dtype.kind, b.dtype.kind) else binary("<", a, b)


def _network(length: int) -> Iterator[tuple[int, int]]:
    """The pairs of Batcher's merge exchange (Knuth, The Art of Computer Programming, algorithm 5.2.2M)."""
    powers = [1 << power for power in reversed(range(max(length - 1, 0).bit_length()))]
    for bit in powers:
        for distance, wanted in [(bit, 0), *((power - bit, bit) for power in powers if power > bit)]:
            yield from ((low, low + distance) for low in range(length - distance) if low & bit == wanted)


def search_sorted(entries: Operand, sought: Operand, side: str = "left") -> Value:
    """For each key, how many entries of a sorted table are below it or, from the right, not above it."""
    table, keys = ordered(entries, sought)
    if side not in ("left", "right") or table.ndim != 1 or not table.size:
        raise KernelError("np.searchsorted takes a table of one dimension, and the side left or right")

    def precedes(entries: Value) -> Value:
        return _sorts_before(entries, keys) if side == "left" else ~_sorts_before(keys, entries)

    low: Any = 0
    size = len(table)
    while size > 1:
        half = size // 2
        low += half * precedes(table[low + (half - 1)])
        size -= half
    return as_count(low + precedes(table[low]))


def convolve(a: Operand, v: Operand, mode: str = "full") -> Value:
    taps, samples = sorted(promoted(v, a), key=len)
    reach = len(taps) - 1
    margins = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}
    if mode not in margins or not samples.ndim == taps.ndim == 1 or not taps.size:
        raise KernelError("a convolution takes two values of one dimension, and the mode full, same or valid")
    padded = pad(samples, margins[mode])
    first, *rest = (tap * padded[k : len(padded) - reach + k] for k, tap in enumerate(taps[::-1]))
    return sum(rest, first)


def correlate(a: Operand, v: Operand, mode: str = "valid") -> Value:
    samples, taps = promoted(a, v)
    return convolve(samples, taps[::-1], mode) if len(taps) <= len(samples) else correlate(taps, samples, mode)[::-1]


def difference(x: Value, n: int = 1, axis: int = -1) -> Value:
    for _ in range(n):
        x = binary("^" if x.dtype == bool else "-", along(x, axis, slice(1, None)), along(x, axis, slice(-1)))
    return x
