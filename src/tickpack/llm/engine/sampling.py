"""How a request picks its tokens and when it ends."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from tickpack.common.errors import TickpackError
from tickpack.llm.engine.model.kernels import Floats

GREEDY_BELOW = 1e-5
ERROR_CODES = {  # by pydantic's kind of error
    "extra_forbidden": "unsupported_parameter",
    "unsupported_value": "unsupported_value",
    "missing": "missing_required_parameter",
    "json_invalid": "invalid_json",
}
StopString = Annotated[str, Field(min_length=1, max_length=256)]
Penalty = Annotated[float, Field(ge=-2, le=2)]


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, allow_inf_nan=False)


class Sampling(Strict):
    """OpenAI's fields and defaults, and vLLM's `top_k`, `repetition_penalty` and `ignore_eos`."""

    max_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] = 1.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    top_k: Annotated[int, Field(ge=-1)] = 0
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    stop: Annotated[
        list[StopString],
        Field(max_length=16, fail_fast=True),
        BeforeValidator(lambda stop: [stop] if isinstance(stop, str) else stop),
    ] = []
    ignore_eos: bool = False
    frequency_penalty: Penalty = 0.0
    presence_penalty: Penalty = 0.0
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100)] = 1.0


class FieldError(TickpackError):
    """A request that is wrong in one field. `code` is OpenAI's name for the fault."""

    def __init__(self, field: str | None, problem: str, code: str = "invalid_value") -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.field, self.code = field, code

    @classmethod
    def first_of(cls, error: ValidationError) -> "FieldError":
        first = error.errors(include_input=False)[0]
        kind = first["type"]
        problem = "this field is not supported" if kind == "extra_forbidden" else first["msg"]
        code = "invalid_type" if kind.endswith("_type") else ERROR_CODES.get(kind, "invalid_value")
        return cls(".".join(map(str, first["loc"])) or None, problem.removeprefix("Value error, "), code)


def sample(logits: Floats, sampling: Sampling, random: np.random.Generator, tokens: Sequence[int], prompt: int) -> int:
    """Pick the token after `tokens`, of which the first `prompt` were given. `logits` is overwritten."""
    _penalise(logits, sampling, tokens, prompt)
    best = int(logits.argmax())
    if not np.isfinite(logits[best]):
        raise FloatingPointError("the model's logits are not finite")
    if sampling.temperature < GREEDY_BELOW:
        return best
    weights = np.exp((logits - logits[best]) / sampling.temperature)
    candidates = np.flatnonzero(weights >= _least_weight(weights, sampling))
    totals = weights[candidates].cumsum(dtype=np.float64)
    return int(candidates[totals.searchsorted(random.random() * totals[-1], side="right")])


def _penalise(logits: Floats, sampling: Sampling, tokens: Sequence[int], prompt: int) -> None:
    if (penalty := sampling.repetition_penalty) != 1:
        seen = np.array(tokens)
        logits[seen] *= np.where(logits[seen] > 0, 1 / penalty, penalty)
    if sampling.frequency_penalty or sampling.presence_penalty:
        seen, counts = np.unique(np.array(tokens[prompt:], int), return_counts=True)
        logits[seen] -= counts * sampling.frequency_penalty + sampling.presence_penalty


def _least_weight(weights: Floats, sampling: Sampling) -> Any:
    """The weight of the least likely token that `top_k`, and then `top_p`, leave in."""
    if sampling.top_k <= 0 and sampling.top_p == 1:
        return 0
    ranked = np.sort(weights)[::-1][: sampling.top_k if sampling.top_k > 0 else None]
    totals = ranked.cumsum(dtype=np.float64)
    return ranked[totals.searchsorted(sampling.top_p * totals[-1])]
