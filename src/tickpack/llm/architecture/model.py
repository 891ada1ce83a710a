"""A model: its layers, and what they add up to."""

from dataclasses import dataclass

from tickpack.common.errors import TickpackError
from tickpack.llm.architecture.cache import Cache
from tickpack.llm.architecture.layers.base import Layer
from tickpack.llm.architecture.layers.experts import Experts
from tickpack.llm.architecture.layout import Layout


@dataclass(frozen=True)
class Model:
    name: str
    layers: tuple[tuple[Layer, int], ...]  # each distinct layer, and how many there are of it
    depth: int
    hidden: int
    vocabulary: int
    context: int  # the longest sequence that vLLM allows
    fp8_cache: bool = False
    quantized_on_load: bool = False  # the checkpoint has 16 bits, and vLLM is asked to make them fp8

    @property
    def parameters(self) -> int:
        return sum(count * layer.parameters for layer, count in self.layers)

    @property
    def active_parameters(self) -> int:
        return sum(count * layer.active_parameters for layer, count in self.layers)

    @property
    def checkpoint_bytes(self) -> float:
        return sum(count * layer.checkpoint_bytes for layer, count in self.layers)

    @property
    def has_experts(self) -> bool:
        return any(isinstance(layer, Experts) for layer, _ in self.layers)

    @property
    def block_size(self) -> int:
        return max(layer.block_size for layer, _ in self.layers)

    def weight_bytes(self, layout: Layout) -> float:
        """On each GPU."""
        return sum(count * layer.weight_bytes(layout) for layer, count in self.layers)

    def cache(self, layout: Layout) -> Cache:
        value_bytes = 1 if self.fp8_cache else 2
        return sum((layer.cache(layout, value_bytes) * count for layer, count in self.layers), Cache())

    def obstacle(self, layout: Layout) -> str | None:
        """Why vLLM cannot split the model like this, if it cannot."""
        if layout.enable_expert_parallel and not self.has_experts:
            return "it has no routed experts, so --enable-expert-parallel does not apply"
        return next(filter(None, (layer.obstacle(layout) for layer, _ in self.layers)), None)

    def check(self, layout: Layout) -> None:
        if obstacle := self.obstacle(layout):
            raise TickpackError(f"{self.name}: {obstacle}")
