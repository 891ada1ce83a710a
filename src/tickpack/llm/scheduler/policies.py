"""Policies decide order and size; the scheduler keeps every limit whatever they answer."""

from __future__ import annotations

from collections.abc import Collection
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from tickpack.llm.scheduler.plan import Plan
from tickpack.llm.scheduler.request import Request

if TYPE_CHECKING:
    from tickpack.llm.scheduler.core import Scheduler

BY_RANK = attrgetter("rank")


class Policy:
    """First come, first served, as in vLLM. Subclass it and override what should differ."""

    prefill_first = False  # decoding pauses in any step that has a prefill
    overtaking = False  # a waiting request goes before the unfinished prefills that it outranks

    def rank(self, request: Request) -> Any:
        """Lower goes first, and ties go by arrival. Asked once, when the request is added."""
        return 0

    def may_admit(self, scheduler: Scheduler) -> bool:
        """Whether the head of the queue may start. After a no, steps may repeat until something else changes."""
        return True

    def chunk(self, request: Request, cached: int, tokens: int, plan: Plan) -> int:
        """How many of the `tokens` on offer to prefill now, after the request's `cached` ones."""
        return tokens

    def victim(self, running: Collection[Request]) -> Request:
        """Whom to preempt when blocks run out."""
        return max(running, key=BY_RANK)

    def make_room(self, request: Request, running: Collection[Request]) -> Request | None:
        """Whom to preempt, if anyone, when `request` heads the queue and `max_num_seqs` are running."""
        return None


class Priority(Policy):
    """vLLM's `priority`: a lower number is admitted sooner and preempted later."""

    def rank(self, request: Request) -> int:
        return request.priority


class PrefillFirst(Policy):
    """A baseline: the soonest first tokens, at the price of stalled streams."""

    prefill_first = True


class StaticBatch(PrefillFirst):
    """A baseline: once a batch starts to decode, nothing joins it until all of it has ended."""

    _opened_at = 0

    def may_admit(self, scheduler: Scheduler) -> bool:
        if not scheduler.running:
            self._opened_at = scheduler.decoders.steps
        return self._opened_at == scheduler.decoders.steps
