"""`ExtraTreesClassifier`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from tickpack.common.errors import TickpackError
from tickpack.trees.estimators.base import BaseExtraTrees
from tickpack.trees.estimators.checks import check_weights
from tickpack.trees.fit.data import class_targets
from tickpack.trees.fit.parameters import CLASS_CRITERIA
from tickpack.trees.fit.sampling import balanced
from tickpack.trees.forest import Classes, Floats
from tickpack.trees.frames import is_all_text
from tickpack.trees.grow.state import Targets


class ExtraTreesClassifier(ClassifierMixin, BaseExtraTrees):  # type: ignore[misc]
    """Extremely Randomized Trees for classes, with the parameters of scikit-learn's class of this name."""

    _criteria = CLASS_CRITERIA
    _target_type = None

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[..., float] = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: str | dict[Any, float] | list[dict[Any, float]] | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: ArrayLike | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def classes_(self) -> NDArray[Any] | list[NDArray[Any]]:
        classes = self.forest_.classes
        return classes[0] if len(classes) == 1 else list(classes)

    @property
    def n_classes_(self) -> int | list[int]:
        counts = [len(labels) for labels in self.forest_.classes]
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
            raise TickpackError("oob_score is not supported with several outputs unless each has two classes")
        if isinstance(self.class_weight, dict | list):
            weights = check_weights(weights * compute_sample_weight(self.class_weight, y), len(y))
        elif self.class_weight == "balanced" or (self.class_weight and not self.bootstrap):
            weights = balanced(targets, weights)
        return targets, classes, weights

    def _keep_out_of_bag(self, y: NDArray[Any], mean: Floats, is_scored: NDArray[np.bool_]) -> None:
        self.oob_decision_function_ = mean if y.shape[1] == 1 else np.dstack(self.forest_.by_output(mean))
        # scikit-learn gives the metric each class's place in `classes_`, so f1_score takes the second as positive.
        places = np.column_stack(list(map(np.searchsorted, self.forest_.classes, y.T)))
        predicted = self.oob_decision_function_[is_scored].argmax(axis=1)
        self.oob_score_ = self._out_of_bag_score(accuracy_score, places[is_scored], predicted)
