"""Facts never rule out a word that can occur, and are tight where the passes depend on it."""

import random
from functools import reduce
from itertools import product

import numpy as np
import pytest

from tickpack.vliw.ir import arrays
from tickpack.vliw.ir.facts import MASK, UNKNOWN, exactly, infer, join, known
from tickpack.vliw.ir.graph import BINARY, REDUCTIONS

MEANINGS = {**arrays.BINARY, "select": arrays.select, "madd": lambda a, b, c: a * b + c}


def some_words(rng):
    """A few words that share a range, or some bits, or neither."""
    base = rng.choice([0, 0, 1, 2, 30, 1 << 31, MASK, MASK - 5, 1 << rng.randrange(32), rng.getrandbits(32)])
    spread = rng.choice([0, 1, 1, 3, 40, rng.getrandbits(32) & rng.getrandbits(32), 1 << rng.randrange(32)])
    move = rng.choice([lambda r: base + r % (spread + 1), lambda r: base ^ (r & spread)])
    return [move(rng.getrandbits(32)) & MASK for _ in range(4)]


def facts_of(words):
    return reduce(join, map(exactly, words))


def allows(facts, word):
    return facts.low <= word <= facts.high and not word & facts.zeros and word & facts.ones == facts.ones


@pytest.mark.parametrize("op", [*sorted(BINARY), "select", "madd"])
def test_elementwise_facts_are_sound(op):
    rng = random.Random(op)
    for _ in range(1200):
        operands = [some_words(rng) for _ in range(2 if op in BINARY else 3)]
        facts = infer(op, [facts_of(words) for words in operands], None)
        cases = [case for case in product(*operands) if op not in ("//", "%") or case[1]]
        if cases:
            results = MEANINGS[op](*np.array(cases, dtype=np.uint32).T[:, None])
            assert all(allows(facts, word) for word in results[0].tolist()), (operands, facts)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduction_facts_are_sound(op):
    rng = random.Random(op)
    for _ in range(300):
        words = some_words(rng)[: rng.randint(1, 4)]
        result = arrays.reduce(op, arrays.row(words), 1).item()
        assert allows(infer("reduce", [infer("literal", [], tuple(words))], op), result)


@pytest.mark.parametrize(
    ("op", "operands", "span"),
    [
        ("madd", [known(3, 6), exactly(2), known(1, 2)], (7, 14)),
        ("madd", [known(0, 1), exactly(MASK - 3), exactly(10)], (6, 10)),
        ("-", [known(8, 14), known(0, 1)], (7, 14)),
        ("+", [known(8, 14), exactly(MASK)], (7, 13)),
        ("%", [UNKNOWN, exactly(10)], (0, 9)),
        (">>", [UNKNOWN, exactly(31)], (0, 1)),
        ("<<", [UNKNOWN, known(32, 90)], (0, 0)),
        ("<", [known(7, 14), exactly(15)], (1, 1)),
        ("==", [known(zeros=1), exactly(7)], (0, 0)),
        ("select", [known(1, 5), known(3, 4), UNKNOWN], (3, 4)),
    ],
)
def test_ranges_are_tight(op, operands, span):
    assert infer(op, operands, None)[:2] == span
