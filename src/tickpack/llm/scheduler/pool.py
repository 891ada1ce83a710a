"""The paged KV cache: free blocks, and a reference-counted prefix cache that moves whole runs of them."""

from collections.abc import Hashable

from tickpack.llm.scheduler.request import Request


class Run:
    """Cached blocks that hold consecutive positions under one key, and have the same holders."""

    __slots__ = ("blocks", "holders", "key", "newer", "older", "start")
    newer: "Run"  # while nobody holds it, its neighbours in the eviction queue
    older: "Run"

    def __init__(self, key: Hashable, start: int, blocks: list[int], holders: set[Request]) -> None:
        self.key = key
        self.start = start
        self.blocks = blocks
        self.holders = holders

    def queue_before(self, newer: "Run") -> None:
        self.newer, self.older = newer, newer.older
        self.older.newer = newer.older = self

    def unqueue(self) -> None:
        self.older.newer, self.newer.older = self.newer, self.older


class Pool:
    def __init__(self, num_blocks: int, block_size: int, caching: bool) -> None:
        self.free = num_blocks - 1
        self._block_size = block_size
        self._caching = caching
        self._blank: list[int] = []  # a stack; these go first, then the unused, and only then is any block evicted
        self._unused = range(1, num_blocks)
        self._reserved: list[int] = []
        self._copies: dict[Hashable, list[Run]] = {}  # oldest first
        self._queue = Run(None, 0, [], set())  # closes the ring: `newer` is the next victim
        self._queue.newer = self._queue.older = self._queue

    def reserve(self, count: int) -> None:
        """Take blocks for the decoding requests as a group. Each collects its own when they are asked for."""
        self._reserved += self._take(count)

    def collect(self, request: Request, tokens: int) -> None:
        owed = -(-tokens // self._block_size) - len(request.blocks)
        if owed > 0:
            request.blocks += self._reserved[:owed]
            del self._reserved[:owed]

    def grow(self, request: Request, tokens: int) -> bool:
        """Give the request room for this many tokens in all, if enough blocks are free."""
        count = -(-tokens // self._block_size) - len(request.blocks)
        if count > self.free:
            return False
        if count > 0:
            request.blocks += self._take(count)
        return True

    def lookup(self, request: Request) -> tuple[list[Run], int, int]:
        """The runs of the longest cached prefix, its length in blocks, and how many of those count as free."""
        hits: list[Run] = []
        position = idle = 0
        limit = (request.known - 1) // self._block_size  # one token must be left, to give logits
        while position < limit:
            key, stop = request.prompt.span(position, self._block_size)
            for run in self._copies.get(request if key is None else key, ()):
                if run.start > position:
                    stop = min(stop, run.start)  # from there on, this older copy is the one to use
                elif position < run.start + len(run.blocks):
                    break
            else:
                break
            if run.start < position:
                run = self._split(run, position)
            if (stop := min(stop, limit)) < position + len(run.blocks):
                self._split(run, stop)
            hits.append(run)
            position += len(run.blocks)
            idle += 0 if run.holders else len(run.blocks)
        return hits, position, idle

    def claim(self, request: Request, hits: list[Run]) -> None:
        for run in hits:
            if not run.holders:
                run.unqueue()
                self.free -= len(run.blocks)
            run.holders.add(request)
            request.blocks += run.blocks
        request.runs = hits
        request.published = len(request.blocks)

    def publish(self, request: Request, tokens: int) -> None:
        """Enter the whole blocks among the request's first `tokens` in the prefix cache."""
        start, end = request.published, tokens // self._block_size
        while start < end and self._caching:
            key, stop = request.prompt.span(start, self._block_size)
            key, stop = request if key is None else key, stop if stop < end else end
            copies = self._copies.setdefault(key, [])
            if copies and (last := copies[-1]).start + len(last.blocks) == start and last.holders == {request}:
                last.blocks += request.blocks[start:stop]
            else:
                copies.append(Run(key, start, request.blocks[start:stop], {request}))
                request.runs.append(copies[-1])
            request.published = start = stop

    def release(self, request: Request) -> None:
        """Free tail first, so that a prefix outlives what follows it."""
        self.publish(request, request.computed)  # private blocks wait until now, when they could first be hit
        blank = request.blocks[request.published :]
        self._blank += blank
        self.free += len(blank)
        for run in reversed(request.runs):
            run.holders.remove(request)
            if not run.holders:
                run.queue_before(self._queue)
                self.free += len(run.blocks)
        request.blocks, request.runs, request.published = [], [], 0

    def _take(self, count: int) -> list[int]:
        self.free -= count
        taken = self._blank[: -count - 1 : -1]
        del self._blank[-count:]
        if self._unused and (missing := count - len(taken)):
            taken += self._unused[:missing]
            self._unused = self._unused[missing:]
        while missing := count - len(taken):
            run = self._queue.newer
            taken += run.blocks[: -missing - 1 : -1]
            del run.blocks[-missing:]
            if not run.blocks:
                run.unqueue()
                copies = self._copies[run.key]
                copies.remove(run)
                if not copies:
                    del self._copies[run.key]
        return taken

    def _split(self, run: Run, position: int) -> Run:
        """Cut the run at a position and return its tail, which keeps the run's age and holders."""
        tail = Run(run.key, position, run.blocks[position - run.start :], set(run.holders))
        del run.blocks[position - run.start :]
        for runs in (self._copies[run.key], *(holder.runs for holder in run.holders)):
            runs.insert(runs.index(run) + 1, tail)
        if not run.holders:
            tail.queue_before(run)
        return tail
