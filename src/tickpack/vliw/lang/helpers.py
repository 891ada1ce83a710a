"""Operations on words that the machine lacks, written in the language itself. Signed means two's complement."""

from tickpack.vliw.ir.facts import SIGN
from tickpack.vliw.lang.arithmetic import binary, elementwise, where
from tickpack.vliw.lang.constants import Constant
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise import integers
from tickpack.vliw.lang.legalise.numbers import BOOL, UINT32, Strength, anything, holds
from tickpack.vliw.lang.values import Operand, Value, as_value, lifted


def _words(operand: Operand) -> Value:
    item = lifted(operand)
    if isinstance(item, Constant):
        if item.dtype.kind == "f" or not (item.span[0] >= -SIGN and holds(UINT32, 0, item.span[1])):
            raise KernelError("this helper takes constants of 32 bits")
    elif item.dtype not in (UINT32, BOOL) and item.strength is not Strength.WEAK:
        raise KernelError(
            f"this helper takes uint32 words: on {item.dtype}, use the plain operator or NumPy's function"
        )
    return as_value(item, UINT32)


def multiply_high(a: Operand, b: Operand) -> Value:
    """The high word of the unsigned 64-bit product, whose low word is `a * b`."""
    return elementwise(lambda a, b: anything(UINT32, integers.multiply_high(a.lower, b.lower)), [_words(a), _words(b)])


def rotate_left(x: Operand, bits: Operand) -> Value:
    """Rotate each element by `bits`, modulo its width."""
    return _rotated(as_value(x), bits, "<<", ">>")


def rotate_right(x: Operand, bits: Operand) -> Value:
    return _rotated(as_value(x), bits, ">>", "<<")


def _rotated(x: Value, bits: Operand, forward: str, back: str) -> Value:
    if x.dtype.kind == "f":
        raise KernelError("only integers can be rotated: take a float's bits with .view")
    x = x.converted(UINT32) if x.dtype == BOOL or x.strength is Strength.WEAK else x
    unsigned, width = x.view(f"u{x.itemsize}"), 8 * x.itemsize
    count = bits % width if isinstance(bits, int) else as_value(bits, unsigned.dtype) & width - 1
    return binary("|", binary(forward, unsigned, count), binary(back, unsigned, width - count)).converted(x.dtype)


def signed_less(a: Operand, b: Operand) -> Value:
    return (_words(a) ^ SIGN) < (_words(b) ^ SIGN)


def signed_minimum(a: Operand, b: Operand) -> Value:
    return where(signed_less(a, b), _words(a), _words(b))


def signed_maximum(a: Operand, b: Operand) -> Value:
    return where(signed_less(a, b), _words(b), _words(a))


def signed_abs(x: Operand) -> Value:
    """The magnitude as an unsigned word, so -2^31 gives 2^31."""
    x = _words(x)
    return x * (1 - 2 * (x >> 31))


def signed_shift_right(x: Operand, bits: Operand) -> Value:
    """Shift in copies of the sign bit. Shifts by 32 or more leave only those."""
    x = _words(x)
    if isinstance(bits, int) and 0 <= bits < 32:
        return ((x ^ SIGN) >> bits) - (SIGN >> bits)
    sign = -(x >> 31)
    return ((x ^ sign) >> bits) ^ sign
