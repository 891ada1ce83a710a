"""Scenario files, as recorded or as typed by hand."""

import gzip
import io
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AliasChoices, BaseModel, Field, create_model, model_validator

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, read_bytes
from tickpack.llm.scheduler import Prompt, Settings, TokenPrompt
from tickpack.llm.scheduler.loading import NAMES
from tickpack.llm.scheduler.settings import MAX_TOKENS
from tickpack.llm.validation import validate

MAX_BYTES = 64 * MEGABYTE
MAX_STEPS = 100_000
COMMENT_LINE = re.compile(r"^[ \t]*(//|#|```)[^\r\n]*", re.MULTILINE)
ANSWERS = ("description", "vllm_version", "usable_blocks", "outcome", "summary", "steps")
Count = Annotated[int, Field(ge=0, le=MAX_TOKENS)]
StepNumber = Annotated[int, Field(ge=0, lt=MAX_STEPS)]


def _lengths(*words: str) -> list[str]:
    return [word + ending for word in words for ending in ("_len", "_length", "_tokens", "")]


class Fields(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def _any_spelling(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {re.sub("[ -]", "_", key.strip().lower()): item for key, item in value.items() if key not in ANSWERS}


class Arrival(Fields):
    id: str | None = None
    prompt_token_ids: list[Annotated[int, Field(ge=0, lt=1 << 63)]] | None = None
    prompt_len: Count | None = Field(None, validation_alias=AliasChoices(*_lengths("prompt", "input")))
    max_tokens: Count = Field(validation_alias=AliasChoices("max_tokens", *_lengths("output")))
    arrival_step: StepNumber = 0
    abort_step: StepNumber | None = None
    priority: Annotated[int, Field(ge=-MAX_TOKENS, le=MAX_TOKENS)] = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.prompt_token_ids is None) == (self.prompt_len is None):
            raise ValueError("give either prompt_len or prompt_token_ids")
        if not (self.prompt_token_ids or self.prompt_len):
            raise ValueError("it has an empty prompt")
        if not self.max_tokens:
            raise ValueError("max_tokens must be at least 1")
        if self.abort_step is not None and self.abort_step < self.arrival_step:
            raise ValueError("abort_step is before arrival_step")
        return self

    def prompt(self) -> Prompt:
        return Prompt(self.prompt_len or 0) if self.prompt_token_ids is None else TokenPrompt(self.prompt_token_ids)


_SETTINGS: dict[str, Any] = {field.name: (field.type, field.default) for field in fields(Settings)}
Config: Any = create_model("Config", __base__=Fields, policy=(str, "fcfs"), **_SETTINGS)


class Scenario(Fields):
    name: str = ""
    config: Config = Field(default_factory=Config)
    requests: list[Arrival]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for index, request in enumerate(self.requests):
            request.id = f"R{index}" if request.id is None else request.id
        for name, count in Counter(request.id for request in self.requests).most_common(1):
            if count > 1:
                raise ValueError(f"there are {count} requests with the id {name!r}")
        self.config.policy = self.config.policy.strip().lower()
        if self.config.policy not in NAMES:  # a data file must not be able to run code
            raise ValueError(f"the policy must be one of {', '.join(NAMES)}; give your own with --policy")
        self.settings()
        return self

    def settings(self) -> Settings:
        return Settings(**self.config.model_dump(exclude={"policy"}))


def read_scenarios(path: str | Path) -> list[Scenario]:
    """One JSON scenario, or a list or JSON Lines of many, gzipped or not."""
    content = read_bytes(path, MAX_BYTES)
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES // MEGABYTE} MB")
        values = list(_json_values(content.decode(json.detect_encoding(content))))
    except (ValueError, RecursionError, OSError, EOFError, zlib.error) as error:
        raise TickpackError(f"cannot read {path} as JSON: {error}") from None
    if not values:
        raise TickpackError(f"{path} holds no scenario")
    return [validate(Scenario, value, f"{path}, scenario {number}") for number, value in enumerate(values, 1)]


def _json_values(text: str) -> Iterator[Any]:
    text, position, printing = COMMENT_LINE.sub("", text), 0, re.compile(r"\S")
    while start := printing.search(text, position):
        value, position = json.JSONDecoder().raw_decode(text, start.start())
        yield from value if isinstance(value, list) else [value]
