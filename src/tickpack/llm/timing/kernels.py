"""Roofline terms: the work in each kind of GPU kernel, and the least time that it can take."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tickpack.llm.timing.gpus import Gpu

Sizes = Any  # numbers, or arrays that broadcast together
MICROSECOND = 1e-6


def _roofline(gpu: Gpu, flops: Sizes, memory_bytes: Sizes, tflops: float | None = None) -> Sizes:
    return np.maximum(flops / ((tflops or gpu.bf16_tflops) * 1e12), memory_bytes / (gpu.memory_gb_per_s * 1e9))


def _matmul(gpu: Gpu, tokens: Sizes, outputs: Sizes, inputs: Sizes) -> Sizes:
    return _roofline(gpu, 2.0 * tokens * outputs * inputs, 2.0 * outputs * inputs)


def _fp8_matmul(gpu: Gpu, tokens: Sizes, outputs: Sizes, inputs: Sizes) -> Sizes:
    return _roofline(gpu, 2.0 * tokens * outputs * inputs, 1.0 * outputs * inputs, gpu.fp8_tflops)


def _elementwise(gpu: Gpu, rows: Sizes, width: Sizes) -> Sizes:
    return _roofline(gpu, 0, 2.0 * rows * width)


def _prefill_attention(gpu: Gpu, tokens: Sizes, context: Sizes, queries: Sizes, keys: Sizes) -> Sizes:
    return _roofline(gpu, 4.0 * tokens * (context + tokens / 2) * queries, 4.0 * context * keys)


def _decode_attention(gpu: Gpu, sequences: Sizes, context: Sizes, queries: Sizes, keys: Sizes) -> Sizes:
    return _roofline(gpu, 4.0 * sequences * context * queries, 4.0 * sequences * context * keys)


def _all_reduce(gpu: Gpu, values: Sizes, gpus: Sizes) -> Sizes:
    hops = 2 * (gpus - 1)
    transfer = 2.0 * values * hops / gpus / (gpu.link_gb_per_s * 1e9)
    if gpu.nvlink:
        return transfer
    # Over PCIe, data goes up to the host's memory and down again. The latencies are those of NCCL's tuning tables
    # for a ring: it picks between a low-latency protocol, which doubles the bytes, and a simple one.
    return np.minimum((6.6 + 1.0 * hops) * MICROSECOND + 4 * transfer, (8.4 + 5.7 * hops) * MICROSECOND + 2 * transfer)


@dataclass(frozen=True)
class Kernel:
    sizes: tuple[str, ...]
    step_sizes: int  # the first sizes vary from step to step; the others are the model's shape
    ideal: Callable[..., Sizes]
    launch: float  # a rough fixed cost, so that the correction stays near 1 for small sizes
    is_limit: bool = True  # whether `ideal` is a law of physics; small data may stay in the GPU's cache and beat it

    def baseline(self, gpu: Gpu, *sizes: Sizes) -> Sizes:
        return self.launch + self.ideal(gpu, *sizes)


ATTENTION_SHAPE = ("query width", "key width")
KERNELS = {
    "matmul": Kernel(("tokens", "outputs", "inputs"), 1, _matmul, 4 * MICROSECOND),
    "fp8 matmul": Kernel(("tokens", "outputs", "inputs"), 1, _fp8_matmul, 6 * MICROSECOND),
    "elementwise": Kernel(("tokens", "width"), 1, _elementwise, 10 * MICROSECOND, is_limit=False),
    "sampler": Kernel(("sequences", "vocabulary"), 1, _elementwise, 20 * MICROSECOND, is_limit=False),
    "prefill attention": Kernel(("tokens", "context", *ATTENTION_SHAPE), 2, _prefill_attention, 10 * MICROSECOND),
    "decode attention": Kernel(("sequences", "context", *ATTENTION_SHAPE), 2, _decode_attention, 10 * MICROSECOND),
    "mixed attention": Kernel(("sequences", "context", *ATTENTION_SHAPE), 2, _decode_attention, 10 * MICROSECOND),
    "all-reduce": Kernel(("values", "GPUs"), 1, _all_reduce, 4 * MICROSECOND, is_limit=False),
}
