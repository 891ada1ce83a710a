"""Roofline terms: the work in each kind of GPU kernel, and the least time that it can take."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tickpack.llm.architecture.formats import FORMATS, Arithmetic, Format
from tickpack.llm.architecture.layers.base import Sizes
from tickpack.llm.architecture.layers.latent import PROFILED_WIDTH
from tickpack.llm.architecture.layout import GPUS_A_NODE
from tickpack.llm.timing.gpus import Gpu

MICROSECOND = 1e-6
NETWORK_GB_PER_S = 50  # each GPU has a 400 Gb/s adapter
UNPACKING_EFFICIENCY = 0.8  # of kernels that unpack weights to 16 bits, beside those that need not


def _roofline(gpu: Gpu, flops: Sizes, memory_bytes: Sizes, arithmetic: Arithmetic = "bf16") -> Sizes:
    return np.maximum(flops / (gpu.tflops(arithmetic) * 1e12), memory_bytes / (gpu.memory_gb_per_s * 1e9))


def _matmul(format_: Format, gpu: Gpu, tokens: Sizes, outputs: Sizes, inputs: Sizes) -> Sizes:
    weights = 1.0 * outputs * inputs
    return _roofline(gpu, 2 * tokens * weights, weights * format_.bits / 8, format_.arithmetic)


def _experts(format_: Format, gpu: Gpu, load: Sizes, experts: Sizes, hidden: Sizes, width: Sizes, _: Sizes) -> Sizes:
    """An expert gets `load` tokens on average. Its weights are read only if it gets any: a Poisson chance."""
    weights = 3.0 * experts * hidden * width
    return _roofline(gpu, 2 * load * weights, -np.expm1(-load) * weights * format_.bits / 8, format_.arithmetic)


def _elementwise(gpu: Gpu, rows: Sizes, width: Sizes) -> Sizes:
    return _roofline(gpu, 0, 2.0 * rows * width)


def _prefill_attention(
    value_bytes: int, gpu: Gpu, tokens: Sizes, context: Sizes, heads: Sizes, kv_heads: Sizes, head_dim: Sizes
) -> Sizes:
    flops = 4.0 * tokens * (context + tokens / 2) * heads * head_dim
    return _roofline(
        gpu, flops, 2.0 * value_bytes * context * kv_heads * head_dim, "fp8" if value_bytes == 1 else "bf16"
    )


def _as_whole_prompt(tokens: Sizes, context: Sizes, *shape: Sizes) -> tuple[Sizes, ...]:
    """Most profiles time only whole prompts. A chunk is as efficient as the prompt with as many pairs of tokens."""
    return np.sqrt(tokens * (tokens + 2 * context)), context, *shape


def _decode_attention(
    value_bytes: int, gpu: Gpu, sequences: Sizes, context: Sizes, heads: Sizes, kv_heads: Sizes, head_dim: Sizes
) -> Sizes:
    values = 2.0 * sequences * context * head_dim
    return _roofline(gpu, 2 * values * heads, value_bytes * values * kv_heads, "fp8" if value_bytes == 1 else "bf16")


def _latent_attention(value_bytes: int, gpu: Gpu, queries: Sizes, keys: Sizes, heads: Sizes) -> Sizes:
    values = 1.0 * queries * keys * PROFILED_WIDTH
    return _roofline(gpu, 4 * values * heads, value_bytes * values)


def _indexer(shares_keys: bool, gpu: Gpu, queries: Sizes, keys: Sizes, heads: Sizes, head_dim: Sizes) -> Sizes:
    """Each score is written and read again in 32 bits, to find the best. A prefill's queries share their keys."""
    pairs = 1.0 * queries * keys
    return _roofline(gpu, 2 * pairs * heads * head_dim, pairs * (8 if shares_keys else 8 + head_dim), "fp8")


def _recurrent_decode(gpu: Gpu, sequences: Sizes, state: Sizes) -> Sizes:
    return _roofline(gpu, 0, 8.0 * sequences * state)


def _recurrent_prefill(gpu: Gpu, tokens: Sizes, state: Sizes) -> Sizes:
    """The state passes through memory about once for each chunk of 64 tokens, and the tokens about as much."""
    return _roofline(gpu, 0, 16.0 * tokens / 64 * state)


def _all_reduce(gpu: Gpu, values: Sizes, gpus: Sizes) -> Sizes:
    hops = 2 * (gpus - 1)
    transfer = 2.0 * values * hops / gpus / (gpu.link_gb_per_s * 1e9)
    if gpu.nvlink:
        return transfer
    # Over PCIe, data goes up to the host's memory and down again. The latencies are those of NCCL's tuning tables
    # for a ring: it picks between a low-latency protocol, which doubles the bytes, and a simple one.
    return np.minimum((6.6 + 1.0 * hops) * MICROSECOND + 4 * transfer, (8.4 + 5.7 * hops) * MICROSECOND + 2 * transfer)


def _network(gpu: Gpu, values: Sizes, nodes: Sizes) -> Sizes:
    """An all-reduce between nodes, of which each GPU carries its share."""
    return 2.0 * values / GPUS_A_NODE * 2 * (nodes - 1) / nodes / (NETWORK_GB_PER_S * 1e9)


@dataclass(frozen=True)
class Kernel:
    sizes: tuple[str, ...]
    step_sizes: int  # the first sizes vary from step to step; the others are the model's shape
    ideal: Callable[..., Sizes]
    launch: float  # a rough fixed cost in microseconds, so that the correction stays near 1 for small sizes
    efficiency: float = 1.0  # a rough share of the roofline, which matters only where the kernel has no profile
    is_limit: bool = False  # whether it cannot beat `ideal` in a server, as a lone kernel may from the GPU's cache
    is_minor: bool = False  # its baseline will do where this GPU has no profile of it
    like: str | None = None  # the kernel whose correction stands in where this one has none
    coordinates: Callable[..., tuple[Sizes, ...]] = lambda *sizes: sizes  # where its correction is read

    def baseline(self, gpu: Gpu, *sizes: Sizes) -> Sizes:
        return self.launch * MICROSECOND + self.ideal(gpu, *sizes) / self.efficiency


def _of_format(format_: Format) -> dict[str, Kernel]:
    efficiency = UNPACKING_EFFICIENCY if format_.arithmetic == "bf16" and format_.like else 1
    launch = 4 if format_.arithmetic == "bf16" else 6  # the activations are quantized first
    sizes = ("tokens an expert", "experts", "hidden", "width", "GPUs that own experts")
    kernels = {
        "matmul": Kernel(("tokens", "outputs", "inputs"), 1, partial(_matmul, format_), launch, is_limit=True),
        "experts": Kernel(sizes, 1, partial(_experts, format_), 25, is_limit=True),
    }
    return {
        f"{format_.name} {name}": replace(kernel, efficiency=efficiency, like=format_.like and f"{format_.like} {name}")
        for name, kernel in kernels.items()
    }


def _of_cache(prefix: str, value_bytes: int) -> dict[str, Kernel]:
    shape = ("context", "heads", "KV heads", "head width")
    prefill, decode = partial(_prefill_attention, value_bytes), partial(_decode_attention, value_bytes)
    kernels = {
        "prefill attention": Kernel(("tokens", *shape), 2, prefill, 10, is_limit=True, coordinates=_as_whole_prompt),
        "decode attention": Kernel(("sequences", *shape), 2, decode, 10, is_limit=True),
        "latent attention": Kernel(("queries", "keys", "heads"), 2, partial(_latent_attention, value_bytes), 15),
    }
    return {prefix + name: replace(kernel, like=name if prefix else None) for name, kernel in kernels.items()}


_ELEMENTWISE = Kernel(("tokens", "width"), 1, _elementwise, 2.5, efficiency=0.8, is_minor=True)
_INDEXER = ("queries", "keys", "heads", "head width")
KERNELS = {
    **{name: kernel for format_ in FORMATS.values() for name, kernel in _of_format(format_).items()},
    **_of_cache("", 2),
    **_of_cache("fp8 ", 1),
    "mixed attention": _of_cache("", 2)["decode attention"],  # the decodes of a step that also has a prefill
    "prefill indexer": Kernel(_INDEXER, 2, partial(_indexer, True), 20, efficiency=0.5),
    "decode indexer": Kernel(_INDEXER, 2, partial(_indexer, False), 20, efficiency=0.5),
    "delta rule prefill": Kernel(("tokens", "state"), 1, _recurrent_prefill, 15),
    "delta rule decode": Kernel(("sequences", "state"), 1, _recurrent_decode, 6, is_limit=True),
    "Mamba prefill": Kernel(("tokens", "state"), 1, _recurrent_prefill, 15, like="delta rule prefill"),
    "Mamba decode": Kernel(("sequences", "state"), 1, _recurrent_decode, 6, like="delta rule decode"),
    **dict.fromkeys(("norm", "head norm", "rotary", "activation"), _ELEMENTWISE),
    "sampler": Kernel(("sequences", "vocabulary"), 1, _elementwise, 20, efficiency=0.2, is_minor=True),
    "all-reduce": Kernel(("values", "GPUs"), 1, _all_reduce, 4),
    "gather-scatter": Kernel(("values", "GPUs"), 1, _all_reduce, 12),
    "network": Kernel(("values", "nodes"), 1, _network, 25, efficiency=0.8),
}
