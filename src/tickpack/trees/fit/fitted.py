"""A forest with what only its training knows: how many rows, how much weight and how much loss each node had."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees.fit.data import TrainingSet, fits_float32
from tickpack.trees.fit.sampling import Sampling
from tickpack.trees.forest import MAX_NODES, Floats, Forest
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
    statistics: NDArray[np.void]  # of STATISTICS
    origins: list[Origin]
    fits_float32: NDArray[np.bool_]  # for each feature

    def importances(self) -> Floats:
        """Each feature's share of the loss that a tree removes, averaged over the trees."""
        forest, total = self.forest, np.zeros(self.forest.n_features)
        for span in map(forest.span, range(forest.n_trees)):
            gain = np.where(forest.nodes["jump"][span], self.statistics["loss"][span], 0.0)
            if gain.any():
                total += np.bincount(forest.feature[span], gain, len(total)) / gain.sum()
        return total / total.sum() if total.any() else total


def node_means(forest: Forest, weight: Floats) -> Floats:
    """For each node, the weighted mean of the values of the leaves below it."""
    means, left = forest.values[forest.value_index], forest.left
    for splits in reversed(list(forest.splits_by_level())):
        children = np.add.outer([0, 1], left[splits])
        means[splits] = (means[children] * (weight[children] / weight[splits])[..., None]).sum(axis=0)
    return means


class Assembly:
    """Joins batches of trees as they arrive, after those of an earlier fit, so the forest is never in memory twice."""

    def __init__(self, earlier: Fitted | None, table: Floats, n_trees: int) -> None:
        """The batches' pure leaves point into `table`."""
        self._n_trees, self._table = n_trees, table
        self._arrays: dict[str, NDArray[Any]] = {}
        self._lengths = dict.fromkeys(Grown._fields, 0)
        if earlier:
            old, statistics = earlier.forest, earlier.statistics
            self._append(Grown(old.nodes, old.missing_right, old.value_index, old.roots, old.values, statistics))
        self._table_start = self._lengths["values"]
        self._extend("values", table, 1.0)

    @property
    def trees_done(self) -> int:
        return self._lengths["roots"]

    def add(self, batch: Grown) -> None:
        if self._lengths["nodes"] + len(batch.nodes) > MAX_NODES:
            raise TickpackError(f"the forest passes the limit of {MAX_NODES:,} nodes: grow fewer or smaller trees")
        index = batch.value_index
        if len(batch.values) or self._table_start:
            shifts = np.array([self._table_start, self._lengths["values"] - len(self._table)], np.uint32)
            index = index + np.where(index < len(self._table), *shifts)
        self._append(batch._replace(value_index=index, roots=batch.roots + self._lengths["nodes"]))

    def finish(self, data: TrainingSet, origins: list[Origin]) -> Fitted:
        trees = Grown(**{name: array[: self._lengths[name]] for name, array in self._arrays.items()})
        forest = Forest(
            trees.nodes, trees.missing_right, trees.value_index, trees.roots, trees.values, data.features, data.classes
        )
        return Fitted(forest, trees.statistics, origins, fits_float32(data.matrix))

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
