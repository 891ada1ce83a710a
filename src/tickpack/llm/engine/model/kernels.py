"""What the forward pass needs from a device."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from tickpack.llm.engine.model.batch import Batch, Indices

Floats = NDArray[np.float32]


class Shape(NamedTuple):
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    num_blocks: int
    block_size: int
    epsilon: float


class Kernels(Protocol):
    """Holds the KV cache. Weights and activations are in whatever form suits the device."""

    def occupy_memory(self) -> Iterator[None]:
        """Take the cache's memory from the system piece by piece, so that no later step waits for it."""

    def vector(self, weight: torch.Tensor) -> Any: ...

    def matrix(self, weight: torch.Tensor, bias: torch.Tensor | None) -> Any: ...

    def table(self, weight: torch.Tensor) -> Any: ...

    def step(self, batch: Batch, cos: Floats, sin: Floats) -> AbstractContextManager[None]:
        """Surrounds a forward pass, and works out once what every layer's attention needs."""

    def embed(self, table: Any, tokens: Indices) -> Any: ...

    def norm(self, hidden: Any, weight: Any) -> Any: ...

    def linear(self, inputs: Any, matrix: Any, residual: Any = None) -> Any:
        """The product, plus `residual`, which may be overwritten."""

    def attend(self, layer: int, qkv: Any, head_norms: Any) -> Any:
        """Rotate, cache every new key and value, and only then attend: sequences may share a new block."""

    def gate(self, gate_up: Any) -> Any: ...

    def rows(self, activations: Any, rows: Indices) -> Any: ...

    def to_numpy(self, logits: Any) -> Floats: ...
