"""Finding a model by its name or path."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_json
from tickpack.llm.architecture.model import Model
from tickpack.llm.architecture.reading import read_model

CONFIG, MODELOPT_CONFIG = "config.json", "hf_quant_config.json"
MOST_CONFIG_BYTES = 16 * MEGABYTE  # a quantizer may list every expert of every layer
KV_CACHE_DTYPES = {"auto": None, "fp8": True, "fp8_e4m3": True, "fp8_e5m2": True, "bfloat16": False, "float16": False}


def load_model(name: str, quantization: str | None = None, kv_cache_dtype: str = "auto") -> Model:
    """A built-in model, a `config.json` or its folder, or else a name on the Hugging Face hub.

    The options are vLLM's. `auto` is the cache's type that the checkpoint asks for, or else 16 bits.
    """
    if kv_cache_dtype.lower() not in KV_CACHE_DTYPES:
        raise TickpackError(f"--kv-cache-dtype must be one of {', '.join(KV_CACHE_DTYPES)}, not {kv_cache_dtype!r}")
    model = read_model(name, *_configs(name), quantization_flag=(quantization or "").lower())
    fp8_cache = KV_CACHE_DTYPES[kv_cache_dtype.lower()]
    return model if fp8_cache is None else replace(model, fp8_cache=fp8_cache)


@cache
def built_in() -> dict[str, dict[str, Any]]:
    """The configs of some popular models, by name."""
    entries = json.loads(Path(__file__).with_name("built_in.json").read_bytes())
    return {name: entry["config"] for entry in entries for name in entry["names"]}


def _configs(name: str) -> tuple[object, object]:
    for known, config in built_in().items():
        if name.lower() in (known.lower(), f"{known.lower()}-instruct"):
            return config, None
    path = Path(name) / CONFIG if Path(name).is_dir() else Path(name)
    if not path.exists() and path.suffix != ".json":
        path = _fetch(name) / CONFIG
    config, beside = read_json(path, MOST_CONFIG_BYTES), path.with_name(MODELOPT_CONFIG)
    return config, read_json(beside, MOST_CONFIG_BYTES) if path.name == CONFIG and beside.exists() else None


def _fetch(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:  # asked for one file by itself, the client would retry for long where there is no network
        return Path(snapshot_download(name, allow_patterns=[CONFIG, MODELOPT_CONFIG]))
    except Exception as error:  # the hub's client raises those of whichever HTTP library it uses
        raise TickpackError(
            f"the model {name!r} is not a file, and its config.json could not be fetched from Hugging Face "
            f"({type(error).__name__}). These work offline: {', '.join(built_in())}"
        ) from None
