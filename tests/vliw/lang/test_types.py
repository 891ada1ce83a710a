"""Every operator, conversion and reduction on every element type, against NumPy."""

import itertools
import operator

import numpy as np
import pytest
from vliw_support.typed import INTEGERS, check, check_writes, numbers, outcome

from tickpack.vliw import KernelError, arange, constant, repeat, rotate_left, rotate_right, where, zeros

BINARY = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
BINARY += [operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
OPERATIONS = [*BINARY, *COMPARISONS, np.minimum, np.maximum]


def named(function):
    return function.__name__


def right_operand(function, b):
    if function in (operator.floordiv, operator.mod):
        return np.where(b == 0, b.dtype.type(3), b)
    return np.where(b % 3 == 0, b, b % 70) if function in (operator.lshift, operator.rshift) else b


@pytest.mark.parametrize("function", OPERATIONS, ids=named)
def test_every_pair_of_bytes(function):
    bytes_ = np.arange(256)
    for left, right in itertools.product([np.uint8, np.int8], repeat=2):
        a, b = bytes_.astype(left).repeat(256), np.tile(bytes_.astype(right), 256)
        check(function, a, b + (b == 0) if function in (operator.floordiv, operator.mod) else b)


@pytest.mark.parametrize("function", OPERATIONS, ids=named)
def test_every_pair_of_types(function):
    for left, right in itertools.product(INTEGERS, repeat=2):
        a, b = numbers(left, 1500), right_operand(function, numbers(right, 1500, seed=1))
        if np.result_type(left, right).kind != "f" or function in COMPARISONS:
            check(function, a, b)
        else:
            with pytest.raises(KernelError, match="no integer type holds both"):
                outcome(function, a, b)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_constants_on_either_side(dtype):
    a, limits = numbers(dtype, 500), np.iinfo(dtype)
    wanted = [1, 2, 7, 31, 32, 33, 63, 64, -1, -3, -128, 255, 65521, 65537, 2**31 - 1, 2**32 - 5, 2**32, 2**61 - 1]
    constants = [k for k in (*wanted, limits.max, limits.min) if k and limits.min <= k <= limits.max]
    for function in OPERATIONS:
        check(lambda x, f=function: np.stack([f(x, k) for k in constants]), a)
        check(lambda x, f=function: np.stack([f(k, x) for k in constants[::4]]), right_operand(function, a))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_conversions_and_unary_operations(dtype):
    a = numbers(dtype, 2, 400)
    for other in [*INTEGERS, np.dtype(np.float32)]:
        check(lambda x, other=other: (x * 3 - 1).astype(other), a)
        check(lambda x, other=other: (x * 3 - 1).view(other).view(np.uint8), a)
        check(lambda x, other=other: x.view(other)[:, 1::3].copy().view(f"u{other.itemsize}"), a)
    for function in [operator.neg, operator.invert, abs, np.sign, np.bitwise_count, np.logical_not, lambda x: x**3]:
        check(function, a)
    check(lambda x: np.stack([rotate_left(x, 5), rotate_right(x, x[::-1]), np.clip(x, 3, 100)]), a)


@pytest.mark.parametrize("seed", range(40))
def test_chains_in_which_ranges_pick_the_spelling(seed):
    def chain(*values):
        rng, values = np.random.default_rng(seed), list(values)
        for _ in range(25):
            a, b = (values[k] for k in rng.integers(len(values), size=2))
            dtype, function = INTEGERS[rng.integers(8)], OPERATIONS[rng.integers(len(OPERATIONS))]
            b = b.astype(dtype) if rng.random() < 0.6 else dtype.type(rng.choice([1, 3, 8, 31, 100]))
            b = b | 1 if function in (operator.floordiv, operator.mod) else b
            values.append(function(a.astype(dtype), b).astype(dtype))
        return np.stack([value.astype(np.int64) for value in values])

    check(chain, *(numbers(dtype, 200, seed=k) for k, dtype in enumerate(INTEGERS[:6])))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
@pytest.mark.parametrize(("shape", "axis"), [((301,), None), ((70_001,), 0), ((5, 36), 1), ((5, 37), 1), ((9, 6), 0)])
def test_reductions(dtype, shape, axis):
    a, sums = numbers(dtype, *shape), np.promote_types(dtype, f"{dtype.kind}4")
    check(lambda x: x.sum(axis), a, dtype=sums)
    check(lambda x: x.sum(axis, f"{dtype.kind}8"), a)
    check(lambda x: np.stack([x.min(axis), (x + 1).max(axis), np.bitwise_xor.reduce(x, axis)]), a)
    check(lambda x: np.stack([x.argmax(axis), (x > 5).sum(axis), x.any(axis), (x | 1).all(axis)]), a)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * np.array([77, 150, 29, 1]) >> 8,
        lambda x: where(x > 9, 1, -1) * x,
        lambda x: (x > 9) * 300 + x,
        lambda x: where(~(x > 9) & (x != 2), x, 200),
        lambda x: np.stack([x < 300, x > -1, x == 256, x <= 2**70]),
        lambda x: np.clip(x, -5, 300),
        lambda x: constant([-1, 2**40, 5])[x % 3] + constant(np.array([3, -4], np.int8))[x & 1],
        lambda x: x + arange(-2, 2) + arange(4, dtype=np.int8),
        lambda x: x @ x.T + np.pad(x, 1, constant_values=9)[:6, :6] @ np.full_like(x, 2, shape=(6, 6)),
        lambda x: np.concatenate([x, x.astype(np.int8)]) + np.diff(x[0]).sum(dtype=np.int8),
        lambda x: np.convolve(x[0], [1, -2, 1]) + np.sort(x.astype(np.int8), axis=0)[:, 0],
        lambda x: repeat(300, lambda i, total: total * 3 + x + (i & 7), 0),
        lambda x: repeat(300, lambda i, h: (h ^ x[i % 6, 0].astype(np.uint64)) * 0x100000001B3, 0xCBF29CE484222325),
        lambda x: repeat(300, lambda total: total - x.astype(np.int8), zeros(4)),
    ],
    ids=lambda function: f"line {function.__code__.co_firstlineno}",
)
def test_promotion_is_numpys(function):
    check(function, numbers(np.uint8, 6, 4))


def test_writes_convert_and_go_under_masks():
    def update(a, b, c):
        a[a < 0] = 5
        b[a[:, 0] > 40] = [1, 2, 3]
        b[b[:, 1] > 9, 2] = 7
        b[1:] += a[:-1].astype(np.uint8)
        c[:, ::2] = a[:, :2] * b[:, 1:]
        wide = c + 1
        wide[wide & 1 == 0] = a[0, 0]
        wide[b[0, 0] % 9, 1] = -3
        c ^= wide
        a[a > 9] -= b[a > 9] // a[a > 9] + a[0, 0] * a[a > 9]
        c[b[:, 0] < 99] = np.maximum(a[b[:, 0] < 99], a[a < 77].sum(dtype=np.int64))

    check_writes(update, numbers(np.int16, 9, 3), numbers(np.uint8, 9, 3), numbers(np.int64, 9, 3))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + 300, "300 does not fit in uint8"),
        (lambda x: x * -1, "-1 does not fit in uint8"),
        (lambda x: np.maximum(x, 300), "300 does not fit"),
        (lambda x: x.__iadd__(x.astype(np.int8)), "result of int16 in uint8"),
        (lambda x: x * 0.1, "float64"),
        (lambda x: np.sqrt(x), "float16"),
        (lambda x: x.astype(float), "no float64"),
        (lambda x: x.astype(np.float32) >> 1, ">> does not work on float32"),
        (lambda x: x[x.astype(np.float32)], "must be an integer"),
        (lambda x: x.view(np.uint32), "whole number of them"),
        (lambda x: repeat(300, lambda i: x.fill(x + i)), "counter does not fit in uint8"),
        (lambda x: repeat(3, lambda s: s.astype(np.int16), x[:]), "starts an iteration as uint8 and ends it as int16"),
    ],
)
def test_what_numpy_refuses_or_the_machine_lacks_names_its_line(mistake, message):
    with pytest.raises(KernelError, match=message) as caught:
        outcome(mistake, numbers(np.uint8, 6))
    assert caught.value.line.file
