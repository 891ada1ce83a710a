"""Operations that the machine lacks, written in the language itself. Signed means two's complement."""

from collections.abc import Sequence
from typing import Any

from tickpack.vliw.lang.errors import require_words
from tickpack.vliw.lang.values import Operand, Value, as_value, where

_SIGN = 1 << 31


def constant(words: Operand) -> Value:
    """A list or NumPy array of integers as a value, so that it can be indexed by computed indices."""
    return as_value(words).copy()


def full(shape: int | Sequence[int], word: Operand, dtype: Any = None) -> Value:
    require_words(dtype)
    return as_value(word).broadcast_to(shape).copy()


def zeros(shape: int | Sequence[int], dtype: Any = None) -> Value:
    return full(shape, 0, dtype)


def multiply_high(a: Operand, b: Operand) -> Value:
    """The high word of the unsigned 64-bit product, whose low word is `a * b`."""
    (a_low, a_high), (b_low, b_high) = ((x & 0xFFFF, x >> 16) for x in map(as_value, (a, b)))
    middle = a_high * b_low + (a_low * b_low >> 16)
    return a_high * b_high + (middle >> 16) + (a_low * b_high + (middle & 0xFFFF) >> 16)


def count_bits(x: Value) -> Value:
    x = x - (x >> 1 & 0x55555555)
    x = (x & 0x33333333) + (x >> 2 & 0x33333333)
    return (x + (x >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24


def rotate_left(x: Operand, bits: Operand) -> Value:
    """Rotate each word by `bits` modulo 32."""
    x, left = as_value(x), bits % 32 if isinstance(bits, int) else as_value(bits) & 31
    return (x << left) | (x >> (32 - left))


def rotate_right(x: Operand, bits: Operand) -> Value:
    x, right = as_value(x), bits % 32 if isinstance(bits, int) else as_value(bits) & 31
    return (x >> right) | (x << (32 - right))


def signed_less(a: Operand, b: Operand) -> Value:
    return (as_value(a) ^ _SIGN) < (as_value(b) ^ _SIGN)


def signed_minimum(a: Operand, b: Operand) -> Value:
    return where(signed_less(a, b), a, b)


def signed_maximum(a: Operand, b: Operand) -> Value:
    return where(signed_less(a, b), b, a)


def signed_abs(x: Operand) -> Value:
    """The magnitude as an unsigned word, so -2^31 gives 2^31."""
    x = as_value(x)
    return x * (1 - 2 * (x >> 31))


def signed_shift_right(x: Operand, bits: Operand) -> Value:
    """Shift in copies of the sign bit. Shifts by 32 or more leave only those."""
    x = as_value(x)
    if isinstance(bits, int) and 0 <= bits < 32:
        return ((x ^ _SIGN) >> bits) - (_SIGN >> bits)
    sign = -(x >> 31)
    return ((x ^ sign) >> bits) ^ sign
