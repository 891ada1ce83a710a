"""Scenarios: made-up requests that arrive by step, played through the scheduler and written down step by step."""

import gzip
import io
import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, Field, create_model, model_validator

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_bytes
from tickpack.llm.scheduler import Prompt, Request, Scheduler, Settings, TokenPrompt
from tickpack.llm.scheduler.loading import NAMES, load_policy
from tickpack.llm.scheduler.settings import MAX_TOKENS
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.validation import validate

MAX_BYTES = 64 * MEGABYTE
MAX_STEPS = 100_000
MAX_ENTRIES = 20_000_000  # request names and block ids in one scenario's steps
SLO_LIMITS = Limits(ttft=20, itl=1.5)  # in steps: one costs 1, and 1 more for a whole budget of tokens
ANSWERS = ("description", "vllm_version", "usable_blocks", "outcome", "summary", "steps")
Count = Annotated[int, Field(ge=0, le=MAX_TOKENS)]
StepNumber = Annotated[int, Field(ge=0, lt=MAX_STEPS)]


def _lengths(*words: str) -> list[str]:
    return [word + ending for word in words for ending in ("_len", "_length", "_tokens", "")]


class Fields(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {re.sub("[ -]", "_", key.strip().lower()): item for key, item in value.items() if key not in ANSWERS}


class Arrival(Fields):
    id: str | None = None
    prompt_token_ids: list[Annotated[int, Field(ge=0, lt=1 << 63)]] | None = None
    prompt_len: Count | None = Field(None, validation_alias=AliasChoices(*_lengths("prompt", "input")))
    max_tokens: Count = Field(validation_alias=AliasChoices("max_tokens", *_lengths("output")))
    arrival_step: StepNumber = 0
    abort_step: StepNumber | None = None
    priority: Annotated[int, Field(ge=-MAX_TOKENS, le=MAX_TOKENS)] = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.prompt_token_ids is None) == (self.prompt_len is None):
            raise ValueError("give either prompt_len or prompt_token_ids")
        if self.abort_step is not None and self.abort_step < self.arrival_step:
            raise ValueError("abort_step is before arrival_step")
        return self

    def prompt(self) -> Prompt:
        return Prompt(self.prompt_len or 0) if self.prompt_token_ids is None else TokenPrompt(self.prompt_token_ids)


_SETTINGS: dict[str, Any] = {field.name: (field.type, field.default) for field in fields(Settings)}
Config: Any = create_model("Config", __base__=Fields, policy=(str, "fcfs"), **_SETTINGS)


class Scenario(Fields):
    name: str = ""
    config: Config = Field(default_factory=Config)
    requests: list[Arrival]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for index, request in enumerate(self.requests):
            request.id = f"R{index}" if request.id is None else request.id
        for name, count in Counter(request.id for request in self.requests).most_common(1):
            if count > 1:
                raise ValueError(f"there are {count} requests with the id {name!r}")
        self.config.policy = self.config.policy.strip().lower()
        if self.config.policy not in NAMES:  # a data file must not be able to run code
            raise ValueError(f"the policy must be one of {', '.join(NAMES)}; give your own with --policy")
        return self


def read_scenarios(path: str | Path) -> list[Scenario]:
    """One JSON scenario, or JSON Lines of many, gzipped or not."""
    content = read_bytes(path, MAX_BYTES)
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES // MEGABYTE} MB")
        values = list(_json_values(content.decode(json.detect_encoding(content))))
    except (ValueError, RecursionError, OSError, EOFError, zlib.error) as error:
        raise TickpackError(f"cannot read {path} as JSON: {error}") from None
    if not values:
        raise TickpackError(f"{path} holds no scenario")
    return [validate(Scenario, value, f"{path}, scenario {number}") for number, value in enumerate(values, 1)]


def _json_values(text: str) -> Iterator[Any]:
    position, printing = 0, re.compile(r"\S")
    while start := printing.search(text, position):
        value, position = json.JSONDecoder().raw_decode(text, start.start())
        yield value


def play(scenario: Scenario, policy: str | None = None) -> dict[str, Any]:
    """The scenario's `steps` and `summary`, in the format of the recordings of vLLM."""
    settings = Settings(**scenario.config.model_dump(exclude={"policy"}))
    policy = policy or scenario.config.policy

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
