"""The same Python, on kernel values and on NumPy's `uint32` arrays."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from numpy.lib.stride_tricks import sliding_window_view
from vliw_support import typed

from tickpack.vliw import InOut, kernel, where

WORDS = np.random.default_rng(0).integers(0, 2**32, 120, dtype=np.uint32)
TAPS = np.array([3, 1, 4, 1], dtype=np.uint32)


def check(compute, function, shape=(4, 30)):
    array = WORDS[: np.prod(shape)].reshape(shape)
    expected = np.asarray(function(array.copy()))

    def ours(buffer):
        result = function(buffer.reshape(shape))
        assert result.shape == expected.shape
        return result

    assert compute(ours, array, size=expected.size) == expected.astype(np.uint32).ravel().tolist()


SAME_AS_NUMPY = [
    lambda x: np.subtract(7, x) + TAPS[:, None] // (x | 1) + np.uint32(5) % (x | 1) - np.square(+x),
    lambda x: np.stack([TAPS[0] < x & 7, TAPS[0] <= x & 7, TAPS[0] == x & 7, TAPS[0] != x & 7, TAPS[0] >= x & 7]),
    lambda x: (TAPS[0] << (x & 7)) + (WORDS[0] >> (x & 7)) + np.invert(x) + np.negative(x) + x ** TAPS[0],
    lambda x: np.stack([np.logical_and(x & 2, x & 4), np.logical_xor(x & 2, x & 4), np.logical_not(x & 2)]),
    lambda x: np.where(np.logical_or(x & 2, x & 4), np.minimum(x, 2**31), np.bitwise_count(x)),
    lambda x: np.select([x < 2**30, x < 2**31], [x, x + 1], x + 2),
    lambda x: np.clip(x, 2**30, 2**31) + x.clip(None, 99) + (x > 2**31).astype(int) + (x & 4).astype(bool),
    lambda x: np.sum(x, axis=1, dtype=np.uint32) + np.prod(x | 1, 1) + np.count_nonzero(x & 3, axis=1).astype("u4"),
    lambda x: x - x.max(axis=1, keepdims=True) + np.min(x, keepdims=True) + np.any(x < 2**28, 0) * x.all(),
    lambda x: x.reshape(2, 2, 15, 2).max(axis=(1, -1)),
    lambda x: np.bitwise_xor.reduce(x) + np.maximum.accumulate(x, axis=1) + np.add.outer(TAPS, x[0]),
    lambda x: np.cumsum(x),
    lambda x: x.cumsum(0),
    lambda x: np.diff(x, 2),
    lambda x: np.concatenate([(x & 3).argmax(0), (x & 3).argmin(axis=1), np.argmax(x)[None]]),
    lambda x: np.searchsorted(np.sort(x[0] & 15), x & 15) * 100 + np.searchsorted(np.sort(x[0] & 15), x & 15, "right"),
    lambda x: np.dot(TAPS, x) + x.T.dot(TAPS) + np.outer(TAPS, x[0]) + TAPS @ x,
    lambda x: x.reshape(2, 6, 10) @ x.reshape(2, 10, 6) + x[0, :10] @ x[:2].reshape(10, 6),
    lambda x: np.roll(x, 7) + np.roll(x, (-1, 61), (0, 1)) + np.roll(x, 0, 1),
    lambda x: np.tile(x[0], (2, 3)),
    lambda x: np.tile(x, 2) + np.repeat(x, 2, axis=-1) + x.repeat(2)[:60],
    lambda x: np.pad(x, ((1, 0), (2, 3)), constant_values=7),
    lambda x: np.stack([np.pad(x, 5, mode) for mode in ("edge", "wrap", "reflect", "symmetric")]),
    lambda x: np.flip(x[::-1, 1::2], 1) + np.rot90(x.T[:15]) + np.diagonal(x.T)[:, None],
    lambda x: np.moveaxis(np.expand_dims(x + 1, 0), 0, 2).squeeze().swapaxes(0, 1) + np.transpose(x, (1, 0)),
    lambda x: sliding_window_view(x, (2, 3))[:, ::4].sum(axis=(2, 3)),
    lambda x: np.vstack([np.hstack(np.split(x, 3, axis=1)[::-1]), np.hstack([x[0, 5:], x[1, :5]])]),
    lambda x: np.take(x, x[0] % 30, axis=1) + x.take([[5]]) + np.take_along_axis(x, x % 30, 1),
    lambda x: x[TAPS > 1] + np.full_like(x[0], 3) + np.ones_like(x[0]) + np.reshape(x, -1)[: np.shape(x)[1]],
]


@pytest.mark.parametrize("function", SAME_AS_NUMPY, ids=lambda function: f"line {function.__code__.co_firstlineno}")
def test_functions_and_methods(compute, function):
    check(compute, function)


@pytest.mark.parametrize("function", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_filters(compute, function, mode):
    for left, right in itertools.product([1, 4, 5, 8], repeat=2):
        check(compute, lambda x, left=left, right=right: function(x[0, :left], x[1, :right], mode))


@pytest.mark.parametrize("length", [1, 2, 3, 7, 9, 12])
def test_the_network_sorts_every_pattern_of_bits(compute, length):
    bits = np.array(list(itertools.product([0, 1], repeat=length)))
    assert compute(lambda x: np.sort(x.reshape(bits.shape)), bits, size=bits.size) == np.sort(bits).ravel().tolist()


@pytest.mark.parametrize("key", [np.s_[1], np.s_[1:-1, 2:], np.s_[:, ::-2], np.s_[[3, 0, 3], 1], np.s_[2, 5], ...])
def test_a_new_value_can_be_written(compute, key):
    def write(x):
        y = np.zeros_like(x)
        y[0] = x[3]
        y[key] += x[key] * 3
        return y

    check(compute, write)


def test_a_write_in_very_many_pieces(compute):
    def interleave(x):
        both = np.zeros_like(np.tile(x, 6))
        both[1::2] = np.tile(x, 3)
        return both

    check(compute, interleave, shape=(120,))


@given(st.data(), array_shapes(max_dims=3, max_side=9))
def test_any_slice_of_a_copy_can_be_written(data, shape):
    key = data.draw(basic_indices(shape, allow_newaxis=True))

    def write(x):
        x = x.reshape(shape)
        y = x.T.copy().T.copy()
        y[key] = x[key] + 1
        x **= 2
        x += y

    ours = np.arange(np.prod(shape), dtype=np.uint32)
    numpys = ours.copy()

    @kernel
    def wrapped(x: InOut):
        write(x)

    wrapped(ours)
    write(numpys)
    assert ours.tolist() == numpys.tolist()


def test_inverting_a_comparison_negates_it(compute):
    assert compute(lambda x: where(~((x <= 1) | (x > 5)), 7, 8), [0, 3], size=2) == [8, 7]


def test_a_snapshot_may_be_changed_in_place_if_it_is_then_read(compute):
    def walk(a):
        x, total = a[:], 0
        for _ in range(3):
            x += 1
            total += x
            x *= 2
        return total + a

    assert compute(walk, [0, 1], size=2) == [11, 19]


@pytest.mark.parametrize(
    ("shape", "axis"), [((65,), 0), ((72,), 0), ((5000,), 0), ((3, 130, 2), 1), ((2, 73), -1), ((2, 70, 17), 1)]
)
def test_a_scan_of_any_length(compute, shape, axis):
    array = np.random.default_rng(0).integers(0, 2**32, shape, dtype=np.uint32)
    for ufunc in (np.add, np.maximum):
        expected = ufunc.accumulate(array, axis, np.uint32).ravel().tolist()
        assert (
            compute(lambda x, ufunc=ufunc: ufunc.accumulate(x.reshape(shape), axis), array, size=array.size) == expected
        )


BY_AXIS = [
    *(lambda x, axis, f=f: f(x, axis=axis) for f in (np.min, np.max, np.any, np.all, np.argmin, np.argmax, np.sort)),
    *(lambda x, axis, f=f: f(x, axis=axis, dtype=x.dtype) for f in (np.sum, np.prod, np.cumsum, np.add.reduce)),
    *(lambda x, axis, f=f: f(x, axis) for f in (np.flip, np.expand_dims, np.bitwise_or.reduce, np.minimum.accumulate)),
    *(lambda x, axis, f=f: f([x, x[::-1] + 1], axis) for f in (np.concatenate, np.stack)),
    *(lambda x, axis, f=f: f([x, x + 1]) for f in (np.hstack, np.vstack, np.column_stack)),
    *(lambda x, axis, f=f: f(x, axis, -1) for f in (np.swapaxes, np.moveaxis)),
    *(lambda x, axis, f=f: f(x, 2, axis) for f in (np.roll, np.repeat, np.diff)),
    *(lambda x, axis, mode=mode: np.pad(x, (2, 1), mode) for mode in ("constant", "edge", "wrap", "reflect")),
    lambda x, axis: np.count_nonzero(x & 1, axis, keepdims=True),
    lambda x, axis: np.append(x, x, axis) + np.tile(x.ravel()[:1], (1, 1)).squeeze(),
    lambda x, axis: np.array_split(x, 2, axis)[0],
    lambda x, axis: np.take(x, (x.ravel()[:3] % x.shape[axis]).astype(np.int32), axis),
    lambda x, axis: np.take_along_axis(x, (x % x.shape[axis]).astype(np.int32), axis),
    lambda x, axis: sliding_window_view(x, (x.shape[axis] + 1) // 2, axis),
    lambda x, axis: np.rot90(x[None], axis, (0, -1)),
    lambda x, axis: np.diagonal(x[None] + x[:, None], axis),
    lambda x, axis: np.tile(x, (2, 1)) @ np.swapaxes(x[None], -1, -2)[0 if x.ndim > 1 else ...],
    lambda x, axis: np.dot(x, np.outer(x.reshape(-1, x.shape[-1])[0], x.ravel()[:2])),
    lambda x, axis: np.bitwise_xor.outer(x, x.ravel()[:2]),
    lambda x, axis: np.searchsorted(np.sort(x.ravel()[:9]), x, "right" if axis else "left"),
    lambda x, axis: np.correlate(x.ravel(), x.ravel()[:3], ("full", "same", "valid")[axis % 3]),
    lambda x, axis: np.select([x < 3, x < 99], [x, x + 1], 7) + np.clip(x, x.T.ravel()[0], 100),
]


@settings(max_examples=8)
@pytest.mark.parametrize("function", BY_AXIS, ids=lambda function: f"line {function.__code__.co_firstlineno}")
@given(st.data(), array_shapes(max_dims=4, max_side=5), st.sampled_from([np.uint32, np.int8, np.int64]))
def test_every_function_on_random_shapes_and_axes(function, data, shape, dtype):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    typed.check(lambda x: function(x, axis), typed.numbers(dtype, *shape))
