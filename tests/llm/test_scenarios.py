import gzip
import json
from pathlib import Path

import pytest

from tickpack.common.errors import TickpackError
from tickpack.llm.report.timeline import timeline
from tickpack.llm.scenario import play, read_scenarios

FILE = Path(__file__).with_name("data") / "schedules.jsonl.gz"
RECORDED = {scenario["name"]: scenario for scenario in map(json.loads, gzip.decompress(FILE.read_bytes()).splitlines())}
TYPED = {"requests": [{"prompt_len": 40, "max_tokens": 3}, {"input_length": 5, "output_length": 2, "arrival_step": 1}]}


@pytest.fixture(scope="module")
def played():
    return {scenario.name: play(scenario) for scenario in read_scenarios(FILE)}


def comparable(steps):
    return [
        step | {"scheduled": list(step["scheduled"].items()), "preempted": set(step["preempted"])} for step in steps
    ]


def test_every_recording_of_vllm_is_reproduced_whole(played):
    targets = [name for name in RECORDED if not name.startswith("x")]
    assert len(targets) == 116
    for name in targets:
        assert comparable(played[name]["steps"]) == comparable(RECORDED[name]["steps"]), name
        assert played[name]["summary"] == RECORDED[name]["summary"], name


def test_a_prompt_larger_than_the_cache_is_rejected_and_the_next_finishes(played):
    result = played["x1_prompt_larger_than_cache"]
    assert result["steps"][0]["finished"] == {"A": "rejected"}
    assert "KV cache" in result["summary"]["A"]["cause"]
    assert result["summary"]["B"]["finish"] == "length"


def test_a_lone_request_that_outgrows_the_cache_ends_and_keeps_its_output(played):
    summary = played["x2_decode_outgrows_cache"]["summary"]
    assert (summary["A"]["finish"], summary["A"]["output_tokens"]) == ("length", 3)
    assert "KV cache" in summary["A"]["cause"]
    assert summary["B"]["output_tokens"] == 2


def test_the_timeline_shows_prefill_decode_preemption_and_resumption(played):
    rows = {
        line.split()[0]: line.split()[1:] for line in timeline(played["05_kv_pressure_prefix_resume"]).split("\n")[2:7]
    }
    assert rows["B"] == ["12", *"d" * 12, "x", ".", ".", "5", "d", "d"]


def test_the_command_plays_typed_scenarios_with_a_users_policy(tickpack, tmp_path):
    (tmp_path / "two.jsonl").write_text(f"{json.dumps(TYPED)}\r\n\r\n{json.dumps(TYPED)}", encoding="utf-8-sig")
    (tmp_path / "mine.py").write_text(
        "from tickpack.llm.scheduler import Policy\n"
        "class Small(Policy):\n"
        "    def chunk(self, request, cached, tokens, plan): return 30\n"
    )
    first, second = map(
        json.loads, tickpack("llm", "schedule", "two.jsonl", "--json", "--policy", "mine.py").stdout.splitlines()
    )
    assert [step["scheduled"] for step in first["steps"][:2]] == [{"R0": 30}, {"R0": 10, "R1": 5}]
    assert first == second
    assert "free blocks" in tickpack("llm", "schedule", "two.jsonl").stdout


@pytest.mark.parametrize(
    ("scenario", "cause"),
    [
        ({"requests": [{"prompt_len": 0, "max_tokens": 1}]}, "scenario 1: requests.0: it has an empty prompt"),
        ({"requests": [{"prompt_len": 1}]}, "max_tokens"),
        ({"requests": [{"id": 1, "prompt_len": 1, "max_tokens": 1}] * 2}, "2 requests with the id '1'"),
        ({"requests": [{"prompt_len": 1, "max_tokens": 1, "arrival_step": 10**9}]}, "arrival_step"),
        (TYPED | {"config": {"block_size": 0}}, "scenario 1: block_size must be"),
        (TYPED | {"config": {"max_seqs": 2}}, "max_seqs: there is no such field"),
        (TYPED | {"config": {"policy": "mine.py"}}, "--policy"),
    ],
)
def test_a_bad_scenario_is_named(tmp_path, scenario, cause):
    (tmp_path / "bad.json").write_text(json.dumps(scenario))
    with pytest.raises(TickpackError, match=cause):
        play(read_scenarios(tmp_path / "bad.json")[0])


def test_a_list_of_scenarios_may_have_comment_lines(tmp_path):
    (tmp_path / "two.json").write_text(f"// mine\n[{json.dumps(TYPED)},\n  # again\n{json.dumps(TYPED)}]")
    assert [len(scenario.requests) for scenario in read_scenarios(tmp_path / "two.json")] == [2, 2]
