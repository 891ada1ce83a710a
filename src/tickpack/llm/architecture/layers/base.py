"""What every kind of layer gives: its weights, its cache and its kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from tickpack.llm.architecture.cache import Cache
from tickpack.llm.architecture.formats import Format
from tickpack.llm.architecture.layout import GPUS_A_NODE, Layout

Sizes = Any  # numbers, or arrays that broadcast together
# What a kernel's time varies with: the tokens of one data-parallel rank or of all ranks, the sequences, a prefill's
# chunk, or the decodes.
Per = Literal["tokens", "pooled tokens", "sequences", "prefill", "decode"]


class Matrix(NamedTuple):
    """One GPU's share of a weight matrix."""

    name: str | None  # as in checkpoints, or its first part's if vLLM fuses several. None if it is never quantized
    outputs: int
    inputs: int
    copies: int = 1

    @property
    def size(self) -> int:
        return self.copies * self.outputs * self.inputs


class Call(NamedTuple):
    """A run of one of `timing.kernels.KERNELS`."""

    per: Per
    kernel: str
    sizes: tuple[Sizes, ...]
    times: Sizes = 1


class Work(NamedTuple):
    """How a model is served, and the sizes of step to give kernels for."""

    layout: Layout
    fp8_cache: bool
    tokens: Sizes  # or sequences
    batch: Sizes  # a prefill's new tokens, or the number of decodes
    context: Sizes  # the cached tokens of each

    @property
    def cache_prefix(self) -> str:
        """What the name of an attention kernel starts with."""
        return "fp8 " if self.fp8_cache else ""


@dataclass(frozen=True)
class Layer:
    """A branch of the residual stream, such as an attention or an MLP. Biases and small vectors are not counted."""

    module: ClassVar[str]  # its usual name in checkpoints
    block_size: ClassVar[int] = 16  # vLLM's kernels for it need KV blocks of a multiple of so many tokens
    hidden: int
    formats: tuple[Format, ...] = field(default=(), kw_only=True)  # one for each of `matrices`

    @property
    def kind(self) -> str:
        raise NotImplementedError

    @property
    def shape(self) -> str:
        """Its sizes, in words."""
        raise NotImplementedError

    def matrices(self, layout: Layout) -> list[Matrix]:
        raise NotImplementedError

    def cache(self, layout: Layout, value_bytes: int) -> Cache:
        return Cache()

    def obstacle(self, layout: Layout) -> str | None:
        """Why vLLM cannot split it like this, if it cannot."""
        return None

    def activations(self, layout: Layout) -> float:
        """The 16-bit values that are live at its peak for each token, besides the residual stream."""
        return max(matrix.outputs + matrix.inputs for matrix in self.matrices(layout))

    def workspace(self, layout: Layout) -> float:
        """The 16-bit values for each token that stay allocated between layers."""
        return 0

    def kernels(self, work: Work) -> Iterator[Call]:
        yield Call("tokens", "norm", (work.tokens, 4 * self.hidden))
        yield from self.matmuls(work)
        yield from collective("tokens", "all-reduce", work.tokens * self.hidden, work.layout.tensor_parallel_size)

    def matmuls(self, work: Work, per: Per = "tokens") -> Iterator[Call]:
        for matrix, format_ in zip(self.matrices(work.layout), self.formats, strict=True):
            yield Call(per, f"{format_.name} matmul", (work.tokens, matrix.outputs, matrix.inputs), matrix.copies)

    @property
    def parameters(self) -> int:
        return sum(matrix.size for matrix in self.matrices(Layout()))

    @property
    def active_parameters(self) -> int:
        """Those that one token of text uses."""
        return self.parameters

    @property
    def checkpoint_bytes(self) -> float:
        return self.stored_bytes(self.matrices(Layout()))

    def weight_bytes(self, layout: Layout) -> float:
        """On each GPU."""
        return self.stored_bytes(self.matrices(layout))

    def stored_bytes(self, matrices: list[Matrix]) -> float:
        return sum(matrix.size * format_.bits / 8 for matrix, format_ in zip(matrices, self.formats, strict=True))


def collective(per: Per, kernel: str, values: Sizes, gpus: int, times: float = 1) -> Iterator[Call]:
    """Within each node, and then between the nodes."""
    if gpus > 1:
        yield Call(per, kernel, (values, min(gpus, GPUS_A_NODE)), times)
    if gpus > GPUS_A_NODE:
        yield Call(per, "network", (values, -(-gpus // GPUS_A_NODE)), times)


def uneven_heads(layout: Layout, heads: int, shared_heads: int = 1, noun: str = "attention") -> str | None:
    """Heads must split evenly. Those that several share, such as KV heads, may be copied evenly instead."""
    gpus = layout.tensor_parallel_size
    if heads % gpus or max(shared_heads, gpus) % min(shared_heads, gpus):
        return f"its {heads if heads % gpus else shared_heads} {noun} heads cannot be split over {gpus} GPUs"
    return None
