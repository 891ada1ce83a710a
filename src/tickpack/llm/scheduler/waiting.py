"""The waiting requests, best rank first."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

from tickpack.llm.scheduler.request import Request


class WaitingQueue:
    def __init__(self) -> None:
        self._heap: list[tuple[Any, int]] = []
        self._by_serial: dict[int, Request] = {}

    def __len__(self) -> int:
        return len(self._by_serial)

    def __iter__(self) -> Iterator[Request]:
        return iter(sorted(self._by_serial.values(), key=lambda request: request.rank))

    def head(self) -> Request | None:
        return self._by_serial[self._heap[0][1]] if self._heap else None

    def push(self, request: Request) -> None:
        heappush(self._heap, request.rank)
        self._by_serial[request.rank[1]] = request

    def remove(self, request: Request) -> None:
        del self._by_serial[request.rank[1]]
        while self._heap and self._heap[0][1] not in self._by_serial:  # ranks of aborted requests wait their turn
            heappop(self._heap)
