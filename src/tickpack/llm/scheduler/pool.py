"""The paged KV cache, counted: free blocks, and a reference-counted prefix cache that moves whole runs of them."""

from collections.abc import Hashable

from tickpack.llm.scheduler.request import Request


class Run:
    """Cached blocks that hold positions `start` to `stop` under one key, and have the same holders."""

    __slots__ = ("holders", "key", "newer", "older", "start", "stop", "table")
    newer: "Run"  # while nobody holds it, its neighbours in the eviction queue
    older: "Run"

    def __init__(self, key: Hashable, start: int, stop: int, table: list[int], holders: set[Request]) -> None:
        self.key = key
        self.start = start
        self.stop = stop
        self.table = table  # a page table that has these blocks, if the pool numbers them
        self.holders = holders

    def queue_before(self, newer: "Run") -> None:
        self.newer, self.older = newer, newer.older
        self.older.newer = newer.older = self

    def unqueue(self) -> None:
        self.older.newer, self.newer.older = self.newer, self.older


class Pool:
    """Blank blocks are used up before any cached one. Those taken beyond that are evicted when it first matters."""

    def __init__(self, num_blocks: int, block_size: int, caching: bool) -> None:
        self.free = num_blocks - 1
        self._block_size = block_size
        self._caching = caching
        self._copies: dict[Hashable, list[Run]] = {}  # oldest first
        self._queued = 0  # blocks in the eviction queue
        self._queue = Run(None, 0, 0, [], set())  # closes the ring: `newer` is the next victim
        self._queue.newer = self._queue.older = self._queue

    def reserve(self, count: int) -> None:
        """Take blocks without numbering them. Decoding requests collect their own when they are asked for."""
        self.free -= count

    def collect(self, request: Request, tokens: int) -> None:
        if (blocks := -(-tokens // self._block_size)) > request.held:
            request.held = blocks

    def grow(self, request: Request, tokens: int) -> bool:
        """Give the request room for this many tokens in all, if enough blocks are free."""
        count = -(-tokens // self._block_size) - request.held
        if count > self.free:
            return False
        if count > 0:
            self.free -= count
            request.held += count
        return True

    def lookup(self, request: Request) -> tuple[list[Run], int, int]:
        """The runs of the longest cached prefix, its length in blocks, and how many of those count as free."""
        hits: list[Run] = []
        if not (request.prompt.shared_tokens or request.preemptions):
            return hits, 0, 0
        self._evict()
        position = idle = 0
        limit = (request.known - 1) // self._block_size  # one token must be left, to give logits
        while position < limit:
            key, stop = request.prompt.span(position, self._block_size)
            for run in self._copies.get(request if key is None else key, ()):
                if run.start > position:
                    stop = min(stop, run.start)  # from there on, this older copy is the one to use
                elif position < run.stop:
                    break
            else:
                break
            if run.start < position:
                run = self._split(run, position)
            if (stop := min(stop, limit)) < run.stop:
                self._split(run, stop)
            hits.append(run)
            idle += 0 if run.holders else run.stop - position
            position = run.stop
        return hits, position, idle

    def claim(self, request: Request, hits: list[Run]) -> None:
        for run in hits:
            if not run.holders:
                run.unqueue()
                self.free -= run.stop - run.start
                self._queued -= run.stop - run.start
            run.holders.add(request)
        request.runs = hits
        request.held = request.published = hits[-1].stop

    def publish(self, request: Request, tokens: int) -> None:
        """Enter the whole blocks among the request's first `tokens` in the prefix cache."""
        start, end = request.published, tokens // self._block_size
        while start < end and self._caching:
            key, stop = request.prompt.span(start, self._block_size)
            key, stop = request if key is None else key, stop if stop < end else end
            copies = self._copies.setdefault(key, [])
            if copies and (last := copies[-1]).stop == start and last.holders == {request}:
                last.stop, last.table = stop, request.blocks
            else:
                copies.append(run := Run(key, start, stop, request.blocks, {request}))
                request.runs.append(run)
            request.published = start = stop

    def release(self, request: Request, for_good: bool) -> None:
        """Free tail first, so that a prefix outlives what follows it."""
        self._evict()
        # Private blocks are published only now, when they could first be hit. Those that never can be are as good as
        # blank, unless they must queue behind some that can.
        if self._copies or not for_good or request.prompt.ends:
            self.publish(request, request.computed)
            if for_good:
                self._copies.pop(request, None)
        self._free_blank(request)
        self.free += request.state_blocks
        if request.state_blocks and request.runs:  # vLLM keeps a cached prefix's last windows and states with it
            Run(None, 0, request.state_blocks, [], set()).queue_before(self._queue)
            self._queued += request.state_blocks
        for run in reversed(request.runs):
            run.holders.remove(request)
            if not run.holders:
                run.queue_before(self._queue)
                self.free += run.stop - run.start
                self._queued += run.stop - run.start
        request.held, request.runs, request.published = 0, [], 0

    def _free_blank(self, request: Request) -> None:
        self.free += request.held - request.published

    def _evict(self) -> None:
        while (excess := self._queued - self.free) > 0:
            run = self._queue.newer
            self._drop(run, run.stop - excess if run.stop - excess > run.start else run.start)

    def _drop(self, run: Run, position: int) -> None:
        """Evict the run's blocks from a position on."""
        self._queued -= run.stop - position
        run.stop = position
        if position == run.start:
            run.unqueue()
            if copies := self._copies.get(run.key):
                copies.remove(run)
                if not copies:
                    del self._copies[run.key]

    def _split(self, run: Run, position: int) -> Run:
        """Cut the run at a position and return its tail, which keeps the run's age and holders."""
        tail = Run(run.key, position, run.stop, run.table, set(run.holders))
        run.stop = position
        for runs in (self._copies[run.key], *(holder.runs for holder in run.holders)):
            runs.insert(runs.index(run) + 1, tail)
        if not run.holders:
            tail.queue_before(run)
        return tail
