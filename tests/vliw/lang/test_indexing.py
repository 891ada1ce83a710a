"""Slicing, arranging and reducing, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices, integer_array_indices
from vliw_support.typed import check_writes

from tickpack.vliw import In, InOut, concatenate, constant, kernel, stack
from tickpack.vliw.ir.evaluate import evaluate

NUMPY_REDUCTIONS = {"+": np.add, "^": np.bitwise_xor, "&": np.bitwise_and, "|": np.bitwise_or}
NUMPY_REDUCTIONS |= {"min": np.minimum, "max": np.maximum}


def words(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 2**32, shape, dtype=np.uint32)


def written(update, start, other):
    """What `update(buffer, other)` leaves in a buffer, eagerly and in the graph."""

    @kernel
    def wrapped(buffer: InOut, other: In):
        update(buffer.reshape(start.shape), other)

    eager = start.copy()
    wrapped(eager, other)
    graph = wrapped.trace({"buffer": start.size, "other": len(other)})
    assert (evaluate(graph, np.concatenate([start.ravel(), other]))[: start.size] == eager.ravel()).all()
    return eager


@given(st.data(), array_shapes(max_dims=3, max_side=5))
def test_slices_read_and_write_as_in_numpy(data, shape):
    first = data.draw(basic_indices(shape, allow_newaxis=True))
    start = words(*shape)
    second = data.draw(basic_indices(start[first].shape, allow_newaxis=True))

    def update(buffer, other):
        buffer[first] = buffer[first] * 3 + (buffer + other[0]).T.T[first][second].ravel()[::-1][:2].sum()

    expected = start.copy()
    expected[first] = start[first] * np.array(3) + int((start + 7)[first][second].ravel()[::-1][:2].sum()) & 2**32 - 1
    assert (written(update, start, np.array([7])) == expected).all()


@pytest.mark.parametrize(
    "key",
    [
        lambda i: (i,),
        lambda i: (i[0],),
        lambda i: (slice(None), i),
        lambda i: (slice(1, None), 1, i),
        lambda i: (i, i[::-1]),
        lambda i: (i[:, None], i, slice(None, None, -2)),
        lambda i: (..., i[1], [0, -1]),
        lambda i: ([2, -1, 0],),
        lambda i: (slice(1, 3), [[0, 1], [3, 2]]),
        lambda i: (0, 0, [0, 2, 4]),
    ],
)
def test_array_indices_read_and_write_as_in_numpy(compute, key):
    table, index = words(4, 4, 5), np.array([3, 0, 2])
    picked = table[key(index)]
    for read in (lambda t: t, lambda t: t + 0):
        assert compute(lambda t, i, read=read: read(t.reshape(4, 4, 5))[key(i)], table, index, size=picked.size) == (
            picked.ravel().tolist()
        )

    def update(buffer, i):
        buffer[key(i)] += 1

    expected = table.copy()
    expected[key(index)] += 1
    assert (written(update, table, index) == expected).all()


@st.composite
def mixed_indices(draw, shape):
    """A basic index in which arrays take the place of some entries, and the numbers of those that are computed."""
    arrays = draw(integer_array_indices(shape, result_shape=array_shapes(min_dims=0, max_dims=2, max_side=3)))
    key, computed = [], []
    for size, array in zip(shape, arrays, strict=True):
        kind = draw(st.sampled_from(["basic", "basic", "list", "computed", "mask"]))
        if kind == "computed":
            computed.append(len(key))
            key.append(np.asarray(array % size, np.uint32))
        elif kind == "mask" and array.shape == ():
            key.append(np.arange(size) == array % size)
        else:
            key.append(array.tolist() if kind == "list" else draw(st.slices(size) | st.integers(-size, size - 1)))
        key += [None] * draw(st.booleans())
    gap = draw(st.integers(0, len(key)))
    if draw(st.booleans()):  # an ellipsis parts two arrays even where it stands for no axis
        key.insert(gap, ...)
        computed = [place + (place >= gap) for place in computed]
    return key, computed


@settings(max_examples=200)
@given(st.data(), array_shapes(max_dims=5, max_side=4))
def test_every_mix_of_indices_reads_and_writes_as_in_numpy(data, shape):
    key, computed = data.draw(mixed_indices(shape))
    given = np.concatenate([np.zeros(1, np.uint32), *(key[place].ravel() for place in computed)])

    def update(table, out, given):
        entries, start = list(key), 1
        for place in computed:
            entries[place] = given[start : start + key[place].size].reshape(key[place].shape)
            start += key[place].size
        index, copy = tuple(entries), table + 1
        assert table[index].shape == copy[index].shape == np.empty(shape)[tuple(key)].shape
        out[: table[index].size] = (table[index] ^ copy[index]).ravel()
        table[index] *= 3
        copy[index] += 5
        table ^= copy << 7

    check_writes(update, words(*shape), np.zeros(9 * np.prod(shape), np.uint32), given)


def test_the_highest_position_wins_a_scatter():
    def update(buffer, index):
        buffer[index] = [10, 11, 12, 13]
        buffer[[3, 3]] = [5, 6]

    assert written(update, np.zeros(4, np.uint32), np.array([1, 0, 1, 0])).tolist() == [13, 12, 0, 6]


def test_a_read_is_a_snapshot():
    def update(buffer, index):
        before = buffer[:]
        buffer += 100
        buffer[1:] = buffer[:-1]
        buffer[0] = before[index[0]]

    assert written(update, np.arange(4, dtype=np.uint32), np.array([2])).tolist() == [2, 100, 101, 102]


def test_get_guards_the_gather(compute):
    assert compute(lambda t, i: t.get(i, i * 2), [5, 6, 7], [2, 3, 0, 2**31], size=4) == [7, 6, 5, 0]
    assert compute(lambda i: constant([4, -1])[i], [1, 0], size=2) == [2**32 - 1, 4]


@pytest.mark.parametrize("op", NUMPY_REDUCTIONS)
@pytest.mark.parametrize(("shape", "axis"), [((7,), 0), ((3, 4, 2), 1), ((3, 40), -1), ((1037, 2), 0), ((5, 6), None)])
def test_reductions(compute, op, shape, axis):
    array = words(*shape)
    expected = np.ravel(NUMPY_REDUCTIONS[op].reduce(array, axis, dtype=np.uint32)).tolist()
    assert compute(lambda x: x.reshape(shape).reduce(op, axis), array, size=len(expected)) == expected


def test_any_all_and_the_sum_of_nothing(compute):
    def summary(x):
        return [x.any(), x.all(), x[1:].all(), x[:1].any(), x[:0].sum(), x[:0].all()]

    assert compute(summary, [0, 2, 4], size=6) == [1, 0, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("left", "right"), [((3, 4), (4, 5)), ((4,), (4, 2)), ((3, 4), (4,)), ((2, 300), (300, 3)), ((2, 300), (300, 9))]
)
def test_matrix_products(compute, left, right):
    a, b = words(*left), words(*right, seed=1)
    expected = (a @ b).ravel().tolist()
    assert compute(lambda a, b: a.reshape(left) @ b.reshape(right), a, b, size=len(expected)) == expected


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_joining_along_an_axis(compute, axis):
    a, b = words(2, 3, 4), words(4, 3, 2, seed=1)
    for ours, numpys in ((concatenate, np.concatenate), (stack, np.stack)):
        result = compute(lambda a, b, join=ours: join([a.reshape(2, 3, 4), b.reshape(4, 3, 2).T], axis), a, b, size=48)
        assert result == numpys([a, b.T], axis).ravel().tolist()
