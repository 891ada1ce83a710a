"""Families whose configs choose between kinds of layer, each in its own notation."""

from collections.abc import Callable
from dataclasses import replace

from tickpack.llm.architecture.config import Config
from tickpack.llm.architecture.layers.attention import full_attention
from tickpack.llm.architecture.layers.base import Layer
from tickpack.llm.architecture.layers.experts import EXPERTS, experts
from tickpack.llm.architecture.layers.latent import latent_attention
from tickpack.llm.architecture.layers.mlp import Mlp, mlp
from tickpack.llm.architecture.layers.recurrent import kimi_delta_attention, mamba2

Reader = Callable[[Config, int], list[Layer]]  # gives the layers at one depth of the decoder
NEMOTRON_LETTERS = {"M": "mamba", "*": "attention", "-": "mlp", "E": "moe"}


def by_layer_type(**readers: Reader) -> Reader:
    """With no `layer_types`, every `full_attention_interval`-th layer is full and the others are linear."""

    def read(config: Config, index: int) -> list[Layer]:
        layer_type = config.of_layer(index, "layer_types")
        if layer_type is None:
            layer_type = (
                "linear_attention" if (index + 1) % config.size("full_attention_interval") else "full_attention"
            )
        if str(layer_type) not in readers:
            raise config.refusal(f"a layer of the type {layer_type!r:.60}")
        return readers[layer_type](config, index)

    return read


def plain_attention(config: Config, index: int, **traits: bool) -> list[Layer]:
    return [full_attention(config, **traits)]


def kimi_hybrid(config: Config, index: int) -> list[Layer]:
    """Its list of linear layers counts from 1."""
    is_listed = index + 1 in (config.section("linear_attn_config").get(list, "kda_layers") or [])
    is_linear = is_listed or config.of_layer(index, "layer_types") == "linear_attention"
    return (kimi_delta_attention if is_linear else latent_attention)(config, index)


def nemotron_pattern(config: Config) -> list[str]:
    letters = config.get(str, "hybrid_override_pattern") or ""
    return config.get(list, "layers_block_type") or [NEMOTRON_LETTERS.get(letter, letter) for letter in letters]


def nemotron_h_layer(config: Config, index: int) -> list[Layer]:
    """Each depth has a single layer."""
    match nemotron_pattern(config)[index : index + 1]:
        case ["mamba" | "linear_attention"]:
            return mamba2(config, index)
        case ["attention" | "full_attention"]:
            return plain_attention(config, index)
        case ["mlp"]:
            return mlp(config, index, gated=False)
        case ["moe"]:
            return experts(config, index, gated=False)
        case other:
            raise config.refusal(f"a layer of the type {''.join(map(str, other))!r:.60} in hybrid_override_pattern")


def granite_hybrid_mlp(config: Config, index: int) -> list[Layer]:
    if config.count(*EXPERTS):
        return experts(config, index)
    return [Mlp(config.hidden, config.size("shared_intermediate_size"))]


def searched_block(config: Config, index: int) -> list[Layer]:
    """An architecture search gave each depth of a Nemotron-NAS model its own sizes, and removed some layers."""
    block = Config(config.of_layer(index, "block_configs"), f"{config.source}: block_configs")
    attention, feed_forward = block.section("attention"), block.section("ffn")
    for key in ("replace_with_linear", "sparsify", "window_length"):
        if attention.values.get(key) or feed_forward.values.get(key):
            raise block.refusal(key)
    layers: list[Layer] = []
    if not attention.flag("no_op"):
        layer = full_attention(config)
        layers.append(replace(layer, kv_heads=max(layer.heads // attention.size("n_heads_in_group"), 1)))
    if not feed_forward.flag("no_op"):
        width = int(2 * feed_forward.factor("ffn_mult") * config.hidden / 3)
        layers.append(Mlp(config.hidden, max(-(-width // 256), 1) * 256))
    return layers
