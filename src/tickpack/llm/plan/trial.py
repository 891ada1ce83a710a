"""Trying one deployment against the limits."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Deployment, Workload, deploy
from tickpack.llm.sim.deployment import DoesNotFitError
from tickpack.llm.sim.result import Result
from tickpack.llm.sim.simulation import Simulation
from tickpack.llm.timing.gpus import Gpu
from tickpack.llm.timing.models import Model


class Candidate(NamedTuple):
    gpu: Gpu
    tensor_parallel_size: int
    replicas: int
    max_num_batched_tokens: int
    max_num_seqs: int

    @property
    def gpus(self) -> int:
        return self.tensor_parallel_size * self.replicas


@dataclass(frozen=True)
class Question:
    workload: Workload
    model: Model
    prices: dict[Gpu, float]  # the GPUs on offer; equal prices ask for the fewest
    limits: Limits = field(default_factory=Limits)  # on the 99th percentiles
    max_gpus: int = 256
    options: dict[str, Any] = field(default_factory=dict)  # those of `deploy` that are not searched

    def cost(self, gpu: Gpu, count: int) -> float:
        return round(self.prices[gpu] * count, 9)

    def deployment(self, candidate: Candidate) -> Deployment:
        return deploy(self.model, limits=self.limits, **candidate._asdict(), **self.options)

    @property
    def servable(self) -> np.ndarray:
        """Which requests fit the context. No deployment can serve the others, so they count against none."""
        lengths = self.workload.input_tokens + self.workload.output_tokens
        return np.asarray(lengths <= self.options.get("max_model_len", self.model.context))


@dataclass(frozen=True)
class Trial:
    candidate: Candidate
    ttft: float = inf  # 99th percentiles in seconds; infinite if the trial was given up
    itl: float = inf
    strain: float = inf  # the greater of the two, as a share of its limit
    survived: float = 0.0  # the share of the requests that had finished when the trial was given up
    peak_running: int = 0
    obstacle: str | None = None  # why it could not be tried at all

    @property
    def holds(self) -> bool:
        return self.strain <= 1


def run_trial(
    question: Question, candidate: Candidate, rate: float = 1, pessimistic: bool = False, give_up: bool = True
) -> Trial:
    try:
        deployment = question.deployment(candidate)
    except DoesNotFitError as error:
        return Trial(candidate, survived=-2, obstacle=str(error))
    if pessimistic:
        deployment = replace(deployment, step_model=deployment.step_model.scaled(1 + deployment.step_model.error))
    simulation, servable = Simulation(question.workload.faster(rate), deployment), question.servable
    if refused := [cause for index, cause in simulation.rejections.items() if servable[index]]:
        return Trial(candidate, survived=-1, obstacle=f"{len(refused):,} requests are {refused[0]}")
    for time in simulation.run():
        if give_up and _is_lost(result := simulation.result(), time, servable, question.limits):
            return Trial(candidate, survived=simulation.finished / len(servable), peak_running=result.peak_running)
    result = simulation.result()
    ttft, itl = float(np.nanpercentile(result.ttft, 99)), result.gaps.percentile(99) if len(result.gaps) else 0.0
    strain = max(ttft / question.limits.ttft, itl / question.limits.itl)
    return Trial(candidate, ttft, itl, strain, survived=1, peak_running=result.peak_running)


def _is_lost(result: Result, time: float, servable: np.ndarray, limits: Limits) -> bool:
    """Whether more than 1% of all first tokens, or of all gaps, are already late."""
    waited = np.fmin(result.ttft, time - np.asarray(result.records.arrival))[servable]
    all_gaps = (result.workload.output_tokens[servable] - 1).sum()
    late_gaps = len(result.gaps) - result.gaps.count_within(limits.itl)
    return bool((waited > limits.ttft).sum() > len(waited) / 100 + 1 or late_gaps > all_gaps / 100 + 1)
