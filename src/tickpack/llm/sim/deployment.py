"""What serves the traffic: replicas of one scheduler and one step-time model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.llm.architecture.cache import Cache
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.scheduler import Settings
from tickpack.llm.scheduler.settings import RANGES, check_count
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.timing.compose import step_model
from tickpack.llm.timing.gpus import Gpu
from tickpack.llm.timing.models import Model
from tickpack.llm.timing.step_model import StepModel

GIB = 1 << 30
MAX_REPLICAS, MAX_TENSOR_PARALLEL = 4096, 64
MOST_DRAFTS = 64
# vLLM sets aside what a trial step takes at its peak. Sampling sorts every sequence's logits, which needs them in
# 16 and 32 bits, a sorted copy with 64-bit indices, the sort's own buffers, probabilities and masks.
SAMPLER_BYTES_PER_LOGIT = 36
LIBRARY_BYTES = GIB // 16  # CUDA libraries' workspaces
COMMUNICATION_BYTES = GIB // 2  # buffers for all-reduce, on each GPU of a split model


class DoesNotFitError(TickpackError):
    """The weights and working memory leave no room for a KV cache."""


@dataclass(frozen=True)
class Deployment:
    step_model: StepModel
    settings: Settings = field(default_factory=Settings)  # those of one data-parallel rank, as vLLM's flags are
    replicas: int = 1
    routing: str = "round-robin"
    policy: str = "fcfs"
    limits: Limits = field(default_factory=Limits)  # what the slo policy aims at
    async_scheduling: bool = True  # as in vLLM, each step is planned while the one before it runs
    tensor_parallel_size: int = 1
    data_parallel_size: int = 1
    enable_expert_parallel: bool = False
    cache: Cache = field(default_factory=Cache)  # what a sequence keeps on each of its GPUs; empty if unknown
    prefill_replicas: int = 0  # if any, these compute the prompts, and `replicas` only decode
    kv_transfer_gb_per_s: float = 50  # from each GPU of a prefill replica: a 400 Gb/s network card
    num_speculative_tokens: int = 0
    acceptance_rate: float | None = None  # the chance that a draft is accepted, if those before it were

    @classmethod
    def of(cls, step_model: StepModel, **options: Any) -> "Deployment":
        """`options` are fields of this class or of `Settings`."""
        options = step_model.defaults | options
        settings = {name: options.pop(name) for name in Settings.__dataclass_fields__ if name in options}
        return cls(step_model, Settings(**settings), **options)

    def __post_init__(self) -> None:
        check_count("replicas", self.replicas, 1, MAX_REPLICAS)
        self._check_ways_of_serving()
        check_count("tensor_parallel_size", self.tensor_parallel_size, 1, MAX_TENSOR_PARALLEL)
        measured = self.step_model.defaults.get("tensor_parallel_size", self.tensor_parallel_size)
        if measured != self.tensor_parallel_size:
            raise TickpackError(f"the step times were measured with tensor_parallel_size {measured}, and fit no other")

    def _check_ways_of_serving(self) -> None:
        check_count("prefill_replicas", self.prefill_replicas, 0, MAX_REPLICAS)
        if self.prefill_replicas and not self.cache.sequence_bytes(1):
            raise TickpackError("prefill replicas need --model and --gpu, which give the size of the cache to send")
        if not self.kv_transfer_gb_per_s >= 1e-3:
            raise TickpackError(f"kv_transfer_gb_per_s must be at least 0.001, not {self.kv_transfer_gb_per_s}")
        most = min(MOST_DRAFTS, self.settings.max_num_batched_tokens - 1)
        check_count("num_speculative_tokens", self.num_speculative_tokens, 0, most)
        if self.acceptance_rate is not None and not 0 <= self.acceptance_rate <= 1:
            raise TickpackError(f"acceptance_rate must be from 0 to 1, not {self.acceptance_rate}")
        if self.num_speculative_tokens and self.acceptance_rate is None:
            raise TickpackError("--num-speculative-tokens needs --acceptance-rate")

    @property
    def layout(self) -> Layout:
        return Layout(self.tensor_parallel_size, self.data_parallel_size, self.enable_expert_parallel)

    @property
    def gpus(self) -> int:
        return (self.replicas + self.prefill_replicas) * self.layout.gpus

    def transfer_seconds(self, tokens: int) -> float:
        """To send a prompt's cache to a decode replica. Each GPU sends its own part."""
        return self.cache.sequence_bytes(tokens) / (self.kv_transfer_gb_per_s * 1e9)

    @cached_property
    def scheduler_settings(self) -> Settings:
        """Data-parallel ranks step together, so one scheduler with all their blocks, seats and tokens stands for them.

        It also has room for one sequence's `state_blocks` a rank, so that whatever `settings` accept can run.
        """
        own, ranks = self.settings, self.data_parallel_size
        pooled = {
            "num_blocks": ranks * (own.num_blocks + self.state_blocks(own.max_model_len)),
            "max_num_batched_tokens": ranks * own.max_num_batched_tokens,
            "max_num_seqs": ranks * own.max_num_seqs,
        }
        if ranks > 1:  # a prompt stays on one rank
            pooled["long_prefill_token_threshold"] = own.long_prefill_token_threshold or own.max_num_batched_tokens
        allowed: dict[str, Any] = {name: min(value, RANGES[name][1]) for name, value in pooled.items()}
        return replace(own, **allowed)

    def state_blocks(self, tokens: int) -> int:
        """The blocks that the sliding windows and recurrent states of a sequence of this length take."""
        cache, block_size = self.cache, self.settings.block_size
        if not (cache.windows or cache.state_bytes):
            return 0
        return ceil(cache.bounded_bytes(tokens, block_size) / cache.block_bytes(block_size))


def deploy(
    model: Model, gpu: Gpu, tensor_parallel_size: int | None = None, gpu_memory_utilization: float = 0.9, **options: Any
) -> Deployment:
    """A model on GPUs. `options` are those of `Deployment.of`; the KV cache gets the memory left over."""
    measured = options.pop("step_model", None)
    if tensor_parallel_size is None:
        tensor_parallel_size = measured.defaults.get("tensor_parallel_size", 1) if measured else 1
    if not 0 < gpu_memory_utilization <= 1:
        raise TickpackError(f"gpu_memory_utilization must be above 0 and at most 1, not {gpu_memory_utilization}")
    times = measured or step_model(model, gpu, tensor_parallel_size)
    options = {"max_model_len": model.context} | times.defaults | options
    options["tensor_parallel_size"] = tensor_parallel_size
    options["cache"] = Cache(model.kv_bytes_per_token(tensor_parallel_size))
    settings = Deployment.of(times, **options).settings
    blocks = cache_blocks(model, gpu, tensor_parallel_size, gpu_memory_utilization, settings)
    if blocks < 2:
        raise DoesNotFitError(
            f"{model.name} does not fit on {tensor_parallel_size} x {gpu.name}: its weights take "
            f"{model.weight_bytes(tensor_parallel_size) / GIB:.1f} GiB a GPU, which with working memory leaves no KV "
            f"cache in the {gpu.memory_gib * gpu_memory_utilization:.1f} GiB allowed. "
            "Raise --tensor-parallel-size, lower --max-num-seqs or use --quantization fp8"
        )
    return Deployment.of(times, **{"num_blocks": min(blocks, RANGES["num_blocks"][1])} | options)


def cache_blocks(model: Model, gpu: Gpu, gpus: int, utilization: float, settings: Settings) -> int:
    """The blocks that fit beside the weights and the working memory; negative if even those do not."""
    tokens = settings.max_num_batched_tokens
    forward = tokens * 2 * (4 * model.hidden + 3 * model.intermediate // gpus)
    sampling = min(settings.max_num_seqs, tokens) * model.vocabulary * SAMPLER_BYTES_PER_LOGIT
    working = max(forward, sampling) + LIBRARY_BYTES + (COMMUNICATION_BYTES if gpus > 1 else 0)
    spare = gpu.memory_gib * GIB * utilization - model.weight_bytes(gpus) - working
    return int(spare // (settings.block_size * model.kv_bytes_per_token(gpus)))
