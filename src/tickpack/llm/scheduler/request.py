"""A request and its states."""

from __future__ import annotations

from collections.abc import Hashable
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from tickpack.llm.scheduler.prompts import Prompt

if TYPE_CHECKING:
    from tickpack.llm.scheduler.decoders import Decoders
    from tickpack.llm.scheduler.pool import Run

FinishReason = Literal["stop", "length", "aborted", "rejected"]


class State(StrEnum):
    WAITING = "waiting"
    PREFILLING = "prefilling"
    DECODING = "decoding"
    FINISHED = "finished"


WAITING, PREFILLING, DECODING, FINISHED = State
NEXT_STATES: dict[State, tuple[State, ...]] = {
    WAITING: (PREFILLING, FINISHED),
    PREFILLING: (DECODING, WAITING, FINISHED),
    DECODING: (FINISHED, WAITING),
    FINISHED: (),
}


class Request:
    """Made by `Scheduler.add`. Drivers and policies read it; only the scheduler writes to it."""

    __slots__ = (
        "admission", "arrival", "blocks", "cause", "computed", "decoders", "finish_reason", "held", "id", "known",
        "limit", "preemptions", "priority", "prompt", "published", "rank", "runs", "state", "state_blocks",
    )  # fmt: skip

    def __init__(self, request_id: Hashable, prompt: Prompt, limit: int, priority: int, arrival: float) -> None:
        self.id: Any = request_id
        self.prompt = prompt
        self.limit = limit  # it ends when prompt and output reach this many tokens
        self.priority = priority
        self.arrival = arrival
        self.state = WAITING
        self.finish_reason: FinishReason | None = None
        self.cause: str | None = None
        self.preemptions = 0
        self.rank: tuple[Any, int] = (0, 0)  # the policy's rank, then the order of arrival
        self.admission = 0
        # While the request decodes, these two counts are relative to `decoders.steps`.
        self.computed = 0
        self.known = prompt.length
        self.decoders: Decoders | None = None
        self.held = 0  # blocks
        self.state_blocks = 0  # held besides while it runs, for sliding windows and recurrent states
        self.blocks: list[int] = []  # their numbers, if the scheduler keeps page tables
        self.runs: list[Run] = []
        self.published = 0  # how many of them are in the prefix cache

    @property
    def num_computed_tokens(self) -> int:
        """Tokens whose keys and values are in the cache, not counting the plan in hand."""
        return self.computed if self.decoders is None else self.computed + self.decoders.steps

    @property
    def num_tokens(self) -> int:
        """The prompt and the output so far."""
        return self.known if self.decoders is None else self.known + self.decoders.steps

    @property
    def num_output_tokens(self) -> int:
        return self.num_tokens - self.prompt.length

    def move(self, state: State) -> None:
        if state not in NEXT_STATES[self.state]:
            raise RuntimeError(f"request {self.id!r} cannot go from {self.state} to {state}")
        self.state = state

    def __repr__(self) -> str:
        return f"<Request {self.id!r} {self.state} {self.num_computed_tokens}/{self.num_tokens}>"
