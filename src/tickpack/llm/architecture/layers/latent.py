"""DeepSeek's multi-head latent attention, and its sparse form, in which an indexer picks the keys for each query."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tickpack.llm.architecture.cache import Cache
from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.layers.attention import mean_keys
from tickpack.llm.architecture.layers.base import Call, Layer, Matrix, Work, uneven_heads
from tickpack.llm.architecture.layout import Layout

PROFILED_WIDTH = 576  # of the latent that the kernel was measured with
SCALE_BYTES = 4  # of an fp8 key of the indexer


@dataclass(frozen=True)
class LatentAttention(Layer):
    """Every head shares one compressed key and value, so each tensor-parallel GPU holds the whole cache."""

    module = "self_attn"
    block_size = 64
    heads: int
    query_rank: int  # 0 if queries are not compressed
    rank: int
    plain_dim: int  # the part of a key that is expanded from the latent
    rope_dim: int
    value_dim: int
    top_keys: int = 0  # the most keys that a query sees; 0 for all

    @property
    def kind(self) -> str:
        return "sparse latent attention" if self.top_keys else "latent attention"

    @property
    def shape(self) -> str:
        keys = f", the best {self.top_keys:,} keys" if self.top_keys else ""
        return f"{self.heads} heads, a latent of {self.rank + self.rope_dim}{keys}"

    def matrices(self, layout: Layout) -> list[Matrix]:
        heads = layout.share(self.heads)
        queries = heads * (self.plain_dim + self.rope_dim)
        return [
            Matrix("kv_a_proj_with_mqa", self.query_rank + self.rank + self.rope_dim, self.hidden),
            Matrix("q_b_proj" if self.query_rank else "q_proj", queries, self.query_rank or self.hidden),
            Matrix("kv_b_proj", heads * (self.plain_dim + self.value_dim), self.rank),
            Matrix("o_proj", self.hidden, heads * self.value_dim),
        ]

    def cache(self, layout: Layout, value_bytes: int) -> Cache:
        if self.top_keys and value_bytes == 1:  # the sparse kernel keeps a scale for 128 values, and 16-bit positions
            return Cache(self.rank + self.rank / 128 * SCALE_BYTES + 2 * self.rope_dim)
        return Cache((self.rank + self.rope_dim) * value_bytes)

    def obstacle(self, layout: Layout) -> str | None:
        return uneven_heads(layout, self.heads)

    def kernels(self, work: Work) -> Iterator[Call]:
        yield from super().kernels(work)
        heads, tokens = work.layout.share(self.heads), work.tokens
        yield Call("tokens", "head norm", (tokens, 2 * (self.query_rank + self.rank)))
        yield Call("tokens", "rotary", (tokens, 2 * heads * (self.plain_dim + self.rope_dim)))
        kernel, width = f"{work.cache_prefix}latent attention", (self.rank + self.rope_dim) / PROFILED_WIDTH
        most = self.top_keys or np.inf
        yield Call("decode", kernel, (work.batch, np.minimum(work.context, most), heads), width)
        if self.top_keys:  # each query has its own keys, so a prefill's tokens run as so many decodes
            yield Call("prefill", kernel, (work.batch, mean_keys(work.batch, work.context, most), heads), width)
        else:  # a prefill expands its whole context into ordinary keys and values
            head_dim = (self.plain_dim + self.rope_dim + self.value_dim) / 2
            expansion = work.context, heads * (self.plain_dim + self.value_dim), self.rank
            yield Call("prefill", "prefill attention", (work.batch, work.context, heads, heads, head_dim))
            yield Call("prefill", f"{self.formats[2].name} matmul", expansion, np.sign(work.context))


@dataclass(frozen=True)
class Indexer(Layer):
    """Scores every cached key for each query, in fp8 and unsplit on each GPU."""

    module = "self_attn.indexer"
    kind = "indexer"
    heads: int
    head_dim: int
    query_rank: int
    tokens_a_key: int = 1
    key_projections: int = 1  # pooling several tokens into a key takes a gate, and perhaps an overlap, as well

    @property
    def shape(self) -> str:
        pooling = f", a key for {self.tokens_a_key} tokens" if self.tokens_a_key > 1 else ""
        return f"{self.heads} heads of {self.head_dim}{pooling}"

    def matrices(self, layout: Layout) -> list[Matrix]:
        return [
            Matrix("wq_b", self.heads * self.head_dim, self.query_rank),
            Matrix(None, self.key_projections * self.head_dim + self.heads, self.hidden),
        ]

    def cache(self, layout: Layout, value_bytes: int) -> Cache:
        return Cache((self.head_dim + SCALE_BYTES) / self.tokens_a_key)

    def kernels(self, work: Work) -> Iterator[Call]:
        yield from self.matmuls(work)
        yield Call("tokens", "rotary", (work.tokens, 3 * self.heads * self.head_dim))
        keys = mean_keys(work.batch, work.context, np.inf) / self.tokens_a_key
        yield Call("prefill", "prefill indexer", (work.batch, keys, self.heads, self.head_dim))
        yield Call(
            "decode", "decode indexer", (work.batch, work.context / self.tokens_a_key, self.heads, self.head_dim)
        )


def latent_attention(config: Config, index: int) -> list[Layer]:
    return [_read(config)]


def sparse_latent_attention(config: Config, index: int) -> list[Layer]:
    """A layer whose indexer is `shared` uses the keys that the one before it picked."""
    if config.of_layer(index, "layer_types") not in (None, "deepseek_sparse_attention", "indexed_attention"):
        raise config.refusal(f"a layer of the type {config.of_layer(index, 'layer_types')!r:.60}")
    layer, pooled = replace(_read(config), top_keys=config.size("index_topk")), config.count("index_kpool") or 1
    own = indexer(config, tokens_a_key=pooled, key_projections=min(pooled, 2))
    return [layer] if config.of_layer(index, "indexer_types") == "shared" else [layer, own]


def indexer(config: Config, tokens_a_key: int, key_projections: int) -> Indexer:
    sizes = map(config.size, ("index_n_heads", "index_head_dim", "q_lora_rank"))
    return replace(Indexer(config.hidden, *sizes), tokens_a_key=tokens_a_key, key_projections=key_projections)


def _read(config: Config) -> LatentAttention:
    return LatentAttention(
        config.hidden,
        heads=config.size("num_attention_heads"),
        query_rank=config.count("q_lora_rank"),
        rank=config.size("kv_lora_rank"),
        plain_dim=config.size("qk_nope_head_dim"),
        rope_dim=config.count("qk_rope_head_dim"),
        value_dim=config.size("v_head_dim"),
    )
