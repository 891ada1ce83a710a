"""The operations on words, as z3 terms."""

import z3

POWERS = [1 << k for k in range(32)]


def word(number):
    return z3.BitVecVal(number, 32)


def flag(condition):
    return z3.If(condition, word(1), word(0))


MEANINGS = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "//": z3.UDiv,
    "%": z3.URem,
    "^": lambda a, b: a ^ b,
    "&": lambda a, b: a & b,
    "|": lambda a, b: a | b,
    "<<": lambda a, b: a << b,
    ">>": z3.LShR,
    "<": lambda a, b: flag(z3.ULT(a, b)),
    "==": lambda a, b: flag(a == b),
    "select": lambda c, a, b: z3.If(c != 0, a, b),
    "madd": lambda a, b, c: a * b + c,
    "log2": lambda a: sum(flag(z3.UGE(a, power)) for power in POWERS[1:]),
}
