"""Checks scikit-learn's parameters and turns them into the grower's rules."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees.grow.state import Criterion, Rules

NO_LIMIT = 2**31


def _whole(least: int) -> Any:
    return lambda value: isinstance(value, Integral) and int(value) >= least


def _number(most: float) -> Any:
    return lambda value: isinstance(value, Real) and 0 <= float(value) <= most and math.isfinite(value)


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= 1


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_none(value: Any) -> bool:
    return value is None


def _one_of(*words: str) -> Any:
    return lambda value: isinstance(value, str) and value in words


# Each parameter's description, and the tests of which it must pass one.
ALLOWED = {
    "n_estimators": ("a whole number from 1", _whole(1)),
    "max_depth": ("a whole number from 1, or None", _whole(1), _is_none),
    "min_samples_split": ("a whole number from 2, or a float in (0, 1]", _whole(2), _is_share),
    "min_samples_leaf": ("a whole number from 1, or a float in (0, 1]", _whole(1), _is_share),
    "min_weight_fraction_leaf": ("a number from 0 to 0.5", _number(0.5)),
    "max_features": (
        "'sqrt', 'log2', a whole number from 1, a float in (0, 1], or None",
        *(_one_of("sqrt", "log2"), _whole(1), _is_share, _is_none),
    ),
    "max_leaf_nodes": ("a whole number from 2, or None", _whole(2), _is_none),
    "min_impurity_decrease": ("a number from 0", _number(math.inf)),
    "bootstrap": ("True or False", _is_flag),
    "oob_score": ("True, False or a metric", _is_flag, callable),
    "n_jobs": ("a whole number other than 0, or None", lambda value: isinstance(value, Integral) and value, _is_none),
    "verbose": ("a whole number from 0", _whole(0), _is_flag),
    "warm_start": ("True or False", _is_flag),
    "class_weight": (
        "'balanced', 'balanced_subsample', a dict, a list of dicts, or None",
        *(_one_of("balanced", "balanced_subsample"), lambda value: isinstance(value, dict | list), _is_none),
    ),
    "ccp_alpha": ("a number from 0", _number(math.inf)),
    "max_samples": ("a number above 0, or None", lambda value: _number(math.inf)(value) and value, _is_none),
    "monotonic_cst": ("None, because monotonic constraints are not supported", _is_none),
}


def check_parameters(parameters: Mapping[str, Any], criteria: dict[str, tuple[Criterion, float]]) -> None:
    allowed: dict[str, tuple[Any, ...]] = {**ALLOWED, "criterion": (f"one of {list(criteria)}", _one_of(*criteria))}
    for name, (description, *tests) in allowed.items():
        if name in parameters and not any(test(parameters[name]) for test in tests):
            raise TickpackError(f"{name} must be {description}; got {parameters[name]!r}")
    if not parameters["bootstrap"] and (parameters["oob_score"] or parameters["max_samples"] is not None):
        raise TickpackError("oob_score and max_samples are only available if bootstrap=True")
    if parameters["criterion"] == "absolute_error" and parameters["ccp_alpha"]:
        raise TickpackError("ccp_alpha is not supported with criterion='absolute_error'")


def make_rules(estimator: Any, shape: tuple[int, int], criterion: Criterion, loss_unit: float, scale: float) -> Rules:
    """`shape` counts only rows with weight, and `scale` is the factor that rescaling the targets put on each loss."""
    n_rows, n_features = shape
    min_rows_leaf = _count(estimator.min_samples_leaf, n_rows)
    return Rules(
        criterion=int(criterion),
        max_features=count_features(estimator.max_features, n_features),
        max_depth=min(int(estimator.max_depth or NO_LIMIT), NO_LIMIT),
        min_rows_split=max(_count(estimator.min_samples_split, n_rows), 2 * min_rows_leaf),
        min_rows_leaf=min_rows_leaf,
        min_weight_share=float(estimator.min_weight_fraction_leaf),
        min_gain_share=float(estimator.min_impurity_decrease and estimator.min_impurity_decrease * scale / loss_unit),
        cost_per_leaf=float(estimator.ccp_alpha and estimator.ccp_alpha * scale / loss_unit),
        max_leaves=min(int(estimator.max_leaf_nodes or 0), NO_LIMIT),
        loss_unit=loss_unit,
    )


def count_draws(estimator: Any, weights: NDArray[np.float64]) -> int:
    """How many rows each tree's bootstrap draws."""
    if not estimator.bootstrap:
        return 0
    if estimator.max_samples is None:
        return int(np.count_nonzero(weights))
    is_count = isinstance(estimator.max_samples, Integral)
    draws = estimator.max_samples if is_count else max(1.0, estimator.max_samples * weights.sum())
    if draws > NO_LIMIT:
        raise TickpackError(f"max_samples asks for {draws:.3g} rows a tree, but the limit is {NO_LIMIT:,}")
    return int(draws)


def _count(value: Any, n_rows: int) -> int:
    return min(int(value), NO_LIMIT) if isinstance(value, Integral) else math.ceil(value * n_rows)


def count_features(value: Any, n_features: int) -> int:
    if value is None:
        return n_features
    if isinstance(value, str):
        return max(1, int(math.sqrt(n_features) if value == "sqrt" else math.log2(n_features)))
    return min(int(value), n_features) if isinstance(value, Integral) else max(1, int(value * n_features))
