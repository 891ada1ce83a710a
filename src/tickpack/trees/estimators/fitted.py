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

HEADROOM = 1.5  # over the size that the first trees foretell; room that is never touched takes no memory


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


class Assembly:
    """Joins batches of trees as they arrive, after those of an earlier fit, so the forest is never in memory twice."""

    def __init__(self, earlier: Fitted | None, table: NDArray[np.float64], n_trees: int) -> None:
        """The batches' pure leaves point into `table`."""
        self._n_trees, self._table = n_trees, table
        self._arrays: dict[str, NDArray[Any]] = {}
        self._lengths = dict.fromkeys(Grown._fields, 0)
        if earlier:
            old, statistics = earlier.forest, (earlier.rows, earlier.weight, earlier.loss)
            self._append(Grown(old.nodes, old.missing_right, old.value_index, old.roots, old.values, *statistics))
        self._table_start = self._lengths["values"]
        self._extend("values", table, 1.0)

    @property
    def trees_done(self) -> int:
        return self._lengths["roots"]

    def add(self, batch: Grown) -> None:
        index = batch.value_index
        if len(batch.values) or self._table_start:
            shifts = np.array([self._table_start, self._lengths["values"] - len(self._table)], np.uint32)
            index = index + np.where(index < len(self._table), *shifts)
        self._append(batch._replace(value_index=index, roots=batch.roots + self._lengths["nodes"]))

    def finish(self, features: Features, classes: tuple[NDArray[Any], ...], origins: list[Origin]) -> Fitted:
        trees = Grown(**{name: array[: self._lengths[name]] for name, array in self._arrays.items()})
        forest = Forest(
            trees.nodes, trees.missing_right, trees.value_index, trees.roots, trees.values, features, classes
        )
        return Fitted(forest, trees.rows, trees.weight, trees.loss, origins)

    def _append(self, batch: Grown) -> None:
        done = self.trees_done + len(batch.roots)
        growth = 1.0 if done == self._n_trees else HEADROOM * self._n_trees / done
        for name, array in batch._asdict().items():
            self._extend(name, array, min(growth, 2) if name == "values" else growth)  # the table foretells nothing

    def _extend(self, name: str, array: NDArray[Any], growth: float) -> None:
        start, end = self._lengths[name], self._lengths[name] + len(array)
        if name not in self._arrays or end > len(self._arrays[name]):
            larger = np.empty((int(end * growth), *array.shape[1:]), array.dtype)
            larger[:start] = self._arrays.get(name, array)[:start]
            self._arrays[name] = larger
        self._arrays[name][start:end].view(np.uint8)[...] = array.view(np.uint8)  # NumPy copies records field by field
        self._lengths[name] = end
