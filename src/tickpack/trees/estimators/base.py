"""What the classifier and the regressor share."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from tickpack.common.errors import TickpackError
from tickpack.trees.estimators import export
from tickpack.trees.estimators.checks import check_parameters, check_targets, check_weights
from tickpack.trees.estimators.members import Members
from tickpack.trees.estimators.onnx import register_with_skl2onnx
from tickpack.trees.features import Features
from tickpack.trees.fit.batches import threads_for
from tickpack.trees.fit.data import TrainingSet
from tickpack.trees.fit.fitted import Fitted
from tickpack.trees.fit.parameters import Parameters
from tickpack.trees.fit.scores import with_scores
from tickpack.trees.fit.training import Report, draw_seeds, fit_forest, no_report
from tickpack.trees.forest import Classes, Floats, Forest
from tickpack.trees.frames import as_table, is_frame
from tickpack.trees.grow.state import Targets


class BaseExtraTrees(BaseEstimator, ABC):  # type: ignore[misc]
    """Stands before scikit-learn's class, which gives the parameters and the type that tools such as SHAP look for."""

    _criteria: ClassVar[Collection[str]]
    _target_type: ClassVar[Any]
    _sklearn_type: ClassVar[type]
    _fitted: Fitted
    _members: Members

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_with_skl2onnx(cls, like=cls._sklearn_type)

    @abstractmethod
    def _read_targets(self, y: NDArray[Any], weights: Floats) -> tuple[Targets, Classes, Floats]:
        """From y with a column for each output: the grower's targets, each output's classes, and the rows' weights."""

    @abstractmethod
    def _keep_out_of_bag(self, y: NDArray[Any], mean: Floats, has_weight: NDArray[np.bool_]) -> None:
        """`mean` is NaN for a row that every tree drew."""

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the forest. X may be an array, a sparse matrix or a DataFrame, with text and missing values."""
        return self.fit_with_progress(X, y, no_report, sample_weight)

    def fit_with_progress(self, X: Any, y: Any, report: Report, sample_weight: ArrayLike | None = None) -> Self:
        """Like `fit`, calling `report(trees done, trees in all)` on the way."""
        check_parameters(vars(self), self._criteria)
        seeds = draw_seeds(check_random_state(self.random_state), self.n_estimators)
        return self._fit_seeds(X, y, seeds, sample_weight, report)

    def _fit_seeds(
        self, X: Any, y: Any, seeds: NDArray[np.uint64], sample_weight: ArrayLike | None, report: Report = no_report
    ) -> Self:
        earlier = self._current() if self.warm_start and hasattr(self, "_fitted") else None
        table, y = self._check_shapes(X, y)
        needs_score = self.oob_score and not hasattr(self, "oob_score_")
        if earlier and not (self._needs_more_trees(earlier.forest, X) or needs_score):
            return self
        targets, classes, weights = self._read_targets(y, check_weights(sample_weight, len(y)))
        parameters = Parameters(**{each.name: vars(self).get(each.name, each.default) for each in fields(Parameters)})
        features = earlier.forest.features.with_plain_codes() if earlier else Features.learn(table, weights > 0)
        data = TrainingSet(features, features.encode(table, is_training=not earlier), targets, classes, weights)
        data = with_scores(data, parameters.constrained_features(data))
        if earlier:
            data = _for_warm_start(earlier.forest, data, table)
        fitted = fit_forest(data, parameters, seeds, report, earlier)
        for stale in "_members", "oob_score_", "oob_prediction_", "oob_decision_function_":
            self.__dict__.pop(stale, None)
        self._fitted, self.n_outputs_ = fitted, y.shape[1]
        validate_data(self, table, skip_check_array=True)
        if self.oob_score:
            self._score_out_of_bag(data, y)
        return self

    def _check_shapes(self, X: Any, y: Any) -> tuple[Any, NDArray[Any]]:
        X = as_table(X)
        for size, unit in zip(X.shape, ("sample", "feature"), strict=True):
            if size == 0:
                raise TickpackError(f"X has 0 {unit}(s) (shape={X.shape}) while a minimum of 1 is required.")
        if is_frame(X):  # refuse bad column names while nothing has changed
            validate_data(copy.copy(self), X, skip_check_array=True)
        y = check_targets(y, self._target_type)
        if len(y) != X.shape[0]:
            raise TickpackError(f"inconsistent numbers of samples: X has {X.shape[0]} rows, but y has {len(y)}")
        return X, y

    def _needs_more_trees(self, forest: Forest, X: Any) -> bool:
        self._check_columns(X)
        if self.n_estimators < forest.n_trees:
            raise TickpackError(f"n_estimators={self.n_estimators} is below the {forest.n_trees} trees already fitted")
        if self.n_estimators == forest.n_trees:
            warnings.warn("Warm-start fitting without increasing n_estimators does not fit new trees.", stacklevel=5)
        return bool(self.n_estimators > forest.n_trees)

    def _score_out_of_bag(self, data: TrainingSet, y: NDArray[Any]) -> None:
        forest, matrix = self.forest_, data.as_if_new()
        if any(len(origin.sampling.weights) != len(y) for origin in self._fitted.origins):
            raise TickpackError("oob_score needs the same rows in every warm_start fit")
        total, count = np.zeros((len(y), forest.values.shape[1])), np.zeros((len(y), 1))
        for tree, origin in enumerate(self._fitted.origins):
            unseen = np.flatnonzero(np.bincount(origin.rows(), minlength=len(y)) == 0)
            total[unseen] += forest.tree(tree).mean(matrix[unseen], self._threads())
            count[unseen] += 1
        if not count.all():
            warnings.warn("Some inputs do not have OOB scores, because every tree drew them.", stacklevel=5)
        mean = np.divide(total, count, out=np.full_like(total, np.nan), where=count > 0)
        self._keep_out_of_bag(y, mean, data.weights > 0)

    def _out_of_bag_score(self, default: Any, y: NDArray[Any], predicted: NDArray[Any]) -> float:
        metric = self.oob_score if callable(self.oob_score) else default
        return float(metric(y.reshape(predicted.shape), predicted)) if len(y) else np.nan

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _require_fitted(self) -> Fitted:
        """As it was when last used. No edit to `estimators_` changes its columns or classes."""
        if not hasattr(self, "_fitted"):
            check_is_fitted(self)
        return self._fitted

    def _current(self) -> Fitted:
        """With any edits to `estimators_`."""
        if "_members" in vars(self):
            self._fitted = self._members.current()
        return self._require_fitted()

    def _check_columns(self, X: Any) -> Any:
        features = self._require_fitted().forest.features
        if type(X) is not np.ndarray or features.names or X.shape[1:] != (features.count,):
            validate_data(self, as_table(X), skip_check_array=True, reset=False)
        return X

    def _threads(self) -> int:
        return threads_for(self.n_jobs)

    @property
    def forest_(self) -> Forest:
        """The flat forest, which predicts and saves without scikit-learn."""
        return self._current().forest

    @property
    def feature_importances_(self) -> Floats:
        return self._current().importances()

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        return [origin.rows() for origin in self._current().origins]

    @property
    def estimator_(self) -> Any:
        self._require_fitted()
        names = set(self.estimator_params) - {"random_state"}
        return clone(self.estimator).set_params(**{name: getattr(self, name) for name in names})

    @property
    def estimators_(self) -> list[Any]:
        """The trees as scikit-learn's, made on first use. The forest follows edits to the list and to each `tree_`."""
        if "_members" not in vars(self):
            self._members = Members(self._require_fitted(), self.estimator_.get_params())
        return self._members.trees

    @estimators_.setter
    def estimators_(self, trees: Iterable[Any]) -> None:
        kept, self._members.trees = self.estimators_, list(trees)
        try:
            self._current()
        except (TickpackError, AttributeError):
            self._members.trees = kept
            raise

    def __dir__(self) -> list[str]:
        """Tools that look at every attribute must not set off a conversion of the whole forest."""
        return [name for name in object.__dir__(self) if name != "estimators_" and hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        if "_members" in vars(self):
            self._current()
        return {name: value for name, value in super().__getstate__().items() if name != "_members"}

    def __len__(self) -> int:
        return self.forest_.n_trees

    def predict(self, X: Any) -> NDArray[Any]:
        return self.forest_.predict(self._check_columns(X), self._threads())

    def predict_spread(self, X: Any) -> Floats:
        """The standard deviation of the trees' predictions, or of their probabilities for each class."""
        return self.forest_.spread(self._check_columns(X), self._threads())

    def predict_quantiles(self, X: Any, q: ArrayLike) -> Floats:
        """Quantiles of the targets near each row or, for classes, of the trees' probabilities. A list adds an axis."""
        return self.forest_.quantiles(self._check_columns(X), q, self._threads())

    def apply(self, X: Any) -> NDArray[np.int64]:
        """The leaf that each row reaches, counted from the root of each tree."""
        return self.forest_.apply(self._check_columns(X), self._threads()) - self.forest_.roots

    def decision_path(self, X: Any) -> tuple[Any, NDArray[np.int64]]:
        """A sparse matrix of the nodes that each row passes, and where each tree's columns start."""
        leaves = self.forest_.apply(self._check_columns(X), self._threads())
        return export.decision_paths(self.forest_, leaves), np.append(self.forest_.roots, len(self.forest_.nodes))

    def to_sklearn(self) -> Any:
        """The same trees as a scikit-learn forest. Give it text and dates through `forest_.features.encode`."""
        return export.to_sklearn(self, self._current(), self._sklearn_type(**self.get_params()))

    def save(self, path: str | Path) -> None:
        """Write the compact model file that `Forest.load` reads."""
        self.forest_.save(path)


def _for_warm_start(forest: Forest, data: TrainingSet, X: Any) -> TrainingSet:
    """Other rows would give categories other scores, but the earlier trees need theirs."""
    is_as_wide = data.targets.table.shape[1] == forest.values.shape[1]
    if not is_as_wide or not all(map(np.array_equal, data.classes, forest.classes)):
        raise TickpackError("warm_start needs the same outputs and classes as the first fit")
    if data.features == forest.features:
        return data
    return replace(data, features=forest.features, matrix=forest.features.encode(X), held_out_scores={})
