"""The kernels for a CPU. Sums and the hidden state are float32, whatever the model's type."""

import math
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tickpack.llm.engine.model.batch import Batch, Indices
from tickpack.llm.engine.model.cpu import attention, dense
from tickpack.llm.engine.model.cpu.team import Team
from tickpack.llm.engine.model.cpu.tile import CACHE_LINE, HAS_PAIRED_BFLOAT16, LANES, PANEL, ROWS
from tickpack.llm.engine.model.kernels import Floats, Shape

Array = NDArray[Any]
ARENA_BYTES, HUGE_PAGE = 64 << 20, 2 << 20
STORED: dict[torch.dtype, np.dtype[Any]] = {torch.float32: np.dtype(np.float32), torch.bfloat16: np.dtype(np.uint16)}


class Matrix(NamedTuple):
    panels: Array
    bias: Floats | None
    width: int


class CpuKernels:
    def __init__(self, shape: Shape, dtype: torch.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self._team = Team(torch.get_num_threads())
        self._paired = dtype == torch.bfloat16 and HAS_PAIRED_BFLOAT16
        self._operand = np.uint16 if self._paired else np.float32
        self._epsilon = np.float32(shape.epsilon)
        self._no_norms = np.empty((0, 0), np.float32)
        self._arena = np.empty(0, np.uint8)
        leading = (shape.layers, shape.num_blocks, shape.kv_heads, 2)
        cache = self._allocate(math.prod(leading) * shape.head_dim * shape.block_size, STORED[dtype])
        self._cache = cache.reshape(shape.layers, -1).view(np.uint8)
        self._keys = cache.reshape(*leading, shape.head_dim, shape.block_size)[:, :, :, 0]
        self._values = cache.reshape(*leading, shape.block_size, shape.head_dim)[:, :, :, 1]

    def occupy_memory(self) -> Iterator[None]:
        for start in range(0, self._cache.shape[1], HUGE_PAGE):
            for layer in self._cache:  # the first blocks are used first
                layer[start : start + HUGE_PAGE : mmap.PAGESIZE] |= 0
                yield

    def vector(self, weight: Tensor) -> Floats:
        return weight.to(torch.float32, copy=True).numpy()

    def matrix(self, weight: Tensor, bias: Tensor | None) -> Matrix:
        rows = self._words(self._as_numpy(weight))
        if missing := -len(rows) % PANEL:
            rows = np.pad(rows, [(0, missing), (0, 0)])
        strips = rows.reshape(-1, PANEL, rows.shape[1]).transpose(0, 2, 1)
        panels = self._allocate(rows.size, rows.dtype).reshape(strips.shape)
        panels[:] = strips
        return Matrix(panels, None if bias is None else self.vector(bias), len(weight))

    def table(self, weight: Tensor) -> Array:
        return self._as_numpy(weight).copy()

    @contextmanager
    def step(self, batch: Batch, cos: Floats, sin: Floats) -> Iterator[None]:
        shape = self.shape
        page, offset = np.divmod(batch.positions, shape.block_size)
        self._rotation = np.column_stack([batch.pages[batch.sequences, page], offset]), cos, sin
        edges = (batch.starts * (shape.heads // shape.kv_heads)).tolist()
        tiles = [
            (sequence, top, min(top + ROWS, end))
            for sequence, end in enumerate(edges[1:])
            for top in range(edges[sequence], end, ROWS)
        ]
        self._layout = np.array(tiles), batch.pages, batch.positions
        widths = (batch.pages.shape[1] * shape.block_size + LANES,), (shape.head_dim,), ()
        self._scratch = tuple(np.empty((self._team.threads, ROWS, *width), np.float32) for width in widths)
        with self._team.at_work():
            yield

    def embed(self, table: Array, tokens: Indices) -> Floats:
        rows = table[tokens]
        return (rows.astype(np.uint32) << 16).view(np.float32) if rows.dtype == np.uint16 else rows

    def norm(self, hidden: Floats, weight: Floats) -> Array:
        out = np.empty(hidden.shape, self._operand)
        dense.norm(self._team.board, out, hidden, weight, self._epsilon)
        return out

    def linear(self, inputs: Array, matrix: Matrix, residual: Floats | None = None) -> Floats:
        out = np.empty((len(inputs), matrix.width), np.float32) if residual is None else residual
        dense.linear(
            self._team.board, out, self._words(inputs), matrix.panels, residual is not None, self._team.threads
        )
        if matrix.bias is not None:
            out += matrix.bias
        return out

    def attend(self, layer: int, qkv: Floats, head_norms: Floats | None) -> Array:
        shape, board, tokens = self.shape, self._team.board, len(qkv)
        queries = np.empty((shape.kv_heads, tokens * shape.heads // shape.kv_heads, shape.head_dim), np.float32)
        operands = queries, self._keys[layer], self._values[layer]
        norms = self._no_norms if head_norms is None else head_norms
        heads = qkv.reshape(tokens, -1, shape.head_dim)
        attention.rotate_and_cache(board, operands, heads, self._rotation, norms, self._epsilon)
        out = np.empty((tokens, shape.heads, shape.head_dim), self._operand)
        attention.attend(board, out, operands, self._layout, self._scratch)
        return out.reshape(tokens, -1)

    def gate(self, gate_up: Floats) -> Array:
        out = np.empty((len(gate_up), gate_up.shape[1] // 2), self._operand)
        dense.gate(self._team.board, out, gate_up)
        return out

    def rows(self, activations: Array, rows: Indices) -> Array:
        return activations[rows]

    def to_numpy(self, logits: Floats) -> Floats:
        return logits

    def _as_numpy(self, weight: Tensor) -> Array:
        # Weights saved in bfloat16 stay so in a float32 model: the same numbers, and half the memory traffic.
        dtype = torch.bfloat16 if weight.dtype == torch.bfloat16 else self.dtype
        return weight.to(dtype).view(torch.uint8).numpy().view(STORED[dtype])

    def _words(self, operand: Array) -> Array:
        return operand.view(np.uint32) if self._paired else operand

    def _allocate(self, count: int, dtype: np.dtype[Any]) -> Array:
        """Aligned memory with slack after it for the tile's reads, cut from arrays big enough to get huge pages."""
        size = count * dtype.itemsize
        needed = size + CACHE_LINE + PANEL * dtype.itemsize
        if len(self._arena) < needed:
            self._arena = np.zeros(max(needed, ARENA_BYTES), np.uint8)
        start = -self._arena.ctypes.data % CACHE_LINE
        piece, self._arena = self._arena[start : start + size], self._arena[start + size :]
        return piece.view(dtype)
