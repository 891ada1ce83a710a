"""Runs of blocks, merged keys and repeated plans must change nothing."""

import random

import numpy as np
import pytest
from llm.plain_scheduler import Job, PlainScheduler

from tickpack.llm.scheduler import Scheduler, Settings
from tickpack.llm.scheduler.policies import Priority
from tickpack.llm.sim.workload import Workload, shared_prefixes


def random_case(chance):
    settings = Settings(
        num_blocks=chance.randint(12, 50),
        block_size=chance.choice([1, 2, 4]),
        max_num_batched_tokens=chance.choice([5, 16, 64]),
        max_num_seqs=chance.choice([2, 4, 16]),
        enable_prefix_caching=chance.random() < 0.9,
        long_prefill_token_threshold=chance.choice([0, 0, 3, 7]),
        scheduler_reserve_full_isl=chance.random() < 0.7,
        watermark=chance.choice([0, 0, 0.1]),
    )
    span = chance.choice([1, 3, 8])
    lengths = np.array([chance.randint(1, min(40, settings.cache_tokens - 2)) for _ in range(25)])
    hashes = [[int(chance.random() < span / 20) for _ in range(-(-length // span))] for length in lengths]
    prefixes = shared_prefixes(np.concatenate(hashes), np.cumsum([0, *map(len, hashes)]), lengths, span)
    outputs = np.array([chance.randint(1, min(30, settings.cache_tokens - length)) for length in lengths])
    arrivals = np.array(sorted(chance.randrange(150) for _ in lengths), float)
    tokens = [np.repeat(own, span)[:length].tolist() for own, length in zip(hashes, lengths, strict=True)]
    priorities = [chance.randrange(3) for _ in lengths] if chance.random() < 0.5 else [0] * len(lengths)
    return settings, Workload(arrivals, lengths, outputs, prefixes=prefixes), tokens, priorities


@pytest.mark.parametrize(("first_seed", "page_tables"), [(0, True), (100, False), (200, False)])
def test_every_step_matches(first_seed, page_tables):
    seen = {"repeats": 0, "hits": 0, "preemptions": 0}
    for seed in range(first_seed, first_seed + 100):
        settings, workload, tokens, priorities = random_case(random.Random(seed))
        real, plain = Scheduler(settings, Priority(), page_tables), PlainScheduler(settings)
        step = index = 0
        while index < len(workload) or real.requests:
            while index < len(workload) and workload.arrivals[index] == step:
                outputs = int(workload.output_tokens[index])
                real.add(index, workload.prompt(index), outputs, priorities[index])
                plain.waiting.append(Job(index, tokens[index], len(tokens[index]) + outputs, priorities[index]))
                index += 1
            plan = real.schedule()
            repeats = int(min([plan.repeats, *(workload.arrivals[index : index + 1] - step)]))
            scheduled = [(request.id, count) for request, count in plan.tokens().items()]
            hits = {request.id: request.num_computed_tokens for request in plan.admitted}
            finished = [request.id for request in real.update(plan, steps=repeats)]
            for left in reversed(range(repeats)):
                counts, *rest = plain.step()
                assert list(counts.items()) == scheduled, seed
                assert rest == [hits, {request.id for request in plan.preempted}, [] if left else finished], seed
            assert real.pool.free == len(plain.free), seed
            step += repeats
            seen["repeats"] += repeats > 1
            seen["hits"] += any(hits.values())
            seen["preemptions"] += len(plan.preempted)
    assert min(seen.values()) > 100
