"""Series of trials in which each result chooses the next. One worker runs a whole series."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import astuple
from functools import partial
from math import ceil, inf

from tickpack.llm.architecture.layout import Layout
from tickpack.llm.plan.question import BUDGETS, SEQUENCES, USUAL_SEQUENCES, Candidate, Question
from tickpack.llm.plan.trial import Trial, run_trial
from tickpack.llm.sim.deployment import MAX_REPLICAS
from tickpack.llm.timing.gpus import Gpu

Known = dict[Candidate, Trial]  # trials of the same question, which need not run again
Remedies = Callable[[Trial], Iterator[Candidate]]
MOST_SIMULATIONS = 4  # in one walk over settings
TYPICAL_DECODES, TYPICAL_CONTEXT = 64, 2048
HEADROOM_RATES = (1, 1.05, 1.1, 1.2, 1.35, 1.5, 2, 3, 5)
SPARE_FACTORS = (1.25, 1.5, 2)


def first_guess(question: Question, gpu: Gpu, layout: Layout) -> Candidate:
    """One replica, with the largest budget whose full steps are likely to keep the limit on gaps."""
    seconds, decodes = question.step_times(gpu, layout).seconds, TYPICAL_DECODES

    def full_step(budget: int) -> float:
        all_decodes = decodes * layout.data_parallel_size
        return seconds(all_decodes, all_decodes * TYPICAL_CONTEXT, TYPICAL_CONTEXT, [(budget - decodes, 0)])

    budget = BUDGETS[max(bisect_right(BUDGETS, question.limits.itl, key=full_step) - 1, 0)]
    size, ranks, expert_parallel = astuple(layout)
    return Candidate(gpu, size, 1, budget, min(USUAL_SEQUENCES, budget), ranks, expert_parallel)


def climb(question: Question, guesses: list[Candidate], most: int, known: Known) -> list[Trial]:
    """From the first guess, seek the fewest replicas, up to `most`, for which a short walk finds settings that hold."""
    trials: list[Trial] = []

    def holds(replicas: int) -> bool:
        hints = [*(trial.candidate for trial in trials if trial.holds), *guesses]
        start = min(hints, key=lambda hint: abs(hint.replicas - replicas))
        trials.extend(walk(question, any_settings, start._replace(replicas=replicas), known))
        return trials[-1].holds

    least(holds, guesses[0].replicas, most)
    return trials


def walk(
    question: Question, remedies: Remedies, start: Candidate, known: Known, pessimistic: bool = False
) -> list[Trial]:
    """Change the settings against whatever went wrong, until they hold or no remedy is new."""
    trials: Known = {}
    candidate: Candidate | None = start
    while candidate and sum(trial.survived >= 0 for trial in trials.values()) < MOST_SIMULATIONS:
        trials[candidate] = trial = known.get(candidate) or run_trial(question, candidate, pessimistic=pessimistic)
        candidate = None if trial.holds else next((other for other in remedies(trial) if other not in trials), None)
    return list(trials.values())


def other_limits(trial: Trial) -> Iterator[Candidate]:
    """A higher sequence limit helps only once the limit is met. A lower one leaves the KV cache more memory."""
    candidate = trial.candidate
    budget, sequences = candidate.max_num_batched_tokens, candidate.max_num_seqs
    counts = []
    if trial.obstacle:
        counts = [count for count in SEQUENCES if count < sequences][-1:]
    elif trial.cramped or trial.peak_running == sequences:
        counts = [count for count in SEQUENCES if count > trial.peak_running][:1]
    return (candidate.with_settings(budget, count) for count in counts)


def any_settings(trial: Trial) -> Iterator[Candidate]:
    """A larger budget brings first tokens sooner, and a smaller one shortens gaps.

    Where requests wait for the KV cache, a much smaller one frees it sooner: decodes and prefills then share steps.
    """
    yield from other_limits(trial)
    move = -1 if not trial.slow_to_start else -2 if trial.cramped else 1
    place = BUDGETS.index(trial.candidate.max_num_batched_tokens) + move
    if 0 <= place < len(BUDGETS) and not trial.obstacle:
        yield trial.candidate.with_settings(BUDGETS[place], trial.candidate.max_num_seqs)


def with_slower_steps(question: Question, best: Candidate) -> list[Trial]:
    """At the slow end of the error bar, with more and more replicas, and other settings, until they hold."""
    trials = [run_trial(question, best, inf, pessimistic=True)]
    for replicas in sorted({min(ceil(best.replicas * factor), MAX_REPLICAS) for factor in SPARE_FACTORS}):
        if not trials[-1].holds:
            start = trials[-1].candidate._replace(replicas=replicas)
            trials += walk(question, any_settings, start, {}, pessimistic=True)
    return trials


def with_more_traffic(question: Question, rush: Question, best: Candidate) -> float | None:
    """The highest of HEADROOM_RATES that holds."""
    if not question.has_a_rate:
        return None

    def fails(asked: Question, place: int) -> bool:
        return not run_trial(asked, best, rate=HEADROOM_RATES[place]).holds

    last = len(HEADROOM_RATES) - 1
    guess = 1 if rush is question else least(partial(fails, rush), 1, last)
    return HEADROOM_RATES[least(partial(fails, question), guess, last) - 1]


def least(is_enough: Callable[[int], bool], guess: int, most: int) -> int:
    """The least count that is enough, or `most + 1`: by ever longer strides from a guess, and then by halves."""
    too_few, enough, count, stride = 0, most + 1, min(guess, most), 1
    while enough - too_few > 1:
        too_few, enough = (too_few, count) if is_enough(count) else (count, enough)
        aim = most if enough > most else (too_few + enough) // 2
        count, stride = min(max(aim, count - stride), count + stride), 2 * stride
    return enough
