"""The simulator's error on real vLLM runs: python benchmarks/llm_accuracy.py DATA

DATA holds model_configs.jsonl.gz and measured/, with runs/, H100_fixed_concurrency.csv and GPU_model/ folders.
It also prints the figures for `tickpack.llm.timing.serving`.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from llm_runs import read_benchmarks, read_runs
from scipy.optimize import least_squares

from tickpack.llm.sim import deploy, read_trace, simulate
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model
from tickpack.llm.timing.serving import VLLM, Serving

STEPS = {"prompt_token": 5e-6, "layer": 0.2e-3, "attention": 0.3}  # what is fitted, and a plausible change of it
USUAL_ERRORS = np.array([0.2, 0.05])  # of TTFT and TPOT, which weigh the two in the fit
COVERED = 0.9


def traced_run(folder):
    server, results = json.loads((folder / "server.json").read_text()), pd.read_csv(folder / "results.csv")
    options = {
        name: server["engine_kwargs"][name]
        for name in ("tensor_parallel_size", "max_num_seqs", "max_num_batched_tokens")
    }
    if "kv_cache" in server:
        options["num_blocks"] = server["kv_cache"]["num_gpu_blocks"]
    deployment = deploy(load_model(server["model"]), load_gpu(folder.name.split("_")[0]), **options)
    result = simulate(read_trace(folder / "trace.jsonl", block_size=16), deployment)
    errors = {
        "mean TTFT": result.ttft.mean() / results.ttft_ms.mean(),
        "p99 TTFT": np.percentile(result.ttft, 99) / results.ttft_ms.quantile(0.99),
        "mean TPOT": result.tpot.mean() / ((results.e2e_ms - results.ttft_ms) / (results.output_tokens - 1)).mean(),
    }
    print(folder.name, *(f"{name} {1e3 * ratio - 1:+.2%}" for name, ratio in errors.items()), sep=", ")


def predict(runs, serving, slowdown=1):
    """Mean TTFT and TPOT, a row for each run."""
    latencies = {}
    for setup in dict.fromkeys(run.setup for run in runs):
        deployment = setup.deployment(serving)
        result = simulate(setup.workload(), replace(deployment, step_model=deployment.step_model.scaled(slowdown)))
        latencies[setup] = result.ttft.mean(), result.tpot.mean()
    return np.array([latencies[run.setup] for run in runs])


def measured(runs):
    return np.array([(run.ttft, run.tpot) for run in runs])


class Fit:
    """Latency is close to linear in the fitted figures. Its slopes are taken where nothing has been fitted yet."""

    def __init__(self, runs):
        self.pairs = np.array([" on ".join(run.pair) for run in runs])
        self.start, truth = predict(runs, Serving()), measured(runs)
        moved = [predict(runs, self._serving(amounts)) for amounts in np.eye(len(STEPS))]
        self.slopes = np.stack([(each - self.start) / truth for each in moved], axis=-1)
        self.errors = self.start / truth - 1

    def without(self, pair=None):
        """A robust fit to the other pairs' runs. A pair with many runs counts for less than in proportion."""
        kept = self.pairs != pair
        _, which, counts = np.unique(self.pairs[kept], return_inverse=True, return_counts=True)

        def residuals(amounts):
            errors = (self.errors[kept] + self.slopes[kept] @ amounts) / USUAL_ERRORS
            return (np.sign(errors) * np.sqrt(np.log1p(errors**2) / np.sqrt(counts[which, None]))).ravel()

        return self._serving(least_squares(residuals, np.zeros(len(STEPS))).x)

    def _serving(self, amounts):
        changes = zip(STEPS.items(), amounts.tolist(), strict=True)
        return Serving(**{name: getattr(Serving(), name) + step * amount for (name, step), amount in changes})


def error_bar(predicted, truth):
    return np.quantile(np.abs(truth[:, 1] / predicted[:, 1] - 1), COVERED)


def show(label, predicted, truth):
    (ttft, tpot), bias = np.median(np.abs(predicted / truth - 1), axis=0), np.median(predicted / truth - 1, axis=0)[1]
    print(f"  {label:44}{len(truth):4} runs: TTFT {ttft:5.1%}, TPOT {tpot:5.1%}, its bias {bias:+6.1%}", flush=True)


def closed_loop(runs):
    fit, truth = Fit(runs), measured(runs)
    folds = {pair: (fit.pairs == pair, fit.without(pair)) for pair in np.unique(fit.pairs)}
    predicted, slow = np.zeros_like(truth), np.zeros_like(truth)
    print("Median errors, with each pair of model and GPU left out of the fit in turn:")
    for pair, (own, serving) in folds.items():
        predicted[own] = predict(np.array(runs)[own], serving)
        show(pair, predicted[own], truth[own])
    show("all left-out runs", predicted, truth)
    show("with nothing fitted", fit.start, truth)
    show("as shipped, fitted to these runs", predict(runs, VLLM), truth)
    for own, serving in folds.values():
        slow[own] = predict(np.array(runs)[own], serving, 1 + error_bar(predicted[~own], truth[~own]))
    ttft, tpot = (truth <= slow).mean(axis=0)
    print(f"The slow end, set without the pair, covers the TPOT of {tpot:.1%} of runs, and the TTFT of {ttft:.1%}.")
    print(f"Fitted to all: {fit.without()}, with an error bar of {error_bar(predicted, truth):.3f}")


def never_fitted(label, runs):
    predicted, truth = predict(runs, VLLM), measured(runs)
    bars = np.array([run.deployment(VLLM).step_model.error for run in runs])
    show(label, predicted, truth)
    print(f"    the slow end covers the TPOT of {(truth[:, 1] <= predicted[:, 1] * (1 + bars)).mean():.1%}")


def other_sources(folder):
    rows = []
    for name, workload, deployment, seconds, gap_ms in read_benchmarks(folder):
        summary = simulate(workload, deployment).summary()
        errors = {"duration": summary["duration_s"] / seconds - 1, "p99 gap": summary["itl_ms"]["p99"] / gap_ms - 1}
        rows.append({"name": name, "bar": deployment.step_model.error, **errors})
    table = pd.DataFrame(rows)
    print(table.groupby("name")[list(errors)].agg(["count", "min", "max"]).round(2).to_string())
    for name in errors:
        covered = ((1 + table[name]) * (1 + table.bar) >= 1).mean()
        print(f"  {name}: a median error of {table[name].abs().median():.1%}; the slow end covers {covered:.1%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    for server in sorted(folder.glob("measured/*/server.json")):
        traced_run(server.parent)
    runs = read_runs(folder)
    closed_loop([run for run in runs if run.gpu.calibrated and run.layout.is_plain])
    print("Runs that are in no fit:")
    never_fitted("B300, from its data sheet", [run for run in runs if not run.gpu.calibrated and run.layout.is_plain])
    never_fitted("data parallel", [run for run in runs if not run.layout.is_plain])
    other_sources(folder)


if __name__ == "__main__":
    main()
