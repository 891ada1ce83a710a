"""The search. What it tries depends only on earlier results, so any number of workers gives the same answer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import ceil, inf

from joblib import Parallel, delayed

from tickpack.common.errors import TickpackError
from tickpack.llm.plan.trial import Candidate, Question, Trial, run_trial
from tickpack.llm.scheduler.settings import check_count
from tickpack.llm.sim.deployment import MAX_REPLICAS
from tickpack.llm.timing.gpus import Gpu

PARALLEL_SIZES = (1, 2, 4, 8)
SCOUTING_BUDGETS = (512, 1024, 2048, 8192)
BUDGETS = (128, 256, 384, 512, 768, 1024, 1280, 1536, 2048, 3072, 4096, 8192, 16384)
USUAL_SEQUENCES = 256
SEQUENCES = (16, 32, 64, 128, 512, 1024)
HEADROOM_RATES = (1.05, 1.1, 1.2, 1.35, 1.5, 2, 3, 5)
SPARE_FACTORS = (1, 1.25, 1.5, 2)
RUNNERS_UP = 4
RUNNER_UP_COST = 2  # times the winner's, at most
Shape = tuple[Gpu, int]  # a replica: its kind of GPU, and how many


@dataclass(frozen=True)
class Answer:
    trials: int
    closest: Trial  # the winner if it holds
    runners_up: tuple[Trial, ...] = ()
    headroom: float = 1.0  # the highest of HEADROOM_RATES up to which the winner holds
    pessimistic: tuple[Trial, ...] = ()  # the winner with slower steps, then with more and more replicas


def plan(question: Question, jobs: int = -1, progress: Callable[[float, float], None] | None = None) -> Answer:
    check_count("the most GPUs", question.max_gpus, 1, MAX_REPLICAS)
    if not question.servable.any():
        raise TickpackError(f"every request is longer than the context of {question.model.name}")
    with Parallel(n_jobs=jobs, return_as="generator", batch_size=1) as parallel:
        search = _Search(question, parallel, progress or (lambda done, total: None))
        search.scout()
        for shape in search.shapes:
            search.narrow(shape)
        if not search.holding():
            return search.explain()
        for shape in search.shapes:
            search.find_runner_up(shape)
        return search.confirm()


class _Search:
    def __init__(self, question: Question, parallel: Parallel, progress: Callable[[float, float], None]) -> None:
        self._question, self._parallel, self._progress = question, parallel, progress
        self._trials: dict[Candidate, Trial] = {}
        self._done = 0
        sizes = [size for size in PARALLEL_SIZES if size <= question.max_gpus and question.model.splits_over(size)]
        self.shapes = [(gpu, size) for gpu in question.prices for size in sizes]
        self._expected = len(BUDGETS) * (len(self.shapes) + 2)

    def scout(self) -> None:
        """Double the replicas, cheapest deployment first, until one holds. That bounds the cost."""
        probes = [(shape, 2**power) for shape in self.shapes for power in range(self._affordable(shape).bit_length())]
        for shape, replicas in sorted(
            probes, key=lambda probe: self._question.cost(probe[0][0], probe[0][1] * probe[1])
        ):
            if self._scouts_hold(shape, replicas):
                return

    def narrow(self, shape: Shape) -> None:
        """Bisect for the shape's fewest replicas, if it can match the cheapest so far. More are taken not to hurt."""
        _bisect(0, self._affordable(shape), partial(self._can_hold, shape))

    def find_runner_up(self, shape: Shape) -> None:
        """The same, roughly, among dearer deployments."""
        if not any(trial.candidate[:2] == shape for trial in self.holding()):
            _bisect(self._affordable(shape), self._affordable(shape, RUNNER_UP_COST), partial(self._scouts_hold, shape))

    def holding(self) -> list[Trial]:
        """Cheapest first, then by the room left under the limits."""
        trials = [trial for trial in self._trials.values() if trial.holds]
        return sorted(trials, key=lambda trial: (self._cost(trial), trial.strain))

    def confirm(self) -> Answer:
        cheapest = [trial.candidate for trial in self.holding() if self._cost(trial) == self._cost(self.holding()[0])]
        for gpu, size, replicas, _, sequences in cheapest:
            self._try((gpu, size), replicas, BUDGETS, [sequences])
        ranked = self.holding()
        best = ranked[0].candidate
        counts = sorted({min(ceil(best.replicas * factor), MAX_REPLICAS) for factor in SPARE_FACTORS})
        slower = self._run([(best._replace(replicas=count), 1, True, count > best.replicas) for count in counts])
        busier = [trial.holds for trial in self._run([(best, rate) for rate in HEADROOM_RATES])]
        headroom = (1, *HEADROOM_RATES)[[*busier, False].index(False)]
        # The best settings of every other deployment come before the winner's other settings.
        leaders = list({trial.candidate[:3]: trial for trial in reversed(ranked)}.values())
        others = sorted(ranked[1:], key=lambda trial: trial not in leaders)[:RUNNERS_UP]
        return Answer(self._done, ranked[0], tuple(sorted(others, key=ranked.index)), headroom, tuple(slower))

    def explain(self) -> Answer:
        """Nothing holds: run the most promising trials to their end, to see by how much they miss."""
        promising = sorted(self._trials.values(), key=_promise)[: len(BUDGETS)]
        finished = self._run([(trial.candidate, 1, False, False) for trial in promising])
        return Answer(self._done, min(finished, key=_promise))

    def _affordable(self, shape: Shape, factor: float = 1) -> int:
        """The most replicas of this shape that cost no more than `factor` times the best so far."""
        gpu, size = shape
        bound = factor * min(map(self._cost, self.holding()), default=inf)
        counts = range(self._question.max_gpus // size + 1)
        return max(count for count in counts if self._question.cost(gpu, count * size) <= bound)

    def _scouts_hold(self, shape: Shape, replicas: int) -> bool:
        return self._try(shape, replicas, SCOUTING_BUDGETS)[0].holds

    def _can_hold(self, shape: Shape, replicas: int) -> bool:
        if self._scouts_hold(shape, replicas):
            return True
        first, second, *_ = self._try(shape, replicas, BUDGETS)
        if first.holds:
            return True
        # A lower limit shortens steps and leaves the KV cache more memory; a higher one helps only once it is met.
        sequences = [count for count in SEQUENCES if count < USUAL_SEQUENCES or first.peak_running >= USUAL_SEQUENCES]
        budgets = [trial.candidate.max_num_batched_tokens for trial in (first, second)]
        return self._try(shape, replicas, budgets, sequences)[0].holds

    def _try(
        self, shape: Shape, replicas: int, budgets: Iterable[int], sequences: Iterable[int] = (USUAL_SEQUENCES,)
    ) -> list[Trial]:
        """The most promising first."""
        # vLLM refuses a sequence limit above the budget, which could never be met anyway.
        candidates = [
            Candidate(*shape, replicas, budget, min(count, budget)) for budget in budgets for count in sequences
        ]
        new = [candidate for candidate in dict.fromkeys(candidates) if candidate not in self._trials]
        self._trials |= {trial.candidate: trial for trial in self._run([(candidate,) for candidate in new])}
        return sorted((self._trials[candidate] for candidate in candidates), key=_promise)

    def _run(self, calls: list[tuple[object, ...]]) -> list[Trial]:
        trials = []
        for trial in self._parallel(delayed(run_trial)(self._question, *call) for call in calls):
            trials.append(trial)
            self._done += 1
            self._progress(self._done, max(self._expected, self._done + len(BUDGETS)))
        return trials

    def _cost(self, trial: Trial) -> float:
        return self._question.cost(trial.candidate.gpu, trial.candidate.gpus)


def _promise(trial: Trial) -> tuple[float, float, int]:
    return trial.strain, -trial.survived, -trial.candidate.gpus


def _bisect(failing: int, most: int, holds: Callable[[int], bool]) -> None:
    """Try counts above `failing`, up to `most`, until the least that holds has been tried."""
    if most > failing and holds(most):
        while most - failing > 1:
            middle = (failing + most + 1) // 2
            failing, most = (failing, middle) if holds(middle) else (middle, most)
