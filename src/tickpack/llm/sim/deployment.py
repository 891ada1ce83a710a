"""What serves the traffic: replicas of one scheduler and one step-time model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.llm.architecture.cache import Cache
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.scheduler import Settings
from tickpack.llm.scheduler.settings import RANGES, check_count
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.timing.compose import step_model
from tickpack.llm.timing.gpus import Gpu
from tickpack.llm.timing.memory import GIB, USUAL_UTILIZATION, Memory, memory
from tickpack.llm.timing.step_model import StepModel

MAX_REPLICAS = 4096
MOST_DRAFTS = 64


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
        if step_model.cache_tokens and "num_blocks" not in options:
            block_size = max(options.get("block_size", Settings().block_size), 1)
            options["num_blocks"] = min(1 + step_model.cache_tokens // block_size, RANGES["num_blocks"][1])
        settings = {name: options.pop(name) for name in Settings.__dataclass_fields__ if name in options}
        return cls(step_model, Settings(**settings), **options)

    def __post_init__(self) -> None:
        check_count("replicas", self.replicas, 1, MAX_REPLICAS)
        self._check_ways_of_serving()
        if self.layout.data_parallel_size != self.step_model.ranks:
            raise TickpackError(f"the step times are those of data_parallel_size {self.step_model.ranks}, and no other")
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
    model: Model,
    gpu: Gpu,
    tensor_parallel_size: int | None = None,
    gpu_memory_utilization: float = USUAL_UTILIZATION,
    data_parallel_size: int | None = None,
    enable_expert_parallel: bool | None = None,
    **options: Any,
) -> Deployment:
    """A model on GPUs. `options` are those of `Deployment.of`; the KV cache gets the memory left over."""
    measured = options.pop("step_model", None)
    given = (tensor_parallel_size, data_parallel_size, enable_expert_parallel)
    sizes: dict[str, Any] = dict(zip(vars(Layout()), given, strict=True))
    usual = vars(Layout()) | (measured.defaults if measured else {})
    layout = Layout(**{name: usual[name] if size is None else size for name, size in sizes.items()})
    if not model.has_experts:  # its data-parallel ranks have nothing in common, so they are so many replicas
        options["replicas"] = options.get("replicas", 1) * layout.data_parallel_size
        layout = replace(layout, data_parallel_size=1)
    # Each rank has a prefix cache of its own, and vLLM deals requests out by load, whatever their prefixes.
    defaults = {"max_model_len": model.context, "enable_prefix_caching": layout.data_parallel_size == 1}
    defaults["block_size"] = model.block_size
    times = measured or step_model(model, gpu, layout)
    options = defaults | times.defaults | options | vars(layout)
    settings = Deployment.of(times, cache=model.cache(layout), **options).settings
    used = memory(model, gpu, layout, gpu_memory_utilization, settings)
    cache = model.cache(layout).up_to(settings.max_model_len)
    if (blocks := _cache_blocks(used.kv_cache, cache, settings)) < 2:
        raise DoesNotFitError(f"{model.name} does not fit on {layout.gpus} x {gpu.name}: {_shortage(model, used)}")
    return Deployment.of(times, cache=cache, **{"num_blocks": min(blocks, RANGES["num_blocks"][1])} | options)


def _cache_blocks(spare_bytes: float, cache: Cache, settings: Settings) -> int:
    """Less the windows and states of one sequence, and the tokens of a step, which windowed layers also must hold."""
    spare_bytes -= cache.bounded_bytes(settings.max_model_len, settings.block_size)
    spare_bytes -= cache.window_token_bytes * min(settings.max_num_batched_tokens, settings.max_model_len)
    return int(spare_bytes // cache.block_bytes(settings.block_size))


def _shortage(model: Model, used: Memory) -> str:
    remedies = ["raise --tensor-parallel-size"]
    if used.weights < used.allowed:
        remedies.append("lower --max-num-seqs or --max-num-batched-tokens")
    if model.checkpoint_bytes == 2 * model.parameters:
        remedies.append("use --quantization fp8")
    return (
        f"its weights take {used.weights / GIB:.1f} GiB a GPU, which with working memory leaves no KV cache in the "
        f"{used.allowed / GIB:.1f} GiB allowed. You could {', or '.join(remedies)}"
    )
