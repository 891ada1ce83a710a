import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickpack.common.errors import TickpackError
from tickpack.llm.report.text import simulation_text
from tickpack.llm.sim import Workload, deploy, read_trace, simulate, synthetic
from tickpack.llm.sim.traces.reuse import prefixes_for, previous_turns
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

LLAMA, H100 = load_model("meta-llama/Llama-3.1-8B"), load_gpu("h100")
NOW = 1_800_000_000
CHAT = {"created": NOW, "usage": {"prompt_tokens": 100, "completion_tokens": 3, "total_tokens": 103}}
RESPONSE = {"created_at": NOW + 2, "status": "incomplete", "error": None, "output": [], "max_output_tokens": 5}
RESPONSE["usage"] = {"input_tokens": 200, "output_tokens": 5, "output_tokens_details": {"reasoning_tokens": 4}}
LATER_CHAT = {"created": NOW + 2, "usage": {"prompt_tokens": 200, "completion_tokens": 5}}
VLLM = {
    **{"num_prompts": 3, "input_lens": [100, 7, 200], "output_lens": [3, 0, 5], "start_times": [10, 11, 12.0]},
    **{"ttfts": [0.5, 0, 0.25], "itls": [[0.1, 0.3], [], [0.1] * 4], "errors": ["", "timed out", ""]},
}
CHUNKS = [("a", {"created": NOW}), ("b", {"created": NOW}), ("a", CHAT), ("c", LATER_CHAT), ("c", LATER_CHAT)]
TIMED = [
    {"prompt_tokens": 100, "output_tokens": 3, "time_to_first_token_ms": 500, "request_latency": 0.9},
    {"prompt_tokens": 200, "output_tokens": 5, "time_to_first_token_ms": 250, "request_latency": 0.65},
]
GUIDELLM = {
    "benchmarks": [
        {"requests": {"successful": [TIMED[0] | {"start_time": NOW}], "errored": [{}], "incomplete": []}},
        {"requests": {"successful": [TIMED[1] | {"request_start_time": NOW + 2}], "total": None}},
    ]
}


def lines(*records):
    return "\n".join(map(json.dumps, records))


def read(tmp_path, text, **options):
    (tmp_path / "log").write_text(text)
    return read_trace(tmp_path / "log", **options)


def columns(trace):
    return [trace.arrivals.tolist(), trace.input_tokens.tolist(), trace.output_tokens.tolist()]


LOGS = {
    "chat": lines(CHAT, {"error": {"code": "rate_limit_exceeded"}}, LATER_CHAT),
    "chat and responses": lines(CHAT, {"created_at": NOW, "status": "failed", "usage": None}, RESPONSE),
    "a list": json.dumps({"object": "list", "data": [CHAT, {"created": NOW}, LATER_CHAT]}, indent=1),
    "a batch": lines(
        *(
            {"response": {"status_code": 500 if body is None else 200, "body": body}}
            for body in (CHAT, None, LATER_CHAT)
        )
    ),
    "flattened": pd.json_normalize([CHAT, {"created": NOW}, LATER_CHAT]).to_csv(),
    "anthropic": lines(
        {"ts": 0, "usage": {"input_tokens": 0, "cache_creation_input_tokens": 100, "output_tokens": 3}},
        {"ts": 1, "error": "overloaded"},
        {"ts": 2, "usage": {"input_tokens": 100, "cache_read_input_tokens": 100, "output_tokens": 5}},
    ),
    "burstgpt": "Timestamp,Request tokens,Response tokens,Log Type\n5,100,3,API log\n6,0,0,API log\n7,200,5,API log",
    "gateway": "time,isl,osl,HTTP Status\n0,100,3,200\n1,50,,429\n2,200,5,200",
    "chunks": lines(
        *({"id": name, "object": "chat.completion.chunk"} | chunk for name, chunk in CHUNKS),
    ),
    "words": "time,isl,osl,status,x,x\n0,100,3,no error,,\n1,50,2,Internal Server Error,,\n2,200,5,OK,,",
    "vllm": json.dumps(VLLM),
    "guidellm": json.dumps(GUIDELLM, indent=2),
}


@pytest.mark.parametrize("kind", LOGS)
def test_each_kind_of_log_gives_the_same_requests_and_counts_its_failure(tmp_path, kind):
    trace = read(tmp_path, LOGS[kind])
    assert (columns(trace), trace.failed) == ([[0, 2], [100, 200], [3, 5]], 1)


def test_nested_usage_in_parquet(tmp_path):
    pd.DataFrame([CHAT, LATER_CHAT]).to_parquet(tmp_path / "log.parquet")
    assert columns(read_trace(tmp_path / "log.parquet")) == [[0, 2], [100, 200], [3, 5]]


@pytest.mark.parametrize(
    "text",
    [
        LOGS["vllm"],
        LOGS["guidellm"],
        "time,isl,osl,TTFT (ms),tpot_ms\n0,100,3,500,200\n2,200,5,250,100",
        "time,isl,osl,ttft,latency\n0,100,3,0.5,0.9\n2,200,5,0.25,0.65",
        "startTime,isl,osl,completionStartTime,endTime\n1,100,3,1.5,1.9\n3,200,5,3.25,3.65",
    ],
    ids=range(5),
)
def test_measured_latencies_stand_beside_the_prediction(tmp_path, text):
    trace = read(tmp_path, text)
    np.testing.assert_allclose(trace.measured, [[0.5, 0.25], [0.2, 0.1], [0.9, 0.65]])
    summary = simulate(trace, deploy(LLAMA, H100)).summary()
    assert summary["error"]["tpot_ms"]["mean"] == pytest.approx(summary["tpot_ms"]["mean"] / 150 - 1)
    assert ["measured", "375.0", "375.0"] in [line.split()[:3] for line in simulation_text(summary).splitlines()]
    assert "measured" not in simulate(trace.faster(2), deploy(LLAMA, H100)).summary()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# HELP vllm:prompt_tokens_total Tokens.\nvllm:prompt_tokens_total 5\n", "Prometheus.*lacks each request"),
        ('vllm:prompt_tokens_total{model_name="a"} 5.0\n', "Prometheus"),
        (json.dumps([{"id": "a", "conversations": [{"from": "human", "value": "hi"}]}]), "ShareGPT.*lacks arrival"),
        (json.dumps({"num_prompts": 3, "completed": 3}), "--save-detailed"),
        (json.dumps(VLLM | {"start_times": None}), "lacks start_times"),
        (json.dumps(VLLM | {"ttfts": [1]}), "damaged report"),
        (json.dumps({"benchmarks": [GUIDELLM["benchmarks"][0] | {"request_totals": {"successful": 9}}]}), "1 of 9"),
        ("time,isl,osl\n0,5,0", "every request.*failed"),
        ("time,isl,osl,cached_tokens\n0,5,1,0\n1,5,1,6", "line 3.*part of the prompt"),
        ("start_time,end_time,isl,osl\n0,60,9000,900\n60,120,9000,900", "totals by interval"),
        ("time,isl,osl,requests\n0,500,50,600\n60,500,50,600", "give each interval's totals"),
        ("time,isl,osl,count\n0,9000,900,9\n60,9000,900,9", "no column num_requests"),
        ("time,isl,osl,num_requests\n0,9000,900,9", "one interval, but not its length"),
    ],
    ids=range(13),
)
def test_a_log_that_cannot_be_replayed_says_what_it_lacks(tmp_path, text, cause):
    with pytest.raises(TickpackError, match=cause):
        read(tmp_path, text)


def test_totals_are_spread_over_their_intervals(tmp_path):
    results = [[{"input_tokens": 7001, "output_tokens": 705, "num_model_requests": count}] for count in (70, 7)]
    buckets = [{"start_time": NOW + 60 * i, "end_time": NOW + 60 * i + 60, "results": results[i % 2]} for i in range(3)]
    buckets[1]["results"] = []
    buckets[2]["results"] = results[1]
    flat = "timestamp,requests,input_tokens,output_tokens\n0,70,7001,705\n60,0,0,0\n120,7,7001,705\n180,1,1,1"
    for text, extra in [(json.dumps({"object": "page", "data": buckets}), []), (flat, [1])]:
        trace = read(tmp_path, text)
        minutes = (trace.arrivals // 60).astype(int)
        assert (np.bincount(minutes).tolist(), trace.failed) == ([70, 0, 7, *extra], 0)
        assert np.bincount(minutes, trace.input_tokens).tolist() == [7001, 0, 7001, *extra]


def test_months_are_intervals_of_unequal_length(tmp_path):
    rows = [f"2026-0{month}-01,10,1000,100" for month in (1, 2, 3)]
    assert (
        read(tmp_path, "\n".join(["day,requests,total_input_tokens,total_output_tokens", *rows])).input_tokens.tolist()
        == [100] * 30
    )


def test_where_picks_rows_and_a_mix_is_noted(tmp_path):
    assert "mixes 2 values of 'stage'" in read(tmp_path, LOGS["guidellm"]).notes[0]
    trace = read(tmp_path, LOGS["guidellm"], where={"stage": "1"})
    assert (columns(trace), trace.failed, trace.notes) == ([[0], [200], [5]], 0, ())
    with pytest.raises(TickpackError, match="some have '0', '1'"):
        read(tmp_path, LOGS["guidellm"], where={"stage": "7"})


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), st.integers(2, 30), st.integers(0, 4)), min_size=1))
def test_with_room_for_everything_the_hits_are_those_logged(turns):
    sessions, inputs, quarters = (list(column) for column in zip(*turns, strict=True))
    arrivals, inputs = np.arange(len(turns), dtype=float), np.array(inputs)
    previous = previous_turns(arrivals, sessions)
    # The last token of an output is never computed, so no server has it.
    cached = np.minimum(inputs - 1, np.where(previous < 0, 99, inputs[previous] + 2)) * quarters // 4
    prefixes, supplied = prefixes_for(arrivals, inputs + 3, cached, previous)
    workload = replace(Workload.of(arrivals, inputs, [3] * len(turns)), prefixes=prefixes, supplied=supplied)
    assert list(simulate(workload, deploy(LLAMA, H100, block_size=1)).records.cached_tokens) == cached.tolist()
    assert not any(simulate(workload, deploy(LLAMA, H100, enable_prefix_caching=False)).records.cached_tokens)


@pytest.mark.parametrize("link", ["session_id", "previous_response_id"])
def test_sessions_make_routing_matter(tmp_path, link):
    rows = [
        {"t": 3 * turn + user, "id": f"{user}-{turn}", "isl": 1000 + 200 * turn, "osl": 100}
        | {link: user if link == "session_id" else f"{user}-{turn - 1}"}
        for turn in range(4)
        for user in range(3)
    ]
    trace = read(tmp_path, lines(*rows))
    results = [
        simulate(trace, deploy(LLAMA, H100, replicas=4, routing=name)) for name in ("round-robin", "prefix-aware")
    ]
    assert [list(result.records.cached_tokens)[::3] for result in results] == [[0] * 4, [0, 1088, 1296, 1488]]


def test_with_no_sign_of_reuse_the_answer_says_so(tmp_path):
    reused = LATER_CHAT["usage"] | {"prompt_tokens_details": {"cached_tokens": 128}}
    logs = (lines(CHAT, LATER_CHAT), lines(CHAT, LATER_CHAT | {"usage": reused}))
    plain, cached = (simulate(read(tmp_path, text), deploy(LLAMA, H100)).summary() for text in logs)
    assert ["no reuse" in simulation_text(summary) for summary in (plain, cached)] == [True, False]
    assert cached["prefix_hit_rate"] == 128 / 300


@pytest.mark.parametrize("traffic", [{"concurrency": 1}, {"concurrency": 12}, {"request_rate": 20}])
def test_a_log_of_clients_is_replayed_as_a_closed_loop(tmp_path, traffic):
    deployment = deploy(LLAMA, H100)
    served = simulate(synthetic((100, 900), (20, 200), 100, **traffic), deployment)
    served.write_csv(tmp_path / "log.csv")
    trace = read_trace(tmp_path / "log.csv")
    assert simulate(trace, deployment).summary()["error"]["e2e_ms"]["mean"] == pytest.approx(0, abs=0.002)
    slower = simulate(trace, replace(deployment, step_model=deployment.step_model.scaled(2), replicas=2))
    last_arrival = slower.summary()["last_arrival_s"]
    assert (last_arrival > 1.5 * trace.arrivals.max()) == ("concurrency" in traffic)
    assert (np.asarray(slower.records.end) > 0).all()
