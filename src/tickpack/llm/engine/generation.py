"""One request's output, as it grows."""

import time
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from tickpack.llm.engine.model.kernels import Floats
from tickpack.llm.engine.sampling import Sampling, sample
from tickpack.llm.engine.text import TextStream, Tokenizer

Ending = Literal["stop", "length", "aborted", "error"]


class Generation:
    """Made by `Engine.prepare`. Times are those of `time.perf_counter`."""

    def __init__(
        self, prompt: list[int], sampling: Sampling, max_tokens: int, tokenizer: Tokenizer, choice: int, priority: int
    ) -> None:
        self.prompt_tokens = len(prompt)
        self.all_token_ids = prompt
        self.text = ""
        self.finish_reason: Ending | None = None
        self.error: str | None = None
        self.cached_tokens = 0
        self.arrival = time.perf_counter()
        self.token_times: list[float] = []
        self.max_tokens, self.priority = max_tokens, priority
        self._sampling = sampling
        self._stream = TextStream(tokenizer, prompt, sampling.stop)
        self._random = np.random.default_rng(None if sampling.seed is None else [sampling.seed % 2**64, choice])

    @property
    def token_ids(self) -> list[int]:
        """The output, with the tokens that ended it."""
        return self.all_token_ids[self.prompt_tokens :]

    @property
    def output_tokens(self) -> int:
        return len(self.all_token_ids) - self.prompt_tokens

    def advance(self, logits: Floats, end_tokens: Collection[int]) -> "Delta":
        token = sample(logits, self._sampling, self._random, self.all_token_ids, self.prompt_tokens)
        self.all_token_ids.append(token)
        self.token_times.append(time.perf_counter())
        ended = token in end_tokens and not self._sampling.ignore_eos
        full = self.output_tokens == self.max_tokens
        text = self._stream.push([] if ended else [token], last=ended or full)
        self.text += text
        self.finish_reason = "stop" if ended or self._stream.stopped else "length" if full else None
        return Delta(self, text, self.output_tokens, self.finish_reason)

    def cut_short(self, error: str | None = None) -> "Delta":
        self.finish_reason, self.error = "error" if error else "aborted", error
        return Delta(self, "", self.output_tokens, self.finish_reason)


class Delta(NamedTuple):
    """What one step did for one generation. Unlike the generation, it may be read from another thread."""

    generation: Generation
    text: str
    output_tokens: int
    finish_reason: Ending | None
