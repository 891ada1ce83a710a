"""Adding a model's kernels up into the tables of a step."""

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.timing.correction import Floats
from tickpack.llm.timing.gpus import PROFILED, Gpu
from tickpack.llm.timing.kernels import KERNELS, Sizes
from tickpack.llm.timing.models import Model
from tickpack.llm.timing.preset import Preset, load_preset
from tickpack.llm.timing.step_model import BATCHES, CONTEXTS, TOKENS, StepModel

BORROWED_ERROR = 0.25  # for a correction learned on another GPU; scripts/build_llm_presets.py prints the evidence
LEAST_ERROR = 0.05  # kernels timed alone miss fusion, cache effects and the host
LEAST_SPLIT_ERROR = 0.11  # the median on held-out serving runs of models split over several GPUs
# Keeping the workers of a split model in step costs this much a step and a sequence, for each doubling of the GPUs.
# benchmarks/llm_accuracy.py fits the two to 93 serving runs on H100s, and scores them on runs left out of the fit.
COORDINATION_SECONDS = (0.49e-3, 16e-6)


@lru_cache(32)
def step_model(model: Model, gpu: Gpu, gpus: int = 1) -> StepModel:
    """Step times for a model that is split over `gpus` GPUs."""
    pricer = _Pricer(gpu)
    tables = _add_up(model, gpu, gpus, pricer.seconds)
    error = _typical_seconds(_add_up(model, gpu, gpus, pricer.error_seconds)) / _typical_seconds(tables)
    tables["sequences"] += np.log2(gpus) * (COORDINATION_SECONDS[0] + COORDINATION_SECONDS[1] * TOKENS)
    preset = load_preset(gpu.like)
    sequences, *skews = preset.skew
    tables["decode_skew"], tables["mixed_skew"] = (np.interp(BATCHES, sequences, skew) for skew in skews)
    decodes, context = preset.corrections["decode attention"].axes[:2]
    tokens = preset.corrections["matmul"].axes[0]
    return StepModel(
        f"{model.name} on {gpus} x {gpu.name}",
        tables,
        error=max(error, LEAST_ERROR if gpus == 1 else LEAST_SPLIT_ERROR),
        measured={"tokens": int(tokens[-1]), "decodes": int(decodes[-1]), "context": int(context[-1])},
        caveats=pricer.caveats(),
        calibrated=gpu.calibrated,
        padding=preset.padding * model.layers * model.widths(gpus)[0],
    )


def physical_limits(model: Model, gpu: Gpu, gpus: int = 1) -> dict[str, Floats]:
    """The tables of a GPU that runs at its peak FLOPs and bandwidth."""
    return _add_up(model, gpu, gpus, lambda name, *sizes: KERNELS[name].ideal(gpu, *sizes) * KERNELS[name].is_limit)


def _add_up(model: Model, gpu: Gpu, gpus: int, price: Callable[..., Sizes]) -> dict[str, Floats]:
    if gpus < 1 or not model.splits_over(gpus):
        raise TickpackError(f"the {model.heads} attention heads of {model.name} cannot be split over {gpus} GPUs")
    if model.fp8 and not gpu.fp8_tflops:
        raise TickpackError(f"{gpu.name} has no fp8 arithmetic")
    tokens = _padded_for_cuda_graphs(TOKENS)
    matmul = "fp8 matmul" if model.fp8 else "matmul"
    layer = sum(price(matmul, tokens, *matrix) for matrix in model.matrices(gpus).values())
    layer += price("elementwise", tokens, model.elementwise_width(gpus))
    logits = price("matmul", TOKENS, model.vocabulary // gpus, model.hidden) + price(
        "sampler", TOKENS, model.vocabulary
    )
    if gpus > 1:
        layer += 2 * price("all-reduce", tokens * model.hidden, gpus)
        logits += price("all-reduce", TOKENS * model.vocabulary, gpus) / 2  # gathering is half of an all-reduce
    attention = {
        kind: model.layers * price(f"{kind} attention", BATCHES[:, None], CONTEXTS, *model.widths(gpus))
        for kind in ("prefill", "decode", "mixed")
    }
    return {"tokens": model.layers * layer, "sequences": logits, **attention}


def _padded_for_cuda_graphs(tokens: Floats) -> Floats:
    """vLLM records graphs for 1, 2 and 4 tokens, then every 8 up to 256 and every 16 up to 512."""
    multiple = np.select([tokens <= 2, tokens <= 4, tokens <= 256, tokens <= 512], [1, 4, 8, 16], 1)
    return np.asarray(np.ceil(tokens / multiple) * multiple)


def _typical_seconds(tables: dict[str, Floats]) -> float:
    """Roughly a step of 256 tokens, 32 of them decodes with contexts of 1,024. It weighs the kernels' errors."""
    attention = tables["decode"][np.searchsorted(BATCHES, 32), np.searchsorted(CONTEXTS, 1024)]
    return float(np.interp(256, TOKENS, tables["tokens"]) + np.interp(32, TOKENS, tables["sequences"]) + attention)


class _Pricer:
    """Prices one GPU's kernels, and notes those for which it has no measurement."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self._doubts: dict[str, set[str]] = defaultdict(set)

    def caveats(self) -> list[str]:
        if not self.gpu.calibrated:
            return [f"{self.gpu.name} is uncalibrated: only its data sheet is known"]
        return [f"{doubt}: {', '.join(sorted(kernels))}" for doubt, kernels in self._doubts.items()]

    def seconds(self, name: str, *sizes: Sizes) -> Sizes:
        name, preset = self._source(name)
        kernel = KERNELS[name]
        corrected = kernel.baseline(self.gpu, *sizes) * preset.corrections[name](*sizes)
        return np.maximum(corrected, kernel.ideal(self.gpu, *sizes) * kernel.is_limit)

    def error_seconds(self, name: str, *sizes: Sizes) -> Sizes:
        name, preset = self._source(name)
        first = KERNELS[name].step_sizes
        shape, axes = sizes[first:], preset.corrections[name].axes[first:]
        if not (self.gpu.calibrated and preset is load_preset(self.gpu.like)):
            self._doubts["kernels measured only on another GPU"].add(name)
            return BORROWED_ERROR * self.seconds(name, *sizes)
        if not all(axis[0] <= size <= axis[-1] for size, axis in zip(shape, axes, strict=True)):
            self._doubts["kernels with a shape beyond those measured"].add(name)
        on_new_sizes, on_new_shapes = preset.errors[name]
        is_measured = (preset.shapes[name] == shape).all(axis=1).any()
        return (on_new_sizes if is_measured else on_new_shapes) * self.seconds(name, *sizes)

    def _source(self, name: str) -> tuple[str, Preset]:
        if name == "mixed attention" and name not in load_preset(self.gpu.like).corrections:
            name = "decode attention"  # another GPU's penalty would be that of another attention kernel
        presets = map(load_preset, (self.gpu.like, *PROFILED))
        return name, next(preset for preset in presets if name in preset.corrections)
