"""The algebra of words. The first rule that applies wins, and the tests prove each one with a solver.

A flipped bit is always spelt `1 - b`, so that the flip can end in a coefficient or in the order of a select's arms.
"""

from functools import partial

from tickpack.vliw.ir.facts import MASK, SIGN
from tickpack.vliw.opt.patterns import Pattern, Rule, pattern

x, y, z, w = (Pattern("any", data=name) for name in "xyzw")
b = Pattern("bit", data="b")
J, K = (Pattern("const", data=name) for name in "JK")

where, madd, equal, log2 = (partial(pattern, op) for op in ("select", "madd", "==", "log2"))
low, high, possible, ones = (partial(pattern, fact) for fact in ("low", "high", "possible", "ones"))


def one_bit(word: Pattern) -> Pattern:
    return (word > 0) & equal(word & (word - 1), 0)


def disjoint(first: Pattern, second: Pattern) -> Pattern:
    return equal(possible(first) & possible(second), 0)


IDENTITIES = [
    Rule(x + 0, x),
    Rule(x - x, 0),
    Rule(x - K, x + (0 - K)),
    Rule(x * 1, x),
    Rule(x // 1, x),
    Rule(x << 0, x),
    Rule(x >> 0, x),
    Rule(x ^ 0, x),
    Rule(x ^ x, 0),
    Rule(x & x, x),
    Rule(x | x, x),
    Rule(x < x, 0),
    Rule(equal(x, x), 1),
    Rule((x + y) - y, x),
    Rule((x - y) + y, x),
    Rule(x - (x - y), y),
    Rule((x ^ y) ^ y, x),
    Rule(madd(x, y, 0), x * y),
    Rule(madd(x, 1, y), x + y),
    Rule(madd(x, 0, y), y),
    Rule(where(x, y, y), y),
    Rule(where(x, where(x, y, z), w), where(x, y, w)),
    Rule(where(x, y, where(x, z, w)), where(x, y, w)),
]

MERGED_CONSTANTS = [
    Rule((x + J) + K, x + (J + K)),
    Rule((J - x) + K, (J + K) - x),
    Rule(K - (x + J), (K - J) - x),
    Rule(K - (J - x), x + (K - J)),
    Rule((x ^ J) ^ K, x ^ (J ^ K)),
    Rule((x & J) & K, x & (J & K)),
    Rule((x | J) | K, x | (J | K)),
    Rule((x << J) << K, x << (J + K), J < 32, K < 32),
    Rule((x >> J) >> K, x >> (J + K), J < 32, K < 32),
    Rule((x << K) >> K, x & pattern(">>", MASK, K)),
    Rule(equal(x ^ J, K), equal(x, J ^ K)),
    Rule(equal(x + J, K), equal(x, K - J)),
    Rule(equal(J - x, K), equal(x, J - K)),
]

BY_FACTS = [
    Rule(x & y, x, equal(possible(x) & ones(y), possible(x))),
    Rule(x | y, x, equal(possible(y) & ones(x), possible(y))),
    Rule(x % y, x, high(x) < low(y)),
    Rule(where(x, y, z), y, low(x) > 0),
    Rule(where(0, y, z), z),
]

STRENGTH = [
    Rule(x // K, x >> log2(K), one_bit(K)),
    Rule(x % K, x & (K - 1), one_bit(K)),
    # As sums, these can fuse with a shift into one multiply-add.
    Rule(x | y, x + y, disjoint(x, y)),
    Rule((x << K) ^ y, (x << K) + y, equal(high(y) >> K, 0)),
    Rule((x ^ MASK) + y, (MASK - x) + y),
]

FLIPS = [
    Rule(b ^ 1, 1 - b),
    Rule(equal(b, 0), 1 - b),
    Rule(equal(b, 1), b),
    Rule(b > 0, b),
    Rule(x < 1, equal(x, 0)),
    Rule(1 - (x < K), x > K - 1, K > 0),
    Rule(1 - (x > K), x < K + 1, K < MASK),
    Rule(1 - equal(x, 0), x > 0),
    Rule(x > SIGN - 1, x >> 31),
    Rule((x ^ K) < SIGN, x >> 31, K > SIGN - 1),
    Rule((x ^ K) >> 31, (x >> 31) ^ (K >> 31)),
    Rule((x ^ J) & K, (x & K) ^ (J & K), one_bit(K)),
    Rule((x ^ K) > 0, equal(x, 0), one_bit(K), equal(possible(x), K)),
    Rule((x & K) >> J, (x & K) > 0, one_bit(K), equal(K >> J, 1)),
]

SELECTS = [
    Rule(where(1 - b, y, z), where(b, z, y)),
    Rule(where(x ^ K, y, z), where(x, z, y), one_bit(K), equal(possible(x), K)),
    # A subtraction, where the step is negative, keeps the range exact.
    Rule(where(b, J, K), b * (J - K) + K, J - K < SIGN),
    Rule(where(b, J, K), K - b * (K - J)),
    Rule(where(b, y + K, y), y + b * K, K < SIGN),
    Rule(where(b, y + K, y), y - b * (0 - K)),
    Rule(where(x, J, K), (x > 0) + K, equal(J - K, 1)),
    Rule(where(x, J, K), equal(x, 0) + J, equal(K - J, 1)),
    Rule(where(x, y + 1, y), y + (x > 0)),
    Rule(where(x, y + MASK, y), y - (x > 0)),
    Rule(where(equal(x, 0), y, z), where(x, z, y)),
    Rule(where(x > 0, y, z), where(x, y, z)),
]

RULES = [*IDENTITIES, *BY_FACTS, *FLIPS, *MERGED_CONSTANTS, *STRENGTH, *SELECTS]
