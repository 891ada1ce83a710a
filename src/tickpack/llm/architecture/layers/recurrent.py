"""Linear attention and Mamba: a sequence keeps a state of fixed size in place of keys and values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from tickpack.llm.architecture.cache import Cache
from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.layers.base import Call, Layer, Matrix, Work, uneven_heads
from tickpack.llm.architecture.layout import Layout


@dataclass(frozen=True)
class Recurrent(Layer):
    """Each head's state is a matrix of `key_dim` by `value_dim`. A short convolution comes first."""

    recurrence: ClassVar[str]  # what the names of its kernels start with
    heads: int
    key_heads: int  # queries and keys may be shared by several heads
    key_dim: int
    value_dim: int
    convolution: int  # tokens
    state_value_bytes: int = 4

    @property
    def shape(self) -> str:
        return f"{self.heads} heads with states of {self.key_dim} x {self.value_dim}"

    def values(self, layout: Layout) -> int:
        return layout.share(self.heads) * self.value_dim

    def convolved(self, layout: Layout) -> int:
        """The width of queries, keys and values."""
        return 2 * layout.share(self.key_heads) * self.key_dim + self.values(layout)

    def cache(self, layout: Layout, value_bytes: int) -> Cache:
        state = self.values(layout) * self.key_dim * self.state_value_bytes
        return Cache(state_bytes=state + 2 * (self.convolution - 1) * self.convolved(layout))

    def obstacle(self, layout: Layout) -> str | None:
        return uneven_heads(layout, self.heads, self.key_heads, self.kind)

    def kernels(self, work: Work) -> Iterator[Call]:
        yield from super().kernels(work)
        values = self.values(work.layout)
        yield Call("tokens", "activation", (work.tokens, 3 * values))
        yield Call("prefill", f"{self.recurrence} prefill", (work.batch, values * self.key_dim))
        yield Call("decode", f"{self.recurrence} decode", (work.batch, values * self.key_dim))


@dataclass(frozen=True)
class GatedDeltaNet(Recurrent):
    module, kind, recurrence = "linear_attn", "linear attention", "delta rule"

    def matrices(self, layout: Layout) -> list[Matrix]:
        return [
            Matrix("in_proj_qkv", self.convolved(layout) + self.values(layout), self.hidden),
            Matrix(None, 2 * layout.share(self.heads), self.hidden),
            Matrix("out_proj", self.hidden, self.values(layout)),
        ]


@dataclass(frozen=True)
class KimiDeltaAttention(Recurrent):
    """Its two gates have a value for each channel, through a low rank."""

    module, kind, recurrence = "self_attn", "linear attention", "delta rule"

    def matrices(self, layout: Layout) -> list[Matrix]:
        return [
            Matrix("q_proj", self.convolved(layout), self.hidden),
            Matrix(None, 2 * self.key_dim + layout.share(self.heads), self.hidden),
            Matrix(None, self.values(layout), self.key_dim, copies=2),
            Matrix("o_proj", self.hidden, self.values(layout)),
        ]


@dataclass(frozen=True)
class Mamba2(Recurrent):
    module, kind, recurrence = "mamba", "Mamba", "Mamba"

    def matrices(self, layout: Layout) -> list[Matrix]:
        return [
            Matrix("in_proj", self.convolved(layout) + self.values(layout) + layout.share(self.heads), self.hidden),
            Matrix("out_proj", self.hidden, self.values(layout)),
        ]


def gated_delta_net(config: Config, index: int) -> list[Layer]:
    keys = "num_value_heads", "num_key_heads", "key_head_dim", "value_head_dim", "conv_kernel_dim"
    return [GatedDeltaNet(config.hidden, *(config.size(f"linear_{key}") for key in keys))]


def kimi_delta_attention(config: Config, index: int) -> list[Layer]:
    own = config.section("linear_attn_config")
    heads = own.count("num_heads") or config.size("linear_num_heads")
    head_dim = own.count("head_dim") or config.size("linear_head_dim")
    convolution = own.count("short_conv_kernel_size") or config.size("linear_conv_kernel_dim")
    return [KimiDeltaAttention(config.hidden, heads, heads, head_dim, head_dim, convolution)]


def mamba2(config: Config, index: int) -> list[Layer]:
    layer = Mamba2(
        config.hidden,
        heads=config.size("mamba_num_heads", "mamba_n_heads"),
        key_heads=config.size("n_groups", "mamba_n_groups"),
        key_dim=config.size("ssm_state_size", "mamba_d_state"),
        value_dim=config.size("mamba_head_dim", "mamba_d_head"),
        convolution=config.size("conv_kernel", "mamba_d_conv"),
        state_value_bytes=2 if config.word("mamba_ssm_cache_dtype") in ("float16", "bfloat16") else 4,
    )
    return [layer]
