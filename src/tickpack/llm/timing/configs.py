"""A model's shape, from its `config.json`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_json
from tickpack.llm.scheduler.settings import MAX_TOKENS
from tickpack.llm.validation import validate

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
Size = Annotated[int, Field(ge=1, le=MAX_TOKENS)]


class Architecture(BaseModel, protected_namespaces=()):
    model_type: str
    num_experts: Any = None
    num_local_experts: Any = None
    n_routed_experts: Any = None
    sliding_window: int | None = None
    use_sliding_window: bool | None = None
    quantization_config: dict[str, Any] | None = None

    def unmodelled(self) -> str | None:
        family = self.model_type.strip().lower()
        if self.num_experts or self.num_local_experts or self.n_routed_experts:
            return "is a mixture of experts"
        if family not in FAMILIES:
            return f"has the model_type {self.model_type!r:.60}"
        if self.sliding_window and (self.use_sliding_window or family == "mistral"):
            return "has sliding-window attention"
        if self.quantization_config and self.quantization_config.get("quant_method") != "fp8":
            return "has a quantization other than fp8"
        return None


class Shape(BaseModel):
    """The fields of `Model`, under the names that transformers gives them."""

    layers: Size = Field(alias="num_hidden_layers")
    hidden: Size = Field(alias="hidden_size")
    intermediate: Size = Field(alias="intermediate_size")
    heads: Size = Field(alias="num_attention_heads")
    kv_heads: Size | None = Field(None, alias="num_key_value_heads")
    head_dim: Size | None = None
    vocabulary: Size = Field(alias="vocab_size")
    context: Size = Field(alias="max_position_embeddings")
    tied_embeddings: bool | None = Field(None, alias="tie_word_embeddings")


def read_shape(name: str, built_in: list[str]) -> dict[str, Any]:
    config = read_json(_locate(name, built_in), MEGABYTE)
    architecture = validate(Architecture, config, name)
    if unmodelled := architecture.unmodelled():
        raise TickpackError(f"{name} {unmodelled}, which is not modelled; dense {', '.join(FAMILIES)} models are")
    shape = validate(Shape, config, name)
    defaults = {"kv_heads": shape.heads, "head_dim": max(shape.hidden // shape.heads, 1)}
    return defaults | shape.model_dump(exclude_none=True) | {"fp8": bool(architecture.quantization_config)}


def _locate(name: str, built_in: list[str]) -> Path:
    path = Path(name) / "config.json" if Path(name).is_dir() else Path(name)
    if path.exists() or path.suffix == ".json":
        return path
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:  # asked for one file by itself, the client would retry for long where there is no network
        return Path(snapshot_download(name, allow_patterns="config.json")) / "config.json"
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        raise TickpackError(
            f"the model {name!r} is not a file, nor built in ({', '.join(built_in)}), "
            f"and its config.json could not be fetched from Hugging Face ({type(error).__name__})"
        ) from None
