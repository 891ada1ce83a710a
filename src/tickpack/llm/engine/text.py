"""Between text and tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from tickpack.llm.engine.chat import ChatTemplate, Messages
from tickpack.llm.engine.sampling import FieldError

UNFINISHED = "\N{REPLACEMENT CHARACTER}"
PROMPT_TAIL = 8  # tokens


class Tokenizer:
    """A tokenizer of transformers, safe to share between threads."""

    def __init__(self, source: Any, context: int) -> None:
        self._template = ChatTemplate(source)
        self._backend = source.backend_tokenizer
        self._backend.no_truncation()
        self._backend.no_padding()
        self._context = context
        self._longest_text = context * max(map(len, self._backend.get_vocab()))

    def encode(self, text: str, field: str = "prompt", add_special_tokens: bool = True) -> list[int]:
        """A special token's name becomes that token."""
        return self._encode(self._backend, text, field, add_special_tokens)

    def encode_chat(self, messages: Messages, variables: Mapping[str, Any] | None = None) -> list[int]:
        """A special token's name stays text. `variables` are for the template, such as `enable_thinking`."""
        template, given = self._template, [list(messages), dict(variables or {})]
        text = template.render(*(swapped := template.swap(given)))
        if swapped == given:
            return self._encode(self._backend, text, "messages")
        return template.unalias(self._encode(template.literal, template.swap(text), "messages"))

    def _encode(self, backend: Any, text: str, field: str, add_special_tokens: bool = False) -> list[int]:
        if len(text) > self._longest_text:
            problem = f"{len(text):,} characters cannot fit in a context of {self._context:,} tokens"
            raise FieldError(field, problem, "context_length_exceeded")
        try:  # only the batch call releases the GIL
            ids: list[int] = backend.encode_batch_fast([text], add_special_tokens=add_special_tokens)[0].ids
        except (TypeError, UnicodeError):
            raise FieldError(field, "the text is not valid Unicode") from None
        return ids

    def decode(self, tokens: Sequence[int]) -> str:
        text: str = self._backend.decode(tokens, skip_special_tokens=True)
        return text


class TextStream:
    """Turns tokens into text as they come, holding back half a character and whatever may become a stop string."""

    def __init__(self, tokenizer: Tokenizer, prompt: Sequence[int], stops: Sequence[str]) -> None:
        self.stopped = False
        self._decode = tokenizer.decode
        self._stops = stops
        # A token's text depends on those before it, so the last ones read are decoded again with it.
        tails = (list(prompt[-count:]) for count in range(1, PROMPT_TAIL + 1))
        self._read = next((tail for tail in tails if (text := self._decode(tail)) and UNFINISHED not in text), [])
        self._unread: list[int] = []
        self._held = ""

    def push(self, tokens: Sequence[int], last: bool) -> str:
        """The text that these tokens make certain. After the `last`, nothing is held back."""
        self._unread += tokens
        fresh = self._decode(self._read + self._unread)[len(self._decode(self._read)) :]
        text = self._held + fresh
        if ends := [(start + len(stop), start) for stop in self._stops if (start := text.find(stop)) >= 0]:
            self.stopped = True
            return text[: min(ends)[1]]
        if last:
            return text
        if not fresh or fresh.endswith(UNFINISHED):
            return ""
        self._read, self._unread = self._unread, []
        certain = next((at for at in range(len(text)) if self._starts_a_stop(text[at:])), len(text))
        self._held = text[certain:]
        return text[:certain]

    def _starts_a_stop(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self._stops)
