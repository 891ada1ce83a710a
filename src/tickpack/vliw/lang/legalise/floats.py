"""Floats, and conversions between them and integers.

The machine has no `float64`, which is NumPy's type for `pixels / 255`. But one operation on numbers that `float32`
holds exactly gives the same `float32` whether or not it is rounded to `float64` first. So that much is
allowed, after any number of operations that do not round at all.
"""

from tickpack.vliw.ir.facts import MASK, SIGN
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise import grids, integers
from tickpack.vliw.lang.legalise.numbers import BOOL, FLOAT64, INT32, INT64, UINT64, DType, Limb, Numbers, limb, truth

_FRACTION_BITS, _BIAS = 23, 127
_EXACT_INTEGERS = 1 << 24
_ROUNDS = {"fadd", "fsub", "fmul", "fdiv", "fsqrt"}
_COMPARISONS = {"flt", "fle", "feq"}
NO_FLOAT64 = (
    "NumPy would work in float64 here, and the machine has only float32: "
    "convert first, with .astype(np.float32) on arrays and np.float32(c) on constants, or use // on integers"
)


def apply(op: str, a: Numbers, b: Numbers) -> Numbers:
    """One of the machine's float instructions."""
    word = _bits(a).apply(op, _bits(b))
    if op in _COMPARISONS:
        return truth(word)
    grid = grids.after(op, a.grid, b.grid)
    return Numbers(a.dtype, (word,), is_rounded=a.dtype == FLOAT64 and op in _ROUNDS and not grid, grid=grid)


def _bits(x: Numbers) -> Limb:
    if x.is_rounded:
        raise KernelError(NO_FLOAT64)
    return x.lower


def select(condition: Limb, a: Numbers, b: Numbers) -> Numbers:
    word, grid = condition.select(a.lower, b.lower), grids.after("fmax", a.grid, b.grid)
    return Numbers(a.dtype, (word,), is_rounded=a.is_rounded or b.is_rounded, grid=grid)


def from_integers(x: Numbers, dtype: DType) -> Numbers:
    x = integers.exact(x)
    if x.dtype == BOOL:
        word = x.lower * _power_of_two(0)
    elif x.low >= -SIGN and x.high < SIGN:
        word = _unary("itof", x.lower)
    elif x.low >= 0 and x.high <= MASK:  # both halves convert exactly, so only the sum rounds
        word = _unary("itof", x.lower >> 16).apply("fmul", _power_of_two(16))
        word = word.apply("fadd", _unary("itof", x.lower & 0xFFFF))
    else:
        word = _from_two_limbs(integers.magnitude(x, UINT64))
        word = word | x.upper & SIGN if x.low < 0 else word
    if dtype != FLOAT64:
        return Numbers(dtype, (word,))
    grid = grids.of_numbers([x.low]) if x.low == x.high else grids.held(0, max(-x.low, x.high))
    return Numbers(dtype, (word,), is_rounded=not grid, grid=grid)


def _from_two_limbs(x: Numbers) -> Limb:
    """Shift down to 28 bits or more, keep a sticky bit for those lost, convert, and raise the exponent again."""
    top = integers.shift_right(x, integers.constant(34, UINT64)).lower
    estimate = (_unary("itof", top) >> _FRACTION_BITS) + (4 - _BIAS)
    dropped = Numbers(UINT64, (top.select(estimate, 4 * ((x.upper | x.lower >> 30) > 0)),), 0, 34)
    kept = integers.shift_right(x, dropped)
    is_inexact = integers.equal(integers.shift_left(kept, dropped), x).lower ^ 1
    return _unary("itof", kept.lower | is_inexact) + (dropped.lower << _FRACTION_BITS)


def to_integers(x: Numbers, dtype: DType) -> Numbers:
    """Toward zero. As in NumPy, nothing is promised of a number that the type cannot hold."""
    word = _bits(x)
    if dtype == BOOL:
        return truth((word & ~SIGN) > 0)
    if dtype.itemsize < 4 or dtype == INT32:
        return Numbers(dtype, (_unary("ftoi", word),), -SIGN, SIGN - 1)
    fraction = Numbers(UINT64, (word & (1 << _FRACTION_BITS) - 1 | 1 << _FRACTION_BITS,), 0, _EXACT_INTEGERS)
    exponent = (word >> _FRACTION_BITS & 0xFF) - (_BIAS + _FRACTION_BITS)
    up = integers.shift_left(fraction, Numbers(INT64, (exponent,), -255, 255))
    size = integers.bitwise("|", up, integers.shift_right(fraction, Numbers(INT64, (0 - exponent,), -255, 255)))
    return integers.cast(integers.negated_where(word >> 31, size, (size.low, size.high)), dtype)


def _unary(op: str, word: Limb) -> Limb:
    return word.apply(op, word)


def _power_of_two(exponent: int) -> Limb:
    return limb(exponent + _BIAS << _FRACTION_BITS)
