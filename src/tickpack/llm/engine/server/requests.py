"""The bodies that clients send. A field that asks for something is honoured or refused, never ignored."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from tickpack.llm.engine.sampling import Sampling, Strict

MAX_CHOICES = 128
MAX_MESSAGES = 4096


def _only(*neutral: object) -> AfterValidator:
    """For a field that clients send by habit, with a value that asks for nothing."""

    def check(value: object) -> object:
        if value not in neutral:
            allowed = " or ".join(map(json.dumps, neutral))
            raise PydanticCustomError("unsupported_value", "only {allowed} is supported", {"allowed": allowed})
        return value

    return AfterValidator(check)


Off = Annotated[bool, _only(False)]
Empty = Annotated[list[Any], _only([])]
NoTool = Annotated[Any, _only("none", "auto")]
Label = str | None  # for the provider's records, and none are kept


def _as_prompts(prompt: Any) -> Any:
    def is_one(value: Any) -> bool:
        return isinstance(value, str) or (isinstance(value, list) and all(type(token) is int for token in value))

    if is_one(prompt):
        return [prompt]
    if isinstance(prompt, list) and all(map(is_one, prompt)):
        return prompt
    raise ValueError("it must be text, a list of token ids, or a list of those")


class Nullable(Strict):
    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, body: Any) -> Any:
        return {name: value for name, value in body.items() if value is not None} if isinstance(body, dict) else body


class StreamOptions(Nullable):
    include_usage: bool = False
    continuous_usage_stats: bool = False
    include_obfuscation: Off = False


class Body(Nullable, Sampling):
    model: str | None = None
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 1
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    priority: Annotated[int, Field(ge=-(2**31), lt=2**31)] = 0
    user: Label = None
    logit_bias: Annotated[dict[str, float], _only({})] | None = None

    @model_validator(mode="after")
    def _options_need_a_stream(self) -> Self:
        if any(self.stream_options.model_dump().values()) and not self.stream:
            raise ValueError("stream_options needs stream: true")
        return self


class CompletionBody(Body):
    prompt: Annotated[list[Any], BeforeValidator(_as_prompts)]
    max_tokens: Annotated[int, Field(ge=1)] = 16
    best_of: Annotated[int, _only(1)] = 1
    echo: Off = False
    suffix: Annotated[str, _only("")] = ""

    @model_validator(mode="after")
    def _few_choices(self) -> Self:
        if len(self.prompt) * self.n > MAX_CHOICES:
            raise ValueError(f"the number of prompts times n must be at most {MAX_CHOICES}")
        return self


class Part(Nullable):
    type: Literal["text", "refusal"]
    text: str = Field(validation_alias=AliasChoices("text", "refusal"))
    prompt_cache_breakpoint: dict[str, Any] | None = None  # every prefix is cached


class Message(Nullable):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        list[Part],
        Field(fail_fast=True, validation_alias=AliasChoices("content", "refusal")),
        BeforeValidator(lambda content: [{"type": "text", "text": content}] if isinstance(content, str) else content),
    ]
    name: Label = None
    annotations: list[Any] | None = None  # the sources that an earlier reply cited
    tool_calls: Empty | None = None

    def for_template(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": "\n".join(part.text for part in self.content)}


class CacheOptions(Nullable):
    mode: Annotated[str, _only("implicit")] = "implicit"
    ttl: Annotated[str, _only("30m")] = "30m"  # OpenAI's default, and its only value


class ChatBody(Body):
    messages: Annotated[list[Message], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    reasoning_effort: Annotated[str, _only("none")] | None = None
    logprobs: Off = False
    top_logprobs: Annotated[int, _only(0)] = 0
    response_format: Annotated[dict[str, Any], _only({"type": "text"})] | None = None
    modalities: Annotated[list[str], _only(["text"], [])] | None = None
    verbosity: Annotated[str, _only("medium")] = "medium"
    tools: Empty | None = None
    functions: Empty | None = None
    tool_choice: NoTool = "none"
    function_call: NoTool = "none"
    parallel_tool_calls: bool = True  # there are no tools to call
    store: Off = False
    service_tier: Annotated[str, _only("auto", "default")] = "auto"
    prompt_cache_options: CacheOptions = CacheOptions()
    prompt_cache_retention: Annotated[str, _only("in_memory")] = "in_memory"
    prompt_cache_key: Label = None
    safety_identifier: Label = None
    metadata: dict[str, Any] | None = None

    def template_variables(self) -> dict[str, Any]:
        return ({"enable_thinking": False} if self.reasoning_effort else {}) | (self.chat_template_kwargs or {})

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.max_tokens and self.max_completion_tokens and self.max_tokens != self.max_completion_tokens:
            raise ValueError("max_tokens and max_completion_tokens differ")
        return self.model_copy(update={"max_tokens": self.max_tokens or self.max_completion_tokens})
