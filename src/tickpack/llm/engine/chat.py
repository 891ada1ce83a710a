"""From chat messages to tokens, such that only the template can write a control token."""

import inspect
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import Any

from tokenizers import AddedToken

from tickpack.llm.engine.sampling import FieldError

Messages = Sequence[Mapping[str, str]]
SAMPLE_CHAT = [{"role": role, "content": ""} for role in ("user", "assistant", "user")]


class ChatTemplate:
    """Each control token has a secret alias, and `swap` exchanges the two in a text.

    Messages are swapped before the template sees them, and its output is swapped again. The template's control tokens
    are then aliases, and the messages are as they were written. `literal` reads aliases as tokens and names as text.
    """

    def __init__(self, source: Any) -> None:
        self._source = source
        added = source.added_tokens_decoder
        turn_markers = []  # some models, such as DeepSeek's distilled ones, do not flag theirs as special
        with suppress(FieldError):
            turn_markers = source.encode(self.render(SAMPLE_CHAT, {}), add_special_tokens=False)
        self._controls = {
            index: token
            for index, token in added.items()
            if token.special or (index in turn_markers and token.content.strip())
        }
        secret = secrets.token_hex(8)
        self._aliases = {token.content: f"\ue000{secret}{index}\ue001" for index, token in self._controls.items()}
        self._swaps = self._aliases | {alias: name for name, alias in self._aliases.items()}
        self._pattern = re.compile("|".join(map(re.escape, sorted(self._swaps, key=len, reverse=True))) or "(?!)")

    def render(self, messages: Messages, variables: Mapping[str, Any]) -> str:
        apply = self._source.apply_chat_template
        if not self._source.chat_template:
            raise FieldError("messages", "this model has no chat template; send a plain prompt")
        reserved = {"messages", *inspect.signature(apply).parameters, *self._source.special_tokens_map}
        if taken := reserved & variables.keys():
            raise FieldError(f"chat_template_kwargs.{min(taken)}", "the server sets this", "unsupported_parameter")
        try:
            text: str = apply(list(messages), add_generation_prompt=True, tokenize=False, **variables)
        except Exception as error:  # a template is a program, which odd variables can break in any way
            raise FieldError("messages", f"the model's chat template refuses them: {error}") from None
        return text

    def swap(self, value: Any) -> Any:
        """In a text, or in every text within lists and dicts."""
        if isinstance(value, str):
            return self._pattern.sub(lambda match: self._swaps[match[0]], value)
        if isinstance(value, Mapping):
            return {self.swap(key): self.swap(each) for key, each in value.items()}
        return [self.swap(each) for each in value] if isinstance(value, list | tuple) else value

    @cached_property
    def literal(self) -> Any:
        """A copy of the tokenizer, made when first needed."""
        backend = deepcopy(self._source.backend_tokenizer)
        backend.add_special_tokens(list(self._aliases))
        backend.encode_special_tokens = True
        backend.add_tokens(
            [
                AddedToken(self._aliases[token.content], lstrip=token.lstrip, rstrip=token.rstrip, normalized=False)
                for token in self._controls.values()
            ]
        )
        return backend

    def unalias(self, tokens: list[int]) -> list[int]:
        """The model's own tokens for those of `literal`."""
        if forged := (self._controls.keys() - {self._source.unk_token_id}).intersection(tokens):
            name = self._controls[min(forged)].content
            raise FieldError("messages", f"this model's tokenizer cannot spell {name} as plain text")
        ids = {self.literal.token_to_id(self._aliases[token.content]): index for index, token in self._controls.items()}
        return [ids.get(token, token) for token in tokens]
