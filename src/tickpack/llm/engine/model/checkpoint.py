"""Opening a Hugging Face checkpoint, and refusing what the forward pass would get wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from safetensors import safe_open

from tickpack.common.errors import TickpackError

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
# The other kinds change the angles of cached tokens as a sequence grows; `dynamic` does so only past the context.
ROPE_TYPES = ("default", "linear", "llama3", "yarn", "dynamic")
FILES = [
    *("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
]
QUANTIZATION_KEYS = ("quantization_config", "compression_config", "quantization")
QUANTIZATION_FILES = ("hf_quant_config.json", "quantize_config.json", "quant_config.json")  # ModelOpt, GPTQ, AWQ
FLOATS = ("F16", "BF16", "F32", "F64")
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


class Checkpoint:
    """A model's name or folder. Only its configuration is read at once; none of its code or pickles ever runs."""

    def __init__(self, source: str | Path) -> None:
        self.name = str(source)
        transformers.logging.disable_progress_bar()
        with self._reading("configuration"):
            folder = self._fetch(["config.json", *QUANTIZATION_FILES])
            self.config: Any = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            self._stated = transformers.PreTrainedConfig.get_config_dict(folder)[0]  # without the class's defaults
        marks = [key for key in QUANTIZATION_KEYS if self._stated.get(key)]
        self._refuse_if_quantized(marks + [name for name in QUANTIZATION_FILES if Path(folder, name).exists()])
        if problem := _unsupported(self.config):
            raise TickpackError(f"the engine cannot run {source}: {problem}")

    @property
    def context(self) -> int:
        """The longest sequence. Within its window, sliding attention is plain attention."""
        longest: int = self.config.max_position_embeddings
        return min(longest, getattr(self.config, "sliding_window", None) or longest)

    @property
    def head_dim(self) -> int:
        config = self.config
        return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)

    def kv_bytes_per_token(self, dtype: torch.dtype) -> int:
        return int(2 * self.config.num_hidden_layers * self.config.num_key_value_heads * self.head_dim * dtype.itemsize)

    @cached_property
    def tokenizer(self) -> Any:
        with self._reading("tokenizer"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)
        # transformers makes up an empty tokenizer for a folder that has none.
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.added_tokens_decoder):
            raise TickpackError(f"{self.name} has no tokenizer.json")
        return tokenizer

    def end_tokens(self) -> set[int]:
        """Those that the generation config, the model's config or the tokenizer names: each may lack some."""
        stated = [self._stated.get("eos_token_id"), self.tokenizer.eos_token_id]
        if Path(self._folder, "generation_config.json").exists():
            with self._reading("generation config"):
                stated.append(transformers.GenerationConfig.from_pretrained(self._folder).eos_token_id)
        return {token for ids in stated for token in ([ids] if isinstance(ids, int) else ids or ())}

    def weights(self) -> Any:
        """The model as transformers holds it, in the type that it was saved in."""
        with self._reading("weights"):
            marks = [name for path in Path(self._folder).glob("model*.safetensors") for name in _quantized(path)]
        self._refuse_if_quantized(marks)
        with self._reading("weights"):
            loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
                self._folder, dtype="auto", trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise TickpackError(f"{self.name} lacks {len(missing)} of its weights, such as {missing[0]}")
        return model

    def _refuse_if_quantized(self, marks: list[str]) -> None:
        if marks:
            raise TickpackError(f"the engine cannot run {self.name}: its weights are quantized, as {marks[0]} shows")

    @cached_property
    def _folder(self) -> str:
        return self._fetch(FILES)

    def _fetch(self, files: list[str]) -> str:
        """Given a name, transformers would ask the hub for file after file, for minutes if it cannot be reached."""
        return self.name if Path(self.name).is_dir() else snapshot_download(self.name, allow_patterns=files)

    @contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except HFValidationError:
            raise TickpackError(f"{self.name} is neither a folder nor a Hugging Face name") from None
        except Exception as error:  # four libraries read these files, each with errors of its own
            raise TickpackError(f"cannot load the {part} of {self.name}: {' '.join(str(error).split())}") from None


def _quantized(path: Path) -> list[str]:
    """The tensors that are not plain floats, or that scale others. transformers would load the rest without a word."""
    with safe_open(path, "pt") as tensors:
        types = {name: tensors.get_slice(name).get_dtype() for name in tensors.keys()}  # noqa: SIM118
    return [name for name, kind in types.items() if kind not in FLOATS or "scale" in name]


def _unsupported(config: Any) -> str | None:
    if config.model_type not in FAMILIES:
        return f"its architecture is {config.model_type}, not one of {', '.join(FAMILIES)}"
    if config.hidden_act != "silu":
        return f"its activation is {config.hidden_act}, not silu"
    if config.rope_parameters["rope_type"] not in ROPE_TYPES:
        return f"its rope_type is {config.rope_parameters['rope_type']}, not one of {', '.join(ROPE_TYPES)}"
    return None
