"""The bodies that we send back, in OpenAI's shapes."""

import json
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Any

from tickpack.llm.engine.generation import Delta, Generation
from tickpack.llm.engine.server.requests import Body, ChatBody

Json = dict[str, Any]
ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
ERROR_CODES = {401: "invalid_api_key", 404: "unknown_url", 429: "rate_limit_exceeded", 500: "server_error"}


def error_body(status: int, message: str, field: str | None = None, code: str | None = None) -> Json:
    kind = ERROR_TYPES.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": field, "code": code or ERROR_CODES.get(status)}}


class Reply:
    def __init__(self, body: Body, generations: Sequence[Generation], model: str) -> None:
        self._body = body
        self._chat = isinstance(body, ChatBody)
        self._indices = {generation: index for index, generation in enumerate(generations)}
        self._prompts = generations[:: body.n]
        self._output_tokens = dict.fromkeys(generations, 0)
        chat_kind = "chat.completion.chunk" if body.stream else "chat.completion"
        self._head = {
            "id": f"{'chatcmpl' if self._chat else 'cmpl'}-{uuid.uuid4().hex}",
            "object": chat_kind if self._chat else "text_completion",
            "created": int(time.time()),
            "model": model,
        }

    async def whole(self, deltas: AsyncIterator[Delta]) -> tuple[Json, int]:
        """The body and the status."""
        async for delta in deltas:
            if delta.finish_reason == "error":
                return _failure(delta), 500
            self._output_tokens[delta.generation] = delta.output_tokens
        choices = [self._choice(each, each.text, each.finish_reason, first=True) for each in self._indices]
        return {**self._head, "choices": choices, "usage": self._usage()}, 200

    async def events(self, deltas: AsyncIterator[Delta]) -> AsyncIterator[str]:
        """One event a token. The role rides on the first, since load testers time that event as a token."""
        options = self._body.stream_options
        async for delta in deltas:
            if delta.finish_reason == "error":
                yield _event(_failure(delta))
                break
            self._output_tokens[delta.generation] = delta.output_tokens
            choice = self._choice(delta.generation, delta.text, delta.finish_reason, first=delta.output_tokens == 1)
            usage = self._usage() if options.continuous_usage_stats else None
            yield _event({**self._head, "choices": [choice], "usage": usage})
        else:
            if options.include_usage:
                yield _event({**self._head, "choices": [], "usage": self._usage()})
        yield "data: [DONE]\n\n"

    def _choice(self, generation: Generation, text: str, finish_reason: str | None, first: bool) -> Json:
        choice = {"index": self._indices[generation], "logprobs": None, "finish_reason": finish_reason}
        if not self._chat:
            return {**choice, "text": text}
        message = {"role": "assistant", "content": text} if first else {"content": text}
        return {**choice, "delta" if self._body.stream else "message": message}

    def _usage(self) -> Json:
        prompt, output = sum(each.prompt_tokens for each in self._prompts), sum(self._output_tokens.values())
        return {
            "prompt_tokens": prompt,
            "completion_tokens": output,
            "total_tokens": prompt + output,
            "prompt_tokens_details": {"cached_tokens": sum(each.cached_tokens for each in self._prompts)},
        }


def _failure(delta: Delta) -> Json:
    return error_body(500, f"generation failed: {delta.generation.error}")


def _event(payload: Json) -> str:
    return f"data: {json.dumps(payload)}\n\n"
