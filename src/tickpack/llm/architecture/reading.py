"""From a checkpoint's configs to a model."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tickpack.common.errors import TickpackError
from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.families import FAMILIES, Family
from tickpack.llm.architecture.formats import BF16
from tickpack.llm.architecture.hybrids import nemotron_pattern
from tickpack.llm.architecture.layers.base import Layer
from tickpack.llm.architecture.layers.ends import encoders, vocabulary_layers
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.architecture.quantization import Quantization, read_quantization
from tickpack.llm.scheduler.settings import MAX_TOKENS, check_count

MOST_DEPTH = 1024
# Keys that change what a model is made of. One that is set, and that its family did not read, is refused.
STRUCTURAL_KEYS = {
    "a mixture of experts": ["num_experts", "num_local_experts", "n_routed_experts", "num_experts_per_tok", "moe_k"],
    "shared experts": ["n_shared_experts", "num_shared_experts", "shared_expert_intermediate_size"],
    "experts of another kind": ["zero_expert_num", "routed_expert_hidden_size", "moe_latent_size"],
    "latent attention": ["kv_lora_rank"],
    "sparse attention": ["index_topk", "sparse_attention_config", "dual_chunk_attention_config", "compress_ratios"],
    "a sliding window": ["sliding_window"],
    "chunked attention": ["attention_chunk_size"],
    "linear attention": ["linear_attn_config", "linear_num_value_heads"],
    "Mamba layers": ["ssm_state_size", "mamba_d_state", "state_size", "hybrid_override_pattern"],
    "cross-attention": ["cross_attention_layers", "add_cross_attention", "is_encoder_decoder"],
    "layers that differ": ["layer_types", "block_configs", "attention_other_setting", "use_double_wide_mlp"],
    "layers that share a KV cache": ["num_kv_shared_layers", "kv_source_layer_ids"],
    "embeddings for each layer": ["hidden_size_per_layer_input", "engram_layer_ids"],
    "several residual streams": ["hc_mult", "attn_res_block_size"],
}


def read_model(name: str, values: object, modelopt: object = None, quantization_flag: str = "") -> Model:
    """`values` is a `config.json`, and `modelopt` any `hf_quant_config.json` beside it."""
    outer = Config(values, name)
    config, family = _language_model(outer)
    modelopt_config = Config(modelopt or {}, f"{name}: hf_quant_config.json")
    quantization = read_quantization(config, modelopt_config, quantization_flag)
    depth = config.count("num_hidden_layers") or len(nemotron_pattern(config))
    check_count(f"{name}: num_hidden_layers", depth, 1, MOST_DEPTH)
    layers = Counter(
        _quantized(layer, prefix + family.modules.get(layer.module, layer.module), quantization)
        for prefix, layer in _layers(outer, config, family, depth)
    )
    _refuse_what_was_not_read(config)
    if quantization.formats and all(format_ == BF16 for layer in layers for format_ in layer.formats):
        raise config.refusal("a quantization whose targets match none of its layers")
    sizes = depth, config.hidden, config.size("vocab_size"), _context(config)
    return Model(name, tuple(layers.items()), *sizes, quantization.fp8_cache or family.fp8_cache, quantization.on_load)


def _refuse_what_was_not_read(config: Config) -> None:
    unread = {key for key, value in config.values.items() if value and key not in config.asked}
    if all(kind == "full_attention" for kind in config.get(list, "layer_types") or []):
        unread.discard("layer_types")
    for feature, keys in STRUCTURAL_KEYS.items():
        if key := next((key for key in keys if key in unread), None):
            raise config.refusal(f"{feature} ({key}) in a {config.word('model_type')} model")


def _language_model(outer: Config) -> tuple[Config, Family]:
    """A model that also sees or hears nests its language model's config, which may leave some keys to the outer one."""
    nested = outer.section("text_config", "llm_config", "language_config").values
    shared = ("model_type", "tie_word_embeddings", "quantization_config", "is_encoder_decoder")
    inherited = {key: value for key, value in outer.values.items() if key in shared or not nested}
    values = {key: value for key, value in [*inherited.items(), *nested.items()] if value not in (None, "")}
    model_type = Config(values, outer.source).word("model_type")
    if not model_type:
        raise TickpackError(f"{outer.source}: model_type is required")
    if (family := FAMILIES.get(model_type.removesuffix("_text"))) is None:
        raise outer.refusal(f"the model_type {model_type!r:.60}")
    return Config(family.defaults | values, outer.source), family


def _layers(outer: Config, config: Config, family: Family, depth: int) -> Iterator[tuple[str, Layer]]:
    """Each with what its modules' names start with."""
    first, last = vocabulary_layers(config, config.flag("tie_word_embeddings"))
    yield from (("", layer) for layer in [*encoders(outer, config.hidden), *first])
    exceptions = config.section("per_layer_config")  # keyed by depths, which may be padded with zeros
    by_depth = {key.lstrip("0") or "0": exceptions.section(key).values for key in exceptions.values}
    for index in range(depth):
        own = config.with_values(by_depth.get(str(index), {}))
        yield from ((f"layers.{index}.", layer) for reader in family.readers for layer in reader(own, index))
    yield from (("", layer) for layer in last)


def _quantized(layer: Layer, path: str, quantization: Quantization) -> Layer:
    names = [matrix.name for matrix in layer.matrices(Layout())]
    return replace(layer, formats=tuple(quantization.format_of(f"{path}.{name}") if name else BF16 for name in names))


def _context(config: Config) -> int:
    """vLLM multiplies by the factor of linear and dynamic RoPE. Other kinds, and Gemma 3, state the scaled context."""
    context = config.size("max_position_embeddings", "model_max_length")
    context, rope = config.count("model_max_length") or context, config.section("rope_scaling", "rope_parameters")
    rope = rope.section("full_attention") if "full_attention" in rope.values else rope
    if rope.word("rope_type", "type") in ("linear", "dynamic") and "gemma3" not in config.word("model_type"):
        context = int(context * rope.factor("factor"))
    return min(max(context, 2), MAX_TOKENS)
