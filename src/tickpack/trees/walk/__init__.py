"""Taking rows down the trees.

A walk fills `leaves` (rows by trees) or, if that is empty, `mean` (rows by values). It is false if X holds an infinity.
"""

from typing import Any

import numpy as np

from tickpack.trees.compiled.jit import Array
from tickpack.trees.walk.dense import TILE, walk_dense
from tickpack.trees.walk.sparse import walk_sparse

DENSE_CELLS_PER_VALUE = 30  # sparse rows that are fuller than this are walked as dense ones
CELLS_PER_CHUNK = 1 << 20


def walk(trees: tuple[Array, ...], X: Any, mean: Array, leaves: Array) -> bool:
    if type(X) is np.ndarray:
        return walk_dense(trees, X, np.empty((3, TILE), np.uint64), mean, leaves)
    if X.shape[0] * X.shape[1] > DENSE_CELLS_PER_VALUE * X.nnz:
        return walk_sparse(trees, X, mean, leaves)
    step = max(1, CELLS_PER_CHUNK // X.shape[1])
    chunks = (slice(start, start + step) for start in range(0, X.shape[0], step))
    return all(walk(trees, X[rows].astype(np.float64).toarray(), mean[rows], leaves[rows]) for rows in chunks)
