"""A pool that also says which blocks each request holds. An engine needs that; a simulator does not."""

from tickpack.llm.scheduler.pool import Pool, Run
from tickpack.llm.scheduler.request import Request


class NumberedPool(Pool):
    def __init__(self, num_blocks: int, block_size: int, caching: bool) -> None:
        super().__init__(num_blocks, block_size, caching)
        self._blank: list[int] = []  # a stack; these go first, then the unused, then the evicted
        self._unused = range(1, num_blocks)
        self._evicted: list[int] = []
        self._reserved: list[int] = []

    def reserve(self, count: int) -> None:
        super().reserve(count)
        self._reserved += self._take(count)

    def collect(self, request: Request, tokens: int) -> None:
        super().collect(request, tokens)
        if owed := request.held - len(request.blocks):
            request.blocks += self._reserved[:owed]
            del self._reserved[:owed]

    def grow(self, request: Request, tokens: int) -> bool:
        fits = super().grow(request, tokens)
        if count := request.held - len(request.blocks):
            request.blocks += self._take(count)
        return fits

    def claim(self, request: Request, hits: list[Run]) -> None:
        super().claim(request, hits)
        for run in hits:
            request.blocks += run.table[run.start : run.stop]

    def release(self, request: Request, for_good: bool) -> None:
        super().release(request, for_good=False)  # a block that is as good as blank would still change the numbering

    def _free_blank(self, request: Request) -> None:
        super()._free_blank(request)
        self._blank += request.blocks[request.published :]
        request.blocks = []

    def _drop(self, run: Run, position: int) -> None:
        self._evicted += reversed(run.table[position : run.stop])
        super()._drop(run, position)

    def _take(self, count: int) -> list[int]:
        taken = self._blank[: -count - 1 : -1]
        del self._blank[len(self._blank) - len(taken) :]
        if missing := count - len(taken):
            self._evict()
            taken += [*self._unused[:missing], *self._evicted]
            self._unused, self._evicted = self._unused[missing:], []
        return taken
