"""A plan's answer as plain data, with the commands that reproduce and deploy it."""

from collections.abc import Mapping
from typing import Any

from tickpack.llm.plan.question import Candidate, Question
from tickpack.llm.plan.search import Answer
from tickpack.llm.plan.trial import Trial
from tickpack.llm.plan.vllm import KV_ROLES, flags, vllm_serve
from tickpack.llm.sim.result import SPLIT_CAVEAT
from tickpack.llm.timing.gpus import Gpu

SEARCHED = [name for name in Candidate._fields if name != "gpu"]


def summarise(
    question: Question,
    answer: Answer,
    given: Mapping[str, Any] | None = None,
    gpu_flags: Mapping[Gpu, str] | None = None,
) -> dict[str, Any]:
    """What `llm plan --json` prints. `given` and `gpu_flags` hold what else `simulate` needs to reproduce a trial."""
    limits, closest, given = question.limits, answer.closest, dict(given or {})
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
        chosen = _searched(candidate) | given | {"gpu": (gpu_flags or {}).get(candidate.gpu)}
        if not trial.obstacle and (context := question.deployment(candidate).settings.max_model_len) < question.context:
            chosen["max_model_len"] = context
        return {
            "gpu": candidate.gpu.name,
            "gpus": candidate.gpus,
            "cost": question.cost(candidate),
            **{name: getattr(candidate, name) for name in SEARCHED},
            **_latencies(trial),
            "arguments": flags(chosen),
        }

    def command(trial: Trial, role: str | None = None) -> str | None:
        line, notes = vllm_serve(question, trial.candidate, given.get("kv_cache_dtype"), role)
        summary["notes"] += [note for note in notes if note not in summary["notes"]]
        return line

    summary["split"] = None
    if split := answer.split:
        summary["split"] = describe(split) | {"vllm_serve": {role: command(split, role) for role in KV_ROLES}}
        summary["notes"].append(SPLIT_CAVEAT)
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
        "vllm_serve": command(closest),
    }
    return summary | {"best": best, "runners_up": [describe(trial) for trial in answer.runners_up]}


def _searched(candidate: Candidate) -> dict[str, Any]:
    """The options that the search chose, less those that it left at their defaults."""
    chosen = {name: getattr(candidate, name) for name in SEARCHED}
    return {name: value for name, value in chosen.items() if value != Candidate._field_defaults.get(name)}


def _latencies(trial: Trial) -> dict[str, float | None]:
    seconds = {"ttft_p99_ms": trial.ttft, "itl_p99_ms": trial.itl}
    return {name: None if trial.obstacle else round(value * 1e3, 6) for name, value in seconds.items()}
