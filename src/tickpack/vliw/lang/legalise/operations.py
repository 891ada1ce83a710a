"""Each operation of the language on flat numbers of any type."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise import division, floats, grids, integers
from tickpack.vliw.lang.legalise.numbers import BOOL, FLOAT32, FLOAT64, DType, Limb, Numbers, truth

Operation = Callable[[Numbers, Numbers], Numbers]

_ON_INTEGERS: dict[str, Operation] = {
    "+": integers.add,
    "-": integers.subtract,
    "*": integers.multiply,
    "//": division.floor_divide,
    "%": division.remainder,
    **{op: partial(integers.bitwise, op) for op in "&|^"},
    "<<": integers.shift_left,
    ">>": integers.shift_right,
    "<": integers.less,
    "<=": lambda a, b: truth(integers.less(b, a).lower ^ 1),
    "==": integers.equal,
    "min": integers.minimum,
    "max": integers.maximum,
}
_ON_FLOATS = {"+": "fadd", "-": "fsub", "*": "fmul", "/": "fdiv", "min": "fmin", "max": "fmax"}
_ON_FLOATS |= {"<": "flt", "<=": "fle", "==": "feq"}


def binary(op: str, a: Numbers, b: Numbers) -> Numbers:
    if not a.is_float:
        return _ON_INTEGERS[op](a, b)
    if op not in _ON_FLOATS:
        raise KernelError(f"{op} does not work on {a.dtype}: convert with .astype, or take its bits with .view")
    return floats.apply(_ON_FLOATS[op], a, b)


def select(condition: Numbers, a: Numbers, b: Numbers) -> Numbers:
    return (floats.select if a.is_float else integers.select)(nonzero(condition), a, b)


def nonzero(x: Numbers) -> Limb:
    """A word that is 0 just where the number is."""
    if x.is_float or len(x.limbs) > 1:
        return cast(x, BOOL).lower
    return x.lower if x.bits >= 32 else integers.unsigned_bits(x)


def cast(x: Numbers, dtype: DType) -> Numbers:
    if dtype.kind != "f":
        return floats.to_integers(x, dtype) if x.is_float else integers.cast(x, dtype)
    if not x.is_float:
        return floats.from_integers(x, dtype)
    return Numbers(dtype, x.limbs, is_rounded=x.is_rounded and dtype == FLOAT64)


def constants(array: NDArray[Any]) -> Numbers:
    """A flat NumPy array of at least one number."""

    def literal(words: NDArray[Any]) -> Limb:
        return Limb(current().literal(words.astype(np.uint32)), len(words))

    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            single = array.astype(FLOAT32)
        is_rounded = not np.array_equal(single, array, equal_nan=True)
        grid = grids.of_numbers(array.tolist()) if array.dtype == FLOAT64 else None
        return Numbers(array.dtype, (literal(single.view(np.uint32)),), is_rounded=is_rounded, grid=grid)
    span = int(array.min()), int(array.max())
    return integers.result(array.dtype, span, literal(array), lambda: literal(array >> 32))


def concatenate(parts: Sequence[Numbers]) -> Numbers:
    def joined(limbs: Sequence[Limb]) -> Limb:
        words = [each.stretched(part.lower.length).words for each, part in zip(limbs, parts, strict=True)]
        return Limb(current().concatenate(words), sum(part.lower.length for part in parts))

    lower, dtype = joined([part.lower for part in parts]), parts[0].dtype
    if dtype.kind == "f":
        return Numbers(dtype, (lower,), is_rounded=any(part.is_rounded for part in parts))
    span = min(part.low for part in parts), max(part.high for part in parts)
    return integers.result(dtype, span, lower, lambda: joined([part.upper for part in parts]))
