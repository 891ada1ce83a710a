"""Lets skl2onnx convert the estimators as it does scikit-learn's. It knows a model only by its exact type."""

from functools import partial
from typing import Any

from wrapt import register_post_import_hook

from tickpack.trees.estimators.export import require_float32


def register_with_skl2onnx(estimator_type: type, like: type) -> None:
    """Now if skl2onnx is loaded, and otherwise if it ever is: importing it takes a second."""
    register_post_import_hook(partial(_register, estimator_type, like), "skl2onnx")


def _register(estimator_type: type, like: type, skl2onnx: Any) -> None:
    registry, alias = skl2onnx.common._registration, skl2onnx.get_model_alias(like)
    converter = registry.get_converter(alias)

    def convert(scope: Any, operator: Any, container: Any) -> None:
        require_float32(operator.raw_operator._current())
        converter(scope, operator, container)

    shapes, options = registry.get_shape_calculator(alias), converter.get_allowed_options()
    skl2onnx.update_registered_converter(estimator_type, f"Tickpack{alias}", shapes, convert, options=options)
