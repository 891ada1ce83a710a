"""NumPy's scans, searches, sorts and filters, written in the language itself."""

from collections.abc import Iterator
from typing import Any

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.lang.arranging import along, pad
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import resolve_axis
from tickpack.vliw.lang.limits import MAX_SCAN_WORDS, MAX_SORT_WORDS
from tickpack.vliw.lang.values import Operand, Value, arange, as_value, concatenate, maximum, minimum, stack, where

_SHORT_AXIS = 64
_ENOUGH_ROWS = 8  # to fill a vector


def accumulate(op: str, x: Value, axis: int | None = 0) -> Value:
    """Running totals: step by step if the other axes fill vectors, and else by doubling the distance."""
    if axis is None:
        return accumulate(op, x.ravel())
    length = x.shape[resolve_axis(axis, x.ndim)]
    if length > MAX_SCAN_WORDS:
        raise KernelError(f"a scan takes at most {MAX_SCAN_WORDS:,} words: carry the total of a longer one in repeat")
    if 0 < length <= _SHORT_AXIS and x.size >= _ENOUGH_ROWS * length:
        totals = [along(x, axis, 0)]
        for position in range(1, length):
            totals.append(x.binary(op, totals[-1], along(x, axis, position)))
        return stack(totals, axis)
    for distance in (1 << power for power in range(max(length - 1, 0).bit_length())):
        later = x.binary(op, along(x, axis, slice(distance, None)), along(x, axis, slice(-distance)))
        x = concatenate([along(x, axis, slice(distance)), later], axis)
    return x


def first_extreme(op: str, x: Value, axis: int | None = None) -> Value:
    """The first position of the `min` or the `max`."""
    if axis is None:
        return first_extreme(op, x.ravel(), 0)
    axis = resolve_axis(axis, x.ndim)
    positions = arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis))
    return where(x == x.reduce(op, axis, keepdims=True), positions, MASK).min(axis)


def sort(x: Value, axis: int = -1) -> Value:
    length = x.shape[resolve_axis(axis, x.ndim)]
    if length > MAX_SORT_WORDS:
        raise KernelError(f"np.sort takes an axis of at most {MAX_SORT_WORDS} words, as it builds a sorting network")
    words = [along(x, axis, position) for position in range(length)]
    for low, high in _network(length):
        words[low], words[high] = minimum(words[low], words[high]), maximum(words[low], words[high])
    return stack(words, axis) if words else x


def _network(length: int) -> Iterator[tuple[int, int]]:
    """The pairs of Batcher's merge exchange (Knuth, The Art of Computer Programming, algorithm 5.2.2M)."""
    powers = [1 << power for power in reversed(range(max(length - 1, 0).bit_length()))]
    for bit in powers:
        for distance, wanted in [(bit, 0), *((power - bit, bit) for power in powers if power > bit)]:
            yield from ((low, low + distance) for low in range(length - distance) if low & bit == wanted)


def search_sorted(table: Value, keys: Operand, side: str = "left") -> Value:
    """For each key, how many entries of a sorted table are below it or, from the right, not above it."""
    if side not in ("left", "right") or table.ndim != 1 or not table.size:
        raise KernelError("np.searchsorted takes a table of one dimension, and the side left or right")

    def precedes(entries: Value) -> Value:
        return entries < keys if side == "left" else entries <= keys

    low: Any = 0
    size = len(table)
    while size > 1:
        half = size // 2
        low += half * precedes(table[low + (half - 1)])
        size -= half
    return as_value(low + precedes(table[low]))


def convolve(a: Value, v: Operand, mode: str = "full") -> Value:
    taps, samples = sorted([as_value(v), a], key=len)
    reach = len(taps) - 1
    margins = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}
    if mode not in margins or not samples.ndim == taps.ndim == 1 or not taps.size:
        raise KernelError("a convolution takes two values of one dimension, and the mode full, same or valid")
    padded = pad(samples, margins[mode])
    first, *rest = (tap * padded[k : len(padded) - reach + k] for k, tap in enumerate(taps[::-1]))
    return sum(rest, first)


def correlate(a: Value, v: Operand, mode: str = "valid") -> Value:
    taps = as_value(v)
    return convolve(a, taps[::-1], mode) if len(taps) <= len(a) else correlate(taps, a, mode)[::-1]


def difference(x: Value, n: int = 1, axis: int = -1) -> Value:
    for _ in range(n):
        x = along(x, axis, slice(1, None)) - along(x, axis, slice(-1))
    return x
