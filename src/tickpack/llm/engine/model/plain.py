"""The kernels in plain torch, for any device."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from tickpack.llm.engine.model.batch import Batch, Indices
from tickpack.llm.engine.model.kernels import Floats, Shape

Matrix = tuple[Tensor, Tensor | None]
# Not cuDNN, which torch prefers on recent GPUs: it builds a plan for every new shape, and each step has one.
ATTENTION_BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Group(NamedTuple):
    """Sequences with equally many new tokens and contexts of like length, which share one attention call."""

    rows: Tensor
    slots: Tensor
    visible: Tensor


class PlainKernels:
    def __init__(self, shape: Shape, dtype: torch.dtype, device: str) -> None:
        self.shape, self.dtype, self.device = shape, dtype, device
        slots = shape.num_blocks * shape.block_size
        self.cache = torch.zeros(shape.layers, 2, slots, shape.kv_heads, shape.head_dim, dtype=dtype, device=device)

    def occupy_memory(self) -> Iterator[None]:
        return iter(())  # `torch.zeros` has taken it

    def vector(self, weight: Tensor) -> Tensor:
        return weight.to(self.device, self.dtype, copy=True)

    def matrix(self, weight: Tensor, bias: Tensor | None) -> Matrix:
        return self.vector(weight), None if bias is None else self.vector(bias)

    def table(self, weight: Tensor) -> Tensor:
        return self.vector(weight)

    @contextmanager
    def step(self, batch: Batch, cos: Floats, sin: Floats) -> Iterator[None]:
        self._cos, self._sin = (self.vector(torch.from_numpy(each))[:, None] for each in (cos, sin))
        self._new_slots = self._slots(batch, batch.sequences, batch.positions)
        alike = defaultdict(list)
        for start, end in zip(batch.starts[:-1], batch.starts[1:], strict=True):
            alike[end - start, int(batch.positions[end - 1]).bit_length()].append(np.arange(start, end))
        self._groups = [self._group(batch, np.array(rows)) for rows in alike.values()]
        with torch.inference_mode(), sdpa_kernel(ATTENTION_BACKENDS):
            yield

    def embed(self, table: Tensor, tokens: Indices) -> Tensor:
        return self.rows(table, tokens)

    def norm(self, hidden: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(hidden, weight.shape, weight, self.shape.epsilon)

    def linear(self, inputs: Tensor, matrix: Matrix, residual: Tensor | None = None) -> Tensor:
        product = functional.linear(inputs, *matrix)
        return product if residual is None else residual.add_(product)

    def attend(self, layer: int, qkv: Tensor, head_norms: Tensor | None) -> Tensor:
        shape, cache = self.shape, self.cache[layer]
        heads = qkv.view(len(qkv), -1, shape.head_dim)
        queries, keys, values = heads.split_with_sizes([shape.heads, shape.kv_heads, shape.kv_heads], dim=1)
        if head_norms is not None:
            queries, keys = self.norm(queries, head_norms[0]), self.norm(keys, head_norms[1])
        queries = self._rotate(queries)
        cache[:, self._new_slots] = torch.stack([self._rotate(keys), values])
        attended = torch.empty_like(queries)
        for rows, slots, visible in self._groups:
            keys, values = cache[:, slots].transpose(2, 3)
            attended[rows] = functional.scaled_dot_product_attention(
                queries[rows].transpose(1, 2), keys, values, visible, enable_gqa=True
            ).transpose(1, 2)
        return attended.flatten(1)

    def gate(self, gate_up: Tensor) -> Tensor:
        gate, up = gate_up.chunk(2, dim=1)
        return functional.silu(gate) * up

    def rows(self, activations: Tensor, rows: Indices) -> Tensor:
        return activations[self._send(rows)]

    def to_numpy(self, logits: Tensor) -> Floats:
        return logits.float().cpu().numpy()

    def _rotate(self, heads: Tensor) -> Tensor:
        first, second = heads.chunk(2, dim=-1)
        return torch.cat([first * self._cos - second * self._sin, second * self._cos + first * self._sin], dim=-1)

    def _group(self, batch: Batch, rows: Indices) -> Group:
        positions = batch.positions[rows]
        context = np.arange(positions.max() + 1)
        # Padding repeats a sequence's own last token: a mask would not hide another sequence's NaN.
        slots = self._slots(batch, batch.sequences[rows[:, :1]], np.minimum(context, positions[:, -1:]))
        return Group(self._send(rows), slots, self._send(context) <= self._send(positions)[:, None, :, None])

    def _slots(self, batch: Batch, sequences: Indices, positions: Indices) -> Tensor:
        page, offset = np.divmod(positions, self.shape.block_size)
        return self._send(batch.pages[sequences, page] * self.shape.block_size + offset)

    def _send(self, indices: Indices) -> Tensor:
        return torch.from_numpy(indices).to(self.device)
