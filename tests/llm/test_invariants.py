"""Any requests, aborts and stops, under every policy, against a mock of the KV cache's contents."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tickpack.llm.scheduler import Prompt, Scheduler, Settings, State, TokenPrompt
from tickpack.llm.scheduler.loading import NAMES, load_policy
from tickpack.llm.scheduler.slo import Limits

SETTINGS = st.builds(
    Settings,
    num_blocks=st.integers(4, 16),
    block_size=st.sampled_from([4, 2, 1]),
    max_num_batched_tokens=st.sampled_from([8, 3, 40]),
    max_num_seqs=st.sampled_from([4, 2, 8]),
    max_model_len=st.sampled_from([64, 20]),
    enable_prefix_caching=st.sampled_from([True, True, False]),
    enable_chunked_prefill=st.sampled_from([True, True, False]),
    long_prefill_token_threshold=st.sampled_from([0, 3]),
    scheduler_reserve_full_isl=st.booleans(),
    watermark=st.sampled_from([0.0, 0.2]),
)
ARRIVALS = st.tuples(st.integers(1, 24), st.integers(0, 24), st.integers(1, 16), st.integers(0, 2), st.booleans())


def seconds(decodes, context, longest, prefills):
    return 1 + decodes + sum(new for new, _ in prefills)


class Machine(RuleBasedStateMachine):
    def __init__(self, policy):
        super().__init__()
        self.policy, self.scheduler = policy, None
        self.texts = {}  # each request's tokens
        self.cache = {}  # (block, offset) -> the text that was computed there
        self.steps = 0

    @initialize(chosen=SETTINGS)
    def start(self, chosen):
        self.scheduler = Scheduler(chosen, load_policy(self.policy, seconds, Limits(40, 20)))

    @rule(arrivals=st.lists(ARRIVALS, min_size=1, max_size=3))
    def add(self, arrivals):
        for length, shared, outputs, priority, has_tokens in arrivals:
            name = len(self.texts) + 1
            text = [0 if position < shared else name for position in range(length)]
            prompt = TokenPrompt(text) if has_tokens else Prompt(length)
            request = self.scheduler.add(name, prompt, outputs, priority, self.steps)
            self.texts[request] = prompt.token_ids if has_tokens else text

    @rule(name=st.integers(1, 12))
    def abort(self, name):
        self.scheduler.abort(name)

    @rule(count=st.integers(1, 4), stop=st.integers(0, 12), abort=st.integers(0, 24))
    def run(self, count, stop=0, abort=0):
        for _ in range(count):
            self.step(stop, abort)

    def step(self, stop, abort):
        scheduler, size = self.scheduler, self.scheduler.settings.block_size
        has_work, plan = bool(scheduler.requests), scheduler.schedule()
        tokens = plan.tokens()
        assert bool(tokens or plan.preempted) == has_work
        assert sum(tokens.values()) <= scheduler.settings.max_num_batched_tokens
        assert len(scheduler.running) <= scheduler.settings.max_num_seqs
        scheduler.abort(abort)
        slots = {}
        for request, count in tokens.items():
            text, start, blocks = self.texts[request], request.num_computed_tokens, scheduler.block_ids(request)
            assert count >= 1 and start + count <= len(text) == request.num_tokens
            assert request.state is State.PREFILLING or start == len(text) - 1 >= request.prompt.length
            slots[request] = [(blocks[position // size], position % size) for position in range(start + count)]
            self.cache |= {slots[request][position]: text[: position + 1] for position in range(start, start + count)}
        emitting = [request for request in tokens if len(slots[request]) == request.num_tokens]
        for request, own in slots.items():
            assert [self.cache[slot] for slot in own] == [self.texts[request][: end + 1] for end in range(len(own))]
        for request in emitting:
            self.texts[request].append(0)
        scheduler.update(plan, [request for request in emitting if request.id == stop])
        self.steps += 1
        self.blocks_and_requests_are_conserved()

    @invariant()
    def blocks_and_requests_are_conserved(self):
        scheduler = self.scheduler
        held = {block for request in scheduler.running for block in scheduler.block_ids(request)}
        assert held <= set(range(1, scheduler.settings.num_blocks))
        assert scheduler.pool.free + len(held) == scheduler.settings.num_blocks - 1
        for request in self.texts:
            assert (request in scheduler.running) == (request.state in (State.PREFILLING, State.DECODING))
            assert (request in scheduler.waiting) == (request.state is State.WAITING)
            assert (request.finish_reason is not None) == (request.state is State.FINISHED)
            assert (request.id in scheduler.requests) != (request.state is State.FINISHED)

    def teardown(self):
        if self.scheduler is not None:
            for _ in range(4 * sum(request.limit for request in self.scheduler.requests.values())):
                if self.scheduler.requests:
                    self.step(stop=0, abort=0)
            assert not self.scheduler.requests


@pytest.mark.parametrize("policy", NAMES)
def test_limits_conservation_and_progress(policy):
    run_state_machine_as_test(lambda: Machine(policy), settings=settings(max_examples=60, stateful_step_count=20))
