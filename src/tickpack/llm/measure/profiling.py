"""Timing the engine on made-up steps of every shape, and fitting a step-time model to them."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.engine import Engine, Sampling
from tickpack.llm.engine.core import generation_of
from tickpack.llm.scheduler import Plan, Policy, Request
from tickpack.llm.sim import Progress
from tickpack.llm.timing.calibrate import FEWEST_STEPS, calibrate
from tickpack.llm.timing.step_model import StepModel

GREEDY = Sampling(temperature=0, ignore_eos=True)
SAVED_SETTINGS = ("num_blocks", "block_size", "max_model_len", "max_num_batched_tokens", "max_num_seqs")
LONGEST_PROMPT = 8192
MOST_STEPS = 20_000
DECODE_STEPS, MIXED_STEPS = 4, 2  # timed in each scene


def profile(engine: Engine, seconds: float = 60, progress: Progress | None = None) -> StepModel:
    """Measure for about `seconds`. The model carries the engine's settings, so `simulate` needs no others."""
    if not 0 < seconds <= 86_400:
        raise TickpackError(f"the time to measure for must be above 0 seconds and at most a day, not {seconds}")
    steps, times, policy = [], [], engine.scheduler.policy
    engine.warm_up()
    begun = time.perf_counter()
    for _ in _scenes(engine):
        start = time.perf_counter()
        engine.step()
        if engine.last_step.decodes or engine.last_step.prefills:  # a step may do nothing but preempt
            times.append(time.perf_counter() - start)
            steps.append(engine.last_step)
        if progress:
            progress(start - begun, seconds)
        if len(steps) >= (FEWEST_STEPS if start - begun > seconds else MOST_STEPS):
            break
    engine.reset(policy)
    defaults = {name: getattr(engine.settings, name) for name in SAVED_SETTINGS}
    return replace(calibrate(steps, times, engine.name), defaults=defaults | {"async_scheduling": False})


class _Throttle(Policy):
    size = LONGEST_PROMPT

    def chunk(self, request: Request, cached: int, tokens: int, plan: Plan) -> int:
        return min(tokens, self.size)


def _scenes(engine: Engine) -> Iterator[None]:
    """Forever, bring the engine to some streams and some half-read prompts, and yield before each step to time."""
    random, settings = np.random.default_rng(0), engine.settings
    longest = min(LONGEST_PROMPT, settings.longest_sequence - 1)

    def any_size(least: int, most: int) -> int:
        return int(np.exp(random.uniform(np.log(min(least, most)), np.log(most + 1))))

    def add(tokens: int) -> None:
        engine.add(engine.prepare(random.integers(engine.checkpoint.config.vocab_size, size=tokens).tolist(), GREEDY))

    while True:
        engine.reset(throttle := _Throttle())
        streams = any_size(1, min(settings.max_num_seqs, settings.max_num_batched_tokens)) * (random.random() < 0.9)
        context = any_size(64, max(1, min(longest, settings.cache_tokens // (2 * streams + 1))))
        for tokens in random.integers(1 + context // 4, context + 1, streams):
            add(tokens)
        while _unread(engine):
            _skip_step(engine)
        yield from _while_busy(engine, DECODE_STEPS)

        for _ in range(any_size(1, 3)):
            add(any_size(32, longest))
        for _ in range(random.integers(1 + _unread(engine) // settings.max_num_batched_tokens)):
            _skip_step(engine)
        throttle.size = any_size(16, 4 * settings.max_num_batched_tokens)
        yield from _while_busy(engine, MIXED_STEPS)


def _while_busy(engine: Engine, steps: int) -> Iterator[None]:
    for _ in range(steps):
        if engine.scheduler.requests:
            yield


def _unread(engine: Engine) -> int:
    """Prompt tokens that are not yet in the cache."""
    return sum(max(each.prompt.length - each.num_computed_tokens, 0) for each in engine.scheduler.requests.values())


def _skip_step(engine: Engine) -> None:
    """Take a step without computing it. Later steps read meaningless keys, which takes just as long."""
    plan = engine.scheduler.schedule()
    for request, tokens in plan.tokens().items():
        if request.num_computed_tokens + tokens == request.num_tokens:
            generation_of(request).all_token_ids.append(0)
    engine.scheduler.update(plan)
