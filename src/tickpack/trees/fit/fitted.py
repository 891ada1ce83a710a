"""A forest with what only its training knows: how many rows, how much weight and how much loss each node had."""

from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees.fit.data import TrainingSet, fits_float32
from tickpack.trees.fit.sampling import Sampling
from tickpack.trees.forest import Floats, Forest, own_targets
from tickpack.trees.grow.state import Grown
from tickpack.trees.nodes import MAX_NODES, TARGETS_PER_LEAF

HEADROOM = 1.5  # over the size that the first trees foretell; room that is never touched takes no memory


class Origin(NamedTuple):
    """What repeats a tree's draw of rows."""

    sampling: Sampling
    seed: int

    def rows(self) -> NDArray[np.int32]:
        return self.sampling.drawn_rows(self.seed)


@dataclass(frozen=True)
class Fitted:
    forest: Forest
    statistics: NDArray[np.void]  # of STATISTICS
    origins: list[Origin]
    fits_float32: NDArray[np.bool_]  # for each feature

    def tree(self, index: int) -> "Fitted":
        span = self.forest.span(index)
        return Fitted(self.forest.tree(index), self.statistics[span], [self.origins[index]], self.fits_float32)

    def importances(self) -> Floats:
        """Each feature's share of the loss that a tree removes, averaged over the trees."""
        forest, total = self.forest, np.zeros(self.forest.n_features)
        for span in map(forest.span, range(forest.n_trees)):
            gain = np.where(forest.nodes["jump"][span], self.statistics["loss"][span], 0.0)
            if gain.any():
                total += np.bincount(forest.feature[span], gain, len(total)) / gain.sum()
        return total / total.sum() if total.any() else total


def joined(trees: list[Fitted], like: Forest) -> Fitted:
    """One forest from single trees, with the columns and classes of `like`. Trees that shared values still do."""
    owners = {id(tree.forest.values): tree.forest for tree in trees}
    starts = dict(zip(owners, accumulate((len(each.values) for each in owners.values()), initial=0), strict=False))
    forest = replace(
        like,
        nodes=np.concatenate([tree.forest.nodes for tree in trees]),
        missing_right=np.concatenate([tree.forest.missing_right for tree in trees]),
        value_index=np.concatenate([tree.forest.value_index + starts[id(tree.forest.values)] for tree in trees]),
        roots=np.cumsum([0, *(len(tree.forest.nodes) for tree in trees[:-1])]),
        values=np.concatenate([owner.values for owner in owners.values()]),
        leaf_targets=np.concatenate([owner.leaf_targets + starts[key] for key, owner in owners.items()]),
    )
    statistics, origins = np.concatenate([tree.statistics for tree in trees]), [tree.origins[0] for tree in trees]
    return Fitted(forest, statistics, origins, np.all([tree.fits_float32 for tree in trees], axis=0))


def node_means(forest: Forest, weight: Floats) -> Floats:
    """For each node, the weighted mean of the values of the leaves below it."""
    means, left = forest.values[forest.value_index], forest.left
    for splits in reversed(list(forest.splits_by_level())):
        children = np.add.outer([0, 1], left[splits])
        means[splits] = (means[children] * (weight[children] / weight[splits])[..., None]).sum(axis=0)
    return means


class Assembly:
    """Joins batches of trees as they arrive, after those of an earlier fit, so the forest is never in memory twice."""

    def __init__(self, earlier: Fitted | None, data: TrainingSet, n_trees: int) -> None:
        """The batches' leaves point into the table of targets."""
        self._n_trees, self._table = n_trees, data.targets.table
        self._arrays: dict[str, NDArray[Any]] = {}
        self._lengths = dict.fromkeys(Grown._fields, 0)
        if earlier:
            arrays = {name: getattr(earlier.forest, name) for name in Grown._fields if name != "statistics"}
            self._append(Grown(**arrays, statistics=earlier.statistics))
        self._table_start = self._lengths["values"]
        own = own_targets(len(self._table), 0 if data.classes else TARGETS_PER_LEAF)
        self._extend("values", self._table, 1.0)
        self._extend("leaf_targets", own + np.uint32(self._table_start), 1.0)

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
        roots, targets = batch.roots + self._lengths["nodes"], batch.leaf_targets + np.uint32(self._table_start)
        self._append(batch._replace(value_index=index, roots=roots, leaf_targets=targets))

    def finish(self, data: TrainingSet, origins: list[Origin]) -> Fitted:
        arrays: dict[str, Any] = {name: array[: self._lengths[name]] for name, array in self._arrays.items()}
        statistics = arrays.pop("statistics")
        forest = Forest(**arrays, features=data.features, classes=data.classes)
        return Fitted(forest, statistics, origins, fits_float32(data.matrix))

    def _append(self, batch: Grown) -> None:
        done = self.trees_done + len(batch.roots)
        growth = 1.0 if done == self._n_trees else HEADROOM * self._n_trees / done
        for name, array in batch._asdict().items():
            is_after_table = name in ("values", "leaf_targets")  # whose length foretells nothing
            self._extend(name, array, min(growth, 2) if is_after_table else growth)

    def _extend(self, name: str, array: NDArray[Any], growth: float) -> None:
        start, end = self._lengths[name], self._lengths[name] + len(array)
        if name not in self._arrays or end > len(self._arrays[name]):
            larger = np.empty((int(end * growth), *array.shape[1:]), array.dtype)
            larger[:start] = self._arrays.get(name, array)[:start]
            self._arrays[name] = larger
        if array.size:  # as bytes, because NumPy copies records field by field
            self._arrays[name][start:end].view(np.uint8)[...] = array.view(np.uint8)
        self._lengths[name] = end
