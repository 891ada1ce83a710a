"""Checks an estimator's parameters, and the rows' targets and weights."""

import math
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from tickpack.common.errors import TickpackError
from tickpack.trees.frames import as_array, is_all_text, is_missing, is_sparse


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
    "monotonic_cst": ("a list with -1, 0 or 1 for each feature, or None", np.ndim, _is_none),
}


def check_parameters(parameters: Mapping[str, Any], criteria: Collection[str]) -> None:
    allowed: dict[str, tuple[Any, ...]] = {**ALLOWED, "criterion": (f"one of {list(criteria)}", _one_of(*criteria))}
    for name, (description, *tests) in allowed.items():
        if name in parameters and not any(test(parameters[name]) for test in tests):
            raise TickpackError(f"{name} must be {description}; got {parameters[name]!r}")
    # Programs match on these messages, so they are scikit-learn's.
    if not parameters["bootstrap"] and parameters["oob_score"]:
        raise TickpackError("Out of bag estimation only available if bootstrap=True: set it, or drop oob_score")
    if not parameters["bootstrap"] and parameters["max_samples"] is not None:
        raise TickpackError(
            "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
            "`max_sample=None`. The parameter is max_samples."
        )


def check_targets(y: Any, dtype: Any) -> NDArray[Any]:
    """y with a column for each output."""
    if y is None:
        raise TickpackError("this estimator requires y to be passed, but the target y is None")
    if is_sparse(y):
        raise TickpackError("a sparse y is not supported: pass y.toarray()")
    cells = np.atleast_1d(as_array(y))
    if not is_all_text(cells):
        is_absent = np.vectorize(is_missing, [bool])(cells) if cells.dtype == object else cells != cells
        if is_absent.any():
            row = np.nonzero(is_absent)[0][0]
            raise TickpackError(f"Input y contains NaN or another missing value, first in row {row}")
    is_plain = cells is y and cells.ndim == 1 and len(y) and y.dtype.kind in "biuf" and np.isfinite(y).all()
    # scikit-learn's check would take a twentieth of a small fit.
    y = np.asarray(y, dtype) if is_plain else check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
    return np.asarray(y.reshape(len(y), -1))


def check_weights(sample_weight: Any, n_rows: int) -> NDArray[np.float64]:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise TickpackError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows")
    if weights.min() < 0:
        raise TickpackError(f"weights must not be negative, but row {weights.argmin()} has {weights.min()}")
    if not weights.any():
        raise TickpackError("every row's weight is zero")
    return np.asarray(weights)
