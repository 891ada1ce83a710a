"""Threads that run side by side from their first moment."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress


def thread_pool(size: int) -> ThreadPoolExecutor:
    """Each thread keeps to its own share of the cores that the caller may use, if there are enough.

    Linux may start a thread on its parent's core, and take longer to move it than a small fit or prediction lasts.
    """
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    shares = [cores[first::size] for first in range(size)]

    def keep_to_share() -> None:
        with suppress(OSError):  # a sandbox may forbid it
            os.sched_setaffinity(0, shares.pop())

    return ThreadPoolExecutor(size, initializer=keep_to_share if len(cores) >= size else None)
