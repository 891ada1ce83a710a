from collections import deque

import numpy as np
import pytest
from llm.workloads import conversations

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler import Scheduler
from tickpack.llm.scheduler.loading import NAMES, load_policy
from tickpack.llm.sim import Workload, deploy, fleet, read_trace, simulate, synthetic
from tickpack.llm.sim.routing import ROUTERS
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

LLAMA, H100 = load_model("meta-llama/Llama-3.1-8B"), load_gpu("h100")


def token_times(workload, deployment):
    """The plain way: one step at a time, each priced from its own requests, with every token's time kept."""
    model = deployment.step_model
    scheduler = Scheduler(deployment.settings, load_policy(deployment.policy, model.seconds, deployment.limits))
    coming = deque(np.argsort(workload.arrivals, kind="stable").tolist())
    times, now, seen = [[] for _ in coming], 0.0, 0.0
    delays = model.request_seconds + model.prompt_token_seconds * workload.input_tokens
    while coming or scheduler.requests:
        if not scheduler.requests:
            now = seen = max(now, workload.arrivals[coming[0]])
        while coming and workload.arrivals[index := coming[0]] <= seen:
            scheduler.add(
                index,
                workload.prompt(coming.popleft()),
                None,
                workload.priorities[index],
                workload.arrivals[index] - delays[index],
            )
        plan = scheduler.schedule()
        tokens = plan.tokens()
        contexts = [request.num_computed_tokens for request in tokens if request not in plan.prefills]
        start, now = (
            now,
            now + (model.seconds(len(contexts), sum(contexts), max(contexts, default=0), plan.chunks()) if plan else 0),
        )
        seen = start if deployment.async_scheduling else now
        emitting = [
            request for request, count in tokens.items() if request.num_computed_tokens + count == request.num_tokens
        ]
        for request in emitting:
            times[request.id].append(now + delays[request.id])
        scheduler.update(plan, [r for r in emitting if len(times[r.id]) == workload.output_tokens[r.id]])
    return times


@pytest.mark.parametrize("policy", NAMES)
@pytest.mark.parametrize(("num_blocks", "rate", "lookahead"), [(500, 30, True), (500, 30, False), (9000, 3, True)])
def test_skipping_gives_the_times_of_taking_each_step(policy, num_blocks, rate, lookahead):
    workload = conversations(60, rate)
    options = {"policy": policy, "num_blocks": num_blocks, "async_scheduling": lookahead}
    deployment = deploy(LLAMA, load_gpu("rtx-pro-6000"), max_num_batched_tokens=2048, **options)
    result, times = simulate(workload, deployment), token_times(workload, deployment)
    assert result.ttft + workload.arrivals == pytest.approx([own[0] for own in times], rel=1e-9)
    assert result.e2e + workload.arrivals == pytest.approx([own[-1] for own in times], rel=1e-9)
    gaps = np.concatenate([np.diff(own) for own in times])
    assert (len(result.gaps), result.gaps.mean()) == (len(gaps), pytest.approx(gaps.mean()))
    percents = [0, 50, 90, 99, 99.99, 100]
    assert [result.gaps.percentile(percent) for percent in percents] == pytest.approx(np.percentile(gaps, percents))
    assert len(result.of_runs("steps")) < result.summary()["steps"] / 2
    assert (result.summary()["preemptions"] > 0) == (num_blocks == 500)


def test_each_router_does_what_it_is_for():
    workload = conversations(300)
    results = {name: simulate(workload, deploy(LLAMA, H100, replicas=3, routing=name)) for name in ROUTERS}
    order = np.argsort(workload.arrivals, kind="stable")
    assert np.asarray(results["round-robin"].records.replica)[order].tolist() == [0, 1, 2] * 100
    replicas, ends = (np.asarray(getattr(results["least-loaded"].records, name))[order] for name in ("replica", "end"))
    ends -= deploy(LLAMA, H100).step_model.server_seconds(workload.input_tokens[order])
    for place, arrival in enumerate(workload.arrivals[order]):
        loads = np.bincount(replicas[:place][ends[:place] >= arrival], minlength=3)
        assert loads[replicas[place]] == loads.min()
    hit_rates = {name: result.summary()["prefix_hit_rate"] for name, result in results.items()}
    assert hit_rates["prefix-aware"] > max(hit_rates["round-robin"], hit_rates["least-loaded"])


@pytest.mark.parametrize("replicas", [2, 19, 400])
def test_replicas_simulated_apart_give_the_same_result(replicas, monkeypatch, tmp_path):
    monkeypatch.setattr(fleet, "MANY_REQUESTS", 1)
    workload = conversations(300, rate=300)
    deployment = deploy(LLAMA, H100, replicas=replicas, max_model_len=2900, num_blocks=400)
    together, apart = (simulate(workload, deployment, jobs=jobs) for jobs in (1, 2))
    assert together.rejections
    assert together.summary() == apart.summary()
    together.write_csv(tmp_path / "together.csv")
    apart.write_csv(tmp_path / "apart.csv")
    assert (tmp_path / "together.csv").read_text() == (tmp_path / "apart.csv").read_text()


def test_a_closed_loop_keeps_its_clients_busy_and_shares_no_prefix():
    workload = synthetic(500, 100, 61, concurrency=6, output_spread=2)
    result = simulate(workload, deploy(LLAMA, H100, replicas=2))
    arrivals, ends = np.asarray(result.records.arrival), np.asarray(result.records.end)
    assert max(((arrivals <= time) & (ends > time)).sum() for time in arrivals) == 6
    assert set(arrivals[6:]) <= set(ends)
    assert (result.summary()["output_tokens"], result.summary()["prefix_hit_rate"]) == (6100, 0)


def test_requests_that_cannot_finish_are_counted_and_none_is_trimmed():
    workload = Workload.of([0, 1, 2, 3], [900, 990, 10, 700], [100, 11, 5, 1])
    summary = simulate(workload, deploy(LLAMA, H100, max_model_len=1000)).summary()
    assert (summary["finished"], summary["rejected"], summary["output_tokens"]) == (3, 1, 106)
    summary = simulate(workload, deploy(LLAMA, H100, num_blocks=2, block_size=4)).summary()
    assert (summary["rejections"], summary["itl_ms"]["p99"]) == ({"larger than the KV cache (4 tokens)": 4}, None)


def test_a_model_that_does_not_fit_or_split_is_an_error():
    large = load_model("meta-llama/Llama-3.1-70B")
    with pytest.raises(TickpackError, match=r"does not fit on 1 x h100: its weights take 131\.4 GiB"):
        deploy(large, H100)
    with pytest.raises(TickpackError, match="cannot be split over 3"):
        deploy(large, H100, 3)
    assert deploy(load_model(large.name, "fp8"), H100, max_num_seqs=64).settings.num_blocks > 100


def test_slo_holds_traffic_that_no_fixed_budget_holds():
    workload, large = read_trace("demo").faster(1.48), load_model("meta-llama/Llama-3.1-70B")

    def holds(**options):
        summary = simulate(workload, deploy(large, H100, 4, **options)).summary()
        return summary["ttft_ms"]["p99"] <= 2000 and summary["itl_ms"]["p99"] <= 100

    assert holds(policy="slo")
    assert not any(holds(max_num_batched_tokens=budget) for budget in (1024, 1280, 1536, 2048, 8192))


def test_a_subset_keeps_each_requests_prefix():
    workload, rows = conversations(), np.array([90, 3, 4, 57])
    kept = [workload.subset(rows).prompt(place) for place in range(4)]
    assert [(each.keys, each.ends) for each in kept] == [(each.keys, each.ends) for each in map(workload.prompt, rows)]
