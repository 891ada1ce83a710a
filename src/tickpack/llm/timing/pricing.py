"""The time of one kernel on one GPU: its roofline term, times the nearest correction that was measured."""

from typing import NamedTuple

import numpy as np

from tickpack.llm.architecture.layers.base import Call, Sizes
from tickpack.llm.timing.correction import Correction
from tickpack.llm.timing.gpus import PROFILED, Gpu
from tickpack.llm.timing.kernels import KERNELS
from tickpack.llm.timing.preset import load_preset

FAR = 5  # a shape is beyond those measured if it lies outside them by more than this factor


class Price(NamedTuple):
    seconds: Sizes
    doubt: str | None  # why it rests on no measurement, if it does not


def price(gpu: Gpu, call: Call) -> Price:
    kernel, (correction, doubt) = KERNELS[call.kernel], _correction(gpu, call.kernel)
    seconds = kernel.baseline(gpu, *call.sizes)
    if correction:
        seconds = seconds * correction(*kernel.coordinates(*call.sizes))
        shape = zip(call.sizes[kernel.step_sizes :], correction.axes[kernel.step_sizes :], strict=True)
        if not doubt and not all(axis[0] / FAR <= size <= axis[-1] * FAR for size, axis in shape):
            doubt = "kernels with a shape beyond those measured"
    return Price(np.maximum(seconds * call.times, least_seconds(gpu, call)), doubt)


def least_seconds(gpu: Gpu, call: Call) -> Sizes:
    kernel = KERNELS[call.kernel]
    return kernel.ideal(gpu, *call.sizes) * call.times * kernel.is_limit


def mixed_slowdown(gpu: Gpu, call: Call) -> Sizes:
    """Of the decodes' kernel in a step that also has a prefill. Another GPU's would be that of another kernel."""
    corrections = load_preset(gpu.like).corrections
    if "mixed attention" not in corrections or not call.kernel.endswith("decode attention"):
        return 1
    return corrections["mixed attention"](*call.sizes) / corrections["decode attention"](*call.sizes)


def _correction(gpu: Gpu, name: str) -> tuple[Correction | None, str | None]:
    """This GPU's profile of a similar kernel is a better guide than another GPU's profile of the same one."""
    similar = [name]
    while like := KERNELS[similar[-1]].like:
        similar.append(like)
    own = load_preset(gpu.like).corrections
    if found := next((each for each in similar if each in own), None):
        return own[found], None if found == name else "kernels priced from the profiles of similar ones"
    if KERNELS[name].is_minor:
        return None, None
    for other in map(load_preset, PROFILED):
        if found := next((each for each in similar if each in other.corrections), None):
            return other.corrections[found], "kernels measured only on another GPU"
    return None, "kernels known only by their roofline"
