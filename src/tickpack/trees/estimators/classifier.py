"""`ExtraTreesClassifier`."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from tickpack.common.errors import TickpackError
from tickpack.trees.estimators.base import BaseExtraTrees
from tickpack.trees.estimators.checks import check_weights
from tickpack.trees.fit.data import class_targets
from tickpack.trees.fit.sampling import balanced
from tickpack.trees.forest import Classes, Floats
from tickpack.trees.frames import is_all_text
from tickpack.trees.grow.criteria import CLASS_CRITERIA
from tickpack.trees.grow.state import Targets


class ExtraTreesClassifier(BaseExtraTrees, ensemble.ExtraTreesClassifier):  # type: ignore[misc]
    """Extremely Randomized Trees for classes, with the parameters of scikit-learn's class of this name."""

    _criteria = CLASS_CRITERIA
    _target_type = None
    _sklearn_type = ensemble.ExtraTreesClassifier

    @property
    def classes_(self) -> NDArray[Any] | list[NDArray[Any]]:
        classes = self._require_fitted().forest.classes
        return classes[0] if len(classes) == 1 else list(classes)

    @property
    def n_classes_(self) -> int | list[int]:
        counts = [len(labels) for labels in self._require_fitted().forest.classes]
        return counts[0] if len(counts) == 1 else counts

    def predict_proba(self, X: Any) -> Floats | list[Floats]:
        return self.forest_.predict_proba(self._check_columns(X), self._threads())

    def predict_log_proba(self, X: Any) -> Floats | list[Floats]:
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(share) for share in shares] if isinstance(shares, list) else np.log(shares)

    def _read_targets(self, y: NDArray[Any], weights: Floats) -> tuple[Targets, Classes, Floats]:
        if y.dtype.kind not in "biuU" and not is_all_text(y):
            check_classification_targets(y)
        targets, classes = class_targets(y)
        if self.oob_score and len(classes) > 1 and set(map(len, classes)) != {2}:
            raise TickpackError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "oob_score is not supported unless each has two classes"
            )
        if isinstance(self.class_weight, dict | list):
            weights = check_weights(weights * compute_sample_weight(self.class_weight, y), len(y))
        elif self.class_weight == "balanced" or (self.class_weight and not self.bootstrap):
            weights = balanced(targets, weights)
        return targets, classes, weights

    def _keep_out_of_bag(self, y: NDArray[Any], mean: Floats, has_weight: NDArray[np.bool_]) -> None:
        is_scored = has_weight & ~np.isnan(mean[:, 0])
        self.oob_decision_function_ = mean if y.shape[1] == 1 else np.dstack(self.forest_.by_output(mean))
        # scikit-learn gives the metric each class's place in `classes_`, so f1_score takes the second as positive.
        places = np.column_stack(list(map(np.searchsorted, self.forest_.classes, y.T)))
        predicted = self.oob_decision_function_[is_scored].argmax(axis=1)
        self.oob_score_ = self._out_of_bag_score(accuracy_score, places[is_scored], predicted)
        for labels, place in zip(self.forest_.classes, places.T, strict=True):
            rows, scored = (np.bincount(place[chosen], minlength=len(labels)) for chosen in (has_weight, is_scored))
            if (2 * scored < rows).any():
                warnings.warn(
                    f"Every tree drew most rows of the classes {labels[2 * scored < rows].tolist()}. oob_score_ "
                    "cannot judge them, and is NaN if it would leave out a whole class. Use more trees, a smaller "
                    "max_samples, or class_weight='balanced_subsample'.",
                    stacklevel=6,
                )
            if (rows[scored == 0] > 0).any():
                self.oob_score_ = np.nan
