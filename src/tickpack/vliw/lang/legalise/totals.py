"""Reductions of integers, from the machine's reductions of words."""

from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.legalise import integers
from tickpack.vliw.lang.legalise.numbers import Limb, Numbers


def can_total(op: str, x: Numbers) -> bool:
    """If not, the terms must be combined two at a time."""
    return not x.is_float and op != "*" and (op not in ("min", "max") or x.bits < 64 or _has_one_limb(x))


def _has_one_limb(x: Numbers) -> bool:
    return len(x.limbs) == 1 and (x.low >= 0 or x.dtype.kind == "i")


def totals(op: str, x: Numbers, count: int) -> Numbers:
    """One total for each of so many equal rows."""
    length = x.lower.length

    def total(words: Limb) -> Limb:
        return Limb(current().reduce(op, words.stretched(length).words, count), count)

    if op in ("min", "max"):
        x = integers.exact(x)
        return x._replace(limbs=(total(x.lower - x.low) + x.low if x.low < 0 else total(x.lower),))
    lower, terms = total(x.lower), length // count
    if op != "+":
        return integers.result(x.dtype, integers.span_of_bits(x, x), lower, lambda: total(x.upper))

    def upper() -> Limb:
        """The carries come from summing the low words in digits so short that no sum of them overflows."""
        digit = 32 - (terms - 1).bit_length()
        sums = {place: total(x.lower >> place & (1 << digit) - 1) for place in range(digit, 32, digit)}
        running, reached = lower - sum(part << place for place, part in sums.items()), 0
        for place, part in sums.items():
            running, reached = (running >> digit) + part, place
        carries = running >> 32 - reached
        return carries + total(x.upper) if len(x.limbs) > 1 or x.low < 0 else carries

    return integers.result(x.dtype, (terms * x.low, terms * x.high), lower, upper)
