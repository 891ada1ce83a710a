"""Taking rows down the trees.

A walk fills `leaves` (rows by trees) or, if that is empty, `mean` (rows by values). It is false if X holds an infinity.
"""

from typing import Any

import numpy as np

from tickpack.trees.compiled.jit import Array
from tickpack.trees.walk.crowds import MAX_ROWS, MIN_ROWS, crowds_pay, head_starts
from tickpack.trees.walk.dense import SCRATCH, walk_dense
from tickpack.trees.walk.sparse import walk_sparse

DENSE_CELLS_PER_VALUE = 30  # sparse rows that are fuller than this are walked as dense ones
CELLS_PER_CHUNK, STARTS_PER_CHUNK = 1 << 20, 1 << 23
_NO_STARTS = np.empty((0, 0), np.uint32)


def walk(trees: tuple[Array, ...], X: Any, mean: Array, leaves: Array) -> bool:
    if type(X) is np.ndarray:
        return _walk_array(trees, X, mean, leaves)
    if X.shape[0] * X.shape[1] > DENSE_CELLS_PER_VALUE * X.nnz:
        return walk_sparse(trees, X, mean, leaves)
    chunks = _chunks(X.shape[0], max(1, CELLS_PER_CHUNK // X.shape[1]))
    return all(walk(trees, X[rows].astype(np.float64).toarray(), mean[rows], leaves[rows]) for rows in chunks)


def _walk_array(trees: tuple[Array, ...], X: Array, mean: Array, leaves: Array) -> bool:
    pairs = np.empty(SCRATCH, np.uint64)
    if len(X) < MIN_ROWS or not crowds_pay(trees, X):
        return walk_dense(trees, X, _NO_STARTS, pairs, mean, leaves)
    chunks = _chunks(len(X), max(MAX_ROWS, STARTS_PER_CHUNK // len(trees[3])))
    return all(
        walk_dense(trees, X[rows], head_starts(trees, X[rows]), pairs, mean[rows], leaves[rows]) for rows in chunks
    )


def _chunks(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]
