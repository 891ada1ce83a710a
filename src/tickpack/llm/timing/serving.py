"""What a running vLLM server adds to the sum of its kernels, and how far to trust the result.

`benchmarks/llm_accuracy.py` fits these figures to serving runs, and scores them on runs that were left out of the fit.
"""

from dataclasses import dataclass

from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.timing.gpus import Gpu

# `Serving.layer` grows with a step's tokens up to this many. A jump where CUDA graphs end fits the runs as well, but
# would draw every plan to a budget just below it, which no run had.
FULL_STEP = 2048


@dataclass(frozen=True)
class Serving:
    """Times are seconds. The defaults are those before any fit."""

    # The server's own time for a request. Closed-loop runs cannot tell it from `layer`, since all their prompts are
    # long; with `prompt_token` it makes up the 7 ms by which open-loop runs of short prompts were missed.
    request: float = 5e-3
    prompt_token: float = 0.0  # and for each token of its prompt
    layer: float = 0.0  # launches and gaps between a layer's kernels, in a step of FULL_STEP tokens or more
    attention: float = 1.0  # a factor on attention kernels that were timed alone, with equal contexts and a warm L2


VLLM = Serving(prompt_token=5.6e-6, layer=0.21e-3, attention=1.33)
LEFT_OUT_ERROR = 0.24  # covers nine in ten of the left-out runs
UNSERVED_ERROR = 0.1  # added where no serving run had this GPU, this kind of layout or one of these kinds of layer
UNPROFILED_ERROR = 0.2  # added for the share of a step that no kernel profile of this GPU covers
SERVED_GPUS = ("h100", "h200", "b200", "rtx-pro-6000", "rtx-4090")
SERVED_LAYERS = (
    "embedding",
    "full attention",
    "sliding attention",
    "latent attention",
    "MLP",
    "routed experts",
    "shared experts",
    "output head",
)


def trust(
    model: Model, gpu: Gpu, layout: Layout, doubts: dict[str, set[str]], doubted_share: float
) -> tuple[float, list[str]]:
    """The error bar, and what widens it. `doubts` gives the kernels with no profile, by cause."""
    if not gpu.calibrated:
        caveat = f"{gpu.name} is uncalibrated: only its data sheet is known"
        return LEFT_OUT_ERROR + UNSERVED_ERROR + UNPROFILED_ERROR, [caveat]
    error = LEFT_OUT_ERROR + UNPROFILED_ERROR * doubted_share
    caveats = [f"{cause}: {', '.join(sorted(kernels))}" for cause, kernels in doubts.items()]
    kinds = dict.fromkeys(layer.kind for layer, _ in model.layers if layer.active_parameters)
    unserved = [kind for kind in kinds if kind not in SERVED_LAYERS]
    if gpu.name not in SERVED_GPUS:
        unserved.append(gpu.name)
    if not layout.is_plain:
        unserved.append("data parallelism or several nodes")
    if unserved:
        return error + UNSERVED_ERROR, [*caveats, f"fitted to no serving run with {', '.join(unserved)}"]
    return error, caveats
