import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

from tickpack.llm.plan import Candidate, Question, plan
from tickpack.llm.plan.summary import summarise
from tickpack.llm.plan.trial import run_trial
from tickpack.llm.plan.vllm import vllm_serve
from tickpack.llm.report.plan_page import plan_page
from tickpack.llm.report.text import plan_text
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Workload, deploy, simulate, synthetic
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

LLAMA, H100, RTX = load_model("meta-llama/Llama-3.1-8B"), load_gpu("h100"), load_gpu("rtx-4090")
ONE = Workload.of([0], [10], [10])


def words(question, candidate):
    return shlex.split(vllm_serve(question, candidate).line)


def value(command, flag):
    return command[command.index(flag) + 1]


def test_the_context_covers_the_trace_and_leaves_a_margin_in_the_cache():
    candidate = Candidate(RTX, 1, 1, 2048, 64)
    cache = deploy(LLAMA, RTX, max_num_batched_tokens=2048, max_num_seqs=64).settings.cache_tokens
    for share, starts in [(0.01, True), (0.8, True), (0.95, False)]:
        question = Question(Workload.of([0], [int(share * cache)], [1]), LLAMA, {RTX: 1}, Limits(100, 1))
        assert run_trial(question, candidate).holds == starts
        if starts:
            command = words(question, candidate)
            assert int(share * cache) < int(value(command, "--max-model-len")) <= 0.9 * cache
            assert (value(command, "--block-size"), value(command, "--kv-cache-dtype")) == ("16", "auto")
    asked = Question(ONE, LLAMA, {RTX: 1}, options={"max_model_len": cache})
    assert "too little margin" in run_trial(asked, candidate).obstacle


def test_the_flags_follow_the_model():
    deepseek = load_model("deepseek-ai/DeepSeek-V3", kv_cache_dtype="fp8")
    command = words(Question(ONE, deepseek, {H100: 1}), Candidate(H100, 8, 1, 2048, 64, 2, True))
    flags = ("--block-size", "--kv-cache-dtype", "--data-parallel-size", "--nnodes")
    assert [value(command, flag) for flag in flags] == ["64", "fp8", "2", "2"]
    assert "--quantization" not in command
    command = words(Question(ONE, load_model(LLAMA.name, "fp8"), {H100: 1}), Candidate(H100, 1, 1, 2048, 64))
    assert value(command, "--quantization") == "fp8_per_tensor"
    odd = Question(ONE, LLAMA, {H100: 1}, options={"block_size": 24})
    assert vllm_serve(odd, Candidate(H100, 1, 1, 2048, 64)).line is None


@pytest.mark.parametrize(
    ("name", "served"),
    [
        ("config.json", "."),
        ("models/mine/config.json", "models/mine"),
        ("models/mine.json", "$MODEL"),
        ("META-LLAMA/llama-3.1-8b-instruct", "meta-llama/Llama-3.1-8B-Instruct"),
        ("Qwen/Qwen3-32B-Instruct", "Qwen/Qwen3-32B"),
        ("me/a b;c", "me/a b;c"),
    ],
)
def test_it_names_what_vllm_can_load(name, served):
    assert words(Question(ONE, replace(LLAMA, name=name), {H100: 1}), Candidate(H100, 1, 1, 64, 16))[2] == served


@pytest.mark.parametrize(("too_long", "holds"), [(1, True), (4, False)])
def test_requests_beyond_the_context_count_as_late(too_long, holds):
    inputs = np.where(np.arange(300) < too_long, 200_000, 100)
    question = Question(Workload.of(np.arange(300.0), inputs, [2] * 300), LLAMA, {H100: 1}, max_gpus=1)
    summary = summarise(question, plan(question, jobs=1))
    assert (summary["rejected"], summary["best"] is not None) == (too_long, holds)
    assert ("raise --max-model-len" in plan_text(summary, priced=False)) != holds


@pytest.mark.parametrize(
    ("traffic", "has_headroom"),
    [({"request_rate": 1}, True), ({"request_rate": np.inf}, False), ({"concurrency": 2}, False)],
)
def test_only_a_rate_has_headroom(traffic, has_headroom):
    question = Question(synthetic(100, 10, 20, **traffic), LLAMA, {H100: 1}, max_gpus=1)
    summary = summarise(question, plan(question, jobs=1))
    assert (summary["best"]["headroom"]["rate_scale"] is not None) == has_headroom
    assert ("Headroom" in plan_text(summary, priced=False)) == has_headroom
    assert ("the load holds" in plan_page("a model", summary | {"growth": None}, priced=False)) == has_headroom


def test_a_split_is_offered_only_where_it_needs_fewer_gpus():
    workload = synthetic(6000, 40, 150, request_rate=8)
    easy, tight = (Question(workload, LLAMA, {H100: 1}, Limits(0.5, itl), 8) for itl in (0.5, 0.01))
    assert plan(easy, jobs=1).split is None
    summary = summarise(tight, plan(tight, jobs=1))
    split = summary["split"]
    assert split["gpus"] < (summary["best"] or {"gpus": 9})["gpus"]
    sizes = {name: split[name] for name in Candidate._fields[1:]}
    result = simulate(workload, deploy(LLAMA, H100, **sizes)).summary()
    assert result["gpus"] == split["gpus"]
    assert result["ttft_ms"]["p99"] <= 500
    assert result["itl_ms"]["p99"] <= 10
    roles = [json.loads(value(shlex.split(line), "--kv-transfer-config")) for line in split["vllm_serve"].values()]
    assert [role["kv_role"] for role in roles] == ["kv_producer", "kv_consumer"]
    assert "A split into prefill and decode" in plan_text(summary, priced=False)
