"""Every rewrite rule holds for all 32-bit words, by z3."""

import pytest
import z3
from vliw_support.solver import MEANINGS, POWERS, word

from tickpack.vliw.opt.patterns import Rule
from tickpack.vliw.opt.rules import RULES, J, K, b, one_bit, where, x, y

FACTS = {
    "low": z3.ULE,
    "high": z3.UGE,
    "possible": lambda fact, value: value & ~fact == 0,
    "ones": lambda fact, value: fact & ~value == 0,
}


def meaning(pattern, givens, divisors):
    """The solver's term. What the matcher guarantees goes into `givens`."""
    if pattern.op == "number":
        return word(pattern.data)
    if not pattern.args:
        variable = z3.BitVec(pattern.data, 32)
        if pattern.op == "bit":
            givens.append(z3.ULE(variable, 1))
        return variable
    args = [meaning(arg, givens, divisors) for arg in pattern.args]
    if pattern.op in FACTS:
        fact = z3.BitVec(f"{pattern.op}_{args[0]}", 32)
        givens.append(FACTS[pattern.op](fact, args[0]))
        return fact
    if pattern.op in ("//", "%"):
        divisors.append(args[1])
    return MEANINGS[pattern.op](*args)


def check(*claims):
    solver = z3.SolverFor("QF_BV")
    solver.set(timeout=60_000)
    solver.add(*claims)
    return solver.check()


def verdict(rule):
    """`unsat` if no words that pass the guards tell the two sides apart, or make the new side divide by 0."""
    givens, old_divisors, new_divisors = [], [], []
    before, after = meaning(rule.before, givens, old_divisors), meaning(rule.after, givens, new_divisors)
    guards = [meaning(guard, givens, new_divisors) != 0 for guard in rule.when]
    premise = z3.And(*givens, *guards, *(divisor != 0 for divisor in old_divisors))
    assert check(premise) == z3.sat, "the rule can never apply"
    wrong = z3.And(premise, z3.Or(before != after, *(divisor == 0 for divisor in new_divisors)))
    if not old_divisors:
        return check(wrong)
    # Division is slow to reason about, so a constant divisor is tried at each power of two, and then at all else.
    constant = z3.BitVec("K", 32)
    cases = [z3.substitute(wrong, (constant, word(power))) for power in POWERS] if "K" in repr(rule) else []
    results = [check(case) for case in [*cases, z3.And(wrong, *(constant != power for power in POWERS))]]
    return next((result for result in results if result != z3.unsat), z3.unsat)


@pytest.mark.parametrize("rule", RULES, ids=repr)
def test_rule_is_proved(rule):
    assert verdict(rule) == z3.unsat


@pytest.mark.parametrize(
    "rule",
    [
        Rule(x % K, x & (K - 1)),
        Rule(x // K, x >> K, one_bit(K)),
        Rule((x << J) << K, x << (J + K)),
        Rule(where(x, y + K, y), y + x * K),
        Rule(b ^ K, K - b),
        Rule(x * 0, x // y * 0),
    ],
    ids=repr,
)
def test_false_rule_is_refuted(rule):
    assert verdict(rule) == z3.sat
