"""The table of model families. A family only maps its config onto kinds of layer."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tickpack.llm.architecture.hybrids import (
    Reader,
    by_layer_type,
    granite_hybrid_mlp,
    kimi_hybrid,
    nemotron_h_layer,
    plain_attention,
    searched_block,
)
from tickpack.llm.architecture.layers.attention import attention, gemma4_attention, llama4_attention, mimo_attention
from tickpack.llm.architecture.layers.compressed import compressed_attention, hyper_connections
from tickpack.llm.architecture.layers.experts import experts, experts_or_mlp, mlp_and_experts
from tickpack.llm.architecture.layers.latent import latent_attention, sparse_latent_attention
from tickpack.llm.architecture.layers.mlp import mlp
from tickpack.llm.architecture.layers.recurrent import gated_delta_net, kimi_delta_attention, mamba2


@dataclass(frozen=True)
class Family:
    readers: list[Reader]  # together they give the layers at each depth
    defaults: dict[str, Any] = field(default_factory=dict)  # transformers' own, for keys that configs leave out
    modules: dict[str, str] = field(default_factory=dict)  # where checkpoints differ from a layer's usual `module`
    fp8_cache: bool = False  # its kernels take no other


normed_attention = partial(attention, head_norms=True)
widely_normed_attention = partial(attention, head_norms=True, wide_norms=True)
plain_mlp = partial(mlp, gated=False)
qwen_hybrid = by_layer_type(
    linear_attention=gated_delta_net, full_attention=partial(plain_attention, head_norms=True, gated=True)
)
glm_hybrid = by_layer_type(
    linear_attention=kimi_delta_attention,
    deepseek_sparse_attention=sparse_latent_attention,
    indexed_attention=sparse_latent_attention,
)
granite_hybrid = by_layer_type(
    mamba=mamba2, linear_attention=mamba2, attention=plain_attention, full_attention=plain_attention
)

TIED = {"tie_word_embeddings": True}
QWEN = {"use_sliding_window": False, "max_window_layers": 28}
GEMMA = TIED | {"head_dim": 256, "sliding_window": 4096, "sliding_window_pattern": 6}
GEMMA3 = GEMMA | {
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "vocab_size": 262208,
    "max_position_embeddings": 131072,
}
ONE_SHARED = {"mlp.shared_experts": "mlp.shared_expert"}
SPARSE_BLOCK = {"mlp.experts": "block_sparse_moe.experts"}
KIMI_MODULES = SPARSE_BLOCK | {"mlp.shared_experts": "block_sparse_moe.shared_experts"}
LLAMA4_MODULES = {
    "mlp": "feed_forward",
    "mlp.experts": "feed_forward.experts",
    "mlp.shared_experts": "feed_forward.shared_expert",
}
NEMOTRON_MODULES = {
    **dict.fromkeys(("self_attn", "mamba", "mlp"), "mixer"),
    "mlp.experts": "mixer.experts",
    "mlp.shared_experts": "mixer.shared_experts",
}
DEEPSEEK_V4_MODULES = {
    "self_attn": "attn",
    "self_attn.indexer": "attn.indexer",
    "mlp.experts": "ffn.experts",
    "mlp.shared_experts": "ffn.shared_experts",
}

# By `model_type`, less any `_text` at its end.
_FAMILIES = {
    "llama mistral ministral ministral3 phi3 granite glm glm4 glm4v": Family([attention, mlp]),
    "cwm internlm2 internlm3 olmo seed_oss stablelm": Family([attention, mlp]),
    "cohere smollm3 ernie4_5": Family([attention, mlp], TIED),
    "cohere2": Family([attention, mlp], TIED | {"sliding_window_pattern": 4}),
    "olmo2 olmo3": Family([widely_normed_attention, mlp], {"sliding_window_pattern": 4}),
    "exaone4 hunyuan_v1_dense": Family([normed_attention, mlp]),
    "phi nemotron apertus arcee gpt_neox": Family([attention, plain_mlp]),
    "starcoder2": Family([attention, plain_mlp], TIED),
    "muse_glimmer": Family([partial(attention, head_norms=True, gated=True), mlp]),
    "qwen2 qwen2_vl qwen2_5_vl mimo": Family([attention, mlp], QWEN),
    "qwen3 qwen3_vl": Family([normed_attention, mlp], QWEN),
    "qwen2_moe": Family([attention, experts_or_mlp], QWEN, ONE_SHARED),
    "qwen3_moe qwen3_vl_moe": Family([normed_attention, experts_or_mlp], QWEN),
    "qwen3_5": Family([qwen_hybrid, mlp], {"full_attention_interval": 4}),
    "qwen3_5_moe qwen3_next": Family([qwen_hybrid, experts_or_mlp], {"full_attention_interval": 4}, ONE_SHARED),
    "gemma": Family([attention, mlp], TIED | {"head_dim": 256}),
    "gemma2": Family([attention, mlp], GEMMA | {"sliding_window_pattern": 2}),
    "gemma3": Family([normed_attention, mlp], GEMMA3),
    "gemma4 gemma4_unified": Family(
        [gemma4_attention, mlp_and_experts],
        GEMMA | {"global_head_dim": 512},
        {"mlp.experts": "experts", "mlp.shared_experts": "mlp"},
    ),
    "mixtral phimoe granitemoe granitemoeshared": Family([attention, experts], modules=SPARSE_BLOCK),
    "minimax_m2": Family([widely_normed_attention, experts], modules=SPARSE_BLOCK),
    "olmoe": Family([widely_normed_attention, experts]),
    "gpt_oss": Family([attention, experts], {"head_dim": 64, "sliding_window": 128, "sliding_window_pattern": 2}),
    "glm4_moe glm4v_moe step3p7 exaone_moe hy_v3 solar_open": Family([normed_attention, experts_or_mlp]),
    "llama4": Family([llama4_attention, experts_or_mlp], {"n_shared_experts": 1}, LLAMA4_MODULES),
    "mimo_v2_flash": Family([mimo_attention, experts_or_mlp]),
    "deepseek_v2 deepseek_v3 kimi_k2 glm4_moe_lite mistral4 sarvam_mla": Family([latent_attention, experts_or_mlp]),
    "deepseek_v32 glm_moe_dsa": Family([sparse_latent_attention, experts_or_mlp]),
    "deepseek_v4 deepseek_ref": Family(
        [compressed_attention, experts, hyper_connections], modules=DEEPSEEK_V4_MODULES, fp8_cache=True
    ),
    "kimi_linear": Family([kimi_hybrid, experts_or_mlp], modules=KIMI_MODULES),
    "glm5_next": Family([glm_hybrid, experts_or_mlp, hyper_connections]),
    "nemotron_h": Family([nemotron_h_layer], modules=NEMOTRON_MODULES),
    "nemotron-nas": Family([searched_block]),
    "granitemoehybrid": Family([granite_hybrid, granite_hybrid_mlp], modules=SPARSE_BLOCK),
}
FAMILIES = {model_type: family for names, family in _FAMILIES.items() for model_type in names.split()}
