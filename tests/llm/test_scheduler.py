import random

import pytest

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler import Policy, Prompt, Scheduler, Settings, State, TokenPrompt, core
from tickpack.llm.scheduler.loading import NAMES, load_policy
from tickpack.llm.scheduler.slo import Limits


def seconds(decodes, context, longest, prefills):
    return 0.01 + 0.001 * (decodes + sum(new for new, _ in prefills))


def make(policy="fcfs", **settings):
    return Scheduler(Settings(**{"block_size": 4} | settings), load_policy(policy, seconds, Limits(2, 0.1)))


def step(scheduler):
    plan = scheduler.schedule()
    tokens = plan.tokens()
    for request, count in tokens.items():
        if isinstance(request.prompt, TokenPrompt) and request.num_computed_tokens + count == request.num_tokens:
            request.prompt.token_ids.append(7)
    scheduler.update(plan)
    return {request.id: count for request, count in tokens.items()}


@pytest.mark.parametrize("policy", NAMES)
@pytest.mark.parametrize("reserve", [True, False])
def test_ten_times_overload_on_a_tiny_pool_drains(policy, reserve):
    chance = random.Random(0)
    scheduler = make(policy, num_blocks=11, max_num_batched_tokens=16, scheduler_reserve_full_isl=reserve)
    requests = [scheduler.add(index, Prompt(chance.randint(1, 20)), 20, chance.randrange(3)) for index in range(30)]
    for _ in range(2 * 30 * 20):
        step(scheduler)
    assert [(request.finish_reason, request.num_output_tokens) for request in requests] == [("length", 20)] * 30
    assert scheduler.pool.free == 10


def test_a_victim_that_was_scheduled_leaves_the_plan_and_caches_nothing_uncomputed():
    scheduler = make("priority", num_blocks=5)
    victim = scheduler.add("victim", TokenPrompt(range(6)), 9, priority=9)
    step(scheduler)
    scheduler.add("urgent", TokenPrompt(range(10, 18)), 2)
    step(scheduler)
    assert (step(scheduler), victim.state) == ({"urgent": 1}, State.WAITING)
    assert step(scheduler) == {"victim": 4}  # its eighth token was withdrawn, so its second block is not a hit


def test_a_wholly_cached_prompt_recomputes_its_last_block():
    scheduler = make()
    scheduler.add("first", TokenPrompt(range(12)), 1)
    step(scheduler)
    scheduler.add("again", TokenPrompt(range(12)), 1)
    assert step(scheduler) == {"again": 4}


def test_abort_in_any_state_or_twice_returns_every_block():
    scheduler = make(num_blocks=50, max_num_batched_tokens=8)
    requests = [scheduler.add(name, Prompt(length)) for name, length in enumerate([2, 30, 5])]
    step(scheduler)
    assert [request.state for request in requests] == [State.DECODING, State.PREFILLING, State.WAITING]
    assert [scheduler.abort(name) for name in (2, 1, 0, 0, "unknown")] == [*reversed(requests), None, None]
    assert {request.finish_reason for request in requests} == {"aborted"}
    assert (scheduler.pool.free, len(scheduler.waiting), len(scheduler.running)) == (49, 0, 0)


def test_a_stop_token_ends_a_request_only_if_it_emitted():
    scheduler = make(max_num_batched_tokens=8)
    short, long = scheduler.add("short", Prompt(2)), scheduler.add("long", Prompt(20))
    plan = scheduler.schedule()
    with pytest.raises(RuntimeError, match="emitted no token"):
        scheduler.update(plan, [long])
    assert scheduler.update(plan, [short]) == [short]
    assert (short.finish_reason, short.num_output_tokens) == ("stop", 1)
    with pytest.raises(RuntimeError, match="cannot go from finished"):
        short.move(State.DECODING)
    with pytest.raises(RuntimeError, match="once"):
        scheduler.update(plan)


def test_bad_requests_leave_the_scheduler_as_it_was():
    scheduler = make(max_model_len=50)
    scheduler.add("a", Prompt(3), 2)
    for arguments, cause in [
        (("a", Prompt(9)), "already"),
        (("b", Prompt(0)), "empty"),
        (("b", Prompt(1), 0), "max_tokens"),
    ]:
        with pytest.raises(TickpackError, match=cause):
            scheduler.add(*arguments)
    assert "max_model_len" in scheduler.add("b", Prompt(50)).cause
    assert [step(scheduler) for _ in range(3)] == [{"a": 3}, {"a": 1}, {}]


@pytest.mark.parametrize("bad", [{"num_blocks": 1}, {"block_size": 2.5}, {"max_num_seqs": True}, {"watermark": 1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(TickpackError, match=next(iter(bad))):
        Settings(**bad)


def drain_under(**members):
    settings = Settings(block_size=4, num_blocks=12, max_num_batched_tokens=8, max_num_seqs=2)
    scheduler = Scheduler(settings, type("Mine", (Policy,), members)())
    requests = [scheduler.add(name, Prompt(20), 20) for name in "abc"]
    while scheduler.requests:
        assert all(type(count) is int for count in step(scheduler).values())
    return requests


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"may_admit": lambda *_: False}, "schedules nothing"),
        ({"chunk": lambda *_: None}, "returned None from chunk"),
        ({"victim": lambda *_: None}, "chose to preempt None"),
        ({"make_room": lambda _, request, running: request}, "chose to preempt <Request 'c' waiting"),
        ({"chunk": lambda *_: 1, "make_room": lambda _, request, running: next(iter(running))}, "preempts again"),
    ],
)
def test_a_faulty_policy_is_named_and_never_hangs(members, cause, monkeypatch):
    monkeypatch.setattr(core, "MOST_FUTILE_PREEMPTIONS", 100)
    with pytest.raises(TickpackError, match=f"the policy Mine {cause}"):
        drain_under(**members)


def test_a_fractional_chunk_is_rounded_down():
    requests = drain_under(chunk=lambda _, request, cached, tokens, plan: tokens / 2 + 1)
    assert [request.num_output_tokens for request in requests] == [20] * 3


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("fcfs", [{"a": 1, "b": 5}, {"a": 1, "b": 1}, {}]),
        ("prefill-first", [{"b": 5}, {"a": 1, "b": 1}, {"a": 1}]),
        ("static-batch", [{"a": 1}, {"a": 1}, {"b": 5}]),
    ],
)
def test_how_each_baseline_treats_a_late_arrival(policy, expected):
    scheduler = make(policy)
    scheduler.add("a", Prompt(3), 4)
    assert [step(scheduler), step(scheduler)] == [{"a": 3}, {"a": 1}]
    scheduler.add("b", Prompt(5), 2)
    assert [step(scheduler) for _ in expected] == expected


def test_slo_sizes_a_prefill_by_time_and_lets_a_short_prompt_overtake():
    scheduler = make("slo")
    scheduler.add("stream", Prompt(1))
    step(scheduler)
    scheduler.add("long", Prompt(1000))
    assert step(scheduler) == {"stream": 1, "long": 79}
    scheduler.add("short", Prompt(31), arrival=0.1)
    assert step(scheduler) == {"stream": 1, "long": 48, "short": 31}


def test_slo_makes_room_for_an_urgent_request_and_starves_none():
    scheduler = make("slo", max_num_seqs=1)
    patient = scheduler.add("patient", Prompt(4), 5, priority=1)
    step(scheduler)
    scheduler.add("urgent", Prompt(4), 3, arrival=0.1)
    assert step(scheduler) == {"urgent": 4}
    for tick in range(2, 200):  # urgent requests keep coming, faster than they are served
        scheduler.add(tick, Prompt(4), 3, arrival=tick / 10)
        step(scheduler)
    assert patient.finish_reason == "length"
    assert len(scheduler.waiting) > 100
