"""A flat array of typed numbers, as one or two limbs: arrays of words that the running back end holds."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tickpack.vliw.ir.facts import MASK, SIGN
from tickpack.vliw.ir.graph import run
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.legalise.grids import Grid

DType: TypeAlias = np.dtype[Any]
BOOL, INT32, UINT32, INT64, UINT64 = map(np.dtype, ["bool", "int32", "uint32", "int64", "uint64"])
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")


def _pair(op: str) -> tuple[Callable[[Limb, Limb | int], Limb], Callable[[Limb, int], Limb]]:
    return lambda self, other: self.apply(op, other), lambda self, other: limb(other).apply(op, self)


class Limb:
    """One word of each number. Its operators are the machine's own; a limb of one word stands for any length."""

    __slots__ = ("length", "words")

    def __init__(self, words: Any, length: int) -> None:
        self.words, self.length = words, length

    def apply(self, op: str, operand: Limb | int) -> Limb:
        other = limb(operand)
        return Limb(current().binary(op, self.words, other.words), max(self.length, other.length))

    def select(self, chosen: Limb | int, otherwise: Limb | int) -> Limb:
        """`chosen` where this is not 0."""
        a, b = limb(chosen), limb(otherwise)
        return Limb(current().select(self.words, a.words, b.words), max(self.length, a.length, b.length))

    def equals(self, other: Limb | int) -> Limb:
        return self.apply("==", other)

    def stretched(self, length: int) -> Limb:
        return self if self.length >= length else Limb(current().view(self.words, run(0, length, 0)), length)

    __add__, __radd__ = _pair("+")
    __sub__, __rsub__ = _pair("-")
    __mul__, __rmul__ = _pair("*")
    __floordiv__, __rfloordiv__ = _pair("//")
    __mod__, __rmod__ = _pair("%")
    __xor__, __rxor__ = _pair("^")
    __and__, __rand__ = _pair("&")
    __or__, __ror__ = _pair("|")
    __lshift__, __rlshift__ = _pair("<<")
    __rshift__, __rrshift__ = _pair(">>")
    __lt__, __gt__ = _pair("<")


def limb(word: Limb | int) -> Limb:
    return word if isinstance(word, Limb) else Limb(current().constant(word & MASK), 1)


class Strength(Enum):
    """Where a type came from."""

    WEAK = "a Python number or a loop's counter, which takes the type of what it meets"
    IMPLIED = "the int64 that NumPy falls back on, which nobody asked for"
    FIRM = "any other"


class Numbers(NamedTuple):
    """The limbs of an integer hold, in two's complement, a number from `low` to `high`, the least significant first.

    That number need only be *congruent* to the element, modulo the size of its type, so a chain of sums and products
    of bytes is wrapped once, by `integers.exact`. There is one limb whenever `int32` or `uint32` holds the whole range,
    even for a 64-bit type.

    The limb of a float holds `float32` bits. A `float64` is one that `float32` holds exactly, perhaps on a known
    `grid`, or else `is_rounded`.
    """

    dtype: DType
    limbs: tuple[Limb, ...]
    low: int = 0
    high: int = 0
    is_rounded: bool = False
    strength: Strength = Strength.FIRM
    grid: Grid | None = None

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def lower(self) -> Limb:
        return self.limbs[0]

    @property
    def upper(self) -> Limb:
        """The high word of the number as 64 bits."""
        return self.limbs[1] if len(self.limbs) > 1 else 0 - (self.lower >> 31) if self.low < 0 else limb(0)

    def moved(self, move: Callable[[Any], Any], length: int) -> Numbers:
        """So many of the same numbers, which `move` picks from each limb's words."""
        return self._replace(limbs=tuple(Limb(move(each.words), length) for each in self.limbs))


@cache
def limits(dtype: DType) -> tuple[int, int]:
    if dtype.kind in "bf":
        return 0, int(dtype.kind == "b")
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def holds(dtype: DType, low: int, high: int) -> bool:
    least, most = limits(dtype)
    return least <= low and high <= most


def fits_a_word(low: int, high: int) -> bool:
    return high <= MASK if low >= 0 else low >= -SIGN and high < SIGN


def anything(dtype: DType, *limbs: Limb) -> Numbers:
    """Numbers of which only the type is known."""
    return Numbers(dtype, limbs, *limits(dtype))


def truth(bit: Limb) -> Numbers:
    return Numbers(BOOL, (bit,), 0, 1)
