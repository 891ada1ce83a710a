"""Search for a short schedule of one run: several priorities, then backward and forward packing with noise."""

from dataclasses import dataclass

import numpy as np

from tickpack.vliw.backend.placement import Placement, ordered, place
from tickpack.vliw.backend.problem import Keys, RunProblem
from tickpack.vliw.options import Options

PLACEMENTS = 8_000_000  # nodes placed in a program's search at effort 1: a few seconds
GOOD_ENOUGH = 0.004  # a gap to the bound that is not worth more search
KEPT = 3  # schedules that are worked on again when scratch proves tighter than it looked
YIELDS = (0.3, 0.6, 1.2, 2.5)  # cycles of priority that an operation with a choice of engines gives up


@dataclass(frozen=True)
class Schedule:
    problem: RunProblem
    placement: Placement
    period: int = 0
    """For the body of a loop that has its jump in it, the cycles from one iteration to the next."""

    @property
    def cycles(self) -> int:
        return self.period or self.placement.length


class Scheduler:
    def __init__(self, problem: RunProblem, options: Options, share: float) -> None:
        """`share` is the run's part of the program's cycles, and so of the search."""
        self.problem, self.options, self.share = problem, options, share
        self.random = np.random.RandomState(options.tuning.seed)  # its stream is frozen, so records replay
        self.found: list[Placement] = []  # best first

    def schedule(self, room: int) -> Placement:
        """A schedule that keeps at most `room` words live. Asked again with less, it goes on from what it has found."""
        if not self.options.on("interleave") or not self.problem.ops or not room:
            return self.one_at_a_time()
        if self.found and self.found[0].peak <= room:
            return self.found[0]
        self.room, self.horizon = room, int(self.problem.latencies.sum() + self.problem.forward.pieces.sum()) + 2
        in_order = self.forward(np.arange(len(self.problem.ops), dtype=np.float64))
        assert in_order is not None
        if not self.options.on("prioritise"):
            return in_order
        self.horizon = 2 * in_order.length + 16
        earlier = [each if each.peak <= room else self.forward(_middles(each)) for each in self.found[:KEPT]]
        placed = map(self.forward, self.problem.priorities())
        self.found = sorted(filter(None, [*earlier, in_order, *placed]), key=self.cost)
        if earlier:
            del self.found[KEPT:]
        if self.options.on("repack"):
            self.improve(self.options.tuning.effort / (4 if earlier else 1))
        return self.found[0]

    def improve(self, effort: float) -> None:
        """Give each schedule a few rounds, and the rest of the budget to the better half, again and again."""
        nodes, found = len(self.problem.ops), self.found
        rounds = int(effort * min(self.share * PLACEMENTS / nodes, 40 + nodes / 10) / 2)
        goal = self.problem.bound * (1 + GOOD_ENOUGH / effort)
        racing, stages = len(found), len(found).bit_length()
        for _ in range(stages):
            for index in range(racing):
                for turn in range(max(1, rounds // stages // racing)):
                    if found[index].length <= goal and found[index].peak <= self.room:
                        found.insert(0, found.pop(index))
                        return
                    noise = 0 if turn < 2 else self.random.choice([1, 2, 4, 8])
                    candidate = self.repack(found[index], noise)
                    if candidate is not None and self.cost(candidate) <= self.cost(found[index]):
                        found[index] = candidate
            found.sort(key=self.promise)
            racing = (racing + 1) // 2
        found.sort(key=self.cost)

    def cost(self, placement: Placement) -> tuple[int, int]:
        return max(placement.peak - self.room, 0), placement.length

    def promise(self, placement: Placement) -> float:
        """A short schedule that nearly fits is worth more rounds, since those often make it fit."""
        excess, length = self.cost(placement)
        return length + excess / self.problem.machine.lanes

    def repack(self, placement: Placement, noise: float) -> Placement | None:
        """Push everything as late as it goes, then pull it as early as it goes, which closes holes at both ends."""
        backward = self.problem.backward
        # What can go to either of two engines picks after what has only one, and so fills the slots that are left.
        delays = self.random.choice(YIELDS) * (backward.pieces > 0)
        keys = delays + noise * self.random.random_sample(len(placement.last)) - _middles(placement)
        late = place(backward, ordered(backward.waits, keys, True), self._slots(), self.room)
        return self.forward(delays - _middles(late)) if late else None

    def forward(self, keys: Keys) -> Placement | None:
        forward = self.problem.forward
        return place(forward, ordered(forward.waits, keys, False), self._slots(), self.room)

    def one_at_a_time(self) -> Placement:
        latencies = self.problem.latencies
        cycles = (np.cumsum(latencies) - latencies).astype(np.int32)
        unsplit = np.full((len(cycles), 1), -1, np.int32)
        return Placement(int(latencies.sum()), self.problem.region.peak(), cycles, cycles, unsplit)

    def _slots(self) -> np.ndarray:
        return np.repeat(self.problem.slots[:, None], self.horizon, axis=1)


def _middles(placement: Placement) -> Keys:
    return (placement.first + placement.last) / 2
