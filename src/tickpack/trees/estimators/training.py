"""Checks the training data and lays it out for the grower."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from tickpack.common.errors import TickpackError
from tickpack.trees.features import Matrix, is_sparse
from tickpack.trees.grow.state import Inputs

MAX_ROWS = 2**31 - 1
# A sparse matrix is grown as a dense one if that takes at most this many cells a stored value, or little memory.
DENSE_CELLS_PER_VALUE, SMALL_MATRIX = 4, 1 << 16
SAFE_EXPONENT = 100  # sums of squares of weighted numbers within 2**±100 stay well in range


def check_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise TickpackError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    if weights.min() < 0:
        raise TickpackError(f"weights must not be negative, but row {weights.argmin()} has {weights.min()}")
    if not weights.any():
        raise TickpackError("every row's weight is zero")
    return np.asarray(weights)


def safe_scale(values: NDArray[np.float64]) -> float:
    """A power of two that brings extreme values near 1, losing no digit; 1 for ordinary values."""
    exponent = int(np.frexp(max(values.max(), -values.min()))[1])
    return 1.0 if abs(exponent) <= SAFE_EXPONENT else 2.0 ** -max(min(exponent, 1000), -1000)


def make_inputs(X: Matrix, has_weight: NDArray[np.bool_]) -> Inputs:
    if X.shape[0] > MAX_ROWS:
        raise TickpackError(f"X has more rows than the limit of {MAX_ROWS:,}")
    if is_sparse(X) and X.shape[0] * X.shape[1] <= max(DENSE_CELLS_PER_VALUE * X.nnz, SMALL_MATRIX):
        X = X.astype(np.result_type(X.dtype, np.float32), copy=False).toarray()
    inputs = Inputs(
        float32=np.empty((0, 0), np.float32),
        float64=np.empty((0, 0)),
        sparse_values=np.empty(0),
        sparse_columns=np.empty(0, np.uint32),
        sparse_starts=np.empty(0, np.int64),
        n_features=X.shape[1],
        has_missing=_has_missing(X, has_weight),
    )
    if is_sparse(X):
        return inputs._replace(
            sparse_values=np.ascontiguousarray(X.data, np.float64),
            sparse_columns=X.indices.astype(np.uint32),
            sparse_starts=X.indptr.astype(np.int64),
        )
    return inputs._replace(float32=X) if X.dtype == np.float32 else inputs._replace(float64=X)


def _has_missing(X: Matrix, has_weight: NDArray[np.bool_]) -> bool:
    cells = X.data if is_sparse(X) else X.reshape(-1)
    with np.errstate(all="ignore"):
        if np.isfinite(np.einsum("i->", cells)):  # one fast pass, which settles the usual case
            return False
    if np.isinf(cells).any():
        raise TickpackError("X contains infinity; use NaN for a missing value")
    return bool(np.isnan(X[has_weight].data).any() if is_sparse(X) else np.isnan(X).any(axis=1)[has_weight].any())


def distinct_rows(
    y: NDArray[Any], keep_order: bool = True
) -> tuple[NDArray[Any], NDArray[np.uint32], NDArray[np.uint32]]:
    """The distinct rows of y in rising order, which of them each row is, and the rows in that order.

    Equal rows keep their order, unless that is given up for a faster sort.
    """
    order = y[:, 0].argsort() if y.shape[1] == 1 and not keep_order else np.lexsort(y.T[::-1])
    ordered = y[order]
    is_new = np.append(True, (ordered[1:] != ordered[:-1]).any(axis=1))
    label = np.empty(len(y), np.uint32)
    label[order] = is_new.cumsum() - 1
    return ordered[is_new], label, order.astype(np.uint32)
