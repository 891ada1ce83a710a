"""The engine. A step is schedule, run the model, sample, update."""

import logging
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tickpack.common.errors import TickpackError
from tickpack.llm.engine.generation import Delta, Generation
from tickpack.llm.engine.model.batch import Chunk
from tickpack.llm.engine.model.checkpoint import DTYPES, Checkpoint
from tickpack.llm.engine.model.kernels import Floats
from tickpack.llm.engine.model.loading import choose_device, load_model
from tickpack.llm.engine.sampling import FieldError, Sampling
from tickpack.llm.engine.sizing import engine_settings
from tickpack.llm.engine.text import Tokenizer
from tickpack.llm.scheduler import Policy, Request, Scheduler, TokenPrompt
from tickpack.llm.timing.step_model import Step

logger = logging.getLogger(__name__)
TextOrTokens = str | Sequence[int]


class Engine:
    """`settings` are the scheduler's. Only `prepare` and the tokenizer may be used from other threads."""

    def __init__(
        self,
        model: str | Path,
        dtype: str = "float32",
        device: str | None = None,
        policy: Policy | None = None,
        **settings: Any,
    ) -> None:
        if dtype not in DTYPES:
            raise TickpackError(f"dtype must be one of {', '.join(DTYPES)}, not {dtype!r}")
        self.device = choose_device(device)
        self.checkpoint = Checkpoint(model)
        self.name = f"{model} in {dtype} on {self.device}"
        self.settings = engine_settings(self.checkpoint, DTYPES[dtype], self.device, settings)
        self.tokenizer = Tokenizer(self.checkpoint.tokenizer, self.settings.max_model_len)
        self.end_tokens = self.checkpoint.end_tokens()
        self.model = load_model(self.checkpoint, DTYPES[dtype], self.device, self.settings)
        self.model([Chunk([0], 0, [0], True)])  # compiles the kernels, in the block that the scheduler reserves
        self.scheduler = Scheduler(self.settings, policy)
        self._untouched = self.model.kernels.occupy_memory()
        self.steps = self.preemptions = 0
        self.last_step = Step(0, 0, 0, ())

    def generate(self, prompts: Iterable[TextOrTokens], **sampling: Any) -> list[Generation]:
        """Complete every prompt, batched by the scheduler. `sampling` takes the fields of `Sampling`."""
        if isinstance(prompts, str):
            raise TickpackError("prompts must be a list of prompts, not one string")
        try:
            checked = Sampling(**sampling)
        except ValidationError as error:
            raise FieldError.first_of(error) from None
        generations = [self.prepare(prompt, checked) for prompt in prompts]
        try:
            for generation in generations:
                self.add(generation)
            while self.scheduler.requests:
                self.step()
        except BaseException:  # such as Ctrl-C, in the middle of a step
            self.reset(self.scheduler.policy)
            raise
        return generations

    def prepare(
        self, prompt: TextOrTokens, sampling: Sampling, choice: int = 0, priority: int = 0, field: str = "prompt"
    ) -> Generation:
        """Check a request, and return it ready for `add`. With one seed, each `choice` draws differently."""
        tokens = self.tokenizer.encode(prompt) if isinstance(prompt, str) else prompt
        if not isinstance(tokens, Iterable) or not len(tokens):
            raise FieldError(field, "it must be text or a list of token ids, and not empty")
        wanted = sampling.max_tokens or 1
        if cause := self.settings.refusal(len(tokens), wanted):
            problem = f"{len(tokens):,} tokens, with {wanted:,} more to generate, are {cause}"
            raise FieldError(field, problem, "context_length_exceeded")
        vocabulary = self.checkpoint.config.vocab_size
        if not all(isinstance(token, int | Integral) and 0 <= int(token) < vocabulary for token in tokens):
            raise FieldError(field, f"token ids must be whole numbers from 0 to {vocabulary - 1:,}")
        max_tokens = sampling.max_tokens or self.settings.longest_sequence - len(tokens)
        return Generation(list(map(int, tokens)), sampling, max_tokens, self.tokenizer, choice, priority)

    def add(self, generation: Generation) -> None:
        prompt = TokenPrompt(generation.all_token_ids)
        generation.all_token_ids = prompt.token_ids  # one list, so that the prefix cache sees the output too
        remaining = generation.max_tokens - generation.output_tokens
        self.scheduler.add(generation, prompt, remaining, generation.priority, generation.arrival)

    def abort(self, generation: Generation) -> list[Delta]:
        """End a generation and free its blocks. There is no delta if it had ended."""
        return [generation.cut_short()] if self.scheduler.abort(generation) else []

    def step(self) -> list[Delta]:
        plan = self.scheduler.schedule()
        self.last_step = Step.of(plan)
        self.steps += 1
        self.preemptions += len(plan.preempted)
        for request in plan.admitted:
            if not request.preemptions and not request.num_output_tokens:
                generation_of(request).cached_tokens = request.num_computed_tokens
        chunks = {request: self._chunk(request, tokens) for request, tokens in plan.tokens().items()}
        try:
            logits: Iterable[Floats] = self.model(list(chunks.values())) if chunks else []
        except Exception:
            logger.exception("a step failed")
            return self._recover(chunks)
        sampled = [request for request, chunk in chunks.items() if chunk.samples]
        deltas = {request: self._advance(request, row) for request, row in zip(sampled, logits, strict=True)}
        self.scheduler.update(plan, [request for request, delta in deltas.items() if delta.finish_reason])
        return list(deltas.values())

    def warm_up(self, interrupted: Callable[[], bool] = lambda: False) -> None:
        """Take the KV cache's memory now. Otherwise steps take it as they need it, and are slower meanwhile."""
        for _ in self._untouched:
            if interrupted():
                return

    def reset(self, policy: Policy | None = None) -> None:
        """Forget every request and the prefix cache, and go on with this policy."""
        self.scheduler = Scheduler(self.settings, policy)

    def _chunk(self, request: Request, tokens: int) -> Chunk:
        cached, known = request.num_computed_tokens, generation_of(request).all_token_ids
        blocks = self.scheduler.block_ids(request)
        return Chunk(known[cached : cached + tokens], cached, blocks, samples=cached + tokens == len(known))

    def _advance(self, request: Request, logits: Floats) -> Delta:
        try:
            return generation_of(request).advance(logits, self.end_tokens)
        except Exception as error:
            logger.exception("a request failed")
            return generation_of(request).cut_short(str(error) or type(error).__name__)

    def _recover(self, chunks: dict[Request, Chunk]) -> list[Delta]:
        """End the requests that fail on their own, and recompute the rest: the cache holds half-written blocks."""
        failures = {}
        for request, chunk in chunks.items():
            try:
                self.model([chunk])
            except Exception as error:
                failures[request] = str(error) or type(error).__name__
        # If only the batch fails, as when memory runs out, its largest share goes, so that steps cannot fail forever.
        failures = failures or {max(chunks, key=lambda request: len(chunks[request].tokens)): "the step failed"}
        survivors = [request for request in self.scheduler.requests.values() if request not in failures]
        self.reset(self.scheduler.policy)
        for request in survivors:
            self.add(generation_of(request))
        return [generation_of(request).cut_short(error) for request, error in failures.items()]


def generation_of(request: Request) -> Generation:
    assert isinstance(request.id, Generation)
    return request.id
