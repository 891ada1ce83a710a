"""The `vllm serve` command for one replica of a deployment, with the flags of vLLM 0.36."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tickpack.llm.architecture.layers.ends import Encoder
from tickpack.llm.architecture.layout import GPUS_A_NODE
from tickpack.llm.architecture.model import Model
from tickpack.llm.plan.question import Candidate, Question
from tickpack.llm.scheduler import Settings
from tickpack.llm.sim import Deployment
from tickpack.llm.timing.memory import USUAL_UTILIZATION
from tickpack.llm.timing.models import CONFIG, built_in

POLICIES = ("fcfs", "priority")
KV_ROLES = {"prefill": "kv_producer", "decode": "kv_consumer"}
USUAL = Settings()
RARE_SETTINGS = ("enable_chunked_prefill", "long_prefill_token_threshold", "scheduler_reserve_full_isl", "watermark")


class Command(NamedTuple):
    line: str | None  # None if vLLM cannot run what was simulated
    notes: list[str]


def vllm_serve(
    question: Question, candidate: Candidate, kv_cache_dtype: str | None = None, role: str | None = None
) -> Command:
    """Whatever the plan rests on is pinned, since vLLM's defaults change with its version and the GPU."""
    deployment, model = question.deployment(candidate), question.model
    settings, layout = deployment.settings, deployment.layout
    if deployment.policy not in POLICIES:
        return Command(None, ["vLLM cannot run this policy"])
    if settings.block_size % (least := model.block_size if model else USUAL.block_size):
        return Command(None, [f"vLLM's kernels need a --block-size that is a multiple of {least} for this model"])
    source, notes = _source(model)
    reuses = question.workload.shows_reuse
    options = {
        "tensor_parallel_size": layout.tensor_parallel_size,
        "data_parallel_size": layout.data_parallel_size if layout.data_parallel_size > 1 else None,
        "enable_expert_parallel": layout.enable_expert_parallel or None,
        "max_num_batched_tokens": settings.max_num_batched_tokens,
        "max_num_seqs": _sequences(deployment),
        "max_model_len": settings.max_model_len,
        "block_size": settings.block_size,
        "kv_cache_dtype": (kv_cache_dtype or ("fp8" if model and model.fp8_cache else "auto")).lower(),
        "gpu_memory_utilization": question.options.get("gpu_memory_utilization", USUAL_UTILIZATION),
        "num_gpu_blocks_override": question.options.get("num_blocks"),
        "quantization": "fp8_per_tensor" if model and model.quantized_on_load else None,
        "enable_prefix_caching": settings.enable_prefix_caching
        if reuses
        else question.options.get("enable_prefix_caching"),
        **{name: value for name in RARE_SETTINGS if (value := getattr(settings, name)) != getattr(USUAL, name)},
        "async_scheduling": None if deployment.async_scheduling else False,
        "scheduling_policy": "priority" if deployment.policy == "priority" else None,
        "kv_transfer_config": role and json.dumps({"kv_connector": "NixlConnector", "kv_role": KV_ROLES[role]}),
    }
    if model and any(isinstance(layer, Encoder) for layer, _ in model.layers):
        options["language_model_only"] = True  # some refuse to start if an image exceeds the budget
        notes.append("only text was simulated, so the command turns images and sound off")
    line = f"vllm serve {source} {shlex.join(flags(options))}"
    if (nodes := -(-layout.gpus // GPUS_A_NODE)) > 1:
        line += f' --nnodes {nodes} --node-rank 0 --master-addr "$MASTER_ADDR"'
        notes.append("on a replica's other node, run the command with --node-rank 1 --headless")
    if model and settings.max_model_len > model.context:
        line = f"VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 {line}"
        notes.append(f"the model's config allows {model.context:,} tokens; check that its RoPE scaling allows more")
    return Command(line, notes)


def flags(options: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, list | tuple):
            words += [word for each in value for word in (f"--{flag}", each)]
        elif value is not None:
            words += [f"--{flag}", str(value)]
    return words


def _sequences(deployment: Deployment) -> int:
    """vLLM refuses a limit above the recurrent states that its cache can hold, which could never be met anyway."""
    most = deployment.settings.max_num_seqs
    if not deployment.cache.state_bytes:
        return most
    return max(1, min(most, deployment.settings.num_blocks // deployment.state_blocks(1)))


def _source(model: Model | None) -> tuple[str, list[str]]:
    """What vLLM is to load, quoted for a shell: a name as the hub spells it, a folder, or a variable to be set."""
    if model is None or (model.name.endswith(".json") and Path(model.name).name != CONFIG):
        return '"$MODEL"', ["set MODEL to the checkpoint's name or folder"]
    for known in built_in():
        if model.name.lower() in (known.lower(), f"{known.lower()}-instruct"):
            # Of the built-in models, only Llama 3.1 has a twin with that suffix.
            return known + "-Instruct" * (len(model.name) > len(known) and "Llama-3.1" in known), []
    folder = Path(model.name).parent if model.name.endswith(".json") else Path(model.name)
    if not folder.is_dir():
        return shlex.quote(str(folder)), []
    has_weights = any(path.suffix in (".safetensors", ".bin") for path in folder.iterdir())
    notes = [] if has_weights else [f"{folder} has no weights: give vLLM the whole checkpoint's name or folder"]
    return shlex.quote(f"./{folder}" if str(folder).startswith("-") else str(folder)), notes
