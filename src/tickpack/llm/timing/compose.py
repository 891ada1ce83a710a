"""Adding a model's kernels up into the tables of a step."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from tickpack.llm.architecture.layers.base import Call, Sizes, Work
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.timing.correction import Floats
from tickpack.llm.timing.gpus import Gpu
from tickpack.llm.timing.kernels import KERNELS
from tickpack.llm.timing.preset import load_preset
from tickpack.llm.timing.pricing import least_seconds, mixed_slowdown, price
from tickpack.llm.timing.serving import SLOW_END, UNMEASURED_ERROR, VLLM, Serving
from tickpack.llm.timing.step_model import BATCHES, CONTEXTS, TOKENS, StepModel

Tables = dict[str, Floats]
LARGEST_CUDA_GRAPH = 512  # tokens


@lru_cache(128)
def step_model(model: Model, gpu: Gpu, layout: Layout | int = 1, serving: Serving = VLLM) -> StepModel:
    """Step times for one replica. A number stands for tensor parallelism alone."""
    layout = Layout(layout) if isinstance(layout, int) else layout
    priced, preset, ranks = _priced(model, gpu, layout), load_preset(gpu.like), layout.data_parallel_size
    factors = {} if preset.is_of_whole_layers else {"attention": serving.attention}
    tables = {
        name: np.maximum(sum(factors.get(group, 1) * own[name] for group, own in priced.groups.items()), limit)
        for name, limit in priced.limits.items()
    }
    tables["tokens"] += (LARGEST_CUDA_GRAPH < TOKENS) * model.depth * serving.eager_layer
    doubted = _typical_seconds(priced.doubted) / _typical_seconds(tables) if gpu.calibrated else 1
    sequences, *skews = preset.skew
    tables["decode_skew"], tables["mixed_skew"] = (np.interp(BATCHES, sequences, skew) for skew in skews)
    decodes, context = preset.corrections["decode attention"].axes[:2]
    tokens = preset.corrections["bf16 matmul"].axes[0]
    caveats = [f"{doubt}: {', '.join(sorted(kernels))}" for doubt, kernels in priced.doubts.items()]
    return StepModel(
        f"{model.name} on {layout.gpus} x {gpu.name}" + f" ({layout})" * (layout != Layout(layout.gpus)),
        tables,
        error=SLOW_END + UNMEASURED_ERROR * doubted,
        measured={"tokens": ranks * int(tokens[-1]), "decodes": ranks * int(decodes[-1]), "context": int(context[-1])},
        caveats=caveats if gpu.calibrated else [f"{gpu.name} is uncalibrated: only its data sheet is known"],
        calibrated=gpu.calibrated,
        padding=preset.padding * priced.query_values / ranks,
        request_seconds=serving.request,
        prompt_token_seconds=serving.prompt_token,
        ranks=ranks,
    )


def physical_limits(model: Model, gpu: Gpu, layout: Layout | int = 1) -> Tables:
    """The tables of a GPU that runs at its peak FLOPs and bandwidth."""
    return _priced(model, gpu, Layout(layout) if isinstance(layout, int) else layout).limits


def _no_time() -> Tables:
    surfaces = {name: np.zeros((len(BATCHES), len(CONTEXTS))) for name in ("prefill", "decode", "mixed")}
    return {"tokens": np.zeros_like(TOKENS), "sequences": np.zeros_like(TOKENS), **surfaces}


@dataclass
class _Priced:
    groups: dict[str, Tables] = field(default_factory=lambda: defaultdict(_no_time))
    limits: Tables = field(default_factory=_no_time)
    doubted: Tables = field(default_factory=_no_time)  # the part that rests on no measurement
    doubts: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # the kernels for each cause
    query_values: float = 0  # of one token, in all the layers


@lru_cache(128)
def _priced(model: Model, gpu: Gpu, layout: Layout) -> _Priced:
    model.check(layout)
    priced, ranks = _Priced(), layout.data_parallel_size
    for call in _calls(model, layout):
        (seconds, doubt), slowdown = price(gpu, call), mixed_slowdown(gpu, call)
        _add(priced.groups[KERNELS[call.kernel].group], call, seconds, ranks, slowdown)
        _add(priced.limits, call, least_seconds(gpu, call), ranks)
        if doubt:
            _add(priced.doubted, call, seconds, ranks)
            priced.doubts[doubt].add(call.kernel)
        if call.kernel.endswith("decode attention"):
            priced.query_values += call.times * call.sizes[2] * call.sizes[4]
    return priced


def _calls(model: Model, layout: Layout) -> Iterator[Call]:
    work = Work(layout, model.fp8_cache, _padded_for_cuda_graphs(TOKENS), BATCHES[:, None], CONTEXTS)
    for layer, count in model.layers:
        yield from (call._replace(times=count * call.times) for call in layer.kernels(work))


def _add(tables: Tables, call: Call, seconds: Sizes, ranks: int, slowdown: Sizes = 1) -> None:
    """The tables count the work of all data-parallel ranks. Each rank has its share of the sequences, but the whole of
    any prefill that it runs; so with several ranks, a rank's own tokens move to the tables of those two."""
    match call.per:
        case "tokens" | "pooled tokens" if call.per != "tokens" or ranks == 1:
            tables["tokens"] += seconds
        case "tokens":
            tables["sequences"] += np.interp(np.ceil(TOKENS / ranks), TOKENS, seconds)
            tables["prefill"] += np.maximum(np.interp(BATCHES, TOKENS, seconds) - seconds[1], 0)[:, None]
        case "sequences":
            tables["sequences"] += np.interp(np.ceil(TOKENS / ranks), TOKENS, seconds)
        case "prefill":
            tables["prefill"] += seconds
        case "decode":
            tables["decode"] += _for_a_rank(seconds, ranks)
            tables["mixed"] += _for_a_rank(seconds * slowdown, ranks)


def _for_a_rank(by_decodes: Floats, ranks: int) -> Floats:
    if ranks == 1:
        return by_decodes
    return np.column_stack([np.interp(np.ceil(BATCHES / ranks), BATCHES, column) for column in by_decodes.T])


def _padded_for_cuda_graphs(tokens: Floats) -> Floats:
    """vLLM records graphs for 1, 2 and 4 tokens, then every 8 up to 256 and every 16 up to 512."""
    multiple = np.select([tokens <= 2, tokens <= 4, tokens <= 256, tokens <= LARGEST_CUDA_GRAPH], [1, 4, 8, 16], 1)
    return np.asarray(np.ceil(tokens / multiple) * multiple)


def _typical_seconds(tables: Tables) -> float:
    """Roughly a step of 256 tokens, 32 of them decodes with contexts of 1,024. It weighs the kernels' errors."""
    attention = tables["decode"][np.searchsorted(BATCHES, 32), np.searchsorted(CONTEXTS, 1024)]
    return float(np.interp(256, TOKENS, tables["tokens"]) + np.interp(32, TOKENS, tables["sequences"]) + attention)
