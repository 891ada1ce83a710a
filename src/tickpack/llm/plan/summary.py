"""A plan's answer as plain data, with the commands that reproduce and deploy it."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tickpack.llm.plan.question import Candidate, Question
from tickpack.llm.plan.search import Answer
from tickpack.llm.plan.trial import Trial
from tickpack.llm.scheduler import Settings
from tickpack.llm.timing.gpus import Gpu

SEARCHED = [name for name in Candidate._fields if name != "gpu"]
VLLM_POLICIES = ("fcfs", "priority")


def summarise(
    question: Question,
    answer: Answer,
    given: Mapping[str, Any] | None = None,
    gpu_flags: Mapping[Gpu, str] | None = None,
) -> dict[str, Any]:
    """What `llm plan --json` prints. `given` and `gpu_flags` hold what else `simulate` needs to reproduce a trial."""
    limits, closest = question.limits, answer.closest
    summary: dict[str, Any] = {
        "limits": {"ttft_p99_ms": limits.ttft * 1e3, "itl_p99_ms": limits.itl * 1e3},
        "max_gpus": question.max_gpus,
        "requests": len(question.workload),
        "rejected": int((~question.servable).sum()),
        "failed": question.workload.failed,
        "trials": answer.trials,
        "notes": question.workload.remarks(),
    }

    def describe(trial: Trial) -> dict[str, Any]:
        candidate = trial.candidate
        searched = _searched(candidate)
        return {
            "gpu": candidate.gpu.name,
            "gpus": candidate.gpus,
            "cost": question.cost(candidate),
            **{name: getattr(candidate, name) for name in SEARCHED},
            **_latencies(trial),
            "arguments": flags(searched | dict(given or {}) | {"gpu": (gpu_flags or {}).get(candidate.gpu)}),
        }

    if not closest.holds:
        shares = (
            {} if closest.obstacle else {"ttft_p99": closest.ttft / limits.ttft, "itl_p99": closest.itl / limits.itl}
        )
        misses = {name: share - 1 for name, share in shares.items() if share > 1}
        failure = describe(closest) | {"misses": misses, "obstacle": closest.obstacle}
        return summary | {"best": None, "runners_up": [], "closest": failure}
    slower = answer.pessimistic[0]
    best = describe(closest) | {
        "headroom": {
            "rate_scale": answer.headroom,
            "ttft_p99": 1 - closest.ttft / limits.ttft,
            "itl_p99": 1 - closest.itl / limits.itl,
        },
        "pessimistic": {
            "holds": slower.holds,
            **_latencies(slower),
            "gpus_that_hold": next((trial.candidate.gpus for trial in answer.pessimistic if trial.holds), None),
        },
        "step_times": closest.step_times,
        "vllm_serve": _vllm_serve(question, closest),
    }
    return summary | {"best": best, "runners_up": [describe(trial) for trial in answer.runners_up]}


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


def _searched(candidate: Candidate) -> dict[str, Any]:
    """The options that the search chose, less those that it left at their defaults."""
    chosen = {name: getattr(candidate, name) for name in SEARCHED}
    return {name: value for name, value in chosen.items() if value != Candidate._field_defaults.get(name)}


def _latencies(trial: Trial) -> dict[str, float | None]:
    seconds = {"ttft_p99_ms": trial.ttft, "itl_p99_ms": trial.itl}
    return {name: None if trial.obstacle else round(value * 1e3, 6) for name, value in seconds.items()}


def _vllm_serve(question: Question, trial: Trial) -> str | None:
    """The command for one replica, or None if vLLM has no such policy."""
    deployment, model = question.deployment(trial.candidate), question.model
    if deployment.policy not in VLLM_POLICIES:
        return None
    settings = deployment.settings
    longest = min(settings.max_model_len, settings.cache_tokens)  # vLLM will not start with a context that cannot fit
    options = {
        **_searched(trial.candidate) | {"replicas": None},
        **{name: value for name, value in question.options.items() if name in Settings.__dataclass_fields__},
        "max_model_len": longest if longest != model.context else None,
        "gpu_memory_utilization": question.options.get("gpu_memory_utilization", 0.9),
        "quantization": "fp8" if model.quantized_on_load else None,
        "kv_cache_dtype": "fp8" if model.fp8_cache else None,
        "scheduling_policy": "priority" if deployment.policy == "priority" else None,
    }
    source = str(Path(model.name).parent) if model.name.endswith(".json") else model.name  # vLLM takes its folder
    return shlex.join(["vllm", "serve", source, *flags(options)])
