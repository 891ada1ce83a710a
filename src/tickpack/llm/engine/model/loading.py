"""Putting a checkpoint on the best device at hand."""

import os

import torch

from tickpack.common.errors import TickpackError
from tickpack.llm.engine.model.checkpoint import Checkpoint
from tickpack.llm.engine.model.forward import Model
from tickpack.llm.engine.model.kernels import Kernels, Shape
from tickpack.llm.engine.model.plain import PlainKernels
from tickpack.llm.scheduler import Settings

DEVICES = ("cuda", "cpu", "cpu-torch")


def choose_device(device: str | None) -> str:
    if device is None:
        return "cuda" if torch.cuda.is_available() else "cpu" if os.name == "posix" else "cpu-torch"
    if device not in DEVICES:
        raise TickpackError(f"device must be one of {', '.join(DEVICES)}, not {device!r}")
    if device == "cuda" and not torch.cuda.is_available():
        raise TickpackError("device is cuda, but torch finds no GPU")
    return device


def load_model(checkpoint: Checkpoint, dtype: torch.dtype, device: str, settings: Settings) -> Model:
    config, weights = checkpoint.config, checkpoint.weights()
    heads = config.num_attention_heads, config.num_key_value_heads, checkpoint.head_dim
    shape = Shape(config.num_hidden_layers, *heads, settings.num_blocks, settings.block_size, config.rms_norm_eps)
    return Model(weights, _kernels(shape, dtype, device))


def _kernels(shape: Shape, dtype: torch.dtype, device: str) -> Kernels:
    if device != "cpu":
        return PlainKernels(shape, dtype, device.removesuffix("-torch"))
    from tickpack.llm.engine.model.cpu.kernels import CpuKernels

    return CpuKernels(shape, dtype)
