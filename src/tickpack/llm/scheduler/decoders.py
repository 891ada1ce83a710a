"""The decoding requests, which advance together: a step moves one counter, however many they are."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable

from tickpack.llm.scheduler.request import Request


class Decoders:
    def __init__(self, block_size: int) -> None:
        self.steps = 0
        self.count = 0
        self.sharing = 0  # members whose output other requests may find in the prefix cache
        self._block_size = block_size
        self._computed_sum = 0
        self._computed: list[int] = []
        self._endings: list[tuple[int, int, Request]] = []
        # A member needs a new block whenever `steps` equals its phase, modulo the block size.
        self._phases: dict[int, dict[Request, None]] = defaultdict(dict)
        self._phase_sizes = [0] * block_size

    def join(self, request: Request) -> None:
        request.decoders = self
        request.computed -= self.steps
        request.known -= self.steps
        phase = -request.computed % self._block_size
        self._phases[phase][request] = None
        self._phase_sizes[phase] += 1
        insort(self._computed, request.computed)
        insort(self._endings, (request.limit - request.known, request.admission, request))
        self._computed_sum += request.computed
        self.count += 1
        self.sharing += request.prompt.shared_tokens > request.prompt.length

    def leave(self, request: Request) -> None:
        self.sharing -= request.prompt.shared_tokens > request.prompt.length
        self.count -= 1
        self._computed_sum -= request.computed
        del self._endings[bisect_left(self._endings, (request.limit - request.known, request.admission))]
        del self._computed[bisect_left(self._computed, request.computed)]
        phase = -request.computed % self._block_size
        self._phase_sizes[phase] -= 1
        del self._phases[phase][request]
        request.known += self.steps
        request.computed += self.steps
        request.decoders = None

    def load(self) -> tuple[int, int, int]:
        """How many members there are, their cached tokens in all, and those of the longest."""
        count = self.count
        return (count, self._computed_sum + count * self.steps, self._computed[-1] + self.steps) if count else (0, 0, 0)

    def at_block_start(self, ahead: int = 0) -> dict[Request, None]:
        """The members whose token opens a new block, `ahead` steps after the next one."""
        return self._phases[(self.steps + ahead) % self._block_size]

    def blocks_for_repeats(self, repeats: int) -> int:
        """The new blocks needed by this many steps after the next one."""
        rounds, rest = divmod(repeats, self._block_size)
        first = (self.steps + 1) % self._block_size
        wrapped = first + rest - self._block_size
        blocks = rounds * self.count + sum(self._phase_sizes[first : first + rest])
        return blocks + sum(self._phase_sizes[:wrapped]) if wrapped > 0 else blocks

    def steady_steps(self, free_blocks: int) -> int:
        """Steps that can pass, the next included, before a member reaches its limit or blocks may run out."""
        steps = 1 + free_blocks // self.count * self._block_size
        if steps == 1:
            while (free_blocks := free_blocks - self._phase_sizes[(self.steps + steps) % self._block_size]) >= 0:
                steps += 1
        left = self._endings[0][0] - self.steps
        return left if left < steps else steps

    def advance(self, steps: int) -> Iterable[Request]:
        """Commit steps, and return the members that reached their limit."""
        self.steps += steps
        if self._endings[0][0] > self.steps:
            return ()
        return [request for _, _, request in self._endings[: bisect_left(self._endings, (self.steps + 1,))]]
