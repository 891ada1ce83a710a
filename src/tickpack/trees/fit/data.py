"""Lays out the training data for the grower."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees.compiled.lanes import LANES
from tickpack.trees.features import Features, Matrix
from tickpack.trees.forest import Classes, Floats
from tickpack.trees.frames import is_sparse
from tickpack.trees.grow.codes import encode
from tickpack.trees.grow.state import Codes, Inputs, Rules, Target, Targets

MAX_ROWS = 2**31 - 1
# A sparse matrix is grown as a dense one if that takes at most this many cells a stored value, or little memory.
DENSE_CELLS_PER_VALUE, SMALL_MATRIX = 4, 1 << 16
# Codes pay on an X that a core's cache cannot hold, in nodes with enough rows. Drawn features are read by column, which
# needs a good share of all rows, but pays sooner if the rows are so wide that each feature is a cache miss.
MIN_CODED_BYTES, MIN_CODED_SHARE, WIDE_ROW = 1 << 20, 1 / 24, 512
MIN_CODED_ROWS, MIN_CODED_WIDE_ROWS, MIN_CODED_LEAVES = 800, 64, 200
CODED_FEATURES_PER_TREE = 8  # so that they take less memory than the forest
MIN_NARROWED_BYTES, SAMPLED_ROWS, CELLS_IN_CACHE = 16 << 20, 64, 1 << 15


@dataclass(frozen=True)
class TrainingSet:
    features: Features
    matrix: Matrix
    targets: Targets
    classes: Classes
    weights: Floats
    held_out_scores: dict[int, Floats] = field(default_factory=dict)  # for each column that `scores.py` gave scores

    def as_if_new(self) -> Matrix:
        """The matrix as `predict` would read each row, had training not seen it.

        Its category is missing if no other row with weight has it, and is otherwise scored without the row's target.
        """
        matrix, has_weight = self.matrix.copy() if self.features.categories else self.matrix, self.weights > 0
        for index in self.features.categories.keys() - self.held_out_scores.keys():
            _, category = np.unique(matrix[:, index], return_inverse=True)
            matrix[np.bincount(category, has_weight)[category] <= has_weight, index] = np.nan
        for index, scores in self.held_out_scores.items():
            matrix[:, index] = scores
        return matrix


def class_targets(y: NDArray[Any]) -> tuple[Targets, Classes]:
    """From labels with a column for each output."""
    classes, codes = zip(*map(_number_classes, y.T), strict=True)
    counts = [len(labels) for labels in classes]
    combinations, label, order = _distinct_rows(np.column_stack(codes).astype(np.min_scalar_type(max(counts))))
    one_hot = np.zeros((len(combinations), sum(counts)))
    np.put_along_axis(one_hot, combinations + np.cumsum([0, *counts[:-1]]), 1.0, axis=1)
    return Targets(one_hot, label, order, int(Target.CLASS if len(classes) == 1 else Target.CLASSES)), classes


def _number_classes(labels: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    places = {label: place for place, label in enumerate(sorted(set(labels)))}  # sorting all objects is slow
    return np.array(list(places), object), np.fromiter(map(places.__getitem__, labels), np.intp, len(labels))


def number_targets(y: Floats, needs_order: bool = False) -> Targets:
    """From numbers with a column for each output."""
    table, label, order = _distinct_rows(y, needs_order)
    if not needs_order:
        order = np.arange(len(y), dtype=np.uint32)  # X is read fastest from top to bottom
    return Targets(table, label, order, int(Target.NUMBERS))


def _distinct_rows(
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


def make_inputs(X: Matrix, has_weight: NDArray[np.bool_]) -> Inputs:
    if X.shape[0] > MAX_ROWS:
        raise TickpackError(f"X has more rows than the limit of {MAX_ROWS:,}")
    if is_sparse(X) and X.shape[0] * X.shape[1] <= max(DENSE_CELLS_PER_VALUE * X.nnz, SMALL_MATRIX):
        X = X.astype(np.result_type(X.dtype, np.float32), copy=False).toarray()
    if not is_sparse(X) and X.nbytes >= MIN_NARROWED_BYTES:
        X = _narrowed(X)
    inputs = Inputs(
        float32=np.empty((0, 0), np.float32),
        float64=np.empty((0, 0)),
        sparse_values=np.empty(0),
        sparse_columns=np.empty(0, np.uint32),
        sparse_starts=np.empty(0, np.uint64),
        codes=Codes(np.empty(0, np.uint16), np.empty(0, np.int64), 0, np.empty((0, 0)), min_rows=MAX_ROWS + 1),
        n_features=X.shape[1],
        has_missing=_has_missing(X, has_weight),
    )
    if is_sparse(X):
        return inputs._replace(
            sparse_values=np.ascontiguousarray(X.data, np.float64),
            sparse_columns=X.indices.astype(np.uint32),
            sparse_starts=X.indptr.astype(np.uint64),
        )
    return inputs._replace(float32=X) if X.dtype == np.float32 else inputs._replace(float64=X)


def with_codes(inputs: Inputs, rules: Rules, n_trees: int) -> Inputs:
    """The same inputs, with codes if they pay."""
    X = inputs.float64 if len(inputs.float64) else inputs.float32
    takes_all = rules.max_features >= inputs.n_features
    floor = MIN_CODED_WIDE_ROWS if inputs.n_features >= WIDE_ROW and not takes_all else MIN_CODED_ROWS
    share = 0 if takes_all else int(MIN_CODED_SHARE * len(X))
    min_rows = max(floor, share, MIN_CODED_LEAVES * (rules.min_rows_leaf - 1))
    # Those of float64 take less memory than scikit-learn's float32 copy, so there they need only be read enough.
    per_tree = max(CODED_FEATURES_PER_TREE, 2 * rules.max_features * (X.dtype == np.float64))
    if rules.min_weight_share or len(X) < 2 * min_rows or X.nbytes < MIN_CODED_BYTES or X.shape[1] > per_tree * n_trees:
        return inputs
    return inputs._replace(codes=encode(X, LANES if takes_all else 1, min_rows))


def fits_float32(X: Matrix) -> NDArray[np.bool_]:
    """The features that seem to lose nothing in float32, as years and other small whole numbers do."""
    if is_sparse(X):
        return np.zeros(X.shape[1], np.bool_)
    sample = X[:: 1 + len(X) // SAMPLED_ROWS]
    with np.errstate(over="ignore"):
        return np.asarray(np.fmax.reduce(abs(sample - sample.astype(np.float32))) == 0)


def _narrowed(X: Matrix) -> Matrix:
    """As float32 if that loses nothing, as with pixels and counts: large nodes wait on memory."""
    if X.dtype == np.float32 or not fits_float32(X).all():
        return X
    narrow, step = np.empty(X.shape, np.float32), 1 + CELLS_IN_CACHE // X.shape[1]
    with np.errstate(over="ignore"):
        for start in range(0, len(X), step):
            rows, copy = X[start : start + step], narrow[start : start + step]
            copy[:] = rows
            if (copy != rows).any() and not np.array_equal(copy, rows, equal_nan=True):
                return X
    return narrow


def _has_missing(X: Matrix, has_weight: NDArray[np.bool_]) -> bool:
    cells = X.data if is_sparse(X) else X.reshape(-1)
    with np.errstate(all="ignore"):
        if np.isfinite(np.einsum("i->", cells)):  # one fast pass, which settles the usual case
            return False
    if np.isinf(cells).any():
        raise TickpackError("X contains infinity; use NaN for a missing value")
    return bool(np.isnan(X[has_weight].data).any() if is_sparse(X) else np.isnan(X).any(axis=1)[has_weight].any())
