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

from tickpack.common.errors import TickpackError

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")
# The other kinds change the angles of cached tokens as a sequence grows; `dynamic` does so only past the context.
ROPE_TYPES = ("default", "linear", "llama3", "yarn", "dynamic")
FILES = [
    *("config.json", "generation_config.json", "model*.safetensors", "model.safetensors.index.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "chat_template.jinja"),
]
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


class Checkpoint:
    """A model's name or folder. Only its configuration is read at once; none of its code or pickles ever runs."""

    def __init__(self, source: str | Path) -> None:
        self.name = str(source)
        transformers.logging.disable_progress_bar()
        with self._reading("configuration"):
            self.config: Any = transformers.AutoConfig.from_pretrained(
                self._fetch(["config.json"]), trust_remote_code=False
            )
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

    def tokenizer(self) -> Any:
        with self._reading("tokenizer"):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)
        # transformers makes up an empty tokenizer for a folder that has none.
        if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.added_tokens_decoder):
            raise TickpackError(f"{self.name} has no tokenizer.json")
        return tokenizer

    def end_tokens(self) -> set[int]:
        try:
            ids = transformers.GenerationConfig.from_pretrained(self._folder).eos_token_id
        except OSError:  # the file is optional
            ids = self.config.eos_token_id
        return {ids} if isinstance(ids, int) else set(ids or ())

    def weights(self) -> Any:
        """The model as transformers holds it, in the type that it was saved in."""
        with self._reading("weights"):
            loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
                self._folder, dtype="auto", trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        model, report = loaded
        if missing := sorted(report["missing_keys"]):
            raise TickpackError(f"{self.name} lacks {len(missing)} of its weights, such as {missing[0]}")
        return model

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


def _unsupported(config: Any) -> str | None:
    if config.model_type not in FAMILIES:
        return f"its architecture is {config.model_type}, not one of {', '.join(FAMILIES)}"
    if getattr(config, "quantization_config", None):
        return "its weights are quantized"
    if config.hidden_act != "silu":
        return f"its activation is {config.hidden_act}, not silu"
    if config.rope_parameters["rope_type"] not in ROPE_TYPES:
        return f"its rope_type is {config.rope_parameters['rope_type']}, not one of {', '.join(ROPE_TYPES)}"
    return None
