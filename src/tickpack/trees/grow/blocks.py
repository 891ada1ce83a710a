"""Copies eight features of a node's rows into a block, one row to a vector, and finds each feature's range."""

import numpy as np

from tickpack.trees.grow.lanes import Lanes, gather, load, load_run, repeat, store, where
from tickpack.trees.grow.state import Inputs, Workspace, row_of
from tickpack.trees.jit import Array, inner


@inner
def lower(a: Lanes, b: Lanes) -> Lanes:
    """The minimum, or `b` where `a` is NaN."""
    return where(a < b, a, b)


@inner
def higher(a: Lanes, b: Lanes) -> Lanes:
    return where(a > b, a, b)


@inner
def fill_block(
    inputs: Inputs, work: Workspace, samples: Array, first: int, count: int, in_order: bool
) -> tuple[Lanes, Lanes]:
    """Load `count` features from `work.pool[first:]`, or from feature `first` on if `in_order`."""
    block = work.block
    if len(inputs.float64):
        return _fill_dense(inputs.float64, work.pool, samples, first, count, in_order, block)
    if len(inputs.float32):
        return _fill_dense(inputs.float32, work.pool, samples, first, count, in_order, block)
    low, high = repeat(np.inf), repeat(-np.inf)
    for i in range(len(samples)):
        store(block, i, 0.0)
    for lane in range(count):
        entry = work.sparse_heads[work.pool[first + lane]]
        while entry >= 0:
            block[work.sparse_links[entry, 1], lane] = inputs.sparse_values[entry]
            entry = work.sparse_links[entry, 0]
    for i in range(len(samples)):
        low, high = lower(load(block, i), low), higher(load(block, i), high)
    return low, high


@inner
def _fill_dense(
    matrix: Array, pool: Array, samples: Array, first: int, count: int, in_order: bool, block: Array
) -> tuple[Lanes, Lanes]:
    if in_order:
        low, high = repeat(np.inf), repeat(-np.inf)
        for i in range(len(samples)):
            values = load_run(matrix, row_of(samples[i]), first, (1 << count) - 1)
            store(block, i, values)
            low, high = lower(values, low), higher(values, high)
        return low, high
    a, b, c, d = _four_columns(pool, first, first + count - 1)
    if count <= 4:
        return _gather_rows(matrix, samples, (a, b, c, d), block)
    e, f, g, h = _four_columns(pool, first + 4, first + count - 1)
    return _gather_rows(matrix, samples, (a, b, c, d, e, f, g, h), block)


@inner
def _four_columns(pool: Array, first: int, last: int) -> tuple[Array, ...]:
    """Spare lanes repeat the last column, which costs no further cache line."""
    return pool[first], pool[min(first + 1, last)], pool[min(first + 2, last)], pool[min(first + 3, last)]


@inner
def _gather_rows(matrix: Array, samples: Array, columns: tuple[Array, ...], block: Array) -> tuple[Lanes, Lanes]:
    low, high = repeat(np.inf), repeat(-np.inf)
    for i in range(len(samples)):
        values = gather(matrix, row_of(samples[i]), columns)
        store(block, i, values)
        low, high = lower(values, low), higher(values, high)
    return low, high


@inner
def link_sparse_columns(inputs: Inputs, work: Workspace, samples: Array) -> int:
    """Chain the node's stored values by column, put those columns in the pool, and return how many they are."""
    size = 0
    for i in range(len(samples)):
        for entry in range(inputs.sparse_starts[row_of(samples[i])], inputs.sparse_starts[row_of(samples[i]) + 1]):
            column = inputs.sparse_columns[entry]
            previous = work.sparse_heads[column]
            work.sparse_links[entry, 0], work.sparse_links[entry, 1] = previous, i
            work.sparse_heads[column] = entry
            work.pool[size] = column
            size += previous < 0
    return size


@inner
def unlink_sparse_columns(work: Workspace, size: int) -> None:
    for i in range(size):
        work.sparse_heads[work.pool[i]] = -1
