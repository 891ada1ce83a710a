"""`ExtraTreesRegressor`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from tickpack.common.errors import TickpackError
from tickpack.trees.estimators.base import BaseExtraTrees
from tickpack.trees.fit.data import number_targets
from tickpack.trees.fit.parameters import NUMBER_CRITERIA
from tickpack.trees.forest import Classes, Floats
from tickpack.trees.grow.state import Targets


class ExtraTreesRegressor(RegressorMixin, BaseExtraTrees):  # type: ignore[misc]
    """Extremely Randomized Trees for numbers, with the parameters of scikit-learn's class of this name."""

    _criteria = NUMBER_CRITERIA
    _target_type = np.float64

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _read_targets(self, y: NDArray[Any], weights: Floats) -> tuple[Targets, Classes, Floats]:
        if self.criterion == "poisson" and (y.min() < 0 or not y.any()):
            raise TickpackError("criterion='poisson' needs targets that are not negative and not all zero")
        return number_targets(y, needs_medians=self.criterion == "absolute_error"), (), weights

    def _keep_out_of_bag(self, y: NDArray[Any], mean: Floats, is_scored: NDArray[np.bool_]) -> None:
        self.oob_prediction_ = self.forest_.decide(mean)
        self.oob_score_ = self._out_of_bag_score(r2_score, y[is_scored], self.oob_prediction_[is_scored])
