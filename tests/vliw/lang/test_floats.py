"""`float32`: bit for bit where the manual says so, and within its bounds elsewhere."""

import operator

import numpy as np
import pytest
from vliw_support.typed import INTEGERS, WITH_FLOATS, check, numbers, result

from tickpack.vliw import In, KernelError, Out, kernel, repeat, where
from tickpack.vliw.check.float_bounds import ULPS

EDGES = np.array([0.0, -0.0, 1, -1, 0.5, 1.5, -2.5, 1e-40, 2**23 + 1, 2**31, 3e38, np.inf, -np.inf, np.nan], np.float32)
ANY_BITS = np.random.default_rng(0).integers(0, 2**32, 200_000, np.uint32).view(np.float32)
FLOATS = np.concatenate([EDGES, ANY_BITS[:100], numbers(np.float32, 100)])


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.stack([a + b, a - b, a * b, a / b, np.minimum(a, b), np.maximum(a, b), np.copysign(a, b)]),
        lambda a, b: np.stack([a < b, a <= b, a > b, a >= b, a == b, a != b, np.logical_and(a, b)]),
        lambda a, b: np.stack([np.sqrt(a), -a, abs(a), a**2, a**0.5, a**-1, np.sign(a), np.clip(a, -1, 0.1)]),
        lambda a, b: np.stack([np.floor(a), np.ceil(a), np.rint(a), np.trunc(a), a.round()]),
        lambda a, b: np.stack([np.isnan(a), np.isinf(a), np.isfinite(a), a.astype(bool), a > 0.1]),
        lambda a, b: where(a, a * 0.1 + 3, 0) + (a > b) * b + (a + 0) * 1 + (a - a) + a * 0,
        lambda a, b: np.stack([(a + b).max(1), (a + b).min(0), np.sort((a + b)[:, 5:20])[:, -2]]),
        lambda a, b: (a + b).argmax(1) + (a * b).argmin(0),
        lambda a, b: repeat(200, lambda i, total: total * 0.9 + a * i, 0.0),
        lambda a, b: where(a > b, 1.0, 0.1),
    ],
    ids=lambda function: f"line {function.__code__.co_firstlineno}",
)
def test_equal_to_numpy(function):
    check(function, FLOATS[:, None], FLOATS)


def test_zeros_keep_their_signs_through_the_compiler():
    def signs(x):
        return np.stack([x + 0, x * 0, 0 - x, -x, x - x, np.floor(x), np.ceil(x), np.rint(x)]).view(np.uint32)

    check(signs, np.array([0.0, -0.0, -0.25, 0.25, -3, 7], np.float32), machine=WITH_FLOATS)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_conversions(dtype):
    whole = numbers(dtype, 3000)
    check(lambda x: np.stack([x, x | 1 << 8 * dtype.itemsize - 2, x & x - 1]).astype(np.float32), whole)
    inside = whole.astype(np.float32) * np.float32(0.99)
    check(lambda x: x.astype(dtype), inside)


@pytest.mark.parametrize("function", [operator.truediv, operator.mul])
def test_one_float64_operation_on_small_integers_may_be_stored(function):
    check(lambda x: function(x, 255 if function is operator.truediv else 0.75), numbers(np.int16, 1000))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.clip(x * 1.5 + 0.5, 0, 255).astype(np.uint8),
        lambda x: (x / 32768 - 0.25) * np.hanning(64).astype(np.float32),
        lambda x: (where(x > 0, 0.5, -2) * x + x[::-1] / 4 > x.mean()).astype(np.int8),
    ],
)
def test_float64_that_never_rounds_may_go_on(function):
    check(function, numbers(np.int16, 64))


@pytest.mark.parametrize(
    "function", [lambda x: x / 3 + 1, lambda x: x * 1025.0 + 1, lambda x: x * 0.1, lambda x: x / 3 > 1]
)
def test_float64_that_rounds_twice_is_refused(function):
    with pytest.raises(KernelError, match="float64"):
        check(function, numbers(np.int16, 64))


@pytest.mark.parametrize("name", ULPS)
def test_elementary_functions_keep_their_bounds(name):
    function = (lambda x: np.stack([x**3, x**7, x**8])) if name == "power" else getattr(np, name)
    near_one = 1 + numbers(np.float32, 20_000) / 100
    x = np.concatenate([EDGES, ANY_BITS, np.linspace(-110, 110, 50_000, dtype=np.float32), near_one, near_one - 1])
    ours, _ = result(function, x)
    with np.errstate(all="ignore"):
        true = function(x.astype(np.float64))
        rounded = true.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(ours[~finite], rounded[~finite])
    assert (abs(ours[finite] - true[finite]) / np.spacing(abs(rounded[finite]))).max() <= ULPS[name]


@pytest.mark.parametrize(
    ("shape", "axis"), [((7,), 0), ((70_001,), 0), ((5, 333), 1), ((333, 5), 0), ((3, 4, 50), None)]
)
def test_sums_are_as_near_the_truth_as_numpys(shape, axis):
    x = numbers(np.float32, *shape) + 5
    for function in (np.sum, np.mean, np.std, np.linalg.norm):
        ours, _ = result(lambda x, function=function: function(x, axis=axis), x)
        np.testing.assert_allclose(ours, function(x.astype(np.float64), axis=axis), rtol=2e-6)


def test_a_machine_without_floats_names_the_line_and_one_with_them():
    @kernel
    def halve(a: In, out: Out):
        out[:] = a.astype(np.float32) / 2

    with pytest.raises(
        KernelError, match=rf":{halve.line.number + 2}: the default machine has no float32: use the dsp"
    ):
        halve.compile(a=4, out=4)
    assert len(halve.compile("dsp", a=4, out=4))
