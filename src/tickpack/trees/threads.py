"""Shares short work among threads, so that they run side by side from the first moment."""

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def threaded_map(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    """Like `map`. The caller is one of the threads: rather than wait, it takes the next item that no helper has."""
    if min(threads, len(items)) <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads - 1, initializer=partial(_keep_to, _shares_of_other_cores(threads - 1)))
    try:
        futures = {index: pool.submit(function, items[index]) for index in range(1, len(items))}
        unclaimed, done = deque(futures), {0: function(items[0])}
        for index in range(len(items)):
            while index not in done and not futures[index].done() and unclaimed:
                if (other := unclaimed.popleft()) in futures and futures[other].cancel():
                    done[other] = function(items[other])
            yield done.pop(index) if index in done else futures.pop(index).result()
    finally:
        pool.shutdown(cancel_futures=True)


def _shares_of_other_cores(count: int) -> list[list[int]]:
    """Linux may start a thread on its parent's core, and take longer to move it than a small fit lasts."""
    if sys.platform != "linux":
        return []
    others = sorted(os.sched_getaffinity(0) - {_c_library().sched_getcpu()})
    return [others[first::count] for first in range(count)] if len(others) >= count else []


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.PyDLL(None)


def _keep_to(shares: list[list[int]]) -> None:
    if shares:
        with suppress(OSError):  # a sandbox may forbid it
            os.sched_setaffinity(0, shares.pop())
