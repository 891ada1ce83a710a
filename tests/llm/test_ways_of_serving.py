from dataclasses import replace

import numpy as np
import pytest
from llm.workloads import conversations

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler.loading import NAMES
from tickpack.llm.sim import Deployment, Workload, deploy, simulate, synthetic
from tickpack.llm.sim.routing import ROUTERS
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

LLAMA, H100 = load_model("meta-llama/Llama-3.1-8B"), load_gpu("h100")
BYTES_A_TOKEN = 32 * 2 * 8 * 128 * 2


def test_a_split_request_is_prefilled_then_sent_then_decoded():
    deployment = deploy(LLAMA, H100, prefill_replicas=1, kv_transfer_gb_per_s=2, async_scheduling=False)
    model = deployment.step_model
    result = simulate(Workload.of([0, 0], [4000, 4000], [2, 2]), deployment)
    prefill, sending = model.seconds(0, 0, 0, [(4000, 0)] * 2), 4000 * BYTES_A_TOKEN / 2e9
    rest = model.seconds(1, 3999, 3999, []) + 2 * model.server_seconds(4000)
    assert result.ttft == pytest.approx([prefill + sending + rest, prefill + 2 * sending + rest])
    assert result.tpot == pytest.approx([model.seconds(1, 4000, 4000, [])] * 2)
    assert (result.summary()["gpus"], result.summary()["prefix_hit_rate"]) == (2, 0)


@pytest.mark.parametrize("routing", ROUTERS)
def test_prompts_do_not_stall_the_streams_of_a_split(routing):
    workload = conversations(200, rate=40)
    mixed, split = (
        simulate(workload, deploy(LLAMA, H100, routing=routing, **sizes))
        for sizes in ({"replicas": 4}, {"replicas": 2, "prefill_replicas": 2})
    )
    assert len(split.gaps) == len(mixed.gaps) == (workload.output_tokens - 1).sum()
    assert split.gaps.percentile(100) < mixed.gaps.percentile(100) / 3
    assert set(split.records.replica) == {0, 1}


def test_the_clients_of_a_split_give_the_times_of_their_own_log():
    deployment = deploy(LLAMA, H100, replicas=2, prefill_replicas=3, routing="least-loaded")
    closed = simulate(clients := synthetic((500, 3000), (1, 90), 90, concurrency=9), deployment)
    arrivals, ends = np.asarray(closed.records.arrival), np.asarray(closed.records.end)
    assert sorted(arrivals[9:]) == sorted(ends)[:-9]
    replayed = simulate(replace(clients, arrivals=arrivals, concurrency=None), deployment)
    assert replayed.e2e == pytest.approx(closed.e2e)


@pytest.mark.parametrize(("rate", "tokens_a_step"), [(0, 1), (0.5, 1.875), (1, 4)])
def test_accepted_drafts_save_steps_and_every_draft_costs_time(rate, tokens_a_step):
    workload = synthetic((100, 2000), (200, 400), 100, request_rate=20)
    plain = simulate(workload, deploy(LLAMA, H100))
    result = simulate(workload, deploy(LLAMA, H100, num_speculative_tokens=3, acceptance_rate=rate))
    steps = (workload.output_tokens - 1) / tokens_a_step
    assert steps.sum() <= len(result.gaps) <= steps.sum() + len(workload) * (rate > 0)
    assert len(result.gaps) * result.gaps.mean() == pytest.approx((result.e2e - result.ttft).sum())
    assert result.gaps.percentile(1) > plain.gaps.percentile(1)
    assert (result.tpot.mean() < plain.tpot.mean()) == (rate > 0)


def test_with_every_draft_accepted_each_request_takes_exactly_its_share_of_steps():
    workload = conversations(80)
    result = simulate(workload, deploy(LLAMA, H100, num_speculative_tokens=2, acceptance_rate=1))
    runs = result.runs[0]
    ends = np.concatenate(
        [run["start"] + (run["first"] + run["slope"] * np.arange(run["steps"])).cumsum() for run in runs]
    )
    delays = result.deployment.step_model.server_seconds(workload.input_tokens)
    first, last = (ends.searchsorted(workload.arrivals + each - delays - 1e-9) for each in (result.ttft, result.e2e))
    assert (last - first).tolist() == (-(-(workload.output_tokens - 1) // 3)).tolist()


@pytest.mark.parametrize("policy", NAMES)
@pytest.mark.parametrize("prefill_replicas", [0, 1])
def test_speculation_ends_every_request_in_a_cramped_cache(policy, prefill_replicas):
    workload = conversations(60, rate=100)
    longest = int((workload.input_tokens + workload.output_tokens).max())
    options = {"num_blocks": 400, "max_model_len": longest, "max_num_batched_tokens": 128, "policy": policy}
    drafting = {"num_speculative_tokens": 5, "acceptance_rate": 0.8, "prefill_replicas": prefill_replicas}
    result = simulate(workload, deploy(LLAMA, H100, **options, **drafting))
    assert (result.e2e >= result.ttft).all()
    assert len(result.gaps) * result.gaps.mean() == pytest.approx((result.e2e - result.ttft).sum())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"num_speculative_tokens": 2}, "needs --acceptance-rate"),
        ({"num_speculative_tokens": 2, "acceptance_rate": 70}, "from 0 to 1"),
        ({"num_speculative_tokens": -1}, "whole number"),
        ({"prefill_replicas": 1}, "need --model and --gpu"),
        ({"kv_transfer_gb_per_s": float("nan")}, "at least"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(TickpackError, match=cause):
        Deployment.of(deploy(LLAMA, H100).step_model, **options)
