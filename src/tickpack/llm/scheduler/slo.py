"""The `slo` policy: prefills sized by their predicted time, and a queue in order of deadline."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler.plan import Plan
from tickpack.llm.scheduler.policies import Policy
from tickpack.llm.scheduler.request import PREFILLING, Request

StepSeconds = Callable[[int, int, int, Sequence[tuple[int, int]]], float]  # as `StepModel.seconds`
SMALLEST_CHUNK = 16
TILES = (SMALLEST_CHUNK, 64, 256, 1024)  # a matrix kernel is at its best when the step's tokens fill whole tiles
PATIENCE = 2.0  # seconds that a deadline moves for each second of the request's own prefill
SAFE_SHARE = 0.8  # a request is on time if its first token is expected within this share of the limit
LATE_EXTENSION = 15  # a late request's deadline moves by this many limits
MOST_TRACKED = 1024


@dataclass(frozen=True)
class Limits:
    """Seconds to the first token, and between tokens."""

    ttft: float = 2.0
    itl: float = 0.1

    def __post_init__(self) -> None:
        if not (0 < self.ttft < 1e9 and 0 < self.itl < 1e9):
            raise TickpackError("latency limits must be positive")


class Slo(Policy):
    """Nobody starves: a deadline is fixed on arrival, so only so many later requests can have an earlier one."""

    overtaking = True

    def __init__(self, step_seconds: StepSeconds, limits: Limits) -> None:
        self._seconds = step_seconds
        self._ttft = limits.ttft
        self._gap = limits.itl * 0.9999  # under the limit, whatever the rounding
        self._on_time: list[tuple[Request, float]] = []  # with the seconds that each one's prefill would take alone
        self._stretch = 1.0  # how much longer prefills take for sharing their steps with decodes

    def rank(self, request: Request) -> float:
        prefill = self._seconds(0, 0, 0, [(request.prompt.length, 0)])
        deadline = request.arrival + self._ttft * (1 + request.priority) + PATIENCE * prefill
        ahead, unanswered = 0.0, []
        for entry in self._on_time[-MOST_TRACKED:]:
            other, seconds = entry
            if not (other.decoders or other.finish_reason) and other.known == other.prompt.length:
                unanswered.append(entry)
                if other.priority <= request.priority:
                    ahead += seconds * (1 - other.computed / other.known) if other.computed else seconds
        self._on_time = unanswered
        if (ahead + prefill) * self._stretch > SAFE_SHARE * self._ttft:
            return deadline + LATE_EXTENSION * self._ttft  # late anyway, so it need not make others late too
        self._on_time.append((request, prefill))
        return deadline

    def chunk(self, request: Request, cached: int, tokens: int, plan: Plan) -> int:
        if not plan.decodes:
            return tokens  # there is no stream to stall
        chunks = plan.chunks()
        planned = sum(new for new, _ in chunks)

        def seconds(size: int) -> float:
            prefills = [*chunks, (size, cached)] if size else chunks
            return self._seconds(plan.decodes, plan.context, plan.longest, prefills)

        if seconds(tokens) <= self._gap:
            return tokens
        others = plan.decodes + planned
        options = range(SMALLEST_CHUNK - others % SMALLEST_CHUNK, tokens, SMALLEST_CHUNK)
        fitting = bisect_right(options, self._gap, key=seconds)
        if not fitting:
            return 0 if chunks else min(tokens, SMALLEST_CHUNK)
        largest = options[fitting - 1]
        if chunks or request.state is PREFILLING:  # otherwise this step may be skipped over, and must teach nothing
            stretch = seconds(largest) / self._seconds(0, 0, 0, [*chunks, (largest, cached)])
            self._stretch += (stretch - self._stretch) / 8
        times = {size: seconds(size) for size in {max(0, largest - (others + largest) % tile) for tile in TILES}}
        return max(times, key=lambda size: (times[size] <= self._gap, (planned + size) / times[size]))

    def make_room(self, request: Request, running: Collection[Request]) -> Request | None:
        victim = self.victim(running)
        return victim if victim.priority > request.priority and victim.rank > request.rank else None
