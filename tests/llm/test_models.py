import json
from dataclasses import replace

import numpy as np
import pytest

from tickpack.common.errors import TickpackError
from tickpack.llm.architecture.families import FAMILIES
from tickpack.llm.architecture.formats import FORMATS
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.reading import read_model
from tickpack.llm.plan import Question, plan
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Workload, deploy, simulate, synthetic
from tickpack.llm.sim.workload import shared_prefixes
from tickpack.llm.timing.compose import step_model
from tickpack.llm.timing.gpus import BUILT_IN, load_gpu
from tickpack.llm.timing.models import built_in, load_model
from tickpack.llm.timing.preset import FOLDER

GIB = 2**30
H100, H200 = load_gpu("h100"), load_gpu("h200")
LLAMA, QWEN_MOE, DEEPSEEK, GPT_OSS = (
    built_in()[name]
    for name in ("meta-llama/Llama-3.1-8B", "Qwen/Qwen3-30B-A3B", "deepseek-ai/DeepSeek-V3", "openai/gpt-oss-20b")
)
INDEXER = {"index_topk": 2048, "index_n_heads": 64, "index_head_dim": 128}
LINEAR = {f"linear_{key}": 128 for key in ("key_head_dim", "value_head_dim")} | {"linear_conv_kernel_dim": 4}
MAMBA = {"mamba_num_heads": 64, "mamba_head_dim": 64, "n_groups": 8, "ssm_state_size": 128, "conv_kernel": 4}
V4 = {"model_type": "deepseek_v4", "head_dim": 512, "o_groups": 8, "o_lora_rank": 1024, "sliding_window": 128}
OF_EVERY_KIND = {
    "sliding": LLAMA | {"model_type": "mistral", "sliding_window": 512},
    "chunked": QWEN_MOE | {"model_type": "llama4", "attention_chunk_size": 512},
    "half sliding": GPT_OSS,
    "sparse": DEEPSEEK | INDEXER | {"model_type": "deepseek_v32", "num_hidden_layers": 4},
    "compressed": QWEN_MOE | V4 | INDEXER | {"q_lora_rank": 1024, "hc_mult": 4, "compress_ratios": [0, 4, 128] * 16},
    "linear": LLAMA | LINEAR | {"model_type": "qwen3_5", "linear_num_key_heads": 16, "linear_num_value_heads": 32},
    "Mamba": LLAMA | MAMBA | {"model_type": "nemotron_h", "hybrid_override_pattern": "M-M-M-*-" * 4},
}


def formats(model):
    """Of each kind of layer's first matrix."""
    found = {}
    for layer, count in model.layers:
        found.setdefault(layer.kind, {})[layer.formats[0].name] = count
    return found


def groups(bits, kind, activation_bits=None, targets=("Linear",), **more):
    activations = activation_bits and {"num_bits": activation_bits, "type": kind}
    group = {"targets": targets, "weights": {"num_bits": bits, "type": kind, **more}, "input_activations": activations}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}, "ignore": ["lm_head"]}


@pytest.mark.parametrize("typed", [{}, {"model_type": "Llama", "hidden_size": 4096.0, "tie_word_embeddings": "false"}])
@pytest.mark.parametrize("nested", [False, True])
def test_a_config_gives_the_built_in_model(tmp_path, typed, nested):
    config = {"model_type": "mistral3", "text_config": LLAMA | typed} if nested else LLAMA | typed
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert replace(load_model(str(tmp_path)), name="meta-llama/Llama-3.1-8B") == load_model("meta-llama/Llama-3.1-8B")


@pytest.mark.parametrize(
    ("name", "billions", "active"),
    [
        ("deepseek-ai/DeepSeek-R1", 671, 37),
        ("Qwen/Qwen3-235B-A22B", 235, 22),
        ("mistralai/Mixtral-8x7B-v0.1", 46.7, 12.9),
    ],
)
def test_sizes_are_those_that_the_makers_publish(name, billions, active):
    model = load_model(name)
    assert model.parameters == pytest.approx(billions * 1e9, rel=0.002)
    assert model.active_parameters == pytest.approx(active * 1e9, rel=0.02)


def test_a_searched_architecture_has_each_blocks_own_sizes():
    blocks = [{"attention": {"n_heads_in_group": 4}, "ffn": {"ffn_mult": 5.25}}, {"attention": {"no_op": True}}]
    blocks[1]["ffn"] = {"no_op": True}
    searched = LLAMA | {"model_type": "nemotron-nas", "num_hidden_layers": 64, "block_configs": blocks * 32}
    assert read_model("m", searched).layers == read_model("m", LLAMA).layers


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "jamba"}, "the model_type 'jamba'"),
        ({"model_type": None}, "model_type is required"),
        ({"num_local_experts": 8}, r"a mixture of experts \(num_local_experts\)"),
        ({"kv_lora_rank": 512}, r"latent attention \(kv_lora_rank\)"),
        ({"model_type": "gemma4", "num_kv_shared_layers": 10}, "share a KV cache"),
        ({"layer_types": ["conv"] * 32}, "type 'conv'"),
        ({"layer_types": ["full_attention"]}, "fewer than the layers"),
        ({"model_type": "mixtral", "num_local_experts": 2, "num_experts_per_tok": 3}, "only 2 experts"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "quantization 'bitsandbytes'"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 3}}, "3-bit"),
        ({"quantization_config": {"quant_algo": "W4A8_AWQ"}}, "W4A8_AWQ"),
        ({"quantization_config": groups(8, "int", 8) | {"sparsity_config": {"format": "sparse-24"}}}, "sparse weights"),
        ({"quantization_config": groups(8, "int", 8, targets=["re:("])}, "pattern"),
        ({"quantization_config": groups(8, "int", 8, targets=["Conv2d"])}, "match none of its layers"),
        (DEEPSEEK | {"layer_types": ["sliding_attention"] * 61}, r"layers that differ \(layer_types\)"),
        ({"hidden_size": "big"}, "hidden_size"),
        ({"num_hidden_layers": 10**6}, "num_hidden_layers"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(change, cause):
    with pytest.raises(TickpackError, match=cause):
        read_model("m", LLAMA | change)


@pytest.mark.parametrize(
    ("quantization", "name", "bits"),
    [
        ({"quant_method": "fp8"}, "fp8", 8),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, "fp8-block", 8),
        ({"quant_method": "awq", "bits": 4, "group_size": 32}, "int4", 4.5),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, "w8a16", 8),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, "nvfp4", 4.5),
        (groups(8, "float", 8), "fp8", 8),
        (groups(8, "int", 8), "int8", 8),
        (groups(4, "int", group_size=128), "int4", 4.125),
        (groups(4, "float", group_size=16), "nvfp4-a16", 4.5),
        (groups(4, "float", 4, group_size=32), "mxfp4", 4.25),
    ],
)
def test_a_format_shrinks_the_layers_and_leaves_the_vocabulary_alone(quantization, name, bits):
    model, vocabulary = read_model("m", LLAMA | {"quantization_config": quantization}), 2 * 128256 * 4096
    assert formats(model)["MLP"] == formats(model)["full attention"] == {name: 32}
    assert model.checkpoint_bytes == (model.parameters - vocabulary) * bits / 8 + 2 * vocabulary


@pytest.mark.parametrize(
    "patterns",
    [
        ["re:.*self_attn.*", "re:model\\.layers\\.[01]\\..*"],
        ["self_attn", "model.layers.0", "model.language_model.layers.1.mlp"],
        ["*.self_attn*", "language_model.model.layers.0*", "model.layers.1.*", "model.layers.5.mlp.gate", "visual*"],
    ],
)
def test_each_way_to_name_the_layers_that_are_left_alone(patterns):
    model = read_model("m", QWEN_MOE, {"quantization": {"quant_algo": "FP8", "exclude_modules": patterns}})
    assert formats(model)["full attention"] == {"bf16": 48}
    assert formats(model)["routed experts"] == {"bf16": 2, "fp8": 46}


def test_mixed_precision_lies_over_the_checkpoints_own_format():
    listed = {"model.layers.3.mlp.experts": {"quant_algo": "NVFP4"}}
    model = read_model("m", DEEPSEEK, {"quantization": {"quant_algo": "MIXED_PRECISION", "quantized_layers": listed}})
    assert formats(model)["routed experts"] == {"nvfp4": 1, "fp8-block": 57}


def test_modelopts_file_beside_the_config_gives_the_formats_of_weights_and_cache(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA))
    settings = {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head"]}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}))
    asked = load_model("meta-llama/Llama-3.1-8B", "fp8", "fp8")
    for path in (tmp_path, tmp_path / "config.json"):
        model = load_model(str(path), "fp8")
        assert (model.layers, model.fp8_cache, model.quantized_on_load) == (asked.layers, True, False)
    assert asked.quantized_on_load
    assert load_model(str(tmp_path), "modelopt") == load_model(str(tmp_path))
    with pytest.raises(TickpackError, match="takes only fp8"):
        load_model("meta-llama/Llama-3.1-8B", "awq")
    with pytest.raises(TickpackError, match="already quantized, by mxfp4"):
        load_model("openai/gpt-oss-20b", "fp8")


@pytest.mark.parametrize(
    ("change", "context"),
    [
        ({"rope_scaling": {"type": "linear", "factor": 4}}, 4000),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 1.5}}, 1500),
        ({"rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 1000}}, 1000),
        ({"rope_scaling": {"rope_type": "linear", "factor": 8}, "model_type": "gemma3_text"}, 1000),
    ],
)
def test_the_context_is_what_vllm_allows(change, context):
    assert read_model("m", LLAMA | {"max_position_embeddings": 1000} | change).context == context


@pytest.mark.parametrize(
    ("config", "layout", "size"),
    [
        (LLAMA, Layout(), 32 * 2 * 8 * 128 * 2 * 1000),
        (LLAMA, Layout(16), 32 * 2 * 1 * 128 * 2 * 1000),
        (DEEPSEEK, Layout(8), 61 * (512 + 64) * 2 * 1000),
        (GPT_OSS, Layout(), 12 * 2 * 8 * 64 * 2 * (1000 + 128)),
        (OF_EVERY_KIND["linear"], Layout(2), 8 * 2 * 4 * 128 * 2 * 1000 + 24 * (16 * 128 * 128 * 4 + 3 * 32 * 128 * 2)),
    ],
)
def test_the_cache_of_a_thousand_tokens(config, layout, size):
    assert read_model("m", config).cache(layout).sequence_bytes(1000) == size


def test_the_cache_errs_low_against_a_recorded_one():
    recorded, block_bytes = 2588, 16 * 128 * 1024  # that of the traced RTX 4090 run
    settings = {"max_num_seqs": 256, "max_num_batched_tokens": 2048}
    blocks = deploy(read_model("m", LLAMA), load_gpu("rtx-4090"), **settings).settings.num_blocks
    assert -1 < (blocks - recorded) * block_bytes / GIB < 0


@pytest.mark.parametrize("kind", ["sliding", "chunked", "half sliding", "linear", "Mamba", "compressed"])
def test_as_many_long_sequences_run_as_their_windows_and_states_allow(kind):
    deployment = deploy(read_model("m", OF_EVERY_KIND[kind]), H100, max_model_len=6000, block_size=16)
    cache, blocks = deployment.cache, 20 * 376 + 19 * deployment.state_blocks(6000)
    cramped = replace(
        deployment, settings=replace(deployment.settings, num_blocks=blocks, max_num_batched_tokens=10**6)
    )
    result = simulate(Workload.of([0] * 50, [5990] * 50, [10] * 50), cramped)
    assert (result.peak_running, result.summary()["finished"]) == (20, 50)
    held = cramped.scheduler_settings.num_blocks * cache.block_bytes(16) / 20
    assert 1 <= held / cache.sequence_bytes(6000) < 1.25


def test_a_cached_prefix_keeps_its_last_state():
    """Twenty prompts come twice. Their keys and values take 1,280 blocks, and their states 2,000."""
    lengths, model = np.full(40, 1024), read_model("m", OF_EVERY_KIND["linear"])
    prefixes = shared_prefixes(np.tile(np.arange(20), 2), np.arange(41), lengths, 1024)
    workload = replace(Workload.of(np.arange(40), lengths, [1] * 40), prefixes=prefixes)
    cramped, roomy = (simulate(workload, deploy(model, H100, num_blocks=count)) for count in (1500, 5000))
    assert cramped.summary()["prefix_hit_rate"] == 0 < 0.45 < roomy.summary()["prefix_hit_rate"]


@pytest.mark.parametrize("kind", OF_EVERY_KIND)
def test_every_kind_of_layer_is_priced_on_every_gpu(kind):
    model = read_model("m", OF_EVERY_KIND[kind])
    for gpu in BUILT_IN.values():
        times = step_model(replace(model, fp8_cache=gpu.nvlink), gpu, 2)
        assert all(np.isfinite(table).all() and table.min() >= 0 for table in times.tables.values())
        assert (
            times.seconds(1, 10, 10, [])
            < times.seconds(64, 64_000, 1000, [])
            < times.seconds(64, 64_000, 1000, [(8000, 0)])
        )


@pytest.mark.parametrize("format_", FORMATS.values(), ids=FORMATS)
def test_every_format_is_priced_on_every_gpu_and_no_quicker_than_reading_its_weights(format_):
    model = read_model("m", QWEN_MOE)
    layers = tuple((replace(layer, formats=(format_,) * len(layer.formats)), count) for layer, count in model.layers)
    for gpu in BUILT_IN.values():
        seconds = step_model(replace(model, layers=layers), gpu).seconds(1, 1, 1, [])
        assert 0.95 < seconds / (3e9 * format_.bits / 8 / gpu.memory_gb_per_s / 1e9) < 25


def test_a_batch_reads_only_the_experts_that_it_touches():
    model = read_model("m", QWEN_MOE)
    reading_all = model.checkpoint_bytes / 3350e9
    one, many = (step_model(model, H100).seconds(count, count, 1, []) for count in (1, 256))
    assert one < reading_all / 3 < reading_all < many < 2 * reading_all


def test_a_window_or_an_indexer_spares_a_long_context():
    def growth(config):
        times = step_model(read_model("m", config), H100)
        return times.seconds(32, 32 * 64_000, 64_000, []) - times.seconds(32, 32 * 4000, 4000, [])

    assert growth(OF_EVERY_KIND["sliding"]) == 0
    assert 0 < growth(OF_EVERY_KIND["sparse"]) < growth(DEEPSEEK | {"num_hidden_layers": 4}) / 2


def test_a_gpu_may_be_named_as_its_driver_names_it():
    names = ["NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB", "NVIDIA H100 PCIe", "NVIDIA GeForce RTX 4090"]
    assert [load_gpu(name).name for name in names] == ["h100", "a100-40gb", "h100-pcie", "rtx-4090"]


def test_the_error_bar_is_wider_where_less_was_measured():
    llama, linear = read_model("m", LLAMA), read_model("m", OF_EVERY_KIND["linear"])
    served, a100, l4 = (step_model(llama, load_gpu(name)).error for name in ("h200", "a100", "l4"))
    assert served < a100 < l4
    assert served < min(step_model(linear, H200).error, step_model(llama, H200, 16).error)


def test_data_parallel_ranks_each_hold_a_cache_and_share_only_the_experts():
    model = read_model("m", DEEPSEEK)
    split, ranks = deploy(model, H200, 8), deploy(model, H200, data_parallel_size=8, enable_expert_parallel=True)
    assert (ranks.gpus, ranks.settings.enable_prefix_caching) == (8, False)
    assert ranks.settings.num_blocks < split.settings.num_blocks < ranks.scheduler_settings.num_blocks / 2
    too_long = Workload.of([0], [ranks.settings.cache_tokens + 1], [1])
    assert simulate(too_long, replace(ranks, settings=replace(ranks.settings, max_model_len=2**30))).rejections
    one, eight = (ranks.step_model.seconds(0, 0, 0, [(4096, 0)] * count) for count in (1, 8))
    assert split.step_model.seconds(0, 0, 0, [(4096, 0)]) < one < eight < 4 * one


def test_the_data_parallel_ranks_of_a_dense_model_are_replicas():
    model = read_model("m", LLAMA)
    assert deploy(model, H100, data_parallel_size=3, replicas=2) == deploy(model, H100, replicas=6)


@pytest.mark.parametrize(
    ("config", "layout", "cause"),
    [
        (LLAMA, Layout(2, 1, True), "no routed experts"),
        (QWEN_MOE | {"quantization_config": DEEPSEEK["quantization_config"]}, Layout(4), "whole blocks of 128"),
        (QWEN_MOE | {"num_experts": 8}, Layout(1, 16, True), "8 experts cannot be split over 16"),
    ],
)
def test_a_layout_that_vllm_refuses_is_refused(config, layout, cause):
    with pytest.raises(TickpackError, match=cause):
        deploy(read_model("m", config), H100, **vars(layout))


def test_the_plan_finds_the_only_layouts_that_work():
    workload = synthetic(500, 20, 20, request_rate=1)
    blockwise = built_in()["Qwen/Qwen3-235B-A22B"] | {"quantization_config": DEEPSEEK["quantization_config"]}
    best = plan(Question(workload, read_model("m", blockwise), {load_gpu("l40s"): 1}, Limits(9, 9)), jobs=1).closest
    assert (best.holds, best.candidate.gpus, best.candidate.enable_expert_parallel) == (True, 8, True)
    best = plan(Question(workload, read_model("m", DEEPSEEK), {H100: 1}), jobs=1).closest
    assert (best.holds, best.candidate.layout.gpus) == (True, 16)


def test_inspect_accounts_for_all_the_memory(tickpack):
    options = ("--gpu", "h100", "-tp", 2, "--gpu-memory-utilization", 0.95, "--kv-cache-dtype", "fp8")
    summary = json.loads(tickpack("llm", "inspect", "Qwen/Qwen3-32B", *options, "--json").stdout)
    parts = summary["memory_gib"]
    assert parts.pop("allowed") == pytest.approx(sum(parts.values())) == 0.95 * 79.2
    assert summary["weights_gib"] == pytest.approx(2 * parts["weights"]) == 2 * summary["parameters"] / GIB
    assert summary["kv_cache_tokens"] == pytest.approx(parts["kv_cache"] * GIB / (64 * 2 * 4 * 128), abs=16)
    text = tickpack("llm", "inspect", "deepseek-ai/DeepSeek-V3", *options).stdout
    assert all(words in text for words in ("61 x latent attention", "8 of 256", "It does not fit"))


def test_the_presets_are_small_and_the_manual_lists_every_family(pytestconfig):
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 10e6
    manual = (pytestconfig.rootpath / "docs" / "llm-models.md").read_text(encoding="utf-8")
    assert [name for name in [*FAMILIES, *FORMATS] if f"`{name}`" not in manual] == []
