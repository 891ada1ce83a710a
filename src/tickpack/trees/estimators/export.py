"""Converts between flat trees and scikit-learn's, for the tools that read or edit those."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import clone

from tickpack.common.errors import TickpackError
from tickpack.trees.fit.fitted import Fitted, Origin, node_means
from tickpack.trees.fit.parameters import count_features
from tickpack.trees.fit.sampling import Sampling
from tickpack.trees.forest import Forest, own_targets
from tickpack.trees.grow.cuts import ABOVE_ALL
from tickpack.trees.grow.state import STATISTICS
from tickpack.trees.nodes import NODE

COPIED_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "classes_", "n_classes_", "estimator_"),
    *("oob_score_", "oob_prediction_", "oob_decision_function_"),
)
FLOAT32_MAX = float(np.finfo(np.float32).max)
MIN_FLOAT32_STEPS = 1000  # across a feature's thresholds; with fewer, rounding would send many rows the wrong way
UNKNOWN_ORIGIN = Origin(Sampling(np.empty(0)), 0)


def random_state_of(seed: int) -> int:
    """As much of a tree's seed as scikit-learn takes."""
    return seed >> 33


def with_class_places(forest: Forest) -> Forest:
    return replace(forest, classes=tuple(np.arange(len(labels), dtype=np.float64) for labels in forest.classes))


def to_sklearn(estimator: Any, fitted: Fitted, model: Any) -> Any:
    """Fill an unfitted scikit-learn forest with an estimator's trees."""
    require_float32(fitted)
    for name in filter(partial(hasattr, estimator), COPIED_ATTRIBUTES):
        setattr(model, name, getattr(estimator, name))
    model.estimators_ = []
    model._get_estimators_indices = partial(iter, estimator.estimators_samples_)  # behind its own
    for part in map(fitted.tree, range(fitted.forest.n_trees)):
        tree = clone(model.estimator_).set_params(random_state=random_state_of(part.origins[0].seed))
        tree.tree_ = to_sklearn_tree(part)
        model.estimators_.append(describe_tree(tree, with_class_places(part.forest)))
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


def require_float32(fitted: Fitted) -> None:
    if problem := float32_problem(fitted):
        raise TickpackError(problem)


def float32_problem(fitted: Fitted) -> str | None:
    forest, fits_float32 = fitted.forest, fitted.fits_float32
    is_cut = np.abs(forest.threshold) < ABOVE_ALL  # not a leaf, and not a test for a missing value
    low, high = np.full(forest.n_features, np.inf), np.full(forest.n_features, -np.inf)
    np.minimum.at(low, forest.feature[is_cut], forest.threshold[is_cut])
    np.maximum.at(high, forest.feature[is_cut], forest.threshold[is_cut])
    for index in np.flatnonzero(low <= high).tolist():
        size = max(-low[index], high[index])
        width = np.inf if fits_float32[index] else high[index] - low[index]
        if size > FLOAT32_MAX or 0 < width < MIN_FLOAT32_STEPS * np.spacing(np.float32(size)):
            return (
                f"SHAP, ONNX and scikit-learn's trees read float32, which cannot tell apart the values of feature "
                f"{forest.features.name(index)!r}: centre and scale it, then fit again"
            )
    return None


def describe_tree(model: Any, flat: Forest) -> Any:
    """Give a scikit-learn tree the fitted attributes of a flat one, except `tree_`."""
    counts = _class_counts(flat)
    model.n_features_in_, model.n_outputs_ = flat.n_features, len(counts)
    model.max_features_ = count_features(model.max_features, flat.n_features)
    if flat.classes:
        model.classes_, model.n_classes_ = (
            (flat.classes[0], counts[0]) if len(counts) == 1 else (list(flat.classes), counts)
        )
    return model


def to_sklearn_tree(fitted: Fitted) -> Any:
    """The `tree_` of a forest of one tree."""
    from sklearn.tree._tree import NODE_DTYPE, TREE_LEAF, TREE_UNDEFINED, Tree  # private, so only where it is needed

    forest, statistics, counts = fitted.forest, fitted.statistics, _class_counts(fitted.forest)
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
    padded = np.zeros((len(values), len(counts), counts.max()))
    padded[:, np.arange(counts.max()) < counts[:, None]] = values
    tree = Tree(forest.n_features, counts, len(counts))
    tree.__setstate__({"max_depth": forest.depth, "node_count": len(nodes), "nodes": nodes, "values": padded})
    return tree


def from_sklearn_tree(tree: Any, like: Fitted) -> Fitted:
    """A forest of one tree, with the columns, classes and origin of another. Its leaves keep no targets."""
    counts, children = _class_counts(like.forest), np.column_stack([tree.children_left, tree.children_right])
    if tree.n_features != like.forest.n_features or tree.value.shape[1:] != (len(counts), counts.max()):
        raise TickpackError("estimators_ needs trees with the forest's own columns, categories and classes")
    levels, count = [np.zeros(1, np.intp)], 1
    while len(levels[-1]):
        levels.append(children[levels[-1]][children[levels[-1], 0] >= 0].ravel())
        if (count := count + len(levels[-1])) > tree.node_count or (levels[-1] < 0).any():
            raise TickpackError("the children of an edited tree_ do not form a tree")
    order = np.concatenate(levels)  # breadth first
    splits, weight = np.flatnonzero(children[order, 0] >= 0), tree.weighted_n_node_samples[order]
    left, feature, threshold = (
        2 * np.arange(len(splits)) + 1,
        tree.feature[order[splits]],
        tree.threshold[order[splits]],
    )
    if ((feature < 0) | (feature >= tree.n_features) | np.isnan(threshold)).any():
        raise TickpackError("a split of an edited tree_ has no such feature, or no threshold")
    nodes, missing_right = np.zeros(count, NODE), np.zeros(count, np.bool_)
    nodes["threshold"] = np.inf
    nodes["threshold"][splits] = np.where(threshold < FLOAT32_MAX, np.maximum(threshold, -ABOVE_ALL), ABOVE_ALL)
    nodes["feature"][splits], nodes["jump"][splits] = feature, left - splits
    missing_right[splits] = tree.missing_go_to_left[order[splits]] == 0
    statistics, loss = np.zeros(count, STATISTICS), tree.impurity[order] * weight
    statistics["weight"], statistics["rows"], statistics["loss"] = weight, tree.n_node_samples[order], loss
    statistics["loss"][splits] -= loss[left] + loss[left + 1]
    forest = replace(
        like.forest,
        nodes=nodes,
        missing_right=missing_right,
        value_index=np.arange(count, dtype=np.uint32),
        values=np.ascontiguousarray(tree.value[order][:, np.arange(counts.max()) < counts[:, None]]),
        leaf_targets=own_targets(count, like.forest.leaf_targets.shape[1]),
    )
    return replace(like, forest=forest, statistics=statistics)


def _class_counts(forest: Forest) -> NDArray[np.intp]:
    """For each output; 1 for a number."""
    return np.array([len(labels) for labels in forest.classes] or [1] * forest.values.shape[1], np.intp)
