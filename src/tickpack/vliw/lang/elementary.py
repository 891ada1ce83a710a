"""`exp`, `log`, `log1p` and `tanh` of `float32`: reduce the argument to a short range, then sum a polynomial."""

import math
from collections.abc import Sequence

import numpy as np

from tickpack.vliw.lang.arithmetic import maximum, minimum, where
from tickpack.vliw.lang.ufuncs import as_float32, copysign
from tickpack.vliw.lang.values import Value

_FRACTION_BITS, _BIAS = 23, 127
_ROUNDER = 1.5 * 2**_FRACTION_BITS  # a sum with it has a whole number in its low bits
_LN2_HIGH = 355 / 512  # so short that its product with any exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.uint32))

# Chebyshev interpolants, lowest power first.
_EXPM1 = (0.5, 0.16666576, 0.041666556, 0.008363195, 0.0013926204)  # (e^r - 1 - r) / r^2, for |r| up to ln(2) / 2
_ATANH = (0.66666687, 0.39988777, 0.29580045)  # (2 atanh(s) - 2 s) / s^3 in s^2, for |s| up to 0.172


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]


def _split_exp(x: Value) -> tuple[Value, Value]:
    """A word whose low bits hold k, and a float m, such that e^x = 2^k (1 + m)."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    k = shifted - _ROUNDER
    rest = x - k * _LN2_HIGH - k * _LN2_LOW
    return shifted.view(np.uint32), rest + rest * rest * _polynomial(rest, _EXPM1)


def _power_of_two(k: Value) -> Value:
    return (k + _BIAS << _FRACTION_BITS).view(np.float32)


def exp(operand: Value) -> Value:
    """2^k goes in as two factors, so that the result can be subnormal, 0 or infinite."""
    k, m = _split_exp(minimum(maximum(as_float32(operand), -104.0), 89.0))
    half = k >> 1
    return (m + 1) * _power_of_two(half) * _power_of_two(k - half)


def tanh(operand: Value) -> Value:
    """(e^2x - 1) / (e^2x + 1), with no subtraction of nearly equal numbers."""
    x = as_float32(operand)
    k, m = _split_exp(2 * minimum(abs(x), 10.0))
    scale = _power_of_two(k)
    less_one = scale * m + (scale - 1)
    return copysign(less_one / (less_one + 2), x)


def log(operand: Value) -> Value:
    """With x = 2^k (1 + f) and s = f / (2 + f), log x = k log 2 + 2 atanh s."""
    x = as_float32(operand)
    is_tiny = x < 2.0 ** (1 - _BIAS)
    shift = is_tiny.astype(np.uint32) * _FRACTION_BITS
    offset = (x * _power_of_two(shift)).view(np.uint32) - _SQRT_HALF_BITS
    k = ((offset.view(np.int32) >> _FRACTION_BITS) - shift.view(np.int32)).astype(np.float32)
    f = ((offset & (1 << _FRACTION_BITS) - 1) + _SQRT_HALF_BITS).view(np.float32) - 1
    s = f / (f + 2)
    square = s * s
    finite = k * _LN2_HIGH + (f - (s * (f - square * _polynomial(square, _ATANH)) - k * _LN2_LOW))
    special = where(x == 0, np.float32(-np.inf), np.sqrt(x))  # infinity and NaN stay, and a negative number gives NaN
    return where((x > 0) & (x < np.inf), finite, special)


def log1p(operand: Value) -> Value:
    """The quotient makes up for what is lost in rounding 1 + x."""
    x = as_float32(operand)
    rounded = 1 + x
    return where((rounded == 1) | (x == np.inf), x, log(rounded) * (x / (rounded - 1)))
