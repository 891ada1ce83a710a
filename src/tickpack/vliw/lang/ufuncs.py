"""NumPy's element-wise functions that are more than one operation, written in the language itself."""

from typing import Any

import numpy as np

from tickpack.vliw.ir.facts import SIGN
from tickpack.vliw.lang.arithmetic import binary, elementwise, maximum, minimum, promoted, where
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.constants import Constant, require_float
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise import floats, integers
from tickpack.vliw.lang.legalise.numbers import BOOL, FLOAT32, UINT32, UINT64, Limb, Numbers
from tickpack.vliw.lang.values import Operand, Value, as_value, lifted

_EXPONENT = "an exponent must be a whole constant, 0 or more; for 2 ** x, write 1 << x"
MOST_FLOAT_POWER = 8
_WHOLE_FROM = np.float32(2**23)  # every float this large is an integer


def _on_float_bits(x: Value, op: str, word: int) -> Value:
    return elementwise(lambda x: x._replace(limbs=(x.lower.apply(op, word),)), [x], x.strength)


def negative(x: Value) -> Value:
    return _on_float_bits(x, "^", SIGN) if x.dtype.kind == "f" else binary("-", False if x.dtype == BOOL else 0, x)


def invert(x: Value) -> Value:
    ones = -1 if x.dtype.kind != "u" or x.dtype == UINT32 else int(np.iinfo(x.dtype).max)
    return binary("^", x, True if x.dtype == BOOL else ones)


def absolute(x: Value) -> Value:
    if x.dtype.kind == "f":
        return _on_float_bits(x, "&", ~SIGN)
    if x.dtype == UINT32 and current().has_bare_buffers:
        raise KernelError("words are unsigned: use signed_abs(x), or maximum(a, b) - minimum(a, b) for a distance")
    return elementwise(lambda x: integers.magnitude(x, x.dtype), [x], x.strength)


def sign(x: Value) -> Value:
    if x.dtype.kind == "f":
        return where(x != x, x, (x > 0).astype(x.dtype) - (x < 0))
    if x.dtype == UINT32 and current().has_bare_buffers:
        raise KernelError("words are unsigned: take the sign of x.view(np.int32)")
    return binary("-", (x > 0).converted(x.dtype), x < 0)


def copysign(a: Operand, b: Operand) -> Value:
    size, signed = map(as_float32, promoted(a, b))
    return (size.view(UINT32) & SIGN - 1 | signed.view(UINT32) & SIGN).view(FLOAT32).copy()


def power(base: Operand, exponent: Operand) -> Value:
    constant = lifted(exponent)
    if not isinstance(constant, Constant) or constant.shape:
        raise KernelError(_EXPONENT)
    x, k = promoted(base, exponent)[0], constant.array.item()
    if x.dtype.kind == "f":
        if k in range(1, MOST_FLOAT_POWER + 1):
            return _whole_power(x, int(k))
        if k in (0, 0.5, -1):
            return where(True, 1, x) if k == 0 else sqrt(x) if k == 0.5 else 1 / x
        raise KernelError(f"the exponent of a float must be 0.5, or whole and from -1 to {MOST_FLOAT_POWER}")
    if k < 0:
        raise KernelError(_EXPONENT)
    return _whole_power(x, int(k))


def _whole_power(x: Value, exponent: int) -> Value:
    if exponent < 2:
        return x.copy() if exponent else binary("|", x & 0, 1)
    half = _whole_power(x, exponent // 2)
    return binary("*", half * half, x) if exponent % 2 else binary("*", half, half)


def clip(x: Operand, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Value:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = as_value(x).copy() if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


def count_bits(x: Value) -> Value:
    def count(word: Limb) -> Limb:
        word = word - (word >> 1 & 0x55555555)
        word = (word & 0x33333333) + (word >> 2 & 0x33333333)
        return (word + (word >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24

    def total(x: Numbers) -> Numbers:
        first, *rest = map(count, integers.magnitude(x, UINT64).limbs)
        return Numbers(np.dtype(np.uint8) if current().has_typed_buffers else UINT32, (sum(rest, first),), 0, 64)

    if x.dtype.kind == "f":
        raise KernelError("np.bitwise_count takes integers: take a float's bits with .view")
    return elementwise(total, [x])


def as_float(x: Value) -> Value:
    """In the type that NumPy's float functions give it."""
    return x if x.dtype.kind == "f" else x.converted(require_float(np.result_type(x.dtype, np.float16)))


def as_float32(x: Value) -> Value:
    if (x := as_float(x)).dtype != FLOAT32:
        raise KernelError(floats.NO_FLOAT64)
    return x


def sqrt(x: Value) -> Value:
    return elementwise(lambda x: floats.apply("fsqrt", x, x), [as_float(x)])


def rint(x: Value) -> Value:
    """Adding 2^23 leaves no bits for a fraction, so it rounds to even."""
    size = absolute(x := as_float32(x))
    return where(size < _WHOLE_FROM, copysign(size + _WHOLE_FROM - _WHOLE_FROM, x), x)


def round_off(x: Value, decimals: int = 0) -> Value:
    if decimals:
        raise KernelError("np.round takes no decimals here: scale, round, and scale back")
    return rint(x) if x.dtype.kind == "f" else x.copy()


def floor(x: Value) -> Value:
    if x.dtype.kind != "f":
        return x.copy()
    nearest = rint(x)
    return binary("-", nearest, nearest > x)


def ceil(x: Value) -> Value:
    return negative(floor(negative(x))) if x.dtype.kind == "f" else x.copy()


def trunc(x: Value) -> Value:
    return copysign(floor(absolute(x)), x) if x.dtype.kind == "f" else x.copy()
