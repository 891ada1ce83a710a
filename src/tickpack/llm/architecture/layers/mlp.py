"""MLPs that every token passes through."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.layers.base import Call, Layer, Matrix, Work
from tickpack.llm.architecture.layout import Layout

# In a small step, vLLM runs shared experts on a second stream, so that the routed ones hide all but part of their time.
MOST_OVERLAPPED_TOKENS, EXPOSED_SHARE = 256, 0.4


@dataclass(frozen=True)
class Mlp(Layer):
    module = "mlp"
    width: int
    gated: bool = True

    @property
    def kind(self) -> str:
        return "MLP"

    @property
    def shape(self) -> str:
        return f"{self.width:,} wide"

    def matrices(self, layout: Layout) -> list[Matrix]:
        width = layout.share(self.width)
        return [Matrix("up_proj", up_width(width, self.gated), self.hidden), Matrix("down_proj", self.hidden, width)]

    def activations(self, layout: Layout) -> float:
        up, down = self.matrices(layout)
        return up.outputs + down.inputs

    def kernels(self, work: Work) -> Iterator[Call]:
        yield from super().kernels(work)
        yield Call("tokens", "activation", (work.tokens, self.activations(work.layout)))


@dataclass(frozen=True)
class SharedExperts(Mlp):
    """An MLP beside routed experts, whose norm and all-reduce serve both."""

    module, kind = "mlp.shared_experts", "shared experts"

    def kernels(self, work: Work) -> Iterator[Call]:
        exposed = np.where(work.tokens <= MOST_OVERLAPPED_TOKENS, EXPOSED_SHARE, 1)
        activation = Call("tokens", "activation", (work.tokens, self.activations(work.layout)))
        yield from (call._replace(times=exposed) for call in [*self.matmuls(work), activation])


def up_width(width: int, gated: bool) -> int:
    """vLLM fuses a gate with the projection beside it."""
    return 2 * width if gated else width


def mlp(config: Config, index: int, gated: bool = True) -> list[Layer]:
    return [Mlp(config.hidden, config.size("intermediate_size_mlp", "intermediate_size"), gated)]
