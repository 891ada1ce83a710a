"""What a running vLLM server adds to, or saves on, the sum of its kernels.

`benchmarks/llm_accuracy.py` fits these to closed-loop serving runs, and scores them on runs left out of the fit.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Serving:
    """Times are seconds."""

    request: float = 0.0  # the server's own time for a request
    prompt_token: float = 0.0  # and for each token of its prompt
    eager_layer: float = 0.0  # launching a layer from Python, in a step too large for a CUDA graph
    attention: float = 1.0  # a factor on attention kernels that were timed alone, with equal contexts and a warm L2


VLLM = Serving(request=2e-3, prompt_token=4.5e-6, eager_layer=0.2e-3, attention=1.3)
SLOW_END = 0.15  # steps this much slower cover nine in ten of the left-out runs
UNMEASURED_ERROR = 0.25  # added for the share of a step that no profile of this GPU covers
