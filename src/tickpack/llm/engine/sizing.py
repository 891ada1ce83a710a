"""The scheduler's settings for a model on a device."""

from dataclasses import fields, replace
from typing import Any

import psutil
import torch

from tickpack.common.errors import TickpackError
from tickpack.llm.engine.model.checkpoint import Checkpoint
from tickpack.llm.scheduler import Settings

GIGABYTE = 1 << 30
CACHE_BYTES = 2 * GIGABYTE
MAX_NUM_SEQS = 128
# A CPU is at its full rate by 256 tokens a step, so more would only lengthen the gaps in other streams.
CPU_BUDGET, GPU_BUDGET = 256, 2048


def engine_settings(checkpoint: Checkpoint, dtype: torch.dtype, device: str, given: dict[str, Any]) -> Settings:
    """`given`, with the engine's defaults for whatever is absent or None."""
    if unknown := given.keys() - {field.name for field in fields(Settings)}:
        raise TickpackError(f"there is no setting {min(unknown)}")
    given = {name: value for name, value in given.items() if value is not None}
    budget = GPU_BUDGET if device == "cuda" else CPU_BUDGET
    defaults = Settings(max_model_len=checkpoint.context, max_num_seqs=MAX_NUM_SEQS, max_num_batched_tokens=budget)
    settings = replace(defaults, **given)
    if settings.max_model_len > checkpoint.context:
        raise TickpackError(f"max_model_len must be at most the model's context of {checkpoint.context:,} tokens")
    block_bytes = checkpoint.kv_bytes_per_token(dtype) * settings.block_size
    if "num_blocks" not in given:
        usable = settings.max_num_seqs * -(-settings.max_model_len // settings.block_size)
        settings = replace(settings, num_blocks=1 + min(usable, CACHE_BYTES // block_bytes))
    free = torch.cuda.mem_get_info()[0] if device == "cuda" else psutil.virtual_memory().available
    if (needed := settings.num_blocks * block_bytes) > free:
        raise TickpackError(
            f"a KV cache of {settings.num_blocks:,} blocks needs {needed / GIGABYTE:,.1f} GB, "
            f"but {free / GIGABYTE:,.1f} GB is free: ask for fewer blocks"
        )
    return settings
