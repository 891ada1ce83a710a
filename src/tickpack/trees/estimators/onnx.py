"""Lets skl2onnx convert the estimators as it does scikit-learn's. It knows a model only by its exact type."""

from functools import partial
from typing import Any

from wrapt import register_post_import_hook

from tickpack.trees.estimators.export import require_float32
from tickpack.trees.forest import Forest


def register_with_skl2onnx(estimator_type: type, like: type) -> None:
    """Now if skl2onnx is loaded, and otherwise if it ever is: importing it takes a second."""
    register_post_import_hook(partial(_register, estimator_type, like), "skl2onnx")


def _register(estimator_type: type, like: type, skl2onnx: Any) -> None:
    registry, alias = skl2onnx.common._registration, skl2onnx.get_model_alias(like)
    converter = registry.get_converter(alias)

    def convert(scope: Any, operator: Any, container: Any) -> None:
        model, done = operator.raw_operator, len(container.nodes)
        require_float32(model._current())
        converter(scope, operator, container)
        node = next(node for node in container.nodes[done:] if node.op_type.startswith("TreeEnsemble"))
        _route_missing_values({attribute.name: attribute.ints for attribute in node.attribute}, model.forest_)

    shapes, options = registry.get_shape_calculator(alias), converter.get_allowed_options()
    skl2onnx.update_registered_converter(estimator_type, f"Tickpack{alias}", shapes, convert, options=options)


def _route_missing_values(attributes: dict[str, Any], forest: Forest) -> None:
    """skl2onnx would send them all to the right."""
    nodes = forest.roots[list(attributes["nodes_treeids"])] + list(attributes["nodes_nodeids"])
    attributes["nodes_missing_value_tracks_true"][:] = (1 - forest.missing_right[nodes]).tolist()
