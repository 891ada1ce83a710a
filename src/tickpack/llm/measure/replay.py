"""Running a workload on the engine."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.engine import Engine, Generation, Sampling
from tickpack.llm.sim import Workload
from tickpack.llm.timing.correction import Floats


class Measured(NamedTuple):
    """Seconds. All but `gaps` have one for each request of the workload: NaN where it has none."""

    ttft: Floats
    tpot: Floats
    e2e: Floats
    gaps: Floats
    cached_tokens: int


def replay(engine: Engine, workload: Workload, finished: Callable[[], None]) -> Measured:
    """The clock runs while the engine works, and jumps to the next arrival when it is idle."""
    if workload.concurrency:
        raise TickpackError("only a workload with arrival times can be replayed, not a closed loop")
    arrivals, inputs, outputs = workload.arrivals, workload.input_tokens.tolist(), workload.output_tokens.tolist()
    order = np.argsort(arrivals, kind="stable").tolist()
    coming = deque(index for index in order if not engine.settings.refusal(inputs[index], outputs[index]))
    in_hand: dict[Generation, tuple[int, list[float]]] = {}
    first, last = np.full((2, len(workload)), np.nan)
    clock, cached_tokens, gaps = 0.0, 0, [np.empty(0)]
    while coming or in_hand:
        clock = clock if in_hand else max(clock, arrivals[coming[0]])
        while coming and arrivals[coming[0]] <= clock:
            index = coming.popleft()
            in_hand[_add(engine, workload, index)] = index, []
        start = time.perf_counter()
        deltas = engine.step()
        clock += time.perf_counter() - start
        for generation, _, _, finish_reason in deltas:
            index, times = in_hand[generation]
            times.append(clock)
            if finish_reason == "error":
                raise TickpackError(f"request {index} failed on the engine: {generation.error}")
            if finish_reason:
                del in_hand[generation]
                first[index], last[index] = times[0], clock
                gaps.append(np.diff(times))
                cached_tokens += generation.cached_tokens
                finished()
    tpot = (last - first) / np.where(workload.output_tokens > 1, workload.output_tokens - 1, np.nan)
    return Measured(first - arrivals, tpot, last - arrivals, np.concatenate(gaps), cached_tokens)


def _add(engine: Engine, workload: Workload, index: int) -> Generation:
    """Add a request of made-up tokens, which share just the prefixes that the workload says they share."""
    prompt, vocabulary = workload.prompt(index), engine.checkpoint.config.vocab_size
    seeds = [*((0, hash(key) % 2**64) for key in prompt.keys), (1, index)]
    tokens: list[int] = []
    for seed, end in zip(seeds, [*prompt.ends, prompt.length], strict=True):
        tokens += np.random.default_rng(seed).integers(vocabulary, size=min(end, prompt.length) - len(tokens)).tolist()
    sampling = Sampling(max_tokens=workload.output_tokens.item(index), temperature=0, ignore_eos=True)
    priority = 0 if workload.priorities is None else workload.priorities.item(index)
    generation = engine.prepare(tokens, sampling, priority=priority)
    generation.arrival = workload.arrivals.item(index)
    engine.add(generation)
    return generation
