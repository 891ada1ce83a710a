"""Trying one deployment against the limits."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np

from tickpack.llm.plan.bounds import soonest_first_tokens
from tickpack.llm.plan.question import Candidate, Question
from tickpack.llm.sim.deployment import DoesNotFitError
from tickpack.llm.sim.simulation import Simulation
from tickpack.llm.timing.correction import Floats

# `survived` of a trial that never ran. Between -1 and 0, it is minus the share of requests that were sure to be late.
DOES_NOT_FIT, REJECTS_REQUESTS = -3, -2
NEVER = 1e15  # seconds


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    ttft: float = inf  # 99th percentiles in seconds; infinite if the trial was given up
    itl: float = inf
    strain: float = inf  # the greater of the two, as a share of its limit
    survived: float = 0.0  # the share of the requests that had finished by then; negative if it never ran
    slow_to_start: bool = False  # whether first tokens fared worse than gaps
    peak_running: int = 0  # on a data-parallel rank
    cramped: bool = False  # whether the KV cache ever had no room for the longest prompt
    obstacle: str | None = None  # why it could not be tried at all
    step_times: dict[str, Any] = field(default_factory=dict, compare=False)  # as in a simulation's summary

    @property
    def holds(self) -> bool:
        return self.strain <= 1


def run_trial(
    question: Question, candidate: Candidate, tolerance: float = 1, rate: float = 1, pessimistic: bool = False
) -> Trial:
    """The trial is given up as soon as its strain is sure to end above `tolerance`."""
    try:
        deployment = question.deployment(candidate)
    except DoesNotFitError as error:
        return Trial(candidate, survived=DOES_NOT_FIT, obstacle=str(error))
    if pessimistic:
        deployment = replace(deployment, step_model=deployment.step_model.scaled(1 + deployment.step_model.error))
    simulation = Simulation(question.workload.faster(rate), deployment)
    servable, limits = question.servable, question.limits
    if refused := [cause for index, cause in simulation.rejections.items() if servable[index]]:
        return Trial(candidate, survived=REJECTS_REQUESTS, obstacle=f"{len(refused):,} requests are {refused[0]}")
    soonest = soonest_first_tokens(simulation.workload, deployment, simulation.order)
    if (doomed := int((soonest > limits.ttft * tolerance).sum())) > _spare(len(soonest)):
        return Trial(candidate, survived=-doomed / len(servable), slow_to_start=True)
    late = _run_until_lost(simulation, limits.ttft * tolerance, limits.itl * tolerance)
    result = simulation.result()
    least_free = result.of_runs("free_blocks").min(initial=inf) * deployment.settings.block_size
    ranks = candidate.data_parallel_size
    cramped = bool(least_free / ranks < question.workload.input_tokens[servable].max() + deployment.settings.block_size)
    trial = Trial(candidate, peak_running=-(-result.peak_running // ranks), cramped=cramped)
    if late:
        return replace(trial, survived=simulation.finished / len(servable), slow_to_start=late == "first tokens")
    ttft, itl = float(np.nanpercentile(result.ttft, 99)), result.gaps.percentile(99) if len(result.gaps) else 0.0
    starts, gaps = p99_with_rejections(result.ttft) / limits.ttft, itl / limits.itl
    trial = replace(trial, ttft=ttft, itl=itl, strain=max(starts, gaps), survived=1, slow_to_start=starts > gaps)
    return replace(trial, step_times=result.step_times())


def p99_with_rejections(ttft: Floats) -> float:
    """A rejected request has no first token, which is later than any limit."""
    return float(np.percentile(np.nan_to_num(ttft, nan=NEVER), 99))


def _spare(count: int) -> float:
    """How many of so many latencies may be late, with their 99th percentile perhaps still on time."""
    return count / 100 + 1


def _run_until_lost(simulation: Simulation, ttft: float, itl: float) -> str | None:
    """Stop once more than 1% of all first tokens, or of all gaps, are late, and say which."""
    order, workload = simulation.order, simulation.workload
    arrivals, first_tokens = np.asarray(simulation.records.arrival), np.asarray(simulation.records.first_token)
    # A closed loop's arrivals are not known beforehand, so its first tokens are judged only at the end.
    deadlines = workload.arrivals[order] + (inf if workload.is_closed_loop else ttft)
    spare_starts, spare_gaps = _spare(len(order)), _spare((workload.output_tokens[order] - 1).sum())
    judged = 0
    for time in simulation.run():
        due = order[judged : np.searchsorted(deadlines, time)]
        judged += len(due)
        spare_starts -= len(due) - np.count_nonzero(first_tokens[due] - arrivals[due] <= ttft)
        gaps = simulation.new_gaps()
        spare_gaps -= len(gaps) - gaps.count_within(itl)
        if min(spare_starts, spare_gaps) < 0:
            return "first tokens" if spare_starts < 0 else "gaps"
    return None
