"""Every family against transformers' own classes, built on the meta device from their default configs."""

import pytest

from tickpack.llm.architecture.families import FAMILIES
from tickpack.llm.architecture.reading import read_model

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

NOT_IN_TRANSFORMERS = {"deepseek_ref", "internlm2", "internlm3", "kimi_k2", "mimo", "nemotron-nas"}
GEMMA4 = {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "num_global_key_value_heads": 2}
CHANGES = {
    "deepseek_v2": {"num_experts_per_tok": 6, "q_lora_rank": None, "first_k_dense_replace": 1},
    "gemma4": GEMMA4 | {"enable_moe_block": True, "num_experts": 16, "top_k_experts": 2, "moe_intermediate_size": 700},
    "granitemoehybrid": {"layer_types": ["mamba"] * 5 + ["attention"]},
    "hunyuan_v1_dense": {"head_dim": 128},
    "llama4": {"interleave_moe_layer_step": 2},
    "ministral": {"head_dim": 128},
    "nemotron": {"num_key_value_heads": 8},
    "nemotron_h": {"moe_latent_size": 512},
    "qwen3_moe": {"decoder_sparse_step": 2, "mlp_only_layers": [3]},
}


def built(config):
    with torch.device("meta"):
        is_step = config.model_type == "step3p5"  # AutoModel knows it only inside its wrapper
        body = transformers.Step3p7TextModel(config) if is_step else transformers.AutoModel.from_config(config)
    head = 0 if getattr(config, "tie_word_embeddings", False) else config.vocab_size * config.hidden_size
    return head + sum(parameter.numel() for parameter in body.parameters())


@pytest.mark.parametrize("family", sorted(FAMILIES.keys() - NOT_IN_TRANSFORMERS))
def test_the_language_model_has_the_parameters_that_transformers_gives_it(family):
    kind = type(transformers.AutoConfig.for_model(family).get_text_config())
    sizes = {} if family == "nemotron_h" else {"num_hidden_layers": 6}
    config = kind(**sizes | CHANGES.get(family, {}))
    written = config.to_dict() | {"model_type": family}
    assert read_model(family, written).parameters == pytest.approx(built(config), rel=1e-3)


@pytest.mark.parametrize("family", ["gemma3", "mistral3", "qwen3_vl", "qwen2_5_vl"])
def test_a_vision_encoder_counts_roughly(family):
    config = transformers.AutoConfig.for_model(family, text_config={"model_type": "qwen2", "num_hidden_layers": 1})
    if "qwen" in family:
        hidden = config.text_config.hidden_size
        config.vision_config.update({"out_hidden_size": hidden, "hidden_size": 1152})
    with torch.device("meta"):
        parameters = transformers.AutoModel.from_config(config).named_parameters()
    encoder = sum(parameter.numel() for name, parameter in parameters if not name.startswith("language_model"))
    model = read_model(family, config.to_dict())
    assert model.parameters - model.active_parameters == pytest.approx(encoder, rel=0.2)
