import json
from dataclasses import replace

import numpy as np
import pytest

from tickpack.common.errors import TickpackError
from tickpack.llm.sim import Deployment, deploy, fitting, simulate, synthetic
from tickpack.llm.sim.workload import Latencies
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

LLAMA = load_model("meta-llama/Llama-3.1-8B")
ASSUMED = deploy(LLAMA, load_gpu("h100"))
# Another GPU, so that no rescaling of the assumed one gives it exactly.
ACTUAL = replace(deploy(LLAMA, load_gpu("a100")).step_model, request_seconds=0.02)


def logged(times, rate, count=150, seed=0):
    workload = synthetic((50, 3000), (10, 150), count, request_rate=rate, seed=seed)
    result = simulate(workload, replace(ASSUMED, step_model=times))
    return replace(workload, measured=Latencies(result.ttft, result.tpot, result.e2e))


def errors(workload, times):
    error = simulate(workload, replace(ASSUMED, step_model=times)).comparison()["error"]
    return np.abs([error["tpot_ms"]["p50"], error["ttft_ms"]["p50"]])


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("eager_seconds", [0, 0.12])
def test_a_fit_to_one_log_predicts_another(is_known, eager_seconds):
    actual = replace(ACTUAL, eager_seconds=eager_seconds)
    fitted = fitting.fit_to_log(logged(actual, 2), ASSUMED if is_known else Deployment(fitting.stand_in()), is_known)
    other = logged(actual, 4, seed=1)
    assert errors(other, fitted).max() < 0.06 < 0.3 < errors(other, ASSUMED.step_model).min()
    assert fitted.eager_seconds == pytest.approx(eager_seconds, abs=0.02)


def test_a_long_log_with_only_total_times_is_fitted_on_a_stretch(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_REQUESTS", 150)
    log = logged(ACTUAL, 3, 400)
    totals = replace(log, measured=Latencies(*np.full((2, 400), np.nan), log.measured.e2e))
    assert errors(log, fitting.fit_to_log(totals, ASSUMED))[0] < 0.05


def test_a_log_without_latencies_is_refused():
    with pytest.raises(TickpackError, match="at least 10 requests with measured latencies"):
        fitting.fit_to_log(synthetic(5, 5, 50, request_rate=1), ASSUMED)


def test_plan_takes_what_calibrate_fits(tickpack, tmp_path):
    simulate(logged(ACTUAL, 2, 60), replace(ASSUMED, step_model=ACTUAL)).write_csv(tmp_path / "log.csv")
    tickpack("llm", "calibrate", "log.csv", "--model", LLAMA.name, "--gpu", "h100", "-o", "mine.json")
    traffic = ("--request-rate", 20, "--input-len", 1500, "--output-len", "20:60", "--num-prompts", 200)
    best = json.loads(tickpack("llm", "plan", "--step-model", "mine.json", *traffic, "--json").stdout)["best"]
    again = json.loads(tickpack("llm", "simulate", *best["arguments"], "--json").stdout)
    assert (again["gpus"], again["ttft_ms"]["p99"]) == (best["gpus"], pytest.approx(best["ttft_p99_ms"]))
    assert best["gpus"] > 1
    assert again["settings"]["num_blocks"] == ASSUMED.settings.num_blocks
