"""The trees in `estimators_`: scikit-learn's to look at and to edit, but flat to predict, so float32 costs nothing."""

import warnings
import zlib
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import tree
from sklearn.utils import check_random_state

from tickpack.common.errors import TickpackError
from tickpack.trees.estimators import export
from tickpack.trees.estimators.checks import check_parameters
from tickpack.trees.fit.fitted import Fitted, joined
from tickpack.trees.fit.training import draw_seeds
from tickpack.trees.forest import Floats, Forest


class _Member:
    random_state: Any
    _fitted: Fitted
    _float32_problem: str | None = None
    _checksum: tuple[int, int]  # of `tree_` when it last agreed with `_fitted`
    _seed: int | None = None  # all of it; `random_state` has room for only some bits

    @cached_property
    def tree_(self) -> Any:
        if self._float32_problem:
            warnings.warn(self._float32_problem, stacklevel=3)
        converted = export.to_sklearn_tree(self._fitted)
        self._checksum = _checksum(converted)
        return converted

    def current(self) -> Fitted:
        """The flat tree, with any edits to `tree_`."""
        if "tree_" in vars(self) and (checksum := _checksum(self.tree_)) != getattr(self, "_checksum", None):
            self._fitted, self._checksum = export.from_sklearn_tree(self.tree_, self._fitted), checksum
        return self._fitted

    def __sklearn_clone__(self: Any) -> Any:
        clone = type(self)(**self.get_params())
        clone._seed = self._seed
        return clone

    def fit(self: Any, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Any:
        """Grow the tree again, as a forest of one."""
        from tickpack import trees

        if self.splitter != "random":
            raise TickpackError("a tree of a tickpack forest draws its cuts at random: splitter must be 'random'")
        forest: Any = (
            trees.ExtraTreesClassifier() if isinstance(self, ExtraTreeClassifier) else trees.ExtraTreesRegressor()
        )
        forest.set_params(**{name: value for name, value in self.get_params().items() if name != "splitter"})
        check_parameters(vars(forest), forest._criteria)
        is_own_seed = self._seed is not None and self.random_state == export.random_state_of(self._seed)
        seeds = (
            np.array([self._seed], np.uint64) if is_own_seed else draw_seeds(check_random_state(self.random_state), 1)
        )
        self._fitted = forest.set_params(n_estimators=1)._fit_seeds(X, y, seeds, sample_weight)._fitted
        self._float32_problem = export.float32_problem(self._fitted)
        vars(self).pop("tree_", None)
        return export.describe_tree(self, self._fitted.forest)

    def predict(self, X: Any, check_input: bool = True) -> NDArray[Any]:
        return self.current().forest.predict(X)

    def apply(self, X: Any, check_input: bool = True) -> NDArray[np.int64]:
        return self.current().forest.apply(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        flat = self.current().forest
        return export.decision_paths(flat, flat.apply(X))


class ExtraTreeRegressor(_Member, tree.ExtraTreeRegressor):  # type: ignore[misc]
    pass


class ExtraTreeClassifier(_Member, tree.ExtraTreeClassifier):  # type: ignore[misc]
    def predict_proba(self, X: Any, check_input: bool = True) -> Floats | list[Floats]:
        return self.current().forest.predict_proba(X)


class Members:
    """The list that `estimators_` gives out, and the forest that it stands for after any edits."""

    def __init__(self, fitted: Fitted, parameters: dict[str, Any]) -> None:
        self._fitted, self._parameters = fitted, parameters
        self._features = replace(fitted.forest.features, names=None)  # a tree takes columns by place
        self._float32_problem = export.float32_problem(fitted)
        self.trees = [self._member(fitted.tree(index)) for index in range(fitted.forest.n_trees)]
        self._parts = [member.current() for member in self.trees]

    def current(self) -> Fitted:
        """Trees may have been dropped, added, grown again or edited."""
        self.trees[:] = (each if isinstance(each, _Member) else self._adopt(each) for each in self.trees)
        parts, forest = [member.current() for member in self.trees], self._fitted.forest
        if list(map(id, parts)) != list(map(id, self._parts)):
            if not parts or not all(_fits(part.forest, forest) for part in parts):
                raise TickpackError("estimators_ needs trees with the forest's own columns, categories and classes")
            self._fitted, self._parts = joined(parts, forest), parts
        return self._fitted

    def _member(self, part: Fitted) -> Any:
        """Like scikit-learn's, it knows a class by its place in `classes_`."""
        flat, seed = replace(export.with_class_places(part.forest), features=self._features), part.origins[0].seed
        kind = ExtraTreeClassifier if flat.classes else ExtraTreeRegressor
        member = kind(**self._parameters | {"random_state": export.random_state_of(seed)})
        member._fitted, member._seed, member._float32_problem = replace(part, forest=flat), seed, self._float32_problem
        return export.describe_tree(member, flat)

    def _adopt(self, stranger: Any) -> Any:
        member = self._member(self._fitted.tree(0))
        member._fitted = replace(member._fitted, origins=[export.UNKNOWN_ORIGIN])
        member.tree_ = stranger.tree_
        return member.set_params(**{name: getattr(stranger, name) for name in self._parameters})


def _fits(flat: Forest, forest: Forest) -> bool:
    ours, theirs = forest.features, flat.features
    is_read_alike = not theirs.categories or (theirs.categories, theirs.codes) == (ours.categories, ours.codes)
    return is_read_alike and (flat.n_features, flat.values.shape[1]) == (forest.n_features, forest.values.shape[1])


def _checksum(converted: Any) -> tuple[int, int]:
    state = converted.__getstate__()
    return zlib.crc32(state["values"]), int(state["nodes"].view(np.uint64).sum())
