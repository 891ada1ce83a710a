"""Playing a scenario through the scheduler."""

from collections import defaultdict
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.llm.scenario.reading import MAX_STEPS, Scenario
from tickpack.llm.scheduler import Request, Scheduler, TokenPrompt
from tickpack.llm.scheduler.loading import load_policy
from tickpack.llm.scheduler.slo import Limits

MAX_ENTRIES = 20_000_000  # request names and block ids in one scenario's steps
SLO_LIMITS = Limits(ttft=20, itl=1.5)  # in steps: one costs 1, and 1 more for a whole budget of tokens


def play(scenario: Scenario, policy: str | None = None) -> dict[str, Any]:
    """The scenario's `steps` and `summary`, in the format of the recordings of vLLM."""
    settings, policy = scenario.settings(), policy or scenario.config.policy

    def cost(decodes: int, context: int, longest: int, prefills: Any) -> float:
        return float(1 + (decodes + sum(new for new, _ in prefills)) / settings.max_num_batched_tokens)

    scheduler = Scheduler(settings, load_policy(policy, cost, SLO_LIMITS))
    arriving, aborting = defaultdict(list), defaultdict(list)
    for arrival in scenario.requests:
        arriving[arrival.arrival_step].append(arrival)
        aborting[arrival.abort_step].append(arrival.id)
    places = {arrival.id: place for place, arrival in enumerate(scenario.requests)}
    requests: dict[Any, Request] = {}
    steps: list[dict[str, Any]] = []
    entries = 0
    while arriving or scheduler.requests:
        number = len(steps)
        added = [scheduler.add(a.id, a.prompt(), a.max_tokens, a.priority, number) for a in arriving.pop(number, [])]
        requests |= {request.id: request for request in added}
        rejected = {request.id: request.finish_reason for request in added if request.finish_reason}
        aborted = [name for name in aborting.pop(number, []) if scheduler.abort(name)]
        step = _run_step(scheduler, places)
        steps.append({"step": number, "aborted": aborted} | step | {"finished": rejected | step["finished"]})
        entries += len(scheduler.requests) + sum(map(len, step["block_ids"].values()))
        if len(steps) > MAX_STEPS or entries > MAX_ENTRIES:
            raise TickpackError(
                f"the scenario passes the limit of {MAX_STEPS:,} steps or {MAX_ENTRIES:,} entries; use `llm simulate`"
            )
    return {
        "name": scenario.name,
        "config": scenario.config.model_dump() | {"policy": policy},
        "usable_blocks": settings.num_blocks - 1,
        "outcome": "drained",
        "summary": {name: _ending(requests[name]) for name in places},
        "steps": steps,
    }


def _run_step(scheduler: Scheduler, places: dict[Any, int]) -> dict[str, Any]:
    plan = scheduler.schedule()
    tokens = plan.tokens()
    emitting = [
        request for request, count in tokens.items() if request.num_computed_tokens + count == request.num_tokens
    ]
    step = {
        "scheduled": {request.id: count for request, count in tokens.items()},
        "admitted_cached_tokens": {request.id: request.num_computed_tokens for request in plan.admitted},
        "preempted": [request.id for request in plan.preempted],
        "emitted": [request.id for request in emitting],
        "free_blocks_after_schedule": scheduler.pool.free,
        "block_ids": {request.id: list(scheduler.block_ids(request)) for request in tokens},
    }
    for request in emitting:
        if isinstance(request.prompt, TokenPrompt):
            request.prompt.token_ids.append(900_000 + 1000 * places[request.id] + request.num_output_tokens)
    return step | {
        "finished": {request.id: request.finish_reason for request in scheduler.update(plan)},
        "free_blocks_after_update": scheduler.pool.free,
        "running": [request.id for request in scheduler.running],
        "waiting": [request.id for request in scheduler.waiting],
    }


def _ending(request: Request) -> dict[str, Any]:
    finish = "abort" if request.finish_reason == "aborted" else request.finish_reason  # vLLM's word
    ending = {"output_tokens": request.num_output_tokens, "preemptions": request.preemptions, "finish": finish}
    return ending | {"cause": request.cause} if request.cause else ending
