"""The trees in `estimators_`: scikit-learn's to look at, but the flat forest's to predict, so float32 costs nothing."""

from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn import tree

from tickpack.common.errors import TickpackError
from tickpack.trees.estimators.export import convert_tree, decision_paths, tree_template
from tickpack.trees.fit.fitted import Fitted
from tickpack.trees.forest import Floats, Forest


class _Member:
    flat_: Forest

    def __sklearn_clone__(self: Any) -> Any:
        return getattr(tree, type(self).__name__)(**self.get_params())

    def fit(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TickpackError("a tree of a fitted forest is read-only: fit a clone of it")

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        return self.flat_.predict(X)

    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.int64]:
        return self.flat_.apply(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        return decision_paths(self.flat_, self.flat_.apply(X))


class ExtraTreeRegressor(_Member, tree.ExtraTreeRegressor):  # type: ignore[misc]
    pass


class ExtraTreeClassifier(_Member, tree.ExtraTreeClassifier):  # type: ignore[misc]
    def predict_proba(self, X: Any, check_input: bool = True) -> Floats | list[Floats]:
        return self.flat_.predict_proba(X)


def members(estimator: Any, fitted: Fitted) -> tuple[Any, ...]:
    """Like scikit-learn's, they know a class by its place in `classes_`."""
    forest, parameters = fitted.forest, tree_template(estimator).get_params()
    codes = tuple(np.arange(len(labels), dtype=np.float64) for labels in forest.classes)
    trees = tuple((ExtraTreeClassifier if codes else ExtraTreeRegressor)(**parameters) for _ in range(forest.n_trees))
    for index, member in enumerate(trees):
        convert_tree(member, fitted, index).flat_ = replace(forest.tree(index), classes=codes)
    return trees
