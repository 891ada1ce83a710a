"""Speculative decoding, around a scheduler that knows nothing of it.

A step verifies K drafted tokens for each request. The scheduler commits it as one token each, and then the accepted
drafts as further steps that take no time and admit no prefill. All requests accept the mean number of drafts.
"""

from collections.abc import Collection, Sequence
from math import ceil
from typing import Any

from tickpack.llm.scheduler import Plan, Policy, Request, Scheduler
from tickpack.llm.timing.step_model import TOKENS, Curve, StepModel

DRAFTER_SHARE = 1 / 32  # of the model's layers: an EAGLE or MTP head is one of them


def tokens_per_step(drafts: int, acceptance_rate: float) -> float:
    """A draft counts only if those before it were accepted, and the model adds a token of its own."""
    return sum(acceptance_rate**accepted for accepted in range(drafts + 1))


class SpeculativeTimes:
    """The times of steps that verify and draft, with the methods of `StepModel`."""

    def __init__(self, model: StepModel, drafts: int, acceptance_rate: float) -> None:
        self._model, self._drafts, self._gain = model, drafts, tokens_per_step(drafts, acceptance_rate)
        self._layers, self._logits = (Curve(TOKENS, model.tables[name]) for name in ("tokens", "sequences"))

    def seconds(self, decodes: int, context: int, longest: int, prefills: Sequence[tuple[int, int]]) -> float:
        """The drafts share their request's reading of the KV cache, but add rows to every matrix product."""
        layers, logits, drafted = self._layers, self._logits, self._drafts * decodes
        tokens, sequences = decodes + sum(new for new, _ in prefills), decodes + len(prefills)
        verifying = self._model.seconds(decodes, context, longest, prefills)
        verifying += layers[tokens + drafted] - layers[tokens] + logits[sequences + drafted] - logits[sequences]
        # The drafter first reads all of the step's tokens, and then decodes the other drafts one by one.
        decoding = self._model.seconds(decodes, context, longest, ()) if decodes else 0.0
        drafting = DRAFTER_SHARE * (verifying + (self._drafts - 1) * decoding) + self._drafts * logits[sequences]
        return verifying + drafting

    def decode_series(self, decodes: int, context: int, longest: int) -> tuple[float, float, int]:
        _, slope, tokens = self._model.decode_series(decodes, context, longest)
        slope *= self._gain * (1 + self._drafts * DRAFTER_SHARE)
        return self.seconds(decodes, context, longest, ()), slope, ceil(tokens / self._gain)


class Speculation(Policy):
    """Another policy, whose prefills leave room in the budget for drafts. It also counts the accepted ones."""

    def __init__(self, policy: Policy, drafts: int, acceptance_rate: float) -> None:
        self.accepting = False  # whether the scheduler is being told of accepted drafts
        self.prefill_first, self.overtaking = policy.prefill_first, policy.overtaking
        self._policy, self._drafts, self._gain = policy, drafts, tokens_per_step(drafts, acceptance_rate)
        self._credit = 0.5  # the fraction of a token that earlier steps left over

    def steps_for(self, tokens: int) -> int:
        return ceil((tokens - self._credit) / self._gain)

    def accepted(self, steps: int) -> int:
        """The drafts that each request keeps from these steps."""
        whole, self._credit = divmod(self._credit + steps * (self._gain - 1), 1)
        return int(whole)

    def chunk(self, request: Request, cached: int, tokens: int, plan: Plan) -> int:
        room = 0 if self.accepting else plan.budget - plan.decodes * (1 + self._drafts)
        return self._policy.chunk(request, cached, min(tokens, room), plan) if room > 0 else 0

    def may_admit(self, scheduler: Scheduler) -> bool:
        return not self.accepting and self._policy.may_admit(scheduler)

    def make_room(self, request: Request, running: Collection[Request]) -> Request | None:
        return None if self.accepting else self._policy.make_room(request, running)

    def rank(self, request: Request) -> Any:
        return self._policy.rank(request)

    def victim(self, running: Collection[Request]) -> Request:
        return self._policy.victim(running)
