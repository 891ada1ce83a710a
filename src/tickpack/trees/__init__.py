"""Extremely Randomized Trees. Names load on first use, so a `Forest` predicts without scikit-learn."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tickpack.trees.estimators.classifier import ExtraTreesClassifier
    from tickpack.trees.estimators.regressor import ExtraTreesRegressor
    from tickpack.trees.forest import Forest

__all__ = ["ExtraTreesClassifier", "ExtraTreesRegressor", "Forest"]

_MODULES = {
    "ExtraTreesClassifier": "estimators.classifier",
    "ExtraTreesRegressor": "estimators.regressor",
    "Forest": "forest",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
