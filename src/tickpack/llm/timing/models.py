"""The shapes of the language models that can be priced."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_json
from tickpack.llm.scheduler.settings import MAX_TOKENS, check_count

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
EXPERT_FIELDS = ("num_experts", "num_local_experts", "n_routed_experts")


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
    path = Path(name) / "config.json" if Path(name).is_dir() else Path(name)
    if path.exists() or path.suffix == ".json":
        return from_config(name, read_json(path, MEGABYTE))
    from huggingface_hub import hf_hub_download

    try:
        downloaded = hf_hub_download(name, "config.json")
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        known = ", ".join(model.name for model in BUILT_IN.values())
        raise TickpackError(
            f"the model {name!r} is not a file, nor built in ({known}), "
            f"and its config.json could not be fetched from Hugging Face ({type(error).__name__})"
        ) from None
    return from_config(name, read_json(downloaded, MEGABYTE))


def from_config(name: str, config: Any) -> Model:
    if not isinstance(config, dict):
        raise TickpackError(f"{name} is not a model's config.json")
    quantization = config.get("quantization_config")
    if unmodelled := _unmodelled(config, quantization):
        raise TickpackError(f"{name} {unmodelled}, which is not modelled; dense {', '.join(FAMILIES)} models are")

    def size(field: str, default: int | None = None) -> int:
        value = config.get(field) or default
        check_count(f"{field} in the config of {name}", value, 1, MAX_TOKENS)
        return int(value or 0)

    hidden, heads = size("hidden_size"), size("num_attention_heads")
    return Model(
        name,
        size("num_hidden_layers"),
        hidden,
        size("intermediate_size"),
        heads,
        size("num_key_value_heads", heads),
        size("head_dim", hidden // heads),
        size("vocab_size"),
        size("max_position_embeddings"),
        tied_embeddings=bool(config.get("tie_word_embeddings")),
        fp8=bool(quantization),
    )


def _unmodelled(config: dict[str, Any], quantization: Any) -> str | None:
    if any(config.get(field) for field in EXPERT_FIELDS):
        return "is a mixture of experts"
    if config.get("model_type") not in FAMILIES:
        return f"has the model_type {config.get('model_type')!r}"
    if config.get("sliding_window") and config.get("use_sliding_window", config["model_type"] == "mistral"):
        return "has sliding-window attention"
    if quantization and not (isinstance(quantization, dict) and quantization.get("quant_method") == "fp8"):
        return "has a quantization other than fp8"
    return None
