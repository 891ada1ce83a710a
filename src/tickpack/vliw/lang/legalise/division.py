"""Floor division and its remainder, for every integer type, from the machine's division of unsigned words."""

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.lang.legalise import integers
from tickpack.vliw.lang.legalise.integers import add, cast, constant, exact, less, multiply, subtract
from tickpack.vliw.lang.legalise.numbers import BOOL, INT64, UINT64, Limb, Numbers, limb

_DIGIT = 16  # bits
_STEPS = (32, 18, 4, 0, 0)  # how far down each step of a long division reaches; it settles 14 bits or more


def floor_divide(a: Numbers, b: Numbers) -> Numbers:
    a, b = exact(a), exact(b)
    if _is_power_of_two(b):
        return integers.shift_right(a, constant(b.low.bit_length() - 1, a.dtype))
    if a.low >= 0 and b.low >= 0:
        return cast(_unsigned_quotient(cast(a, UINT64), cast(b, UINT64)), a.dtype)
    # Where the signs differ, a // b is ~((|a| - 1) // |b|).
    differ = _is_negative(a) if b.low >= 0 else (_is_negative(a) ^ _is_negative(b)) & cast(a, BOOL).lower
    if b.low >= 0:
        flipped = [each ^ 0 - differ for each in a.limbs]
        dividend = integers.result(UINT64, (0, max(~a.low, a.high)), flipped[0], lambda: flipped[1])
    else:
        size = integers.magnitude(a, UINT64)
        dividend = _within(subtract(size, Numbers(UINT64, (differ,), 0, 1)), 0, size.high)
    quotient = _unsigned_quotient(dividend, integers.magnitude(b, UINT64))
    span = ~quotient.high, quotient.high
    return integers.result(a.dtype, span, quotient.lower ^ 0 - differ, lambda: quotient.upper ^ 0 - differ)


def remainder(a: Numbers, b: Numbers) -> Numbers:
    b = exact(b)
    if _is_power_of_two(b):
        return integers.bitwise("&", a, constant(b.low - 1, a.dtype))
    a = exact(a)
    if a.low >= 0 and b.low >= 0 and max(a.high, b.high) <= MASK:
        return Numbers(a.dtype, (a.lower % b.lower,), 0, min(a.high, max(b.high - 1, 0)))
    if a.low >= 0 and 0 < b.low == b.high and a.high > MASK and b.high >> _DIGIT:
        return cast(_by_reciprocal(cast(a, UINT64), b.low)[1], a.dtype)
    return _within(subtract(a, multiply(floor_divide(a, b), b)), min(b.low + 1, 0), max(b.high - 1, 0))


def _is_power_of_two(b: Numbers) -> bool:
    return 0 < b.low == b.high and b.low.bit_count() == 1


def _is_negative(x: Numbers) -> Limb:
    return less(x, constant(0, INT64)).lower


def _within(x: Numbers, low: int, high: int) -> Numbers:
    """The same numbers, known to lie in this range."""
    return integers.result(x.dtype, (low, high), x.lower, lambda: x.upper)


def _unsigned_quotient(a: Numbers, b: Numbers) -> Numbers:
    if max(a.high, b.high) <= MASK:
        quotient = Numbers(UINT64, (a.lower // b.lower,), 0, MASK)
    elif b.high >> _DIGIT == 0:
        quotient = _by_one_digit(a, b.lower)
    else:
        quotient = _by_reciprocal(a, b.low)[0] if b.low == b.high else _by_long_division(a, b)
    return _within(quotient, 0, a.high // max(b.low, 1))


def _by_one_digit(a: Numbers, divisor: Limb) -> Numbers:
    """Short division: each remainder and the next 16 bits fit in a word."""
    middle = a.upper % divisor << _DIGIT | a.lower >> _DIGIT
    last = middle % divisor << _DIGIT | a.lower & 0xFFFF
    return Numbers(UINT64, (middle // divisor << _DIGIT | last // divisor, a.upper // divisor), 0, a.high)


def _by_reciprocal(a: Numbers, divisor: int) -> tuple[Numbers, Numbers]:
    """Barrett's reduction: the high half of a product with 2^64 // divisor is the quotient, or one less."""
    reciprocal, b = (1 << 64) // divisor, constant(divisor, UINT64)
    a_low, a_high = _halves(a)
    r_low, r_high = constant(reciprocal & MASK, UINT64), constant(reciprocal >> 32, UINT64)
    first = _halves(add(multiply(a_high, r_low), _halves(multiply(a_low, r_low))[1]))
    second = _halves(add(multiply(a_low, r_high), first[0]))
    quotient = _within(add(add(multiply(a_high, r_high), first[1]), second[1]), 0, a.high // divisor)
    rest = _within(subtract(a, multiply(quotient, b)), 0, min(2 * divisor - 1, a.high))
    return _corrected(quotient, rest, b)


def _by_long_division(a: Numbers, b: Numbers) -> Numbers:
    """Each step divides a word of the rest by the divisor's top 16 bits, rounded up, so it never takes too much."""
    dropped = limb(0)
    for bits in (32, 16, 8, 4, 2, 1):
        is_too_long = cast(_shifted(b, dropped + (_DIGIT - 1 + bits)), BOOL).lower
        dropped = dropped + is_too_long * bits
    top = _shifted(b, dropped).lower + (dropped > 0)
    quotient, rest = constant(0, UINT64), a
    for step in _STEPS:
        place = (dropped < step).select(step - dropped, 0)
        digit = Numbers(UINT64, (_shifted(rest, place + dropped).lower // top,), 0, MASK)
        part = integers.shift_left(digit, Numbers(UINT64, (place,), 0, step))
        quotient, rest = add(quotient, part), _within(subtract(rest, multiply(part, b)), 0, a.high)
    return _corrected(quotient, rest, b)[0]


def _corrected(quotient: Numbers, rest: Numbers, b: Numbers) -> tuple[Numbers, Numbers]:
    """The quotient and the remainder, from a quotient that may be one too small."""
    is_right = less(rest, b).lower
    rest = integers.select(is_right, rest, subtract(rest, b), (0, b.high - 1))
    return add(quotient, Numbers(UINT64, (is_right ^ 1,), 0, 1)), rest


def _shifted(x: Numbers, bits: Limb) -> Numbers:
    return integers.shift_right(x, Numbers(UINT64, (bits,), 0, 127))


def _halves(x: Numbers) -> tuple[Numbers, Numbers]:
    return Numbers(UINT64, (x.lower,), 0, min(x.high, MASK)), Numbers(UINT64, (x.upper,), 0, x.high >> 32)
