"""What `llm inspect` says of a model, as plain data and as text."""

from typing import Any

from tickpack.llm.architecture.layers.base import Layer
from tickpack.llm.architecture.layout import Layout
from tickpack.llm.architecture.model import Model
from tickpack.llm.report.text import printable
from tickpack.llm.scheduler import Settings
from tickpack.llm.timing.gpus import Gpu
from tickpack.llm.timing.memory import GIB, memory

MEMORY_PARTS = {
    "weights": "weights",
    "activations": "activations",
    "non_torch": "non-torch memory",
    "cuda_graphs": "CUDA graphs",
    "kv_cache": "KV cache",
}


def describe_model(model: Model) -> dict[str, Any]:
    cache = model.cache(Layout())
    return {
        "model": model.name,
        "layers": [_describe_layer(layer, count) for layer, count in model.layers],
        "parameters": model.parameters,
        "active_parameters": model.active_parameters,
        "weights_gib": model.checkpoint_bytes / GIB,
        "context": model.context,
        "kv_cache_dtype": "fp8" if model.fp8_cache else "bf16",
        "kv_bytes_per_token": round(cache.token_bytes),
        "bounded_cache_bytes_per_sequence": round(cache.bounded_bytes(model.context)),
    }


def describe_memory(model: Model, gpu: Gpu, layout: Layout, utilization: float, settings: Settings) -> dict[str, Any]:
    """`kv_cache_tokens` is vLLM's figure: what one data-parallel rank holds, in sequences of `max_model_len`."""
    used, longest = memory(model, gpu, layout, utilization, settings), settings.max_model_len
    parts = {name: max(getattr(used, name), 0) / GIB for name in ("allowed", *MEMORY_PARTS)}
    tokens = max(used.kv_cache, 0) / model.cache(layout).sequence_bytes(longest, settings.block_size) * longest
    return {
        "gpu": gpu.name,
        "gpus": layout.gpus,
        "layout": str(layout),
        "max_model_len": longest,
        "memory_gib": parts,
        "fits": tokens >= 2 * settings.block_size,
        "kv_cache_tokens": int(tokens // settings.block_size * settings.block_size),
    }


def inspection_text(summary: dict[str, Any]) -> str:
    cache = f"KV cache in {summary['kv_cache_dtype']}: {summary['kv_bytes_per_token'] / 1024:,.1f} KiB a token"
    if bounded := summary["bounded_cache_bytes_per_sequence"]:
        cache += f", and up to {bounded / 2**20:,.1f} MiB a sequence for windows and states"
    lines = [
        f"{printable(summary['model'])}: {_billions(summary['parameters'])} parameters, "
        f"{_billions(summary['active_parameters'])} active for a token, {summary['weights_gib']:,.1f} GiB of weights",
        "",
        *_layer_lines(summary["layers"]),
        "",
        f"Context: {summary['context']:,} tokens",
        cache,
    ]
    return "\n".join([*lines, "", *_memory_lines(summary)] if "gpu" in summary else lines)


def _layer_lines(layers: list[dict[str, Any]]) -> list[str]:
    rows = [(layer["kind"], layer["shape"], "+".join(layer["formats"])) for layer in layers]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        f"{layer['count']:5,} x {'  '.join(map(str.ljust, row, widths))}{_billions(layer['parameters']):>11}"
        for layer, row in zip(layers, rows, strict=True)
    ]


def _memory_lines(summary: dict[str, Any]) -> list[str]:
    parts, tokens, longest = summary["memory_gib"], summary["kv_cache_tokens"], summary["max_model_len"]
    gpu = printable(summary["gpu"])
    place = f"each of {summary['gpus']} x {gpu} ({summary['layout']})" if summary["gpus"] > 1 else f"one {gpu}"
    lines = [f"On {place}, of {parts['allowed']:,.1f} GiB allowed:"]
    lines += [f"  {label:18}{parts[name]:8,.2f} GiB" for name, label in MEMORY_PARTS.items()]
    if not summary["fits"]:
        return [*lines, "It does not fit: no room is left for a KV cache."]
    lines.append(f"The cache holds {tokens:,} tokens, or {tokens / longest:,.1f} sequences of {longest:,}.")
    return lines if tokens > longest else [*lines, "vLLM starts only if one such sequence fits: lower --max-model-len."]


def _describe_layer(layer: Layer, count: int) -> dict[str, Any]:
    """Small matrices that are never quantized, such as a router, do not count among its formats."""
    named = [
        format_.name for matrix, format_ in zip(layer.matrices(Layout()), layer.formats, strict=True) if matrix.name
    ]
    return {
        "kind": layer.kind,
        "count": count,
        "shape": layer.shape,
        "formats": list(dict.fromkeys(named)) or [layer.formats[0].name],
        "parameters": count * layer.parameters,
    }


def _billions(count: int) -> str:
    return f"{count / 1e9:,.2f}B"
