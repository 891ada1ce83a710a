"""How much each row counts in each tree."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tickpack.trees.grow.state import Targets


@dataclass(frozen=True)
class Sampling:
    weights: NDArray[np.float64]
    draws: int = 0  # rows drawn for each tree, with replacement and by weight; 0 for no bootstrap
    balances_classes: bool = False  # within each tree's draw

    @property
    def is_weighted(self) -> bool:
        """False if every row that a tree sees counts once."""
        return self.draws > 0 or not ((self.weights == 1) | (self.weights == 0)).all()

    def drawn_rows(self, seed: int) -> NDArray[np.int32]:
        rows, chances = self._chances
        if not self.draws:
            return rows.copy()
        random = np.random.default_rng(seed)
        if chances is None:
            return rows[random.integers(len(rows), size=self.draws)]
        return np.repeat(rows, random.multinomial(self.draws, chances))

    @cached_property
    def _chances(self) -> tuple[NDArray[np.int32], NDArray[np.float64] | None]:
        """The rows that can be drawn, and the chance of each unless all have the same."""
        rows = np.flatnonzero(self.weights).astype(np.int32)
        weights = self.weights[rows]
        return rows, None if (weights == weights[:1]).all() else weights / weights.sum()

    def tree_weights(self, seeds: NDArray[np.uint64], targets: Targets) -> NDArray[np.float64]:
        """A row of weights for each tree, or one row for all."""
        if not self.draws:
            return self.weights[None]
        counts = np.empty((len(seeds), len(self.weights)))
        for tree, seed in zip(counts, seeds, strict=True):
            tree[:] = np.bincount(self.drawn_rows(seed), minlength=len(tree))
            if self.balances_classes:
                tree[:] = balanced(targets, tree)
        return counts


def balanced(targets: Targets, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The weights, changed so that each output's classes weigh the same and the total stays."""
    unit = weights.max()
    weights = weights / unit  # so that no sum overflows
    class_weights = np.bincount(targets.label, weights, len(targets.table)) @ targets.table
    # A row is divided by the weights of all its classes. Their product may be out of range, so add logarithms.
    logs = (targets.table @ np.log(np.where(class_weights > 0, class_weights, 1.0)))[targets.label]
    shares = weights * np.exp(np.minimum(logs[weights > 0].min() - logs, 0.0))
    unit = min(unit, np.finfo(np.float64).max / len(weights) / 2)
    return np.asarray(shares * (weights.sum() / shares.sum()) * unit)
