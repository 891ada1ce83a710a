from itertools import product
from math import inf

import joblib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llm.workloads import conversations

from tickpack.llm.plan import Candidate, Question, plan
from tickpack.llm.plan import question as question_module
from tickpack.llm.plan.bounds import soonest_first_tokens
from tickpack.llm.plan.question import BUDGETS, PARALLEL_SIZES, SEQUENCES
from tickpack.llm.plan.summary import summarise
from tickpack.llm.plan.trial import run_trial
from tickpack.llm.plan.walks import least
from tickpack.llm.report.text import plan_text
from tickpack.llm.scheduler.loading import NAMES
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Workload, deploy, read_trace, simulate
from tickpack.llm.sim.deployment import DoesNotFitError
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

LLAMA, H100, RTX = load_model("meta-llama/Llama-3.1-8B"), load_gpu("h100"), load_gpu("rtx-4090")


@pytest.fixture(scope="module")
def workload():
    return read_trace("demo").subset(np.arange(150)).faster(4)


def latencies(question, candidate):
    """Both 99th percentiles by a plain simulation, or None if the candidate cannot serve the workload."""
    try:
        result = simulate(question.workload, question.deployment(candidate))
    except DoesNotFitError:
        return None
    return None if result.rejections else (np.percentile(result.ttft, 99), result.gaps.percentile(99))


def holds(question, candidate):
    ttft, itl = latencies(question, candidate) or (inf, inf)
    return ttft <= question.limits.ttft and itl <= question.limits.itl


@pytest.mark.parametrize("rush_requests", [(20, 20), (1000, 1000)])
def test_nothing_cheaper_holds_with_any_settings(workload, monkeypatch, rush_requests):
    monkeypatch.setattr(question_module, "RUSH_REQUESTS", rush_requests)
    monkeypatch.setattr(question_module, "RUSH_SECONDS", 0.1)
    question = Question(workload, LLAMA, {RTX: 1})
    assert (question.rush() is question) == (rush_requests[0] > 100)
    answer = plan(question, jobs=1)
    best = answer.closest.candidate
    for trial in (answer.closest, *answer.runners_up):
        assert holds(question, trial.candidate)
        assert latencies(question, trial.candidate) == pytest.approx((trial.ttft, trial.itl))
    cheaper = [(size, count) for size, count in product(PARALLEL_SIZES, range(1, 9)) if size * count < best.gpus]
    assert len(cheaper) > 2
    for deployment, budget, sequences in product(cheaper, BUDGETS, SEQUENCES[:5]):
        assert not holds(question, Candidate(RTX, *deployment, budget, min(sequences, budget)))


def test_fewer_replicas_are_found_where_taking_turns_fails_with_more():
    inputs = np.tile([4000, 10], 150)  # an even number of replicas leaves every long prompt to half of them
    question = Question(Workload.of(np.arange(300) / 19, inputs, [20] * 300), LLAMA, {RTX: 1}, Limits(0.7, 0.5), 6)
    assert not any(holds(question, Candidate(RTX, 1, 6, budget, 64)) for budget in BUDGETS)
    assert plan(question, jobs=1).closest.candidate[1:3] == (1, 5)


def test_a_trial_is_given_up_only_if_it_would_fail(workload):
    question, verdicts = Question(workload, LLAMA, {RTX: 1}), set()
    for replicas, budget in product((1, 3, 4, 6), (128, 512, 4096)):
        trial = run_trial(question, Candidate(RTX, 1, replicas, budget, 64))
        assert trial.holds == holds(question, trial.candidate)
        verdicts.add("holds" if trial.holds else "bounded" if trial.survived < 0 else "given up")
    assert verdicts == {"holds", "bounded", "given up"}


@pytest.mark.parametrize("policy", NAMES)
@pytest.mark.parametrize(("routing", "replicas"), [("round-robin", 1), ("round-robin", 3), ("prefix-aware", 3)])
def test_no_first_token_beats_its_bound(policy, routing, replicas):
    workload = conversations(60, rate=100)
    order = np.argsort(workload.arrivals, kind="stable")
    for gpu, budget, blocks in [(H100, 100, 500), (RTX, 1024, 2000), (H100, 16384, 9000)]:
        options = {"max_num_batched_tokens": budget, "num_blocks": blocks, "max_num_seqs": 64}
        deployment = deploy(LLAMA, gpu, policy=policy, routing=routing, replicas=replicas, **options)
        shares = soonest_first_tokens(workload, deployment, order) / simulate(workload, deployment).ttft[order]
        assert 0.1 < shares.max() <= 1


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 45))
def test_least_finds_the_threshold_from_any_guess(guess, most, threshold):
    assert least(lambda count: count >= threshold, guess, most) == min(threshold, most + 1)


def test_the_rush_is_the_busiest_stretch():
    arrivals = np.concatenate([np.arange(3000.0), 3000 + np.arange(1000) / 4, 3250 + np.arange(3000.0)])
    rush = Question(Workload.of(arrivals[::-1], [100] * 7000, [10] * 7000), LLAMA, {H100: 1}).rush()
    assert set(rush.workload.arrivals) <= set(arrivals[3000:4000])


def test_prices_decide_between_gpus(workload):
    winners = [plan(Question(workload, LLAMA, {H100: price, RTX: 1}), jobs=1).closest.candidate.gpu for price in (2, 9)]
    assert winners == [H100, RTX]


def test_when_nothing_holds_it_says_which_limit_fails(workload):
    question = Question(workload, LLAMA, {H100: 1}, Limits(ttft=10, itl=0.001), max_gpus=2)
    summary = summarise(question, plan(question, jobs=1))
    assert summary["best"] is None
    assert summary["closest"]["misses"] == {"itl_p99": pytest.approx(summary["closest"]["itl_p99_ms"] - 1)}
    assert "p99 gap between tokens is" in plan_text(summary, priced=False)


def test_when_the_model_fits_nowhere_it_says_so(workload):
    question = Question(workload, load_model("meta-llama/Llama-3.1-70B"), {RTX: 1}, max_gpus=4)
    assert "does not fit on 4 x" in plan_text(summarise(question, plan(question, jobs=1)), priced=False)


def test_the_answer_is_the_same_on_a_cluster_that_loses_a_worker(workload, cluster):
    client, workers = cluster
    question = Question(workload, LLAMA, {H100: 1})
    with joblib.parallel_config(backend="dask"):
        remote = plan(question, progress=lambda done, total: workers[0].kill())
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 0
    assert remote == plan(question, jobs=1)
