"""Turns scikit-learn's parameters into the grower's rules."""

import math
import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees.fit.data import TrainingSet
from tickpack.trees.forest import Floats
from tickpack.trees.grow.criteria import CLASS_CRITERIA, NUMBER_CRITERIA
from tickpack.trees.grow.state import Rules

NO_LIMIT = 2**31
MIN_DRAWS = 10  # a share that draws fewer rows is likely a mistake, such as weights that sum to 1


@dataclass(frozen=True)
class Parameters:
    """Those of the estimators' parameters that steer the growing, already checked."""

    criterion: str
    max_features: str | float | None
    n_estimators: int
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    bootstrap: bool = False
    max_samples: float | None = None
    class_weight: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    def rules(self, data: TrainingSet, scale: float) -> Rules:
        """For targets that were multiplied by `scale`."""
        criterion = (CLASS_CRITERIA | NUMBER_CRITERIA)[self.criterion]
        loss_unit = criterion.unit / (len(data.classes) or data.targets.table.shape[1])
        loss_scale = math.prod([scale] * criterion.degree)  # a power would raise where this overflows
        n_rows = int(np.count_nonzero(data.weights))
        min_rows_leaf = _count_rows(self.min_samples_leaf, n_rows)
        return Rules(
            loss=int(criterion.loss),
            is_centred=not criterion.needs_counts,
            max_features=count_features(self.max_features, data.features.count),
            max_depth=min(int(self.max_depth or NO_LIMIT), NO_LIMIT),
            min_rows_split=max(_count_rows(self.min_samples_split, n_rows), 2 * min_rows_leaf),
            min_rows_leaf=min_rows_leaf,
            min_weight_share=float(self.min_weight_fraction_leaf),
            min_gain_share=float(self.min_impurity_decrease and self.min_impurity_decrease * loss_scale / loss_unit),
            cost_per_leaf=float(self.ccp_alpha and self.ccp_alpha * loss_scale / loss_unit),
            max_leaves=min(int(self.max_leaf_nodes or 0), NO_LIMIT),
            loss_unit=loss_unit,
            directions=self._directions(data),
        )

    def count_draws(self, weights: Floats) -> int:
        """How many rows each tree's bootstrap draws."""
        if not self.bootstrap:
            return 0
        if self.max_samples is None:
            return int(np.count_nonzero(weights))
        is_count = isinstance(self.max_samples, Integral)
        draws = self.max_samples if is_count else max(1.0, self.max_samples * weights.sum())
        if draws > NO_LIMIT:
            raise TickpackError(f"max_samples asks for {draws:.3g} rows a tree, but the limit is {NO_LIMIT:,}")
        if not is_count and draws < max(MIN_DRAWS, len(weights) ** (1 / 3)):
            warnings.warn(
                f"Using the fractional value max_samples={self.max_samples} when the weights sum to {weights.sum():g} "
                f"results in a low number ({int(draws)}) of bootstrap samples. Give max_samples as a number of rows.",
                stacklevel=6,
            )
        return int(draws)

    def constrained_features(self, data: TrainingSet) -> list[int]:
        return list(map(int, np.flatnonzero(self._directions(data))))

    def _directions(self, data: TrainingSet) -> NDArray[np.int8]:
        if self.monotonic_cst is None:
            return np.empty(0, np.int8)
        directions = np.asarray(self.monotonic_cst)
        if directions.shape != (data.features.count,) or not np.isin(directions, (-1, 0, 1)).all():
            raise TickpackError(f"monotonic_cst must hold -1, 0 or 1 for each of the {data.features.count} features")
        if len(data.classes) > 1 or data.targets.table.shape[1] > (2 if data.classes else 1):
            raise TickpackError("monotonic_cst needs one output, which is a number or has two classes")
        return directions.astype(np.int8)


def _count_rows(value: Any, n_rows: int) -> int:
    return min(int(value), NO_LIMIT) if isinstance(value, Integral) else math.ceil(value * n_rows)


def count_features(value: Any, n_features: int) -> int:
    if value is None:
        return n_features
    if isinstance(value, str):
        return max(1, int(math.sqrt(n_features) if value == "sqrt" else math.log2(n_features)))
    return min(int(value), n_features) if isinstance(value, Integral) else max(1, int(value * n_features))
