from itertools import product

import joblib
import pytest

from tickpack.llm.plan import Candidate, Question, plan
from tickpack.llm.plan.summary import summarise
from tickpack.llm.plan.trial import run_trial
from tickpack.llm.report.text import plan_text
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Workload, read_trace
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

LLAMA, H100, RTX = load_model("meta-llama/Llama-3.1-8B"), load_gpu("h100"), load_gpu("rtx-4090")


@pytest.fixture(scope="module")
def workload():
    demo = read_trace("demo")
    return Workload(demo.arrivals[:150], demo.input_tokens[:150], demo.output_tokens[:150]).faster(4)


def test_no_cheaper_deployment_holds_and_giving_up_early_never_errs(workload):
    question = Question(workload, LLAMA, {RTX: 1})
    best = plan(question, jobs=1).closest
    assert best.holds
    assert best.candidate.gpus > 2
    for size, budget, sequences in product((1, 2), (256, 1024, 4096), (32, 256)):
        cheaper = Candidate(RTX, size, (best.candidate.gpus - 1) // size, budget, sequences)
        assert not run_trial(question, cheaper, give_up=False).holds
        equal = cheaper._replace(replicas=cheaper.replicas + 1)
        assert run_trial(question, equal).holds == run_trial(question, equal, give_up=False).holds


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
    assert "does not fit" in plan_text(summarise(question, plan(question, jobs=1)), priced=False)


def test_the_answer_is_the_same_on_a_cluster_that_loses_a_worker(workload, cluster):
    client, workers = cluster
    question = Question(workload, LLAMA, {H100: 1})
    with joblib.parallel_config(backend="dask"):
        remote = plan(question, progress=lambda done, total: workers[0].kill())
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 0
    assert remote == plan(question, jobs=1)
