"""The search. What it tries depends only on earlier results, so any number of workers gives the same answer.

A trial that holds must run to its end, and one that fails is soon given up. So the rush, the workload's busiest
stretch, guesses at the answer, a few trials that hold confirm it, and many that fail rule out whatever is cheaper.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import inf, nextafter
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from tickpack.common.errors import TickpackError
from tickpack.llm.plan import walks
from tickpack.llm.plan.question import BUDGETS, SEQUENCES, USUAL_SEQUENCES, Candidate, Question
from tickpack.llm.plan.splits import cheapest_split
from tickpack.llm.plan.trial import Trial, p99_with_rejections, run_trial
from tickpack.llm.scheduler.settings import check_count
from tickpack.llm.sim import Progress
from tickpack.llm.sim.deployment import MAX_REPLICAS

RUNNERS_UP = 4
RUNNER_UP_COST = 2  # times the winner's, at most
FEWER_REPLICAS = 6  # how many counts are tried below one that has failed
USUAL_ROUNDS = 10
T = TypeVar("T")


@dataclass(frozen=True)
class Answer:
    trials: int  # the candidates that were tried on the whole workload
    closest: Trial  # the winner if it holds
    runners_up: tuple[Trial, ...] = ()
    headroom: float | None = None  # the highest of HEADROOM_RATES at which the winner holds, if there is a rate
    pessimistic: tuple[Trial, ...] = ()  # the winner with slower steps, then with more and more replicas
    split: Trial | None = None  # with separate prefill replicas, if that holds and is cheaper


def plan(question: Question, jobs: int = -1, progress: Progress | None = None) -> Answer:
    check_count("the most GPUs", question.max_gpus, 1, MAX_REPLICAS)
    if not question.servable.any():
        raise TickpackError(f"every request is longer than the context of {question.context:,} tokens")
    gpu = next(iter(question.prices))
    if (layout := question.layouts(gpu)[0]).gpus > question.max_gpus:
        raise TickpackError(f"the measured replica has {layout.gpus} GPUs, which is more than --max-gpus")
    if p99_with_rejections(np.where(question.servable, 0, np.nan)):
        lengths = question.workload.input_tokens + question.workload.output_tokens
        obstacle = (
            f"too many requests are longer than the context of {question.context:,} tokens for any p99 to hold. The "
            f"longest has {lengths.max():,}: raise --max-model-len, or choose a model with a longer context"
        )
        return Answer(0, Trial(walks.first_guess(question, gpu, layout), obstacle=obstacle))
    with Parallel(n_jobs=jobs, return_as="generator", batch_size=1) as parallel:
        search = _Search(question, parallel, progress or (lambda done, total: None))
        search.scout()
        search.rule_out_cheaper()
        if search.holding():
            search.find_rivals()
            search.polish()
        return replace(search.confirm() if search.holding() else search.explain(), split=search.find_split())


class _Search:
    def __init__(self, question: Question, parallel: Parallel, progress: Progress) -> None:
        self._question, self._cost, self._parallel, self._progress = question, question.cost, parallel, progress
        self._rush = question.rush()
        self._trials: walks.Known = {}
        self._guesses: list[list[Candidate]] = []  # for each kind of GPU and layout, the likeliest last
        self._rounds = 0

    def holding(self) -> list[Trial]:
        """Cheapest first, then those with a plain layout, then by the room left under the limits."""
        trials = [trial for trial in self._trials.values() if trial.holds]
        return sorted(
            trials, key=lambda each: (self._cost(each.candidate), not each.candidate.layout.is_plain, each.strain)
        )

    def scout(self) -> None:
        """Guess from the rush for each kind of GPU and layout, and follow up the cheapest guesses."""
        question = self._question
        starts = [walks.first_guess(question, gpu, each) for gpu in question.prices for each in question.layouts(gpu)]
        climbs = self._run(partial(walks.climb, self._rush, [start], self._most(start), {}) for start in starts)
        if self._rush is question:
            self._learn(chain(*climbs))
        for start, trials in zip(starts, climbs, strict=True):
            held = [trial.candidate for trial in trials if trial.holds]
            guess = min(held, key=self._cost, default=start._replace(replicas=self._most(start)))
            # One replica fewer has to be tried in any case, and if it holds, the guess need not run.
            nearly = [trial for trial in reversed(trials) if trial.candidate.replicas == guess.replicas - 1]
            self._guesses.append([*(trial.candidate for trial in sorted(nearly, key=_promise)[:1]), guess])
        cheapest = min(self._guesses, key=lambda guesses: self._cost(guesses[-1]))
        if len(cheapest) == 1 and self._rush is not question:  # likely to win, so spare it a second run to its end
            cheapest[0] = self._with_best_budget(cheapest[0])
        self._follow_up(RUNNER_UP_COST * self._cost(cheapest[-1]), inf)  # with runners-up, as other cores are idle

    def rule_out_cheaper(self) -> None:
        """Sweep the largest deployments that would be cheaper than the best, and look a little way below them."""
        suspects = [guesses[-1] for guesses in self._guesses]
        while suspects:
            bound = nextafter(self._lowest_cost(), 0)
            largest = [each._replace(replicas=count) for each in suspects if (count := self._most(each, bound))]
            self._sweep(largest)
            self._look_below(largest)
            suspects = [trial.candidate for trial in self._leaders() if self._cost(trial.candidate) <= bound]
            self._climb([([each], each.replicas) for each in suspects])

    def find_rivals(self) -> None:
        bound = RUNNER_UP_COST * self._lowest_cost()
        self._follow_up(bound, bound)

    def polish(self) -> None:
        self._try([self._with_best_budget(self.holding()[0].candidate)])

    def confirm(self) -> Answer:
        winner, *others = self.holding()
        best = winner.candidate
        checks: list[Callable[[], Any]] = [
            partial(walks.with_slower_steps, self._question, best),
            partial(walks.with_more_traffic, self._question, self._rush, best),
        ]
        slower, headroom = self._run(checks)
        alike = [trial for trial in others if trial.candidate.hardware == best.hardware]
        bound = RUNNER_UP_COST * self._lowest_cost()
        rivals = [trial for trial in self._leaders()[1:] if self._cost(trial.candidate) <= bound]
        runners_up = sorted([*rivals, *alike][:RUNNERS_UP], key=others.index)
        return Answer(len(self._trials), winner, tuple(runners_up), headroom, tuple(slower))

    def find_split(self) -> Trial | None:
        if self._question.model is None:  # then the size of the cache to send is unknown
            return None
        bound, replicas = nextafter(self._lowest_cost(), 0), [guesses[-1] for guesses in self._guesses]
        seek = partial(cheapest_split, self._question, self._rush)
        found = self._run(partial(seek, each, most) for each in replicas if (most := self._most(each, bound)) > 1)
        return min(filter(None, found), key=lambda trial: (self._cost(trial.candidate), trial.strain), default=None)

    def explain(self) -> Answer:
        """Nothing holds: see by how much the most promising trials miss."""
        promising = [trial.candidate for trial in sorted(self._trials.values(), key=_promise)[: len(BUDGETS)]]
        return Answer(len(self._trials), self._least_strained(self._question, promising))

    def _lowest_cost(self) -> float:
        return min((self._cost(trial.candidate) for trial in self.holding()), default=inf)

    def _leaders(self) -> list[Trial]:
        """Of those that hold, the best for each kind of GPU and layout."""
        leaders: dict[object, Trial] = {}
        for trial in self.holding():
            leaders.setdefault(trial.candidate.replica, trial)
        return list(leaders.values())

    def _most(self, candidate: Candidate, cost: float = inf) -> int:
        """The most replicas like the candidate's that cost no more than this."""
        counts = range(self._question.max_gpus // candidate.layout.gpus + 1)
        return max(count for count in counts if self._cost(candidate._replace(replicas=count)) <= cost)

    def _follow_up(self, first_cost: float, last_cost: float) -> None:
        """Climb from the guesses that start at up to one cost, as far as another, unless their like already holds."""
        settled = {trial.candidate.replica for trial in self._leaders()}
        unsettled = [guesses for guesses in self._guesses if guesses[0].replica not in settled]
        chosen = [guesses for guesses in unsettled if self._cost(guesses[0]) <= first_cost]
        self._climb([(guesses, self._most(guesses[0], last_cost)) for guesses in chosen])

    def _climb(self, starts: list[tuple[list[Candidate], int]]) -> None:
        climb = partial(walks.climb, self._question, known=self._trials.copy())
        self._learn(chain(*self._run(partial(climb, guesses, most) for guesses, most in starts)))

    def _sweep(self, deployments: list[Candidate]) -> None:
        """Try every budget, then every sequence limit that can matter with the two budgets that came closest."""
        starts = [each.with_settings(budget, USUAL_SEQUENCES) for each in deployments for budget in BUDGETS]
        self._walk(walks.other_limits, starts)
        candidates = []
        for deployment in deployments:
            ranked = sorted(self._of(deployment).values(), key=_promise)
            if not ranked[0].holds:
                budgets = list(dict.fromkeys(trial.candidate.max_num_batched_tokens for trial in ranked))[:2]
                counts = SEQUENCES[: bisect_right(SEQUENCES, ranked[0].peak_running) + 1]
                candidates += [deployment.with_settings(budget, count) for budget in budgets for count in counts]
        self._try(candidates)

    def _look_below(self, deployments: list[Candidate]) -> None:
        """Fewer replicas can fare better: taking turns, some may get every long prompt of a trace that has a rhythm."""
        leaders = {trial.candidate.replica: trial for trial in self._leaders()}
        starts = []
        for deployment in deployments:
            closest = min(self._of(deployment).values(), key=_promise)
            likely = leaders.get(deployment.replica, closest).candidate
            counts = () if closest.holds else range(1, deployment.replicas)[-FEWER_REPLICAS:]
            starts += [likely._replace(replicas=count) for count in counts]
        self._walk(walks.any_settings, starts)

    def _walk(self, remedies: walks.Remedies, starts: list[Candidate]) -> None:
        walk = partial(walks.walk, self._question, remedies)
        self._learn(chain(*self._run(partial(walk, start, self._of(start)) for start in starts)))

    def _with_best_budget(self, candidate: Candidate) -> Candidate:
        """With the budget that leaves it the most room in the rush."""
        others = [candidate.with_settings(budget, candidate.max_num_seqs) for budget in BUDGETS]
        return self._least_strained(self._rush, [candidate, *others]).candidate

    def _least_strained(self, question: Question, candidates: list[Candidate]) -> Trial:
        """The first runs to its end, and the others for as long as they may beat it."""
        first, *others = dict.fromkeys(candidates)
        [pace] = self._run([partial(run_trial, question, first, inf)])
        rivals = self._run(partial(run_trial, question, other, pace.strain) for other in others)
        return min([pace, *rivals], key=_promise)

    def _of(self, deployment: Candidate) -> walks.Known:
        return {each: trial for each, trial in self._trials.items() if each.hardware == deployment.hardware}

    def _try(self, candidates: list[Candidate]) -> None:
        new = [candidate for candidate in dict.fromkeys(candidates) if candidate not in self._trials]
        self._learn(self._run(partial(run_trial, self._question, candidate) for candidate in new))

    def _learn(self, trials: Iterable[Trial]) -> None:
        self._trials |= {trial.candidate: trial for trial in trials}

    def _run(self, round_: Iterable[Callable[[], T]]) -> list[T]:
        tasks, results = list(round_), []
        for result in self._parallel(delayed(task)() for task in tasks):
            results.append(result)
            self._progress(self._rounds + len(results) / len(tasks), max(USUAL_ROUNDS, self._rounds + 2))
        self._rounds += bool(tasks)
        return results


def _promise(trial: Trial) -> tuple[float, ...]:
    return trial.strain, -trial.survived, -trial.candidate.gpus, trial.candidate.replicas
