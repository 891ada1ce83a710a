"""Copies eight features of a node's rows into a block, one row to a vector, and finds each feature's range."""

import numpy as np

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import Lanes, gather, higher, load, load_run, lower, prefetch, repeat, store
from tickpack.trees.grow.state import Inputs, Workspace, row_of

ROWS_AHEAD = 24
ROWS_IN_CACHE, CELLS_IN_CACHE = 100, 1 << 17  # no prefetch pays in a smaller node, or in a smaller X


@inner
def fill_block(
    inputs: Inputs, work: Workspace, samples: Array, first: int, count: int, in_order: bool
) -> tuple[Lanes, Lanes]:
    """Load `count` features from `work.pool[first:]`, or from feature `first` on if `in_order`.

    Sparse rows are in the block already.
    """
    if len(inputs.float64):
        return _fill_dense(inputs.float64, work.pool, samples, first, count, in_order, work.block)
    if len(inputs.float32):
        return _fill_dense(inputs.float32, work.pool, samples, first, count, in_order, work.block)
    low, high = repeat(np.inf), repeat(-np.inf)
    for i in range(len(samples)):
        low, high = lower(load(work.block, i), low), higher(load(work.block, i), high)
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
    e, f, g, h = _four_columns(pool, first + 4, first + count - 1)
    if len(samples) > ROWS_IN_CACHE and matrix.size > CELLS_IN_CACHE:
        return _gather_rows(matrix, samples, (a, b, c, d, e, f, g, h), block, prefetches=True)
    if count <= 4:
        return _gather_rows(matrix, samples, (a, b, c, d), block, prefetches=False)
    return _gather_rows(matrix, samples, (a, b, c, d, e, f, g, h), block, prefetches=False)


@inner
def _four_columns(pool: Array, first: int, last: int) -> tuple[Array, ...]:
    """Spare lanes repeat the last column, which costs no further cache line."""
    return pool[first], pool[min(first + 1, last)], pool[min(first + 2, last)], pool[min(first + 3, last)]


@inner
def _gather_rows(
    matrix: Array, samples: Array, columns: tuple[Array, ...], block: Array, prefetches: bool
) -> tuple[Lanes, Lanes]:
    low, high = repeat(np.inf), repeat(-np.inf)
    for i in range(len(samples)):
        if prefetches and i + ROWS_AHEAD < len(samples):
            for column in columns:
                prefetch(matrix, row_of(samples[i + ROWS_AHEAD]) * matrix.shape[1] + column)
        values = gather(matrix, row_of(samples[i]), columns)
        store(block, i, values)
        low, high = lower(values, low), higher(values, high)
    return low, high


@inner
def mark_sides(block: Array, n_rows: int, thresholds: Lanes, sides: Array) -> None:
    """Give each row a bit for each lane in which it goes left."""
    for i in range(n_rows):
        sides[i] = load(block, i) <= thresholds
