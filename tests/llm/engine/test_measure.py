import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from tickpack.cli.main import app
from tickpack.common.errors import TickpackError
from tickpack.llm import measure
from tickpack.llm.engine import Engine
from tickpack.llm.measure import profiling, replay, views
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Workload, read_trace, synthetic


def true_seconds(step):
    attention = step.context + sum(new * (cached + new / 2) / 4 for new, cached in step.prefills)
    return 0.01 + 3e-4 * (step.decodes + sum(new for new, _ in step.prefills)) + 1e-6 * attention


@pytest.fixture
def clocked(tiny, monkeypatch):
    """An engine whose steps take a known time on a made-up clock."""
    engine = Engine(tiny, num_blocks=300, max_num_seqs=16, max_model_len=1024, max_num_batched_tokens=256)
    clock = SimpleNamespace(now=0.0)
    step = engine.step

    def timed_step():
        deltas = step()
        clock.now += true_seconds(engine.last_step)
        return deltas

    engine.step = timed_step
    for module in (profiling, replay):
        monkeypatch.setattr(module, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return engine


def write_trace(path, requests):
    random = np.random.default_rng(0)
    rows = [
        {
            "timestamp": int(arrival),
            "input_length": 64 * blocks - 5,
            "output_length": int(random.integers(1, 60)),
            "hash_ids": [row % 3, 10 + row % 6, *range(100 * (row + 1), 100 * (row + 1) + blocks - 2)],
        }
        for row, arrival in enumerate(random.exponential(200, requests).cumsum())
        for blocks in [17 if row == 4 else int(random.integers(2, 14))]
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


def test_with_steady_step_times_the_simulator_matches_the_engine(clocked, tmp_path):
    step_model = measure.profile(clocked, seconds=4)
    workload = measure.first_requests(read_trace(write_trace(tmp_path / "trace.jsonl", 60), 64), 40)
    workload = measure.at_load(clocked, workload, step_model, 0.8)
    comparison = measure.compare(clocked, workload, step_model, ["fcfs", "slo"], Limits(5, 0.05))
    summary = comparison.summary()
    assert (summary["requests"], summary["rejected"], summary["load"]) == (40, 1, pytest.approx(0.8))
    assert [score["holds"] for score in summary["policies"].values()] == [False, True]
    for measured, simulated, _ in comparison.runs.values():
        assert measured.cached_tokens == sum(simulated.records.cached_tokens) > 0
        for latency in ("ttft", "tpot", "e2e"):
            np.testing.assert_allclose(getattr(measured, latency), getattr(simulated, latency), rtol=1e-3, atol=1e-3)

    slow = measure.compare(clocked, measure.first_requests(workload, 1), step_model.scaled(1.5))
    assert slow.summary()["policies"]["fcfs"]["error"]["tpot_ms"]["mean"] == pytest.approx(0.5, abs=0.01)
    assert "+50.0%" in views.comparison_text(slow)
    page = views.comparison_page(replace(comparison, name="<script>", runs={"<i>$x$": slow.runs["fcfs"]}))
    assert "<svg" in page
    assert "<script>" not in page
    assert "<i>" not in page


@pytest.mark.parametrize("settings", [{"num_blocks": 2}, {"max_model_len": 2}, {"max_num_batched_tokens": 1}])
def test_the_smallest_engines_can_be_profiled(tiny, settings):
    assert measure.profile(Engine(tiny, **{"num_blocks": 20} | settings), seconds=0.01).seconds(1, 1, 1, []) > 0


def test_what_cannot_be_replayed_is_refused(clocked):
    step_model = measure.profile(clocked, seconds=0.1)
    with pytest.raises(TickpackError, match="not a closed loop"):
        measure.compare(clocked, synthetic(5, 5, 4, concurrency=2), step_model)
    with pytest.raises(TickpackError, match="every request is refused"):
        measure.compare(clocked, Workload.of([0], [5000], [1]), step_model)
    with pytest.raises(TickpackError, match="all arrive at once"):
        measure.at_load(clocked, Workload.of([0], [5], [1]), step_model, 0.5)


def test_profile_simulate_and_validate_commands(tiny, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, ["llm", *map(str, arguments)], catch_exceptions=False).stdout

    times, page, trace = tmp_path / "times.json", tmp_path / "page.html", write_trace(tmp_path / "trace.jsonl", 8)
    sizes = ["--num-blocks", 200, "--max-model-len", 1024]
    assert json.loads(run("profile", tiny, "-o", times, "--seconds", 0.3, *sizes, "--json"))["steps"] >= 20
    replayed = [trace, "--trace-block-size", 64, "--step-model", times, "--json"]
    simulated = json.loads(run("simulate", *replayed))
    validated = json.loads(run("validate", *replayed, "--model", tiny, "--html", page))
    assert validated["settings"] == simulated["settings"]
    assert validated["policies"]["fcfs"]["simulated"]["ttft_ms"] == simulated["ttft_ms"]
    assert validated["policies"]["fcfs"]["measured"]["itl_ms"]["p99"] > 0
    assert "<svg" in page.read_text()

    for options, cause in [
        (["--device", "cpu-torch"], "give the same --dtype and --device"),
        (["--html", trace], "would overwrite an input"),
        (["--html", tmp_path / "absent" / "page.html"], "a folder that exists"),
        (["--load", 0.5, "--rate-scale", 2], "cannot go with --rate-scale"),
    ]:
        with pytest.raises(TickpackError, match=cause):
            run("validate", *replayed, "--model", tiny, *options)
