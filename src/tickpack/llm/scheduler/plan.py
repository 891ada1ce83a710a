"""What one step computes."""

from collections.abc import Iterable

from tickpack.llm.scheduler.request import DECODING, Request


class Plan:
    __slots__ = ("_running", "admitted", "budget", "context", "decodes", "longest", "preempted", "prefills", "repeats")

    def __init__(self, running: Iterable[Request], budget: int) -> None:
        self._running = running
        self.budget = budget  # tokens that prefills have not yet taken
        self.decodes = 0  # every decoding request gets one token, or none does
        self.context = 0  # the cached tokens of those requests, in all
        self.longest = 0  # and of the longest of them
        self.prefills: dict[Request, int] = {}
        self.admitted: list[Request] = []
        self.preempted: list[Request] = []
        self.repeats = 1  # the most steps that `update` may commit at once

    def __bool__(self) -> bool:
        return bool(self.decodes or self.prefills)

    def tokens(self) -> dict[Request, int]:
        """Each scheduled request's new tokens, in order of admission. Ask before `update`."""
        return {
            request: self.prefills.get(request, 1)
            for request in self._running
            if request in self.prefills or (self.decodes and request.state is DECODING)
        }

    def chunks(self) -> list[tuple[int, int]]:
        """The new and the cached tokens of each prefill. Ask before `update`."""
        return [(tokens, request.computed) for request, tokens in self.prefills.items()]
