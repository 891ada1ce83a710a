"""What is known of every word of a value: its range and its fixed bits."""

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from tickpack.vliw.ir.floats import on_single_words
from tickpack.vliw.machine import FLOAT_OPERATIONS, WORD_MASK

MASK = WORD_MASK
SIGN = 0x80000000

ARITHMETIC: dict[str, Callable[..., int]] = {
    "+": lambda a, b: (a + b) & MASK,
    "-": lambda a, b: (a - b) & MASK,
    "*": lambda a, b: (a * b) & MASK,
    "//": operator.floordiv,
    "%": operator.mod,
    "^": operator.xor,
    "&": operator.and_,
    "|": operator.or_,
    "<<": lambda a, b: (a << min(b, 32)) & MASK,
    ">>": operator.rshift,
    "<": lambda a, b: int(a < b),
    "==": lambda a, b: int(a == b),
    "select": lambda c, a, b: a if c else b,
    "madd": lambda a, b, c: (a * b + c) & MASK,
    **{op: on_single_words(op) for op in FLOAT_OPERATIONS},
}
"""Each elementwise operation on single words."""


class Facts(NamedTuple):
    """Every word lies from `low` to `high`, has the bits of `zeros` clear, and has those of `ones` set."""

    low: int = 0
    high: int = MASK
    zeros: int = 0
    ones: int = 0

    @property
    def is_constant(self) -> bool:
        return self.low == self.high

    @property
    def possible(self) -> int:
        """The bits that may be set."""
        return MASK ^ self.zeros


UNKNOWN = Facts()


def signed(word: int) -> int:
    return word - 2 * (word & SIGN)


def identity(reduction: str) -> int:
    return MASK if reduction in ("&", "min") else 0


def exactly(word: int) -> Facts:
    return Facts(word, word, MASK ^ word, word)


def known(low: int = 0, high: int = MASK, zeros: int = 0, ones: int = 0) -> Facts:
    """These facts, with the range and the bits each sharpened by the other. Only a broken promise is at odds."""
    low, high = max(low, ones), min(high, MASK ^ zeros)
    shared = MASK ^ ((1 << (low ^ high).bit_length()) - 1)
    zeros, ones = zeros | (shared & ~low), ones | (shared & low)
    if low > high or zeros & ones:
        return UNKNOWN
    return exactly(ones) if zeros | ones == MASK else Facts(low, high, zeros, ones)


def join(a: Facts, b: Facts) -> Facts:
    """What holds of a word that has one set of facts or the other."""
    return known(min(a.low, b.low), max(a.high, b.high), a.zeros & b.zeros, a.ones & b.ones)


def meet(a: Facts, b: Facts) -> Facts:
    """What holds of a word that has both."""
    return known(max(a.low, b.low), min(a.high, b.high), a.zeros | b.zeros, a.ones | b.ones)


def infer(op: str, operands: Sequence[Facts], data: Any) -> Facts:
    """The facts of a node, from its operands' and its data. The data of an `arange` is its length."""
    if op in ARITHMETIC:
        return _elementwise(op, *operands)
    match op:
        case "const":
            return exactly(data)
        case "literal":
            return known(min(data), max(data), MASK ^ reduce(operator.or_, data), reduce(operator.and_, data))
        case "arange":
            return known(0, data - 1)
        case "counter":
            return known(0, data[1] - 1)
        case "view" | "take" | "gather" | "window":
            return operands[0]
        case "inside":  # a constant would be folded, and what may fault on it would leave the conditional
            return UNKNOWN if operands[0].is_constant else operands[0]
        case "concat":
            return reduce(join, operands)
        case "either":
            return reduce(meet, operands)
        case "bounded":
            return meet(operands[0], known(*data))
        case "check":
            return _checked(*operands)
        case "reduce" | "totals":
            return _reduced(data, operands[0])
    return UNKNOWN


def _checked(word: Facts, limit: Facts) -> Facts:
    """A check that may fail is never known to be constant, or it would be folded away."""
    if word.high < limit.low:
        return word
    passed = meet(word, known(0, limit.high - 1))
    return UNKNOWN if passed.is_constant else passed


def _reduced(op: str, word: Facts) -> Facts:
    if op in ("min", "max"):
        return word
    if op == "+":
        return known(zeros=(1 << _trailing_ones(word.zeros)) - 1)
    return known(zeros=word.zeros, ones=0 if op == "^" else word.ones)


@lru_cache(maxsize=1 << 14)
def _elementwise(op: str, *operands: Facts) -> Facts:
    if op in ("//", "%") and operands[1].high == 0:
        return UNKNOWN
    if all(operand.is_constant for operand in operands):
        return exactly(ARITHMETIC[op](*(operand.low for operand in operands)))
    return _TRANSFERS[op](*operands)


def _trailing_ones(bits: int) -> int:
    return (bits ^ (bits + 1)).bit_length() - 1


def _wrapped(low: int, high: int) -> Facts:
    """A range of whole numbers, taken modulo 2^32."""
    return known(low & MASK, high & MASK) if low >> 32 == high >> 32 else UNKNOWN


def _add(a: Facts, b: Facts, carry: int = 0) -> Facts:
    # A carry into a bit is fixed where the least and the greatest sums agree on it.
    least, greatest = a.ones + b.ones + carry, a.possible + b.possible + carry
    carries_differ = (least ^ a.ones ^ b.ones) ^ (greatest ^ a.possible ^ b.possible)
    fixed = (a.zeros | a.ones) & (b.zeros | b.ones) & ~carries_differ
    span = _wrapped(a.low + b.low + carry, a.high + b.high + carry)
    return known(span.low, span.high, fixed & ~least, fixed & least)


def _subtract(a: Facts, b: Facts) -> Facts:
    return _add(a, Facts(MASK - b.high, MASK - b.low, b.ones, b.zeros), carry=1)


def _product_range(a: Facts, b: Facts) -> tuple[int, int]:
    """Whole numbers that bound the product modulo 2^32. Factors near 2^32 count as small negatives."""
    a_ends, b_ends = ([word - 2 * (facts.low & SIGN) for word in facts[:2]] for facts in (a, b))
    products = [x * y for x in a_ends for y in b_ends]
    return min(products), max(products)


def _multiply(a: Facts, b: Facts) -> Facts:
    a_zeros, b_zeros = _trailing_ones(a.zeros), _trailing_ones(b.zeros)
    width = min(_trailing_ones(a.zeros | a.ones) + b_zeros, _trailing_ones(b.zeros | b.ones) + a_zeros, 32)
    fixed, product = (1 << width) - 1, a.ones * b.ones
    span = _wrapped(*_product_range(a, b))
    facts = known(span.low, span.high, fixed & ~product, fixed & product)
    for word, factor in ((a, b), (b, a)):
        if word.high == 1:
            facts = meet(facts, join(exactly(0), factor))
        if factor.is_constant and factor.low.bit_count() == 1:
            facts = meet(facts, _shifted_left(word, factor.low.bit_length() - 1))
    return facts


def _multiply_add(a: Facts, b: Facts, c: Facts) -> Facts:
    low, high = _product_range(a, b)
    return meet(_add(_multiply(a, b), c), _wrapped(low + c.low, high + c.high))


def _divide(a: Facts, b: Facts) -> Facts:
    return known(a.low // b.high, a.high // max(b.low, 1))


def _remainder(a: Facts, b: Facts) -> Facts:
    if b.is_constant and a.low // b.low == a.high // b.low:
        return known(a.low % b.low, a.high % b.low)
    kept = (1 << _trailing_ones(b.zeros)) - 1
    return known(0, min(a.high, b.high - 1), a.zeros & kept, a.ones & kept)


def _shifted_left(a: Facts, count: int) -> Facts:
    span = _wrapped(a.low << count, a.high << count)
    return known(span.low, span.high, MASK & ~(a.possible << count), MASK & (a.ones << count))


def _shifted_right(a: Facts, count: int) -> Facts:
    return known(a.low >> count, a.high >> count, MASK & ~(a.possible >> count), a.ones >> count)


def _shift(shifted: Callable[[Facts, int], Facts]) -> Callable[[Facts, Facts], Facts]:
    return lambda a, b: reduce(join, (shifted(a, count) for count in range(min(b.low, 32), min(b.high, 32) + 1)))


def _xor(a: Facts, b: Facts) -> Facts:
    return known(0, a.high + b.high, a.zeros & b.zeros | a.ones & b.ones, a.zeros & b.ones | a.ones & b.zeros)


def _less(a: Facts, b: Facts) -> Facts:
    return known(int(a.high < b.low), int(a.low < b.high))


def _equal(a: Facts, b: Facts) -> Facts:
    differ = a.high < b.low or b.high < a.low or a.zeros & b.ones or a.ones & b.zeros
    return known(0, 0 if differ else 1)


def _select(c: Facts, a: Facts, b: Facts) -> Facts:
    return a if c.low else join(a, b) if c.high else b


_TRANSFERS: dict[str, Callable[..., Facts]] = {
    "+": _add,
    "-": _subtract,
    "*": _multiply,
    "//": _divide,
    "%": _remainder,
    "^": _xor,
    "&": lambda a, b: known(0, min(a.high, b.high), a.zeros | b.zeros, a.ones & b.ones),
    "|": lambda a, b: known(max(a.low, b.low), a.high + b.high, a.zeros & b.zeros, a.ones | b.ones),
    "<<": _shift(_shifted_left),
    ">>": _shift(_shifted_right),
    "<": _less,
    "==": _equal,
    "select": _select,
    "madd": _multiply_add,
    **dict.fromkeys(FLOAT_OPERATIONS, lambda a, b: UNKNOWN),
    **dict.fromkeys(["flt", "fle", "feq"], lambda a, b: known(0, 1)),
}
