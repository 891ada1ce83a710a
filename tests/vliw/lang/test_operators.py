import itertools
import operator

import numpy as np
import pytest

from tickpack import vliw

MASK = 2**32 - 1
WORDS = [0, 1, 2, 7, 31, 32, 33, 64, 2**31 - 1, 2**31, 2**31 + 5, 0x9E3779B9, MASK]


def signed(word):
    return word - (word >> 31 << 32)


def rotated(word, bits):
    return (word << 32 | word) << bits % 32 >> 32


SAME_AS_PYTHON = [
    "add",
    "sub",
    "mul",
    "floordiv",
    "mod",
    "xor",
    "and_",
    "or_",
    "rshift",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
]
MEANINGS = {
    **{getattr(operator, name): getattr(operator, name) for name in SAME_AS_PYTHON},
    operator.lshift: lambda a, b: a << min(b, 32),
    vliw.multiply_high: lambda a, b: a * b >> 32,
    vliw.minimum: min,
    vliw.maximum: max,
    vliw.signed_less: lambda a, b: signed(a) < signed(b),
    vliw.signed_minimum: lambda a, b: min(a, b, key=signed),
    vliw.signed_maximum: lambda a, b: max(a, b, key=signed),
    vliw.signed_shift_right: lambda a, b: signed(a) >> b,
    vliw.rotate_left: rotated,
    vliw.rotate_right: lambda a, b: rotated(a, -b),
}


@pytest.mark.parametrize("function", MEANINGS, ids=lambda function: function.__name__)
def test_binary_operations_on_values_and_on_integers(compute, function):
    rights = WORDS[1:] if function in (operator.floordiv, operator.mod) else WORDS
    a, b = zip(*itertools.product(WORDS, rights), strict=True)
    expected = [MEANINGS[function](x, y) & MASK for x, y in zip(a, b, strict=True)]

    assert compute(function, a, b, size=len(a)) == expected
    assert compute(lambda b: [function(x, b) for x in WORDS], rights, size=len(a)) == expected
    assert compute(lambda a: vliw.stack([function(a, y) for y in rights], 1), WORDS, size=len(a)) == expected


@pytest.mark.parametrize(
    ("function", "meaning"),
    [
        (operator.invert, operator.invert),
        (operator.neg, operator.neg),
        (vliw.signed_abs, lambda x: abs(signed(x))),
        (lambda x: x**5, lambda x: x**5),
        (lambda x: x**0, lambda x: 1),
        (lambda x: x * -3 + 2**40 + np.int64(-1), lambda x: x * -3 - 1),
        (lambda x: vliw.where(x, 5, x - 1), lambda x: 5 if x else -1),
    ],
)
def test_unary_operations(compute, function, meaning):
    assert compute(function, WORDS, size=len(WORDS)) == [meaning(x) & MASK for x in WORDS]


def test_lists_and_numpy_arrays_are_constants_on_either_side(compute):
    result = compute(lambda x: np.array([1, -1, 3]) * x + [0, 2**32 - 1, -1], [5, 6, 7], size=3)
    assert result == [5, MASK - 6, 20]


def test_arange_follows_range(compute):
    assert compute(lambda: vliw.concatenate([vliw.arange(3), vliw.arange(9, 2, -3), vliw.arange(0)]), size=6) == [
        *range(3),
        *range(9, 2, -3),
    ]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x + 5) % 2**32,
        lambda x: x // 2**32 + (x >> 2**32) + (x >> 2**32 + 1),
        lambda x: (x < 2**32) + 2 * (x >= 2**40) + 4 * (x == 2**32) + 8 * (x < 2**32) + 16 * (x != 2**64),
        lambda x: np.clip(x, 0, 2**32) + np.minimum(2**33, x),
    ],
)
def test_a_wide_constant_keeps_its_size(compute, function):
    expected = function(np.array(WORDS, object)) & MASK
    assert compute(function, WORDS, size=len(WORDS)) == expected.tolist()


def test_numpys_uint64_widens_words_and_minus_one_is_all_ones(compute):
    high = compute(lambda x: x * np.uint64(0xD2511F53) >> np.uint64(32), WORDS, size=len(WORDS))
    assert high == [word * 0xD2511F53 >> 32 for word in WORDS]
    assert compute(lambda x: x == -1, [MASK, 1], size=2) == [1, 0]
