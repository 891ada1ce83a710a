"""The forward pass, written once for every device."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tickpack.llm.engine.model.batch import Chunk, flatten
from tickpack.llm.engine.model.kernels import Floats, Kernels


class Layer:
    def __init__(self, source: Any, kernels: Kernels) -> None:
        attention, mlp = source.self_attn, source.mlp
        self.attention_norm = kernels.vector(source.input_layernorm.weight)
        self.qkv = _side_by_side(kernels, attention.q_proj, attention.k_proj, attention.v_proj)
        self.head_norms = None
        if hasattr(attention, "q_norm"):
            self.head_norms = kernels.vector(torch.stack([attention.q_norm.weight, attention.k_norm.weight]))
        self.output = _side_by_side(kernels, attention.o_proj)
        self.mlp_norm = kernels.vector(source.post_attention_layernorm.weight)
        self.gate_up = _side_by_side(kernels, mlp.gate_proj, mlp.up_proj)
        self.down = _side_by_side(kernels, mlp.down_proj)


class Model:
    @torch.inference_mode()
    def __init__(self, source: Any, kernels: Kernels) -> None:
        """Take the weights of `source`, a causal language model of transformers."""
        self.kernels = kernels
        self.embedding = kernels.table(source.model.embed_tokens.weight)
        self.frequencies = source.model.rotary_emb.inv_freq.float().numpy()
        self.rotary_scale = float(source.model.rotary_emb.attention_scaling)
        self.layers = [Layer(layer, kernels) for layer in source.model.layers]
        self.final_norm = kernels.vector(source.model.norm.weight)
        self.head = _side_by_side(kernels, source.lm_head)

    def __call__(self, chunks: Sequence[Chunk]) -> Floats:
        """Cache the chunks' keys and values, and return a row of logits for each chunk that samples."""
        kernels, batch = self.kernels, flatten(chunks)
        angles = batch.positions[:, None].astype(np.float32) * self.frequencies
        with kernels.step(batch, np.cos(angles) * self.rotary_scale, np.sin(angles) * self.rotary_scale):
            hidden = kernels.embed(self.embedding, batch.tokens)
            for index, layer in enumerate(self.layers):
                qkv = kernels.linear(kernels.norm(hidden, layer.attention_norm), layer.qkv)
                attended = kernels.attend(index, qkv, layer.head_norms)
                if layer is self.layers[-1]:  # nothing reads the other rows again
                    hidden, attended = kernels.rows(hidden, batch.sampled), kernels.rows(attended, batch.sampled)
                hidden = kernels.linear(attended, layer.output, hidden)
                gate_up = kernels.linear(kernels.norm(hidden, layer.mlp_norm), layer.gate_up)
                hidden = kernels.linear(kernels.gate(gate_up), layer.down, hidden)
            return kernels.to_numpy(kernels.linear(kernels.norm(hidden, self.final_norm), self.head))


def _side_by_side(kernels: Kernels, *linears: Any) -> Any:
    """One matrix that computes the outputs of several linear layers."""
    bias = None if linears[0].bias is None else torch.cat([linear.bias for linear in linears])
    weight = torch.cat([linear.weight for linear in linears]) if len(linears) > 1 else linears[0].weight
    return kernels.matrix(weight, bias)
