import numpy as np
import pytest

from tickpack.common.errors import TickpackError
from tickpack.llm.engine import Engine, Sampling

GREEDY = {"temperature": 0, "ignore_eos": True}
POISON = 7


def tokens_of(generations):
    return [generation.token_ids for generation in generations]


def test_a_seed_gives_the_same_output_in_any_company(engine):
    alone = engine.generate(["hello"], max_tokens=30, seed=-5)
    assert tokens_of(engine.generate(["other", "hello", "more"], max_tokens=30, seed=-5))[1] == alone[0].token_ids
    assert tokens_of(engine.generate(["hello"], max_tokens=30, seed=6)) != tokens_of(alone)
    assert len({tuple(ids) for ids in tokens_of(engine.generate(["hello"] * 4, max_tokens=30, ignore_eos=True))}) == 4


def test_the_repetition_penalty_is_that_of_transformers(engine, tiny, oracle):
    (output,) = engine.generate([[5, 6, 5]], max_tokens=40, temperature=0, repetition_penalty=1.7)
    assert output.token_ids == oracle(tiny, [5, 6, 5], 40, repetition_penalty=1.7) != oracle(tiny, [5, 6, 5], 40)


def test_an_end_token_stops_unless_ignored(engine):
    (whole,) = engine.generate(["abc"], max_tokens=9, **GREEDY)
    engine.end_tokens = {whole.token_ids[0]}
    (cut,) = engine.generate(["abc"], max_tokens=9, temperature=0)
    assert (cut.token_ids, cut.text, cut.finish_reason) == (whole.token_ids[:1], "", "stop")
    assert tokens_of(engine.generate(["abc"], max_tokens=9, **GREEDY)) == [whole.token_ids]


@pytest.mark.parametrize(("settings", "longest"), [({"num_blocks": 3}, 33), ({"max_model_len": 20}, 20)])
def test_with_no_limit_a_request_runs_to_the_end_of_its_room(tiny, settings, longest):
    (output,) = Engine(tiny, **settings).generate(["abc"], **GREEDY)
    assert (output.output_tokens, output.finish_reason) == (longest - 3, "length")


def test_a_long_prompt_never_takes_a_step_from_another_stream(engine):
    stream, long = (engine.prepare(prompt, Sampling(max_tokens=50, **GREEDY)) for prompt in ([3], [4] * 2000))
    engine.add(stream)
    engine.step()
    engine.add(long)
    steps = 0
    while not long.output_tokens:
        assert stream in [delta.generation for delta in engine.step()]
        steps += 1
    assert steps >= 2000 / engine.settings.max_num_batched_tokens > 1 or engine.device == "cuda"


@pytest.mark.parametrize("device", ["cpu", "cpu-torch"])
def test_a_request_whose_numbers_overflow_harms_no_other(tiny, device):
    engine = Engine(tiny, device=device, num_blocks=8, enable_prefix_caching=False)
    healthy = [[3, 4, 5], [9] * 5, [8] * 6]
    expected = tokens_of(engine.generate(healthy, max_tokens=4, **GREEDY))
    engine.model.embedding = engine.model.embedding + 0
    engine.model.embedding[POISON] = np.nan
    bad, *others = engine.generate([[POISON] * 40, *healthy], max_tokens=4, **GREEDY)
    assert (bad.finish_reason, bad.error) == ("error", "the model's logits are not finite")
    assert tokens_of(others) == expected
    assert tokens_of(engine.generate(healthy, max_tokens=4, **GREEDY)) == expected  # in the blocks that it left


@pytest.mark.parametrize("alone_too", [True, False])
def test_a_request_that_breaks_a_step_harms_no_other(engine, alone_too):
    shared = list(range(10, 50))
    healthy, model = [[3], [*shared, 5]], engine.model
    expected = tokens_of(engine.generate(healthy, max_tokens=8, **GREEDY))

    def fragile(chunks):
        if any(POISON in chunk.tokens[1:] for chunk in chunks) and (alone_too or len(chunks) > 1):
            raise MemoryError
        return model(chunks)

    engine.reset()
    engine.generate([[9] * 99], max_tokens=1)  # leaves other keys in the blocks
    engine.reset()
    engine.model = fragile
    first, bad, last = (
        engine.prepare(prompt, Sampling(max_tokens=8, **GREEDY)) for prompt in ([3], [*shared, POISON], healthy[1])
    )
    engine.add(first)
    engine.step()
    engine.add(bad)
    engine.add(last)
    while engine.scheduler.requests:
        engine.step()
    assert bad.finish_reason == "error"
    assert tokens_of([first, last]) == expected


def test_an_interrupt_leaves_the_engine_usable(engine):
    model = engine.model

    def interrupt(chunks):
        raise KeyboardInterrupt

    engine.model = interrupt
    with pytest.raises(KeyboardInterrupt):
        engine.generate(["x" * 40])
    engine.model = model
    (output,) = engine.generate(["x" * 40], max_tokens=2, **GREEDY)
    assert (output.cached_tokens, output.finish_reason) == (0, "length")


@pytest.mark.parametrize(
    ("prompts", "sampling", "cause"),
    [
        ("text", {}, "a list of prompts"),
        ([1, 2], {}, "must be text or a list of token ids"),
        (["ok", ""], {}, "not empty"),
        (["\ud800"], {}, "not valid Unicode"),
        ([[258]], {}, "from 0 to 257"),
        ([[1.5]], {}, "whole numbers"),
        (["ok"], {"max_tokens": 4095}, "max_model_len"),
        (["ok"], {"temprature": 0}, "temprature: this field is not supported"),
    ],
)
def test_bad_requests_are_refused_before_any_runs(engine, prompts, sampling, cause):
    with pytest.raises(TickpackError, match=cause):
        engine.generate(prompts, **sampling)
    assert engine.steps == 0
    assert not engine.scheduler.requests


def test_warming_up_can_be_interrupted_and_keeps_the_cache(tiny):
    engine, prompt = Engine(tiny, num_blocks=2048), list(range(2, 100))
    (before,) = engine.generate([prompt], max_tokens=8, temperature=0)
    engine.warm_up(interrupted=lambda: True)
    engine.warm_up()
    (after,) = engine.generate([prompt], max_tokens=8, temperature=0)
    assert (after.token_ids, after.cached_tokens) == (before.token_ids, 96)
