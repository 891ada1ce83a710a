"""What the planner is asked, and the deployments that it chooses among."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tickpack.llm.architecture.layout import GPUS_A_NODE, Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.scheduler import Settings
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Deployment, Workload, deploy
from tickpack.llm.sim.deployment import DoesNotFitError
from tickpack.llm.timing.compose import step_model
from tickpack.llm.timing.gpus import Gpu
from tickpack.llm.timing.memory import GIB, USUAL_UTILIZATION
from tickpack.llm.timing.step_model import StepModel

PARALLEL_SIZES = (1, 2, 4, 8, 16)  # GPUs in a replica
BUDGETS = (64, 128, 192, 256, 320, 384, 512, 768, 1024, 1280, 1536, 2048, 3072, 4096, 8192, 16384, 32768)
SEQUENCES = (16, 32, 64, 128, 256, 512, 1024)
USUAL_SEQUENCES = 256
# vLLM does not start unless its context fits the KV cache, whose size is only estimated here.
MARGIN_SHARE, MARGIN_BYTES, ROOMY_SHARE = 0.1, GIB // 2, 0.75
RUSH_SHARE, RUSH_REQUESTS, RUSH_SECONDS = 1 / 12, (500, 4000), 60


class Candidate(NamedTuple):
    gpu: Gpu
    tensor_parallel_size: int
    replicas: int
    max_num_batched_tokens: int
    max_num_seqs: int
    data_parallel_size: int = 1
    enable_expert_parallel: bool = False
    prefill_replicas: int = 0

    @property
    def layout(self) -> Layout:
        return Layout(self.tensor_parallel_size, self.data_parallel_size, self.enable_expert_parallel)

    @property
    def gpus(self) -> int:
        return self.tensor_parallel_size * self.data_parallel_size * (self.replicas + self.prefill_replicas)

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
    model: Model | None  # only measured step times, the option `step_model`, can do without
    prices: dict[Gpu, float]  # the GPUs on offer; equal prices ask for the fewest
    limits: Limits = field(default_factory=Limits)  # on the 99th percentiles
    max_gpus: int = 256
    options: dict[str, Any] = field(default_factory=dict)  # those of `deploy` that are not searched

    def cost(self, candidate: Candidate) -> float:
        return round(self.prices[candidate.gpu] * candidate.gpus, 9)

    def deployment(self, candidate: Candidate) -> Deployment:
        """Its context is the one that was asked for or else, up to the model's, what leaves the KV cache a margin."""
        deployment = self._deployed(candidate, self.context)
        if "max_model_len" not in self.options:
            roomy = int(ROOMY_SHARE * deployment.settings.cache_tokens) // 1024 * 1024
            roomy = roomy if self.model else min(roomy, 2 * self.longest)  # then the cache's size may be a guess
            if (context := max(roomy, self.longest)) < self.context:
                deployment = self._deployed(candidate, context)
        settings = deployment.settings
        block_bytes = deployment.cache.block_bytes(settings.block_size) if self.model else np.inf
        margin = max(MARGIN_SHARE * settings.num_blocks, MARGIN_BYTES / block_bytes) * settings.block_size
        if settings.max_model_len > settings.cache_tokens - margin:
            raise DoesNotFitError(
                f"a context of {settings.max_model_len:,} tokens leaves too little margin in a KV cache of "
                f"{settings.cache_tokens:,}, so vLLM might not start"
            )
        return deployment

    def _deployed(self, candidate: Candidate, context: int) -> Deployment:
        options = {"limits": self.limits, **candidate._asdict(), **self.options, "max_model_len": context}
        if self.model:
            return deploy(self.model, **options)
        del options["gpu"]
        return Deployment.of(**options)

    def step_times(self, gpu: Gpu, layout: Layout) -> StepModel:
        if self.measured:
            return self.measured
        assert self.model is not None
        return step_model(self.model, gpu, layout)

    @property
    def measured(self) -> StepModel | None:
        return self.options.get("step_model")

    @property
    def context(self) -> int:
        own = {"max_model_len": self.model.context if self.model else Settings().max_model_len}
        return int((own | (self.measured.defaults if self.measured else {}) | self.options)["max_model_len"])

    @cached_property
    def longest(self) -> int:
        """The tokens of the longest request that fits the context."""
        return int((self.workload.input_tokens + self.workload.output_tokens).max(initial=2, where=self.servable))

    @property
    def has_a_rate(self) -> bool:
        """Whether more or less traffic means anything. It does not for clients, or for requests that come at once."""
        return not self.workload.is_closed_loop and bool(np.ptp(self.workload.arrivals) > self.limits.ttft)

    def layouts(self, gpu: Gpu) -> list[Layout]:
        """The usual ways to split a replica that vLLM accepts and in which the weights fit, or else the roomiest."""
        if self.model is None or self.measured:
            stated: dict[str, Any] = self.step_times(gpu, Layout()).defaults
            return [Layout(**{name: stated[name] for name in vars(Layout()) if name in stated})]
        layouts = []
        for gpus in (size for size in PARALLEL_SIZES if size <= self.max_gpus):
            sizes = dict.fromkeys((min(gpus, GPUS_A_NODE), 1)) if gpus > 1 else ()
            layouts += [Layout(gpus), *(Layout(size, gpus // size, enable_expert_parallel=True) for size in sizes)]
        weights = {each: self.model.weight_bytes(each) for each in layouts if not self.model.obstacle(each)}
        allowed = gpu.memory_gib * GIB * self.options.get("gpu_memory_utilization", USUAL_UTILIZATION)
        return [each for each in weights if weights[each] < allowed] or [min(weights, key=weights.__getitem__)]

    @property
    def servable(self) -> np.ndarray:
        """Which requests fit the context. No deployment can serve the others, so their first tokens count as late."""
        lengths = self.workload.input_tokens + self.workload.output_tokens
        return np.asarray(lengths <= self.context)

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
