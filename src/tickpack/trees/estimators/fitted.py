"""A forest with what only its training knows: how many rows, how much weight and how much loss each node had."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tickpack.trees.features import Features
from tickpack.trees.forest import Forest
from tickpack.trees.grow.sampling import Sampling
from tickpack.trees.grow.state import Grown


class Origin(NamedTuple):
    """What repeats a tree's draw of rows."""

    sampling: Sampling
    seed: np.uint64

    def rows(self) -> NDArray[np.intp]:
        return self.sampling.drawn_rows(self.seed)


@dataclass(frozen=True)
class Fitted:
    forest: Forest
    rows: NDArray[np.uint32]
    weight: NDArray[np.float64]
    loss: NDArray[np.float64]  # what a split removes, or what a leaf keeps
    origins: list[Origin]

    def paths(self, leaves: NDArray[np.int64]) -> Any:
        """A sparse matrix with a one for each node that each row passes on the way to its leaves."""
        left, splits = self.forest.left, np.flatnonzero(~self.forest.is_leaf)
        parent = np.full(len(left), -1)
        parent[left[splits]] = parent[left[splits] + 1] = splits
        steps = [(np.repeat(np.arange(len(leaves)), leaves.shape[1]), leaves.ravel())]
        while len(steps[-1][0]):
            rows, above = steps[-1][0], parent[steps[-1][1]]
            steps.append((rows[above >= 0], above[above >= 0]))
        rows, nodes = map(np.concatenate, zip(*steps, strict=True))
        return sparse.csr_matrix((np.ones(len(rows), np.int64), (rows, nodes)), (len(leaves), len(left)))

    def importances(self) -> NDArray[np.float64]:
        """Each feature's share of the loss that a tree removes, averaged over the trees."""
        forest, total = self.forest, np.zeros(self.forest.n_features)
        gains = np.split(np.where(forest.is_leaf, 0.0, self.loss), forest.roots[1:])
        for features, gain in zip(np.split(forest.feature, forest.roots[1:]), gains, strict=True):
            if gain.any():
                total += np.bincount(features, gain, len(total)) / gain.sum()
        return total / total.sum() if total.any() else total


def assemble(
    earlier: Fitted | None,
    batches: list[Grown],
    table: NDArray[np.float64],
    features: Features,
    classes: tuple[NDArray[Any], ...],
    origins: list[Origin],
) -> Fitted:
    """Join the batches, whose pure leaves point into `table`, after the trees of an earlier fit. Empties the list."""
    n_values = 0
    for batch in batches:
        if n_values:
            batch.value_index[batch.value_index >= len(table)] += np.uint32(n_values)
        n_values += len(batch.values)
    batches[0] = batches[0]._replace(values=np.concatenate([table, batches[0].values]))
    if earlier:
        old = earlier.forest
        for batch in batches:
            batch.value_index[:] += np.uint32(len(old.values))
        statistics = earlier.rows, earlier.weight, earlier.loss
        batches.insert(0, Grown(old.nodes, old.missing_right, old.value_index, old.roots, old.values, *statistics))
        origins = earlier.origins + origins
    starts = np.cumsum([0] + [len(batch.nodes) for batch in batches[:-1]])
    batches[:] = [batch._replace(roots=batch.roots + start) for batch, start in zip(batches, starts, strict=True)]
    trees = _concatenate(batches)
    forest = Forest(trees.nodes, trees.missing_right, trees.value_index, trees.roots, trees.values, features, classes)
    return Fitted(forest, trees.rows, trees.weight, trees.loss, origins)


def _concatenate(batches: list[Grown]) -> Grown:
    """Each batch is freed as soon as it is copied, so the forest is never in memory twice."""
    if len(batches) == 1:
        return batches.pop()
    ends = [sum(map(len, arrays)) for arrays in zip(*batches, strict=True)]
    joined = Grown(
        *(np.empty((end, *array.shape[1:]), array.dtype) for end, array in zip(ends, batches[0], strict=True))
    )
    while batches:
        for field, array in enumerate(batches.pop()):
            joined[field][ends[field] - len(array) : ends[field]].view(np.uint8)[...] = array.view(np.uint8)
            ends[field] -= len(array)
    return joined
