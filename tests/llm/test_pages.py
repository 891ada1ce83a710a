"""The pages of `simulate` and `plan`, read in a browser."""

import numpy as np
import pytest

from tickpack.llm import sim
from tickpack.llm.report.charts import Levels
from tickpack.llm.report.page import simulation_page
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
