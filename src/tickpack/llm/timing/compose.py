"""Adding a model's kernels up into the tables of a step."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from tickpack.llm.architecture.layers.base import Call, Sizes, Work
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.timing.correction import Floats
from tickpack.llm.timing.gpus import Gpu
from tickpack.llm.timing.preset import Preset, load_preset
from tickpack.llm.timing.pricing import least_seconds, mixed_slowdown, price
from tickpack.llm.timing.serving import FULL_STEP, VLLM, Serving, trust
from tickpack.llm.timing.step_model import BATCHES, CONTEXTS, TOKENS, StepModel

Tables = dict[str, Floats]
LARGEST_CUDA_GRAPH = 512  # tokens


@lru_cache(128)
def step_model(model: Model, gpu: Gpu, layout: Layout | int = 1, serving: Serving = VLLM) -> StepModel:
    """Step times for one replica. A number stands for tensor parallelism alone."""
    layout = Layout(layout) if isinstance(layout, int) else layout
    preset, ranks = load_preset(gpu.like), layout.data_parallel_size
    tables, unprofiled, doubts = _no_time(), _no_time(), defaultdict(set)
    query_values = 0.0  # of one token, in all the layers
    for call in _calls(model, layout):
        seconds, doubt = price(gpu, call)
        if call.kernel.endswith(("prefill attention", "decode attention")) and not preset.is_of_whole_layers:
            seconds = seconds * serving.attention
        if call.kernel.endswith("decode attention"):
            _, _, heads, _, head_dim = call.sizes
            query_values += call.times * heads * head_dim
        _add(tables, call, seconds, ranks, mixed_slowdown(gpu, call))
        if doubt:
            _add(unprofiled, call, seconds, ranks)
            doubts[doubt].add(call.kernel)
    tables["tokens"] += model.depth * serving.layer * np.minimum(TOKENS / FULL_STEP, 1)
    error, caveats = trust(model, gpu, layout, doubts, _typical_seconds(unprofiled) / _typical_seconds(tables))
    sequences, *skews = preset.skew
    tables["decode_skew"], tables["mixed_skew"] = (np.interp(BATCHES, sequences, skew) for skew in skews)
    split = "" if layout == Layout(layout.gpus) else f" ({layout})"
    return StepModel(
        f"{model.name} on {layout.gpus} x {gpu.name}{split}",
        tables,
        error=error,
        measured=_largest_measured(preset, ranks),
        caveats=caveats,
        calibrated=gpu.calibrated,
        padding=preset.padding * query_values / ranks,
        request_seconds=serving.request,
        prompt_token_seconds=serving.prompt_token,
        ranks=ranks,
    )


def physical_limits(model: Model, gpu: Gpu, gpus: int = 1) -> Tables:
    """The tables of a GPU that runs at its peak FLOPs and bandwidth."""
    tables = _no_time()
    for call in _calls(model, Layout(gpus)):
        _add(tables, call, least_seconds(gpu, call))
    return tables


def _no_time() -> Tables:
    surfaces = {name: np.zeros((len(BATCHES), len(CONTEXTS))) for name in ("prefill", "decode", "mixed")}
    return {"tokens": np.zeros_like(TOKENS), "sequences": np.zeros_like(TOKENS), **surfaces}


def _largest_measured(preset: Preset, ranks: int) -> dict[str, int]:
    tokens, *_ = preset.corrections["bf16 matmul"].axes
    decodes, context, *_ = preset.corrections["decode attention"].axes
    return {"tokens": ranks * int(tokens[-1]), "decodes": ranks * int(decodes[-1]), "context": int(context[-1])}


def _calls(model: Model, layout: Layout) -> Iterator[Call]:
    model.check(layout)
    work = Work(layout, model.fp8_cache, _padded_for_cuda_graphs(TOKENS), BATCHES[:, None], CONTEXTS)
    for layer, count in model.layers:
        yield from (call._replace(times=count * call.times) for call in layer.kernels(work))


def _add(tables: Tables, call: Call, seconds: Sizes, ranks: int = 1, slowdown: Sizes = 1) -> None:
    """The tables are read at the sizes of all data-parallel ranks together.

    A rank has its share of the sequences, but the whole of any prefill that it runs. So with several ranks, the time
    for a rank's own tokens moves to the tables of those two.
    """
    match call.per:
        case "tokens" if ranks > 1:
            tables["sequences"] += np.interp(np.ceil(TOKENS / ranks), TOKENS, seconds)
            tables["prefill"] += np.maximum(np.interp(BATCHES, TOKENS, seconds) - seconds[1], 0)[:, None]
        case "tokens" | "pooled tokens":
            tables["tokens"] += seconds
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
