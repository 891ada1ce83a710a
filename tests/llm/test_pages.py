"""The pages of `simulate` and `plan`, read in a browser."""

import json

import numpy as np
import pytest

from tickpack.llm import sim
from tickpack.llm.report.charts import Levels
from tickpack.llm.report.page import simulation_page
from tickpack.llm.sim.traces import DEMO
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

MODEL = "meta-llama/Llama-3.1-8B"


@pytest.fixture(scope="module")
def workload():
    return sim.read_trace("demo").subset(np.arange(200))


def test_a_bin_has_the_peak_of_whatever_touches_it():
    levels = Levels(np.array([0.5, 0.6, 3.2]), np.array([2.5, 0.7, 4.0]), np.array([2.0, 9.0, 1.0]))
    assert levels.peaks(np.arange(5.0)).tolist() == [9, 2, 2, 1]


def test_a_simulations_charts_agree_with_its_summary(workload, open_page, check_legible):
    result = sim.simulate(workload.faster(40), sim.deploy(load_model(MODEL), load_gpu("h100"), replicas=2))
    summary, page = result.summary(), open_page(simulation_page(result), width=800, scheme="dark")
    check_legible(page, "dark")
    labels = page.locator("svg text").all_text_contents()
    arrivals, starts = np.array(result.records.arrival), np.array(result.records.scheduled)
    most_waiting = max(((arrivals <= time) & (time < starts)).sum() for time in arrivals)
    peaks = [label.rpartition("peak ")[2] for label in labels if ": peak " in label]
    assert peaks == [str(most_waiting), str(summary["peak_running"]), f"{summary['peak_kv_use']:.1%}"]
    assert {f"{summary['e2e_ms']['p50']:,.0f}", f"{summary['itl_ms']['p90']:,.1f}", "requests", "percent"} <= set(
        labels
    )


def test_a_plans_page_gives_the_fewest_gpus_for_each_load(tickpack, tmp_path, open_page, check_legible):
    (tmp_path / "trace.csv").write_text("\n".join(DEMO.read_text().splitlines()[:151]))
    asked = ("trace.csv", "--model", MODEL, "--gpu", "h100", "--json")
    limits = ("--rate-scale", 20, "--ttft-p99", "400ms", "--max-gpus", 4, "--html", "plan.html")
    summary = json.loads(tickpack("llm", "plan", *asked, *limits).stdout)
    page = open_page((tmp_path / "plan.html").read_text(encoding="utf-8"), width=800)
    check_legible(page, "light")
    best, needs = summary["best"], {row["rate_scale"]: row["gpus"] for row in summary["growth"]}
    assert needs[0.25] < needs[1] == best["gpus"] < needs[2]
    shown = page.locator("table").first.locator("tr").nth(1).locator("td.number").all_text_contents()
    assert shown == [str(gpus or "over 4") for gpus in needs.values()]
    assert page.locator("table").last.locator("tr").count() == 2 + len(summary["runners_up"])

    def holds_twice_the_load(replicas):
        changes = ("--replicas", replicas, "--rate-scale", 40)
        found = json.loads(tickpack("llm", "simulate", *asked, *best["arguments"], *changes).stdout)
        return found["ttft_ms"]["p99"] <= 400 and found["itl_ms"]["p99"] <= 100

    replicas = needs[2] * best["replicas"] // best["gpus"]
    assert holds_twice_the_load(replicas) and not holds_twice_the_load(replicas - 1)


def test_a_plan_that_fails_has_a_page_too(tickpack, tmp_path):
    (tmp_path / "trace.csv").write_text("\n".join(DEMO.read_text().splitlines()[:11]))
    asked = ("trace.csv", "--model", MODEL, "--gpu", "h100", "--itl-p99", "1ms", "--max-gpus", 1)
    tickpack("llm", "plan", *asked, "--html", "plan.html", ok=False)
    assert "Nothing on up to 1 GPUs holds" in (tmp_path / "plan.html").read_text(encoding="utf-8")
