"""What Extra Trees learn: the ratio of measured to predicted time.

A forest is tabulated on a grid once it is fitted. The table is a hundredth of its size, and reading it needs no
compiled code, so a simulation starts at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
TREES = 64


@dataclass(frozen=True)
class Correction:
    axes: list[Floats]
    log_ratios: Floats

    def __call__(self, *sizes: ArrayLike) -> Floats:
        """The ratio: interpolated between grid points on a log scale, and constant beyond the last."""
        table, corners = self.log_ratios, []
        for size, axis in zip(sizes, self.axes, strict=True):
            place = np.interp(np.log1p(size), np.log1p(axis), np.arange(len(axis)))
            below, above = np.floor(place).astype(int), np.ceil(place).astype(int)
            if np.ndim(size):
                corners.append([(below, 1 - (place - below)), (above, place - below)])
            else:  # one size for all, so that the table loses this axis at once
                low, high = (table.take(index, len(corners)).astype(float) for index in (below, above))
                table = low + (high - low) * (place - below)
        total: Floats = np.zeros(())
        for corner in product(*corners):
            value = table[tuple(index for index, _ in corner)]
            for _, weight in corner:
                value = value * weight
            total = total + value
        return np.exp(total)


def learn(
    sizes: Sequence[Floats],
    ratios: Floats,
    axes: list[Floats],
    weights: Floats | None = None,
    min_samples_leaf: int = 1,
) -> Correction:
    from tickpack.trees import ExtraTreesRegressor

    forest = ExtraTreesRegressor(TREES, min_samples_leaf=min_samples_leaf, random_state=0)
    forest.fit(np.log1p(np.column_stack(sizes)), np.log(ratios), sample_weight=weights)
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    return Correction(axes, forest.predict(np.log1p(grid.reshape(-1, len(axes)))).reshape(grid.shape[:-1]))
