"""Gives a fitted forest's trees and paths the forms that scikit-learn's have, for the tools that read them."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree

from tickpack.common.errors import TickpackError
from tickpack.trees.fit.fitted import Fitted, node_means
from tickpack.trees.fit.parameters import count_features
from tickpack.trees.forest import Floats, Forest

COPIED_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_"),
    *("oob_score_", "oob_prediction_", "oob_decision_function_"),
)
FLOAT32_MAX = float(np.finfo(np.float32).max)
MIN_FLOAT32_STEPS = 1000  # across a feature's thresholds; with fewer, rounding would send many rows the wrong way


def tree_template(estimator: Any) -> Any:
    """An unfitted scikit-learn tree with this forest's parameters."""
    template = tree.ExtraTreeClassifier() if estimator.forest_.classes else tree.ExtraTreeRegressor()
    shared = template.get_params().keys() & estimator.get_params().keys() - {"class_weight", "random_state"}
    return template.set_params(**{name: getattr(estimator, name) for name in shared})


def to_sklearn(estimator: Any, fitted: Fitted) -> Any:
    forest = fitted.forest
    _check_float32(forest, fitted.fits_float32)
    model = getattr(ensemble, f"ExtraTrees{'Classifier' if forest.classes else 'Regressor'}")(**estimator.get_params())
    for name in filter(partial(hasattr, estimator), COPIED_ATTRIBUTES):
        setattr(model, name, getattr(estimator, name))
    model.estimator_ = tree_template(estimator)
    model.estimators_ = [convert_tree(tree_template(estimator), fitted, index) for index in range(forest.n_trees)]
    return model


def decision_paths(forest: Forest, leaves: NDArray[np.int64]) -> Any:
    """A sparse matrix with a one for each node that each row passes on the way to its leaves."""
    left, splits = forest.left, np.flatnonzero(~forest.is_leaf)
    parent = np.full(len(left), -1)
    parent[left[splits]] = parent[left[splits] + 1] = splits
    steps = [(np.repeat(np.arange(len(leaves)), leaves.shape[1]), leaves.ravel())]
    while len(steps[-1][0]):
        rows, above = steps[-1][0], parent[steps[-1][1]]
        steps.append((rows[above >= 0], above[above >= 0]))
    rows, nodes = map(np.concatenate, zip(*steps, strict=True))
    return sparse.csr_matrix((np.ones(len(rows), np.int64), (rows, nodes)), (len(leaves), len(left)))


def _check_float32(forest: Forest, fits_float32: NDArray[np.bool_]) -> None:
    is_cut = np.abs(forest.threshold) < np.finfo(np.float64).max  # not a leaf, and not a test for a missing value
    low, high = np.full(forest.n_features, np.inf), np.full(forest.n_features, -np.inf)
    np.minimum.at(low, forest.feature[is_cut], forest.threshold[is_cut])
    np.maximum.at(high, forest.feature[is_cut], forest.threshold[is_cut])
    for index in np.flatnonzero(low <= high).tolist():
        size = max(-low[index], high[index])
        width = np.inf if fits_float32[index] else high[index] - low[index]
        if size > FLOAT32_MAX or 0 < width < MIN_FLOAT32_STEPS * np.spacing(np.float32(size)):
            raise TickpackError(
                f"scikit-learn's trees read float32, which cannot tell apart the values of feature "
                f"{forest.features.name(index)!r}: centre and scale it, then fit again"
            )


def convert_tree(model: Any, fitted: Fitted, index: int) -> Any:
    """Make an unfitted scikit-learn tree into the forest's tree of this index."""
    forest, statistics = fitted.forest.tree(index), fitted.statistics[fitted.forest.span(index)]
    is_leaf, left, weight = forest.is_leaf, forest.left, statistics["weight"]
    values, loss = node_means(forest, weight), statistics["loss"].copy()
    for splits in reversed(list(forest.splits_by_level())):
        loss[splits] += loss[left[splits]] + loss[left[splits] + 1]
    nodes = np.zeros(len(left), NODE_DTYPE)
    nodes["left_child"] = np.where(is_leaf, TREE_LEAF, left)
    nodes["right_child"] = np.where(is_leaf, TREE_LEAF, left + 1)
    nodes["feature"] = np.where(is_leaf, TREE_UNDEFINED, forest.feature.astype(np.int64))
    nodes["threshold"] = np.where(is_leaf, TREE_UNDEFINED, np.minimum(forest.threshold, FLOAT32_MAX))
    nodes["impurity"], nodes["n_node_samples"] = loss / weight, statistics["rows"]
    nodes["weighted_n_node_samples"] = weight
    nodes["missing_go_to_left"] = ~is_leaf & ~forest.missing_right

    max_features = count_features(model.max_features, forest.n_features)
    counts = np.array([len(labels) for labels in forest.classes] or [1] * values.shape[1], np.intp)
    model.n_features_in_, model.n_outputs_, model.max_features_ = forest.n_features, len(counts), max_features
    if forest.classes:
        codes = [np.arange(count, dtype=np.float64) for count in counts]
        model.classes_, model.n_classes_ = (codes[0], counts[0]) if len(counts) == 1 else (codes, counts)
    model.tree_ = Tree(forest.n_features, counts, len(counts))
    state = {"max_depth": forest.depth, "node_count": len(nodes), "nodes": nodes, "values": _pad(values, counts)}
    model.tree_.__setstate__(state)
    return model


def _pad(values: Floats, counts: NDArray[np.intp]) -> Floats:
    """From outputs side by side to (nodes, outputs, most classes)."""
    padded = np.zeros((len(values), len(counts), counts.max()))
    padded[:, np.arange(counts.max()) < counts[:, None]] = values
    return padded
