"""Steps the engine on one thread for requests that arrive on the event loop of another."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from queue import SimpleQueue
from typing import Literal

from tickpack.llm.engine.core import Engine
from tickpack.llm.engine.generation import Delta, Generation
from tickpack.llm.engine.server.metrics import Metrics


class Driver:
    def __init__(self, engine: Engine, max_queue: int) -> None:
        self.engine = engine
        self.metrics = Metrics(engine)
        self.capacity = engine.settings.max_num_seqs + max_queue
        self._orders: SimpleQueue[tuple[Literal["add", "abort", "close"], Sequence[Generation]]] = SimpleQueue()
        self._mailboxes: dict[Generation, asyncio.Queue[Delta]] = {}  # only the event loop touches these

    @property
    def room(self) -> int:
        return self.capacity - len(self._mailboxes)

    def submit(self, generations: Sequence[Generation]) -> AsyncIterator[Delta]:
        """Start the generations now, and return their deltas up to the last one's end."""
        mailbox: asyncio.Queue[Delta] = asyncio.Queue()
        self._mailboxes.update(dict.fromkeys(generations, mailbox))
        self._orders.put(("add", generations))
        return _read(mailbox, len(generations))

    def abort(self, generations: Sequence[Generation]) -> None:
        self._orders.put(("abort", generations))

    def close(self) -> None:
        self._orders.put(("close", ()))

    def run(self, on_event_loop: Callable[..., object]) -> None:
        """Step until closed. Orders take effect between two steps."""
        engine = self.engine
        while True:
            deltas: list[Delta] = []
            while not self._orders.empty() or not (engine.scheduler.requests or deltas):
                if self._orders.empty():
                    engine.warm_up(interrupted=lambda: not self._orders.empty())
                order, generations = self._orders.get()
                if order == "close":
                    return
                for generation in generations:
                    if order == "add":
                        engine.add(generation)
                    else:
                        deltas += engine.abort(generation)
            if engine.scheduler.requests:
                deltas += engine.step()
            self.metrics.record(deltas)
            on_event_loop(self._deliver, deltas)

    def _deliver(self, deltas: list[Delta]) -> None:
        for delta in deltas:
            self._mailboxes[delta.generation].put_nowait(delta)
            if delta.finish_reason:
                del self._mailboxes[delta.generation]


async def _read(mailbox: asyncio.Queue[Delta], unfinished: int) -> AsyncIterator[Delta]:
    while unfinished:
        delta = await mailbox.get()
        unfinished -= delta.finish_reason is not None
        yield delta
