"""DeepSeek-V4's attention, over a short window and a pooled history, and the widened residual stream around it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tickpack.llm.architecture.cache import Cache
from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.layers.attention import mean_keys
from tickpack.llm.architecture.layers.base import Call, Layer, Matrix, Work, uneven_heads
from tickpack.llm.architecture.layers.latent import PROFILED_WIDTH, indexer
from tickpack.llm.architecture.layout import Layout

INDEXED_RATIO = 4  # keys that pool this few tokens are too many to read, so an indexer picks among them
RATIOS = {"sliding_attention": 0, "compressed_sparse_attention": INDEXED_RATIO, "heavily_compressed_attention": 128}
ENTRY_EXTRA_BYTES = 72  # the cache is always fp8, but for 64 positional values in 16 bits and the scales


@dataclass(frozen=True)
class CompressedAttention(Layer):
    module = "self_attn"
    kind = "compressed attention"
    block_size = 256
    heads: int
    head_dim: int  # of the one key, which is also the value
    query_rank: int
    output_groups: int
    output_rank: int
    window: int
    ratio: int  # tokens pooled into each key of the history; 0 if there is none
    top_keys: int  # the most of those keys that a query sees; 0 for all

    @property
    def shape(self) -> str:
        history = f", a key for {self.ratio} older ones" if self.ratio else ""
        return f"{self.heads} heads of {self.head_dim}, the last {self.window:,} tokens{history}"

    @property
    def _pooled_width(self) -> int:
        """Values and gates. Indexed keys overlap their neighbours, which doubles both."""
        return (4 if self.top_keys else 2) * self.head_dim

    def matrices(self, layout: Layout) -> list[Matrix]:
        outputs = layout.share(self.output_groups) * self.output_rank
        matrices = [
            Matrix("wq_a", self.query_rank + self.head_dim, self.hidden),
            Matrix("wq_b", layout.share(self.heads) * self.head_dim, self.query_rank),
            Matrix("wo_a", outputs, self.heads * self.head_dim // self.output_groups),
            Matrix("wo_b", self.hidden, outputs),
        ]
        return [*matrices, Matrix(None, self._pooled_width, self.hidden)] if self.ratio else matrices

    def cache(self, layout: Layout, value_bytes: int) -> Cache:
        """Its state is the tokens that wait to be pooled, in 32 bits."""
        entry, waiting = self.head_dim + ENTRY_EXTRA_BYTES, self.ratio * (2 if self.top_keys else 1)
        history = entry / self.ratio if self.ratio else 0
        return Cache(history, windows=((self.window, entry),), state_bytes=4 * waiting * self._pooled_width)

    def obstacle(self, layout: Layout) -> str | None:
        return uneven_heads(layout, self.heads) or uneven_heads(layout, self.output_groups, noun="groups of attention")

    def kernels(self, work: Work) -> Iterator[Call]:
        yield from super().kernels(work)
        heads, batch, context = work.layout.share(self.heads), work.batch, work.context
        yield Call("tokens", "rotary", (work.tokens, 2 * heads * self.head_dim), 2)
        reach = self.top_keys * self.ratio or np.inf
        keys_a_token, width = 1 / self.ratio if self.ratio else 0, self.head_dim / PROFILED_WIDTH
        keys = mean_keys(batch, context, self.window) + keys_a_token * mean_keys(batch, context, reach)
        yield Call("prefill", "fp8 latent attention", (batch, keys, heads), width)
        keys = np.minimum(context, self.window) + keys_a_token * np.minimum(context, reach)
        yield Call("decode", "fp8 latent attention", (batch, keys, heads), width)


@dataclass(frozen=True)
class HyperConnections(Layer):
    """Mixes several residual streams before and after a layer."""

    module = "hc"
    kind = "hyper-connections"
    streams: int

    @property
    def shape(self) -> str:
        return f"{self.streams} residual streams"

    def matrices(self, layout: Layout) -> list[Matrix]:
        return [Matrix(None, self.streams * (self.streams + 2), self.streams * self.hidden)]

    def kernels(self, work: Work) -> Iterator[Call]:
        yield from self.matmuls(work)
        yield Call("tokens", "norm", (work.tokens, 2 * self.streams * self.hidden), 2)


def compressed_attention(config: Config, index: int) -> list[Layer]:
    ratio, layer_type = config.of_layer(index, "compress_ratios"), config.of_layer(index, "layer_types")
    if (ratio := RATIOS.get(str(layer_type), ratio)) not in RATIOS.values():
        raise config.refusal(f"a layer whose entry in compress_ratios is {ratio!r:.60}")
    is_indexed = ratio == INDEXED_RATIO
    layer = CompressedAttention(
        config.hidden,
        heads=config.size("num_attention_heads"),
        head_dim=config.size("head_dim"),
        query_rank=config.size("q_lora_rank"),
        output_groups=config.size("o_groups"),
        output_rank=config.size("o_lora_rank"),
        window=config.size("sliding_window"),
        ratio=int(ratio),
        top_keys=config.size("index_topk") if is_indexed else 0,
    )
    return [layer, indexer(config, INDEXED_RATIO, key_projections=4)] if is_indexed else [layer]


def hyper_connections(config: Config, index: int) -> list[Layer]:
    """One around the attention and one around the MLP."""
    return [HyperConnections(config.hidden, config.size("hc_mult"))] * 2
