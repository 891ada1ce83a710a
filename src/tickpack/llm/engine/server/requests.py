"""The bodies that clients send. A field is honoured or refused, never ignored."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from tickpack.llm.engine.sampling import Sampling, Strict

MAX_CHOICES = 128
MAX_MESSAGES = 4096


def _only(neutral: object) -> AfterValidator:
    """For a field that clients send by habit, with the value that asks for nothing."""

    def check(value: object) -> object:
        if value != neutral:
            raise ValueError(f"only {neutral!r} is supported")
        return value

    return AfterValidator(check)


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


class Body(Nullable, Sampling):
    model: str | None = None
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 1
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    priority: Annotated[int, Field(ge=-(2**31), lt=2**31)] = 0
    user: str | None = None  # a label for the provider's records, and none are kept
    logit_bias: Annotated[dict[str, float], _only({})] | None = None

    @model_validator(mode="after")
    def _options_need_a_stream(self) -> Self:
        if self.stream_options.model_fields_set and not self.stream:
            raise ValueError("stream_options needs stream: true")
        return self


class CompletionBody(Body):
    prompt: Annotated[list[Any], BeforeValidator(_as_prompts)]
    max_tokens: Annotated[int, Field(ge=1)] = 16
    best_of: Annotated[int, _only(1)] = 1
    echo: Annotated[bool, _only(False)] = False

    @model_validator(mode="after")
    def _few_choices(self) -> Self:
        if len(self.prompt) * self.n > MAX_CHOICES:
            raise ValueError(f"the number of prompts times n must be at most {MAX_CHOICES}")
        return self


class TextPart(Nullable):
    type: Literal["text"]
    text: str


class Message(Nullable):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[
        list[TextPart],
        Field(fail_fast=True),
        BeforeValidator(lambda content: [{"type": "text", "text": content}] if isinstance(content, str) else content),
    ]

    def for_template(self) -> dict[str, str]:
        role = "system" if self.role == "developer" else self.role
        return {"role": role, "content": "\n".join(part.text for part in self.content)}


class ChatBody(Body):
    messages: Annotated[list[Message], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)]
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    logprobs: Annotated[bool, _only(False)] = False
    response_format: Annotated[dict[str, Any], _only({"type": "text"})] | None = None

    @model_validator(mode="after")
    def _one_limit(self) -> Self:
        if self.max_tokens and self.max_completion_tokens and self.max_tokens != self.max_completion_tokens:
            raise ValueError("max_tokens and max_completion_tokens differ")
        return self.model_copy(update={"max_tokens": self.max_tokens or self.max_completion_tokens})
