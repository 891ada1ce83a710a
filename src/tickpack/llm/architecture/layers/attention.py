"""Grouped-query attention over the whole context, a sliding window or a chunk."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tickpack.llm.architecture.cache import Cache
from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.layers.base import Call, Layer, Matrix, Sizes, Work, collective, uneven_heads
from tickpack.llm.architecture.layout import Layout

TILE = 128  # kernels read keys in tiles, so a prefill's window costs as much as one this much wider


@dataclass(frozen=True)
class Attention(Layer):
    module = "self_attn"
    heads: int
    kv_heads: int
    head_dim: int
    value_dim: int
    window: int = 0  # the most tokens that a query sees; 0 for all
    chunked: bool = False  # the window starts afresh at its multiples, instead of sliding. It costs no more than that
    head_norms: bool = False  # of queries and keys
    wide_norms: bool = False  # those norms span all the heads, so the GPUs must add up their parts
    gated: bool = False  # its output is multiplied by another projection
    keys_are_values: bool = False  # one projection gives both, though the cache holds each

    @property
    def kind(self) -> str:
        return f"{'chunked' if self.chunked else 'sliding' if self.window else 'full'} attention"

    @property
    def shape(self) -> str:
        window = f", the last {self.window:,} tokens" if self.window else ""
        return f"{self.heads} heads of {self.head_dim}, {self.kv_heads} KV{window}"

    def matrices(self, layout: Layout) -> list[Matrix]:
        heads, kv_heads = layout.share(self.heads), layout.share(self.kv_heads)
        queries_and_keys, outputs = (heads + kv_heads) * self.head_dim, heads * self.value_dim
        values = 0 if self.keys_are_values else kv_heads * self.value_dim
        gates = outputs if self.gated else 0
        return [
            Matrix("q_proj", queries_and_keys + values + gates, self.hidden),
            Matrix("o_proj", self.hidden, outputs),
        ]

    def cache(self, layout: Layout, value_bytes: int) -> Cache:
        size = layout.share(self.kv_heads) * (self.head_dim + self.value_dim) * value_bytes
        return Cache(windows=((self.window, size),)) if self.window else Cache(size)

    def obstacle(self, layout: Layout) -> str | None:
        return uneven_heads(layout, self.heads, self.kv_heads)

    def kernels(self, work: Work) -> Iterator[Call]:
        yield from super().kernels(work)
        heads, kv_heads = work.layout.share(self.heads), work.layout.share(self.kv_heads)
        for kernel in ["rotary", "head norm"] if self.head_norms else ["rotary"]:
            yield Call("tokens", kernel, (work.tokens, 2 * (heads + kv_heads) * self.head_dim))
        if self.wide_norms:
            yield from collective("tokens", "all-reduce", 4 * work.tokens, work.layout.tensor_parallel_size)
        shape = heads, kv_heads, (self.head_dim + self.value_dim) / 2
        context, share = work.context, 1
        if self.window:
            context = np.minimum(context, self.window)
            share = mean_keys(work.batch, context, self.window + TILE) / mean_keys(work.batch, context, np.inf)
        yield Call("prefill", f"{work.cache_prefix}prefill attention", (work.batch, context, *shape), share)
        yield Call("decode", f"{work.cache_prefix}decode attention", (work.batch, context, *shape))


def mean_keys(tokens: Sizes, context: Sizes, most: float) -> Sizes:
    """How many keys the queries of a prefill's chunk see on average, if none sees more than `most`."""
    tokens = np.maximum(tokens, 1)
    below = np.clip(most - context, 0, tokens)  # the queries that see every key before them
    return (below * (context + below / 2) + (tokens - below) * np.minimum(most, context + tokens)) / tokens


def attention(config: Config, index: int, **traits: Any) -> list[Layer]:
    """`sliding_window_pattern` N makes every Nth layer a full one. Qwen's windows start at `max_window_layers`."""
    window, period = config.count("sliding_window"), config.values.get("sliding_window_pattern")
    layer_type = config.of_layer(index, "layer_types")
    if layer_type not in (None, "full_attention", "sliding_attention"):
        raise config.refusal(f"a layer of the type {layer_type!r:.60}")
    if layer_type:
        slides = layer_type == "sliding_attention"
    elif period:
        slides = (index + 1) % (len(period) if isinstance(period, str) else config.size("sliding_window_pattern")) > 0
    else:
        slides = config.get(bool, "use_sliding_window") is not False and index >= config.count("max_window_layers")
    return [replace(full_attention(config, **traits), window=window if slides else 0)]


def full_attention(config: Config, **traits: Any) -> Attention:
    heads = config.size("num_attention_heads")
    head_dim = config.count("head_dim", "attention_head_dim") or max(config.hidden // heads, 1)
    sizes = heads, config.count("num_key_value_heads") or heads, head_dim, config.count("v_head_dim") or head_dim
    return Attention(config.hidden, *sizes, **traits)


def llama4_attention(config: Config, index: int) -> list[Layer]:
    """Layers with rotary positions are chunked. Those without, every fourth by default, see everything."""
    has_rope, layer_type = config.of_layer(index, "no_rope_layers"), config.of_layer(index, "layer_types")
    if layer_type not in (None, "full_attention", "chunked_attention"):
        raise config.refusal(f"a layer of the type {layer_type!r:.60}")
    if has_rope is None:
        has_rope = (index + 1) % 4 > 0
    chunked = layer_type == "chunked_attention" if layer_type else has_rope
    window = config.count("attention_chunk_size")
    return [
        replace(full_attention(config), window=window, chunked=True) if chunked and window else full_attention(config)
    ]


def gemma4_attention(config: Config, index: int) -> list[Layer]:
    """The full layers have wider heads, and fewer KV heads."""
    [layer] = attention(config, index, head_norms=True)
    if not isinstance(layer, Attention) or layer.window:
        return [layer]
    head_dim, is_shared = config.size("global_head_dim"), config.flag("attention_k_eq_v")
    kv_heads = (is_shared and config.count("num_global_key_value_heads")) or layer.kv_heads
    return [replace(layer, kv_heads=kv_heads, head_dim=head_dim, value_dim=head_dim, keys_are_values=is_shared)]


def mimo_attention(config: Config, index: int) -> list[Layer]:
    """The sliding layers have twice the KV heads, or sizes of their own under keys that start with `swa_`."""
    window, full = config.size("sliding_window", "attention_chunk_size"), full_attention(config)
    if config.of_layer(index, "hybrid_layer_pattern", "layer_types") not in (1, "sliding_attention"):
        return [full]
    own = {key.removeprefix("swa_"): value for key, value in config.values.items() if key.startswith("swa_")}
    return [
        replace(full_attention(config.with_values({"num_key_value_heads": 2 * full.kv_heads} | own)), window=window)
    ]
