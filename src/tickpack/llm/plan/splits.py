"""Whether separate prefill and decode replicas hold the workload with fewer GPUs."""

from dataclasses import replace
from math import ceil

import numpy as np

from tickpack.llm.plan import walks
from tickpack.llm.plan.question import Candidate, Question
from tickpack.llm.plan.trial import Trial

BUDGET, SEQUENCES = 8192, 256  # no stream waits for a prefill here, so the budget can be large
SPARE_PREFILL_REPLICAS = 2  # first tokens also wait for the transfer and a decode replica, so a few more may be needed
CLOSED_LOOP_SHARES = (0.125, 0.25, 0.5)  # of the replicas, that are tried as prefill replicas


def cheapest_split(question: Question, rush: Question, replica: Candidate, most: int) -> Trial | None:
    """Of at most so many replicas like this one in all. The rush, which is quick, rules most out."""
    start = replica.with_settings(BUDGET, SEQUENCES)._replace(replicas=1)
    guess = _fewest(rush, start, most)
    return guess if guess is None or rush is question else _fewest(question, guess.candidate, most)


def _fewest(question: Question, guess: Candidate, most: int) -> Trial | None:
    """The prefill replicas that the prompts alone need, and then the decode replicas that keep up with them."""
    workload = question.workload
    if workload.is_closed_loop:  # clients that got one token each would send far faster
        counts = sorted({ceil(most * share) for share in CLOSED_LOOP_SHARES})
    else:
        prompts = replace(question, workload=replace(workload, output_tokens=np.ones(len(workload), int)))
        alone = guess._replace(prefill_replicas=0)
        fewest = walks.least(
            lambda count: _tried(prompts, alone._replace(replicas=count)).holds, guess.prefill_replicas or 1, most - 1
        )
        counts = list(range(fewest, fewest + 1 + SPARE_PREFILL_REPLICAS))
    best = None
    for prefilling in counts:
        if found := _fewest_decoding(question, guess._replace(prefill_replicas=prefilling), most - prefilling):
            best, most = found, prefilling + found.candidate.replicas - 1
    return best


def _fewest_decoding(question: Question, guess: Candidate, most: int) -> Trial | None:
    trials: dict[int, Trial] = {}

    def holds(count: int) -> bool:
        if count not in trials:
            trials[count] = _tried(question, guess._replace(replicas=count))
        return trials[count].holds

    return trials[walks.least(holds, guess.replicas, most)] if most > 0 and holds(most) else None


def _tried(question: Question, start: Candidate) -> Trial:
    return walks.walk(question, walks.other_limits, start, {})[-1]
