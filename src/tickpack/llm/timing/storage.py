"""Step-time models as JSON files."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_json, write_text
from tickpack.llm.architecture.layout import MOST_GPUS
from tickpack.llm.timing.step_model import AXES, StepModel
from tickpack.llm.validation import validate

FORMAT = "tickpack step-time model"
VERSION = 2  # version 1 lacks the fields of `Stored` that have defaults
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
ServerOption = Literal[
    "num_blocks",
    "block_size",
    "max_model_len",
    "max_num_batched_tokens",
    "max_num_seqs",
    "async_scheduling",
    "enable_prefix_caching",
    "tensor_parallel_size",
    "data_parallel_size",
    "enable_expert_parallel",
]


class Stored(BaseModel, extra="forbid"):
    name: str
    tables: dict[str, list[Amount]] = Field(max_length=len(AXES))
    error: Amount
    measured: dict[Literal["tokens", "decodes", "context"], int] = Field(min_length=3)
    caveats: list[str]
    calibrated: bool
    padding: Amount
    defaults: dict[ServerOption, int | bool]
    request_seconds: Annotated[Amount, Field(le=3600)] = 0
    prompt_token_seconds: Annotated[Amount, Field(le=1)] = 0
    eager_seconds: Annotated[Amount, Field(le=3600)] = 0
    cache_tokens: int = Field(0, ge=0)
    ranks: int = Field(1, ge=1, le=MOST_GPUS)


def save_step_model(model: StepModel, path: str | Path) -> None:
    tables = {name: table.ravel().tolist() for name, table in model.tables.items()}
    stored = validate(Stored, asdict(model) | {"tables": tables}, model.name)
    write_text(path, json.dumps({"format": FORMAT, "version": VERSION, **stored.model_dump()}))


def load_step_model(path: str | Path) -> StepModel:
    content = read_json(path, 4 * MEGABYTE)
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise TickpackError(f"{path} is not a step-time model; `tickpack llm calibrate` makes one")
    if (version := content.pop("version", None)) not in range(1, VERSION + 1):
        cause = "upgrade tickpack" if isinstance(version, int) and version > VERSION else "the file is damaged"
        raise TickpackError(f"{path} has format version {version!r}; this tickpack reads 1 to {VERSION}: {cause}")
    fields = validate(Stored, content, str(path)).model_dump()
    tables = fields["tables"]
    for name, axes in AXES.items():
        values, shape = tables.get(name, []), [len(axis) for axis in axes]
        if len(values) != np.prod(shape) or (name == "tokens" and min(values[1:]) <= 0):
            raise TickpackError(f"{path} is damaged: its table {name!r} is not whole")
        tables[name] = np.reshape(values, shape)
    return StepModel(**fields)
