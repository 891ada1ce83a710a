"""The shapes of the language models that can be priced."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Model:
    """A dense decoder with full attention and a gated MLP."""

    name: str
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    context: int
    tied_embeddings: bool = False
    fp8: bool = False  # the layers' weights; embeddings and the KV cache always take 16 bits

    def splits_over(self, gpus: int) -> bool:
        return self.heads % gpus == 0 and max(self.kv_heads, gpus) % min(self.kv_heads, gpus) == 0

    def widths(self, gpus: int) -> tuple[int, int]:
        """One GPU's share of a token's queries, and of its keys. KV heads are copied where they are too few."""
        return self.heads // gpus * self.head_dim, max(self.kv_heads // gpus, 1) * self.head_dim

    def matrices(self, gpus: int) -> dict[str, tuple[int, int]]:
        """Outputs and inputs of one GPU's share of each matrix in a layer."""
        queries, keys = self.widths(gpus)
        intermediate = -(-self.intermediate // gpus)
        return {
            "qkv_proj": (queries + 2 * keys, self.hidden),
            "o_proj": (self.hidden, queries),
            "gate_up_proj": (2 * intermediate, self.hidden),
            "down_proj": (self.hidden, intermediate),
        }

    def elementwise_width(self, gpus: int) -> int:
        """Values that a layer's norms, rotation and gate read and write for one token."""
        return 8 * self.hidden + 2 * sum(self.widths(gpus)) + 3 * self.intermediate // gpus

    def weight_bytes(self, gpus: int) -> int:
        layer = sum(outputs * inputs for outputs, inputs in self.matrices(gpus).values())
        embeddings = (1 if self.tied_embeddings else 2) * self.vocabulary * self.hidden // gpus
        return self.layers * layer * (1 if self.fp8 else 2) + 2 * embeddings

    def kv_bytes_per_token(self, gpus: int) -> int:
        return self.layers * 2 * self.widths(gpus)[1] * 2


BUILT_IN = {
    model.name.lower(): model
    for model in [
        Model("meta-llama/Llama-3.1-8B", 32, 4096, 14336, 32, 8, 128, 128256, 131072),
        Model("meta-llama/Llama-3.1-70B", 80, 8192, 28672, 64, 8, 128, 128256, 131072),
        Model("Qwen/Qwen3-32B", 64, 5120, 25600, 64, 8, 128, 151936, 40960),
    ]
}


def load_model(name: str) -> Model:
    """A built-in model, a `config.json` or its folder, or else a name on the Hugging Face hub."""
    if name.lower() in BUILT_IN:
        return BUILT_IN[name.lower()]
    if base := BUILT_IN.get(name.lower().removesuffix("-instruct")):
        return replace(base, name=name)
    from tickpack.llm.timing.configs import read_shape

    return Model(name, **read_shape(name, [model.name for model in BUILT_IN.values()]))
