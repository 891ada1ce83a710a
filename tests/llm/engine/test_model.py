import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers

from tickpack.common.errors import TickpackError
from tickpack.llm.engine import Engine
from tickpack.llm.engine.model import checkpoint
from tickpack.llm.engine.model.batch import Chunk

DEVICES = ["cpu", "cpu-torch", *(["cuda"] if torch.cuda.is_available() else [])]
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
SHORT = {"rope_theta": 1e4, "original_max_position_embeddings": 64}
VARIANTS = {
    "llama": ("llama", {"attention_bias": True, "mlp_bias": True, "rope_parameters": LLAMA3 | SHORT}),
    "mistral": ("mistral", {"num_key_value_heads": 6, "head_dim": 80, "dtype": torch.bfloat16}),
    "qwen2": ("qwen2", {"num_key_value_heads": 1, "tie_word_embeddings": True}),
    "qwen3": ("qwen3", {"head_dim": 32, "rope_parameters": {"rope_type": "yarn", "factor": 64.0} | SHORT}),
}


def prompts(*lengths):
    random = np.random.default_rng(0)
    return [random.integers(2, 258, length).tolist() for length in lengths]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_greedy_output_is_that_of_transformers(save_model, oracle, variant, device):
    family, config = VARIANTS[variant]
    folder, asked = save_model(family, **config), prompts(1, 16, 17, 90)
    outputs = Engine(folder, device=device, num_blocks=64).generate(asked, max_tokens=20, temperature=0)
    assert [output.token_ids for output in outputs] == [oracle(folder, prompt, 20) for prompt in asked]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("block_size", [3, 16, 40])
def test_chunks_prefix_hits_and_preemption_change_nothing(tiny, oracle, device, block_size):
    shared, *tails = prompts(45, 1, 7, 20, 30, 0)
    asked = [shared + tail for tail in tails]
    settings = {"block_size": block_size, "num_blocks": 1 + 160 // block_size, "max_num_batched_tokens": 57}
    engine = Engine(tiny, device=device, **settings)
    outputs = engine.generate(asked, max_tokens=40, temperature=0)
    assert [output.token_ids for output in outputs] == [oracle(tiny, prompt, 40) for prompt in asked]
    assert engine.preemptions > 0
    assert outputs[1].cached_tokens == 45 // block_size * block_size  # from a prompt computed in the same step
    assert engine.scheduler.pool.free == settings["num_blocks"] - 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 0.15)])
def test_logits_are_close_to_those_of_transformers(tiny, device, dtype, tolerance):
    (prompt,) = prompts(400)
    engine, blocks = Engine(tiny, dtype, device, num_blocks=64), list(range(50, 25, -1))
    assert engine.model([Chunk(prompt[:330], 0, blocks, False)]).shape == (0, 258)
    logits = engine.model([Chunk(prompt[330:], 330, blocks, True)])[0]
    expected = transformers.AutoModelForCausalLM.from_pretrained(tiny)(torch.tensor([prompt])).logits[0, -1].detach()
    assert np.abs(logits - expected.numpy()).mean() < tolerance * expected.std()


def test_cpu_logits_do_not_depend_on_the_batch_or_the_threads(tiny, monkeypatch):
    chunks = [Chunk(prompt, 0, range(1 + 8 * i, 9 + 8 * i), True) for i, prompt in enumerate(prompts(1, 100, 37, 128))]
    model = Engine(tiny, device="cpu", num_blocks=64).model
    alone = np.concatenate([model([chunk]) for chunk in chunks])
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    model = Engine(tiny, device="cpu", num_blocks=64).model
    for _ in range(50):
        np.testing.assert_array_equal(model(chunks), alone)


def test_a_sliding_window_bounds_the_context(save_model):
    assert Engine(save_model("mistral", sliding_window=100), num_blocks=64).settings.max_model_len == 100


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gpt2"}, "its architecture is gpt2"),
        ({"model_type": "qwen3_moe"}, "its architecture is qwen3_moe"),
        ({"hidden_act": "gelu"}, "its activation is gelu"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantized"),
        ({"compression_config": {"format": "float-quantized"}}, "quantized"),
        ({"quantization": {"bits": 4}}, "quantized"),
        ({"num_hidden_layers": 3}, "lacks 9 of its weights"),
        ({"intermediate_size": 64}, "cannot load the weights"),
        ({"hidden_size": "wide"}, "cannot load the configuration"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "cannot load the configuration"),
    ],
)
def test_other_models_are_refused(tiny, tmp_path, change, cause):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text(json.dumps(json.loads((tiny / "config.json").read_text()) | change))
    with pytest.raises(TickpackError, match=cause):
        Engine(folder, num_blocks=64)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("mark", ["hf_quant_config.json", "quantize_config.json", "weight", "weight_scale"])
def test_a_quantized_checkpoint_is_refused_though_its_config_is_silent(tiny, tmp_path, mark):
    folder = shutil.copytree(tiny, tmp_path / "model")
    weights, matrix = safetensors.torch.load_file(tiny / "model.safetensors"), "model.layers.0.mlp.up_proj"
    if mark.endswith(".json"):
        (folder / mark).write_text('{"quantization": {"quant_algo": "FP8"}}')
    else:
        fp8 = weights[f"{matrix}.weight"].to(torch.float8_e4m3fn)
        weights[f"{matrix}.{mark}"] = fp8 if mark == "weight" else torch.ones(1)
        safetensors.torch.save_file(weights, folder / "model.safetensors")
    with pytest.raises(TickpackError, match=f"quantized, as .*{mark} shows"):
        Engine(folder, num_blocks=64)


def test_the_end_tokens_of_all_three_files_count(save_model):
    folder = save_model(eos_token_id=[5, 6])
    (folder / "generation_config.json").write_text('{"eos_token_id": 7}')
    assert Engine(folder, num_blocks=64).end_tokens == {1, 5, 6, 7}


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:99])])
def test_a_damaged_folder_is_refused(tiny, tmp_path, name, damage):
    folder = shutil.copytree(tiny, tmp_path / "model")
    torch.save(safetensors.torch.load_file(tiny / "model.safetensors"), folder / "pytorch_model.bin")  # never read
    damage(folder / name)
    with pytest.raises(TickpackError, match=str(folder)):
        Engine(folder, num_blocks=64)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dtype": "float16"}, "dtype must be one of"),
        ({"device": "tpu"}, "device must be one of"),
        ({"max_model_len": 4097}, "context of 4,096"),
        ({"max_num_seqs": 0}, "max_num_seqs must be"),
        ({"max_seqs": 4}, "no setting max_seqs"),
        ({"num_blocks": 1 << 24, "block_size": 4096}, "ask for fewer blocks"),
    ],
)
def test_bad_options_are_refused(tiny, options, cause):
    with pytest.raises(TickpackError, match=cause):
        Engine(tiny, **options)


def test_a_name_is_fetched_in_two_calls_and_its_weights_only_if_it_can_run(tiny, save_model, tmp_path, monkeypatch):
    hub, calls = {"me/tiny": tiny, "me/other": save_model(hidden_act="gelu")}, []

    def download(name, allow_patterns):
        calls.append(name)
        for pattern in allow_patterns:
            for path in hub[name].glob(pattern):
                shutil.copy(path, tmp_path)
        return str(tmp_path)

    monkeypatch.setattr(checkpoint, "snapshot_download", download)
    with pytest.raises(TickpackError, match="its activation is gelu"):
        Engine("me/other")
    assert [path.name for path in tmp_path.iterdir()] == ["config.json"]
    assert Engine("me/tiny", num_blocks=64).tokenizer.encode_chat([{"role": "user", "content": "Hello"}])
    assert calls == ["me/other", "me/tiny", "me/tiny"]


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(TickpackError, match="is neither a folder nor a Hugging Face name"):
        Engine(tmp_path / "absent")


def test_a_real_model(oracle):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    engine = Engine(name, num_blocks=32, max_num_batched_tokens=32)
    chat = engine.tokenizer.encode_chat([{"role": "user", "content": "What is the capital of France?"}])
    answer, story = engine.generate([chat, "Once upon a time"], max_tokens=12, temperature=0)
    assert (answer.text, answer.finish_reason) == ("The capital of France is Paris.", "stop")
    assert answer.token_ids == oracle(name, chat, 12)
    assert story.token_ids == oracle(name, engine.tokenizer.encode("Once upon a time"), 12)
