"""What the planner is asked, and the deployments that it chooses among."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tickpack.llm.architecture.layout import GPUS_A_NODE, Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Deployment, Workload, deploy
from tickpack.llm.timing.gpus import Gpu
from tickpack.llm.timing.memory import GIB, USUAL_UTILIZATION

PARALLEL_SIZES = (1, 2, 4, 8, 16)  # GPUs in a replica
BUDGETS = (64, 128, 192, 256, 320, 384, 512, 768, 1024, 1280, 1536, 2048, 3072, 4096, 8192, 16384, 32768)
SEQUENCES = (16, 32, 64, 128, 256, 512, 1024)
USUAL_SEQUENCES = 256
RUSH_SHARE, RUSH_REQUESTS, RUSH_SECONDS = 1 / 12, (500, 4000), 60


class Candidate(NamedTuple):
    gpu: Gpu
    tensor_parallel_size: int
    replicas: int
    max_num_batched_tokens: int
    max_num_seqs: int
    data_parallel_size: int = 1
    enable_expert_parallel: bool = False

    @property
    def layout(self) -> Layout:
        return Layout(self.tensor_parallel_size, self.data_parallel_size, self.enable_expert_parallel)

    @property
    def gpus(self) -> int:
        return self.tensor_parallel_size * self.data_parallel_size * self.replicas

    @property
    def replica(self) -> tuple[Gpu, Layout]:
        """What one replica runs on."""
        return self.gpu, self.layout

    @property
    def hardware(self) -> tuple[Gpu, Layout, int]:
        return *self.replica, self.replicas

    def with_settings(self, budget: int, sequences: int) -> "Candidate":
        """vLLM refuses a sequence limit above the budget, which could never be met anyway."""
        return self._replace(max_num_batched_tokens=budget, max_num_seqs=min(sequences, budget))


@dataclass(frozen=True)
class Question:
    workload: Workload
    model: Model
    prices: dict[Gpu, float]  # the GPUs on offer; equal prices ask for the fewest
    limits: Limits = field(default_factory=Limits)  # on the 99th percentiles
    max_gpus: int = 256
    options: dict[str, Any] = field(default_factory=dict)  # those of `deploy` that are not searched

    def cost(self, candidate: Candidate) -> float:
        return round(self.prices[candidate.gpu] * candidate.gpus, 9)

    def deployment(self, candidate: Candidate) -> Deployment:
        return deploy(self.model, limits=self.limits, **candidate._asdict(), **self.options)

    def layouts(self, gpu: Gpu) -> list[Layout]:
        """The usual ways to split a replica that vLLM accepts and in which the weights fit, or else the roomiest."""
        layouts = []
        for gpus in (size for size in PARALLEL_SIZES if size <= self.max_gpus):
            sizes = dict.fromkeys((min(gpus, GPUS_A_NODE), 1)) if gpus > 1 else ()
            layouts += [Layout(gpus), *(Layout(size, gpus // size, enable_expert_parallel=True) for size in sizes)]
        weights = {each: self.model.weight_bytes(each) for each in layouts if not self.model.obstacle(each)}
        allowed = gpu.memory_gib * GIB * self.options.get("gpu_memory_utilization", USUAL_UTILIZATION)
        return [each for each in weights if weights[each] < allowed] or [min(weights, key=weights.__getitem__)]

    @property
    def servable(self) -> np.ndarray:
        """Which requests fit the context. No deployment can serve the others, so they count against none."""
        lengths = self.workload.input_tokens + self.workload.output_tokens
        return np.asarray(lengths <= self.options.get("max_model_len", self.model.context))

    def rush(self) -> "Question":
        """The same question of the workload's busiest stretch, or this one if that would be most of it."""
        workload = self.workload
        rows = np.flatnonzero(self.servable)
        rows = rows[np.argsort(workload.arrivals[rows], kind="stable")]
        arrivals, tokens = workload.arrivals[rows], (workload.input_tokens + workload.output_tokens)[rows].cumsum()
        in_a_while = (np.searchsorted(arrivals, arrivals + RUSH_SECONDS) - np.arange(len(rows))).max()
        count = int(max(np.clip(len(rows) * RUSH_SHARE, *RUSH_REQUESTS), in_a_while))
        if 2 * count >= len(rows) or workload.is_closed_loop:
            return self
        first = ((tokens[count:] - tokens[:-count]) / (arrivals[count:] - arrivals[:-count])).argmax()
        return replace(self, workload=workload.subset(rows[first : first + count]))
