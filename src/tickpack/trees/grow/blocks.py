"""Copies eight features of a node's rows into a block, one row to a vector, and finds each feature's range."""

import numpy as np

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import Lanes, gather, higher, load, load_run, lower, prefetch, repeat, store
from tickpack.trees.grow.state import Inputs, row_of

ROWS_AHEAD = 24
ROWS_IN_CACHE, CELLS_IN_CACHE = 100, 1 << 17  # no prefetch pays in a smaller node, or in a smaller X


@inner
def fill_block(inputs: Inputs, samples: Array, features: Array, in_order: bool, block: Array) -> tuple[Lanes, Lanes]:
    """`in_order` says that the features are neighbours."""
    if len(inputs.float64):
        return _fill_dense(inputs.float64, samples, features, in_order, block)
    return _fill_dense(inputs.float32, samples, features, in_order, block)


@inner
def block_range(block: Array, n_rows: int) -> tuple[Lanes, Lanes]:
    low, high = repeat(np.inf), repeat(-np.inf)
    for i in range(n_rows):
        low, high = lower(load(block, i), low), higher(load(block, i), high)
    return low, high


@inner
def _fill_dense(matrix: Array, samples: Array, features: Array, in_order: bool, block: Array) -> tuple[Lanes, Lanes]:
    if in_order:
        low, high, first = repeat(np.inf), repeat(-np.inf), features[0]
        for i in range(len(samples)):
            values = load_run(matrix, row_of(samples[i]), first, (1 << len(features)) - 1)
            store(block, i, values)
            low, high = lower(values, low), higher(values, high)
        return low, high
    a, b, c, d = four_columns(features, 0)
    e, f, g, h = four_columns(features, 4)
    if len(samples) > ROWS_IN_CACHE and matrix.size > CELLS_IN_CACHE:
        if len(features) <= 4:
            return _gather_rows(matrix, samples, (a, b, c, d), block, prefetches=True)
        return _gather_rows(matrix, samples, (a, b, c, d, e, f, g, h), block, prefetches=True)
    if len(features) <= 4:
        return _gather_rows(matrix, samples, (a, b, c, d), block, prefetches=False)
    return _gather_rows(matrix, samples, (a, b, c, d, e, f, g, h), block, prefetches=False)


@inner
def four_columns(features: Array, first: int) -> tuple[Array, ...]:
    """Spare lanes repeat the last column, which costs no further cache line."""
    last = len(features) - 1
    return (
        features[np.uint32(min(first, last))],
        features[np.uint32(min(first + 1, last))],
        features[np.uint32(min(first + 2, last))],
        features[np.uint32(min(first + 3, last))],
    )


@inner
def _gather_rows(
    matrix: Array, samples: Array, columns: tuple[Array, ...], block: Array, prefetches: bool
) -> tuple[Lanes, Lanes]:
    low, high = repeat(np.inf), repeat(-np.inf)
    for i in range(len(samples)):
        if prefetches:
            ahead = matrix[row_of(samples[np.uint64(min(i + ROWS_AHEAD, len(samples) - 1))])]
            for column in columns:
                prefetch(ahead, column)
        values = gather(matrix, row_of(samples[i]), columns)
        store(block, i, values)
        low, high = lower(values, low), higher(values, high)
    return low, high


@inner
def mark_sides(block: Array, n_rows: int, thresholds: Lanes, sides: Array) -> None:
    """Give each row a bit for each lane in which it goes left."""
    for i in range(n_rows):
        sides[i] = load(block, i) <= thresholds
