"""Hand-written programs for one small kernel, right and deliberately wrong."""

from dataclasses import replace

import pytest

from tickpack.vliw import Consumed, In, Out, Program, kernel
from tickpack.vliw.check.differential import compare, first_wrong_pass
from tickpack.vliw.check.hazards import DoubleWrite, double_writes


@kernel
def add(a: In, b: Consumed, total: Out):
    total[:] = a + b


INSTANCE = add.bind({"a": 8, "b": 8, "total": 8})
A, B, TOTAL, X, Y = 0, 1, 2, 8, 16


def program(compute=({"valu": [("+", X, X, Y)]},), stores=(("vstore", TOTAL, X),)):
    return Program.from_bundles(
        [
            {"load": [("const", B, 8), ("const", TOTAL, 16)]},
            {"load": [("vload", X, A), ("vload", Y, B)]},
            *compute,
            {"store": list(stores)},
        ]
    )


def test_a_right_program_passes():
    verdict = compare(INSTANCE, program(), cases=100)
    assert (verdict.passed, verdict.cases, verdict.cycles, verdict.overwritten) == (True, 100, 4, set())


def test_a_wrong_word_is_named():
    mismatch = compare(INSTANCE, program([{"valu": [("+", X, X, Y)], "alu": [("^", X + 5, X + 5, Y + 5)]}])).mismatch
    a, b = int(mismatch.start[5]), int(mismatch.start[13])
    assert mismatch[3:] == ("total", 5, (a + b) % 2**32, a ^ b)


def test_a_program_that_is_wrong_only_on_extreme_words_is_caught():
    adds_one_if_equal = [{"valu": [("==", 24, X, Y), ("+", X, X, Y)]}, {"valu": [("+", X, X, 24)]}]
    verdict = compare(INSTANCE, program(adds_one_if_equal))
    assert not verdict.passed
    assert verdict.cases > 1


def test_a_program_may_not_count_on_a_zeroed_output():
    adds_to_output = [{"valu": [("+", X, X, Y)], "load": [("vload", 24, TOTAL)]}, {"valu": [("+", X, X, 24)]}]
    assert compare(INSTANCE, program(adds_to_output)).cases == 1


@pytest.mark.parametrize(("address", "name", "passed"), [(A, "a", False), (B, "b", True)])
def test_only_a_consumed_input_may_be_overwritten(address, name, passed):
    verdict = compare(INSTANCE, program(stores=[("vstore", TOTAL, X), ("store", address, X)]))
    assert (verdict.passed, verdict.overwritten) == (passed, {name})


def test_a_fault_is_a_mismatch():
    assert "out of range" in compare(INSTANCE, program(stores=[("vstore", X, X)])).mismatch.description


def test_the_first_wrong_pass_is_found():
    right = INSTANCE.trace()
    wrong = right.rewrite(lambda node, args: right.builder.node("-", *args) if node.op == "+" else node)
    mismatch = compare(INSTANCE, program([{"valu": [("-", X, X, Y)]}])).mismatch
    graphs = {"trace": right, "culprit": wrong, "later": replace(wrong)}
    assert first_wrong_pass(INSTANCE, graphs, mismatch) == "culprit"
    assert first_wrong_pass(INSTANCE, {"trace": right}, mismatch) == "back end"


def test_two_writes_to_one_word_in_a_bundle_are_found():
    clashing = program(
        [{"valu": [("+", X, X, Y)], "alu": [("+", X + 7, A, A)]}, {"valu": [("+", X, X, Y), ("+", Y, X, Y)]}],
        [("store", TOTAL, Y), ("vstore", TOTAL, X)],
    )
    assert double_writes(clashing, [0] * 24) == [DoubleWrite(2, "scratch", X + 7), DoubleWrite(4, "memory", 16)]
    assert double_writes(program(), [0] * 24) == []
