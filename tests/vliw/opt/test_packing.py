"""Narrow elements reach the right bytes by every path, and no others."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from vliw_support.typed import as_kernel, check, check_writes, numbers

from tickpack.vliw import DEFAULT_MACHINE, arange, repeat

TYPES = st.sampled_from([np.uint8, np.int8, np.uint16, np.int32, np.uint64])
WORK = [
    lambda x: x,
    lambda x: (x ^ 5) + (x >> 2) - (x << 1),
    lambda x: x * x >> 1,
    lambda x: np.roll(np.maximum(x * x + x, 3) * x, 1) + np.flip(x),
]


@settings(max_examples=150)
@given(st.data(), array_shapes(max_dims=3, max_side=14), TYPES, TYPES, st.sampled_from(WORK))
def test_any_slice_is_written_from_any_other(data, shape, source_type, target_type, work):
    target, source = numbers(target_type, *shape), numbers(source_type, *(size + 3 for size in shape), seed=1)
    key = data.draw(basic_indices(shape) | st.just(...))
    moved = tuple(slice(start := data.draw(st.integers(0, 3)), start + size) for size in shape)

    def write(target, source):
        target[key] = work(source[moved][key]).astype(target_type) + work(source)[moved][key].astype(target_type)

    check_writes(write, target, source)
    check(lambda x: work(x)[moved][key].sum(dtype=np.uint32), source)


def by_rows(a, b):
    def row(i):
        b[i] = a[i] + b[(i + 1) % len(b)]
        b[i, 1::2] ^= a[i, i % 3] + a[-1, :-1:2]

    repeat(len(a), row)


def one_by_one(a, b):
    a, b = a.ravel(), b.ravel()
    repeat(len(a), lambda i: b.__setitem__(i, a[i] + b[a[i] % len(b)]))


def at_computed_indices(a, b):
    a, b = a.ravel(), b.ravel()
    b[a % 7] = a
    b[a[:3] % 7] += a[[5, 0, 2]]
    b[a[0] % 4 + arange(9)] = a[a[1] % 4 + arange(9)[::-1]]


def stencil(a, b):
    wide = np.pad(a, 1, mode="edge").astype(np.int32)
    across = wide[:, :-2] + 2 * wide[:, 1:-1] + wide[:, 2:]
    b[:] = across[:-2] + 2 * across[1:-1] + across[2:] >> 4
    b[1:-1, 1:-1] = np.minimum(a[2:, 2:], b[:-2, 1:-1])


def channels(a, b):
    pixels, others = a.reshape(-1, 3), b.reshape(-1, 3)
    others[:] = pixels[:, ::-1] * np.array([1, 2, 3], a.dtype)
    others[:, 1] = pixels.sum(axis=1)
    a[:, 0] = b.max(axis=1)


@pytest.mark.parametrize("function", [by_rows, one_by_one, at_computed_indices, stencil, channels])
@pytest.mark.parametrize(("dtype", "shape"), [(np.uint8, (3, 24)), (np.uint8, (6, 7)), (np.int16, (3, 11))])
def test_on_the_machine(function, dtype, shape):
    check_writes(function, numbers(dtype, *shape), numbers(dtype, *shape, seed=1), machine=DEFAULT_MACHINE)


def test_a_loop_over_single_bytes_stores_whole_vectors():
    def scale(a, b):
        repeat(len(a), lambda i: b.__setitem__(i, a[i] * 3 + b[i]))

    arrays = numbers(np.uint8, 2048), numbers(np.uint8, 2048, seed=1)
    check_writes(scale, *arrays, machine=DEFAULT_MACHINE)
    kernel, shape = as_kernel(scale, arrays)
    assert kernel.build(shape).cycles < 2048 // 4
