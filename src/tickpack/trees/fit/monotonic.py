"""Makes trees monotonic. The grower has refused each cut in the wrong direction; here the leaves below it follow."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tickpack.trees.fit.fitted import Fitted, node_means
from tickpack.trees.grow.cuts import ABOVE_ALL


def make_monotonic(fitted: Fitted, first_tree: int, directions: NDArray[np.int8]) -> Fitted:
    """Clip the leaves on each side of a constrained cut to the point midway between the two sides' means."""
    forest = fitted.forest
    trees, left = replace(forest, roots=forest.roots[first_tree:]), forest.left
    means = node_means(trees, fitted.statistics["weight"])[:, -1]  # of two classes, the second's probability
    low, high = np.full(len(means), -np.inf), np.full(len(means), np.inf)
    for splits in trees.splits_by_level():
        middle = np.clip(means[left[splits]] / 2 + means[left[splits] + 1] / 2, low[splits], high[splits])
        direction = directions[forest.feature[splits]] * (forest.threshold[splits] < ABOVE_ALL)
        for children, rise in (left[splits], -direction), (left[splits] + 1, direction):
            low[children] = np.where(rise > 0, middle, low[splits])
            high[children] = np.where(rise < 0, middle, high[splits])
    leaves = np.flatnonzero(forest.is_leaf & ((means < low) | (means > high)))
    if not len(leaves):
        return fitted
    bounds = np.clip(means[leaves], low[leaves], high[leaves])
    value_index = forest.value_index.copy()
    value_index[leaves] = len(forest.values) + np.arange(len(leaves))
    values = np.vstack([forest.values, np.column_stack([1 - bounds, bounds] if forest.classes else [bounds])])
    targets = np.vstack([forest.leaf_targets, forest.leaf_targets[forest.value_index[leaves]]])
    return replace(fitted, forest=replace(forest, value_index=value_index, values=values, leaf_targets=targets))
