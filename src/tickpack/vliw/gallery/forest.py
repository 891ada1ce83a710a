"""Inference with a depth-limited forest from `tickpack.trees`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees.forest import Forest
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out, Value, arange, maximum, repeat, where, zeros
from tickpack.vliw.machine import DEFAULT_MACHINE, Machine

MAX_DEPTH = 16


def sizes(batch: int = 256, columns: int = 16, trees: int = 8, depth: int = 4, classes: int = 3) -> dict[str, int]:
    if not 1 <= depth <= MAX_DEPTH:
        raise TickpackError(f"a forest's depth must be from 1 to {MAX_DEPTH}, not {depth}: fit it with max_depth")
    splits, shares = trees * (2**depth - 1), trees * classes * 2**depth
    return {"samples": batch * columns, "features": splits, "thresholds": splits, "votes": shares, "winners": batch}


@kernel(sizes=sizes)
def forest(samples: In, features: In, thresholds: In, votes: In, winners: Out, *, trees: int, depth: int) -> None:
    """The class that a forest of perfect trees gives each sample."""
    rows = arange(0, len(samples), len(samples) // len(winners))
    features, thresholds = features.reshape(trees, -1), thresholds.reshape(trees, -1)
    votes = votes.reshape(trees, -1, 2**depth)

    def add_tree(tree: Value, totals: list[Value]) -> list[Value]:
        node = zeros(len(winners))
        for _ in range(depth):
            node = 2 * node + 1 + (samples[rows + features[tree, node]] > thresholds[tree, node])
        leaf = node - (2**depth - 1)
        return [total + votes[tree, number, leaf] for number, total in enumerate(totals)]

    totals = repeat(trees, add_tree, [zeros(len(winners))] * votes.shape[1])
    winner, best = zeros(len(winners)), totals[0]
    for number, total in enumerate(totals[1:], 1):
        winner, best = where(best < total, number, winner), maximum(best, total)
    winners[:] = winner


def encode(model: Forest, X: Any) -> tuple[dict[str, int], dict[str, NDArray[Any]]]:
    """The kernel's shape and inputs for a fitted classifier and its samples.

    A number becomes its rank among the thresholds on its feature, which keeps every comparison exact. Each feature
    has two columns, in which a missing value is the least and the greatest, and a split reads the one that it needs.
    """
    if len(model.classes) != 1:
        raise TickpackError("the forest kernel takes a classifier with one output")
    matrix = model.features.encode(X)
    matrix = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
    shape = {"batch": len(matrix), "columns": 2 * model.n_features, "trees": model.n_trees}
    shape |= {"depth": max(model.depth, 1), "classes": len(model.classes[0])}
    forest.bind(shape)  # refuses a forest that is too large, before it is padded

    levels, left, has_children = [model.roots[:, np.newaxis]], model.left, ~model.is_leaf
    for _ in range(shape["depth"]):
        children = [left[levels[-1]], left[levels[-1]] + has_children[levels[-1]]]
        levels.append(np.stack(children, axis=2).reshape(model.n_trees, -1))
    splits, leaves = np.concatenate(levels[:-1], axis=1), levels[-1]

    feature, threshold = model.feature[splits], model.threshold[splits]
    samples, ranks = np.zeros((*matrix.shape, 2), dtype=np.int64), np.zeros(splits.shape, dtype=np.int64)
    for column, numbers in enumerate(matrix.T):
        cuts = np.unique(threshold[feature == column])
        ranks[feature == column] = cuts.searchsorted(threshold[feature == column])
        samples[:, column] = np.where(np.isnan(numbers)[:, None], [0, MASK], cuts.searchsorted(numbers)[:, None])
    votes = np.rint(model.values[model.value_index[leaves]] * (MASK // model.n_trees)).astype(np.int64)
    features = 2 * feature + model.missing_right[splits]
    return shape, {"samples": samples, "features": features, "thresholds": ranks, "votes": votes.transpose(0, 2, 1)}


def classify(model: Forest, X: Any, machine: Machine = DEFAULT_MACHINE) -> NDArray[Any]:
    """Compile the forest, run it on the simulator, and return each sample's class."""
    from tickpack.vliw.sim import simulate

    shape, inputs = encode(model, X)
    memory = np.concatenate([*(array.ravel() for array in inputs.values()), np.zeros(shape["batch"], dtype=np.int64)])
    return model.classes[0].take(simulate(forest.build(shape, machine).program, memory).memory[-shape["batch"] :])
