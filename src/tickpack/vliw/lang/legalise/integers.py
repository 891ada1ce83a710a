"""Integers of every width and sign, with NumPy's meaning. Operands have one type, but for those of a comparison.

Each result knows its range, which picks the cheapest spelling: an `int32` that cannot be negative is compared and
shifted as a word is, and an `int64` that a word can hold has no second limb.
"""

from collections.abc import Callable

from tickpack.vliw.ir.facts import MASK, SIGN
from tickpack.vliw.ir.wide import HALVES
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.legalise.numbers import (
    BOOL,
    INT64,
    DType,
    Limb,
    Numbers,
    fits_a_word,
    holds,
    limb,
    limits,
    truth,
)

_ANY_RANGE = (-(1 << 64), 1 << 64)


def result(dtype: DType, span: tuple[int, int], lower: Limb, upper: Callable[[], Limb]) -> Numbers:
    """Numbers that would lie in `span` if nothing wrapped. `upper` is called only if the high word is needed."""
    if fits_a_word(*span):
        return Numbers(dtype, (lower,), *span)
    if dtype.itemsize < 8:
        return Numbers(dtype, (lower,), *(limits(dtype) if dtype.itemsize == 4 else (0, MASK)))
    return Numbers(dtype, (lower, upper()), *(span if holds(dtype, *span) else limits(dtype)))


def _computed(
    op: str, a: Numbers, b: Numbers, span: tuple[int, int], lower: Limb, upper: Callable[[], Limb]
) -> Numbers:
    """The `result` of an operation that a CPU can do on both limbs at once."""
    if current().for_cpu and a.bits == 64 and (not fits_a_word(*span) or (op == ">>" and len(a.limbs) > 1)):
        low, high = (_wide(f"{op}.{half}", a.lower, a.upper, b.lower, b.upper) for half in HALVES)
        return result(a.dtype, span, low, lambda: high)
    return result(a.dtype, span, lower, upper)


def _wide(name: str, *limbs: Limb) -> Limb:
    return Limb(current().wide(name, *(each.words for each in limbs)), max(each.length for each in limbs))


def constant(number: int, dtype: DType) -> Numbers:
    return result(dtype, (number, number), limb(number), lambda: limb(number >> 32))


def exact(x: Numbers) -> Numbers:
    """The same elements, wrapped into their type's range."""
    if holds(x.dtype, x.low, x.high):
        return x
    least, most = limits(x.dtype)
    if x.low == x.high:
        return constant((x.low - least) % (1 << x.bits) + least, x.dtype)
    if x.bits >= 32:
        return Numbers(x.dtype, (x.lower, x.upper) if x.bits == 64 else x.limbs, least, most)
    word = unsigned_bits(x)
    return Numbers(x.dtype, ((word ^ -least) + least if least else word,), least, most)


def unsigned_bits(x: Numbers) -> Limb:
    """Of a type no wider than a word: its bits as memory holds them, with zeros above."""
    mask = (1 << x.bits) - 1
    return x.lower if x.bits == 32 or (x.low >= 0 and x.high <= mask) else x.lower & mask


def cast(x: Numbers, dtype: DType) -> Numbers:
    if dtype == BOOL:
        return x if x.dtype == BOOL else truth(equal(x, constant(0, x.dtype)).lower ^ 1)
    x = exact(x) if dtype.itemsize > x.dtype.itemsize else x
    return result(dtype, (x.low, x.high), x.lower, lambda: x.upper)


def add(a: Numbers, b: Numbers) -> Numbers:
    lower, span = a.lower + b.lower, (a.low + b.low, a.high + b.high)
    return _computed("+", a, b, span, lower, lambda: a.upper + b.upper + (lower < a.lower))


def subtract(a: Numbers, b: Numbers) -> Numbers:
    span = a.low - b.high, a.high - b.low
    return _computed("-", a, b, span, a.lower - b.lower, lambda: a.upper - b.upper - (a.lower < b.lower))


def multiply(a: Numbers, b: Numbers) -> Numbers:
    def upper() -> Limb:
        return multiply_high(a.lower, b.lower) + a.lower * b.upper + a.upper * b.lower

    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    return _computed("*", a, b, (min(corners), max(corners)), a.lower * b.lower, upper)


def multiply_high(a: Limb, b: Limb) -> Limb:
    """The high word of the unsigned product, from those of 16-bit halves."""
    if current().for_cpu:
        return _wide("*.upper", a, limb(0), b, limb(0))
    (a_low, a_high), (b_low, b_high) = ((x & 0xFFFF, x >> 16) for x in (a, b))
    middle = a_high * b_low + (a_low * b_low >> 16)
    return a_high * b_high + (middle >> 16) + (a_low * b_high + (middle & 0xFFFF) >> 16)


def span_of_bits(a: Numbers, b: Numbers) -> tuple[int, int]:
    """The range of any number made from the bits of these."""
    reach = 1 << max(bound.bit_length() for bound in (a.high, b.high, ~a.low, ~b.low) if bound >= 0)
    return -reach if min(a.low, b.low) < 0 else 0, reach - 1


def bitwise(op: str, a: Numbers, b: Numbers) -> Numbers:
    span = span_of_bits(a, b)
    if op == "&" and (masks := [x.high for x in (a, b) if x.low >= 0]):
        span = 0, min(masks)
    return _computed(op, a, b, span, a.lower.apply(op, b.lower), lambda: a.upper.apply(op, b.upper))


def _count(n: Numbers) -> tuple[Limb, int, int]:
    """A shift's count as one word, with its range. A negative count shifts every bit out, as a long one does."""
    n = exact(n)
    word = n.lower if len(n.limbs) == 1 else n.upper.select(64, n.lower)
    return (word, min(n.low, 64), min(n.high, 64)) if n.low >= 0 else (word, 0, 64)


def shift_left(x: Numbers, count: Numbers) -> Numbers:
    n, fewest, most = _count(count)
    corners = [end << bits for end in (x.low, x.high) for bits in (fewest, most)]
    span = (min(corners), max(corners)) if most < 64 else _ANY_RANGE
    by = Numbers(x.dtype, (n,))
    return _computed("<<", x, by, span, x.lower << n, lambda: x.upper << n | x.lower >> (32 - n) | x.lower << (n - 32))


def shift_right(x: Numbers, count: Numbers) -> Numbers:
    x, (n, fewest, most) = exact(x), _count(count)
    corners = [end >> bits for end in (x.low, x.high) for bits in (fewest, most)]
    span = min(corners), max(corners)
    if x.low >= 0:
        limbs = _zeros_in(x.limbs, n)
        return _computed(">>", x, Numbers(x.dtype, (n,)), span, limbs[0], lambda: limbs[1])
    if fewest != most:
        sign = 0 - (x.limbs[-1] >> 31)
        limbs = [each ^ sign for each in _zeros_in([each ^ sign for each in x.limbs], n)]
    elif len(x.limbs) == 1:
        limbs = [_signs_in(x.lower, most, x.low)]
    else:
        lower = _zeros_in(x.limbs, n)[0] if most <= 32 else _signs_in(x.upper, most - 32, x.low >> 32)
        limbs = [lower, _signs_in(x.upper, most, x.low >> 32)]
    return result(x.dtype, span, limbs[0], lambda: limbs[1])


def _zeros_in(limbs: tuple[Limb, ...] | list[Limb], n: Limb) -> list[Limb]:
    if len(limbs) == 1:
        return [limbs[0] >> n]
    lower, upper = limbs
    return [lower >> n | upper << (32 - n) | upper >> (n - 32), upper >> n]


def _signs_in(word: Limb, bits: int, low: int) -> Limb:
    """An arithmetic shift of a word that is at least `low`: raise it to be unsigned, shift, and lower it again."""
    if bits >= 31:
        return 0 - (word >> 31)
    raised_by = -(low >> bits)
    return (word + (raised_by << bits) >> bits) - raised_by


def less(a: Numbers, b: Numbers) -> Numbers:
    a, b = exact(a), exact(b)
    low, high = min(a.low, b.low), max(a.high, b.high)
    if a.high < b.low or a.low >= b.high:
        return constant(int(a.high < b.low), BOOL)
    if b.low == b.high == 0:
        return truth(a.limbs[-1] >> 31)
    if high - low <= MASK:
        is_unsigned = low >= 0 and high <= MASK
        return truth(a.lower < b.lower if is_unsigned else a.lower - low < b.lower - low)
    a_upper, b_upper = a.upper, b.upper
    is_signed = low < 0 and holds(INT64, low, high)
    by_upper = (a_upper ^ SIGN) < (b_upper ^ SIGN) if is_signed else a_upper < b_upper
    is_less = by_upper | a_upper.equals(b_upper) & (a.lower < b.lower)
    if low < 0 and not is_signed:  # an int64 meets a uint64
        is_less = is_less | a_upper >> 31 if a.low < 0 else is_less & (b_upper >> 31 ^ 1)
    return truth(is_less)


def equal(a: Numbers, b: Numbers) -> Numbers:
    a, b = exact(a), exact(b)
    low, high = min(a.low, b.low), max(a.high, b.high)
    if a.high < b.low or b.high < a.low:
        return constant(0, BOOL)
    if high - low <= MASK:
        return truth(a.lower.equals(b.lower))
    difference = a.lower ^ b.lower | a.upper ^ b.upper
    if low < 0 and not holds(INT64, low, high):  # an int64 meets a uint64
        difference = difference | a.upper >> 31
    return truth(difference.equals(0))


def select(condition: Limb, a: Numbers, b: Numbers, span: tuple[int, int] | None = None) -> Numbers:
    span = span or (min(a.low, b.low), max(a.high, b.high))
    return result(a.dtype, span, condition.select(a.lower, b.lower), lambda: condition.select(a.upper, b.upper))


def minimum(a: Numbers, b: Numbers) -> Numbers:
    a, b = exact(a), exact(b)
    return _extreme("min", a, b, select(less(a, b).lower, a, b, (min(a.low, b.low), min(a.high, b.high))))


def maximum(a: Numbers, b: Numbers) -> Numbers:
    a, b = exact(a), exact(b)
    return _extreme("max", a, b, select(less(a, b).lower, b, a, (max(a.low, b.low), max(a.high, b.high))))


def _extreme(op: str, a: Numbers, b: Numbers, chosen: Numbers) -> Numbers:
    if len(chosen.limbs) == 1:
        return chosen
    op = f"s{op}" if a.dtype.kind == "i" else op
    return _computed(op, a, b, (chosen.low, chosen.high), chosen.lower, lambda: chosen.upper)


def negated_where(is_negative: Limb, x: Numbers, span: tuple[int, int]) -> Numbers:
    """`-x` where the bit is 1, and `x` where it is 0."""
    lower = is_negative.select(0 - x.lower, x.lower) if current().for_cpu else x.lower * (1 - 2 * is_negative)
    return result(x.dtype, span, lower, lambda: (x.upper ^ 0 - is_negative) + (is_negative & x.lower.equals(0)))


def magnitude(x: Numbers, dtype: DType) -> Numbers:
    """The absolute value, in a type at least as wide."""
    x = cast(exact(x), INT64) if x.dtype.kind == "i" else exact(x)
    if x.low >= 0:
        return cast(x, dtype)
    return negated_where(x.limbs[-1] >> 31, x._replace(dtype=dtype), (0, max(-x.low, x.high)))
