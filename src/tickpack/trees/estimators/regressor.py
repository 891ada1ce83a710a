"""`ExtraTreesRegressor`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.metrics import r2_score

from tickpack.common.errors import TickpackError
from tickpack.trees.estimators.base import BaseExtraTrees
from tickpack.trees.fit.data import number_targets
from tickpack.trees.forest import Classes, Floats
from tickpack.trees.grow.criteria import NUMBER_CRITERIA
from tickpack.trees.grow.state import Targets


class ExtraTreesRegressor(BaseExtraTrees, ensemble.ExtraTreesRegressor):  # type: ignore[misc]
    """Extremely Randomized Trees for numbers, with the parameters of scikit-learn's class of this name."""

    _criteria = NUMBER_CRITERIA
    _target_type = np.float64
    _sklearn_type = ensemble.ExtraTreesRegressor

    def _read_targets(self, y: NDArray[Any], weights: Floats) -> tuple[Targets, Classes, Floats]:
        criterion = NUMBER_CRITERIA[self.criterion]
        if criterion.needs_counts and (y.min() < 0 or not y.any()):
            raise TickpackError(f"criterion={self.criterion!r} needs targets that are not negative and not all zero")
        return number_targets(y, criterion.needs_order), (), weights

    def _keep_out_of_bag(self, y: NDArray[Any], mean: Floats, has_weight: NDArray[np.bool_]) -> None:
        is_scored = has_weight & ~np.isnan(mean[:, 0])
        self.oob_prediction_ = self.forest_.decide(mean)
        self.oob_score_ = self._out_of_bag_score(r2_score, y[is_scored], self.oob_prediction_[is_scored])
