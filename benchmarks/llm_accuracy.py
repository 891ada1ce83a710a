"""The simulator's error on real vLLM runs: python benchmarks/llm_accuracy.py MEASURED

MEASURED holds H100_fixed_concurrency.csv, and GPU_model/ folders with server.json, trace.jsonl and results.csv.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from tickpack.llm.sim import deploy, read_trace, simulate, synthetic
from tickpack.llm.sim.workload import closed_loop_spread
from tickpack.llm.timing import compose
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model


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


def closed_loop_errors(runs, coordination, spread=closed_loop_spread):
    """Relative errors of mean TTFT and TPOT, with ten requests a client and the default settings."""
    errors = []
    compose.step_model.cache_clear()  # it would remember the last coordination
    with patch.object(compose, "COORDINATION_SECONDS", coordination):
        for run in runs.itertuples():
            model = replace(load_model(run.model), fp8=run.weights == "fp8")
            lengths = run.input_tokens, run.output_tokens, 10 * run.concurrency
            workload = synthetic(*lengths, concurrency=run.concurrency, output_spread=spread(run.output_tokens))
            result = simulate(workload, deploy(model, load_gpu("h100"), run.tensor_parallel_size))
            errors.append([result.ttft.mean() / run.ttft_ms, result.tpot.mean() / run.tpot_ms])
    return 1e3 * np.array(errors) - 1


def fit_coordination(runs):
    """The seconds a step and a sequence that leave the least absolute TPOT error."""
    errors = closed_loop_errors(runs, (0, 0))[:, 1]
    effect = np.log2(runs.tensor_parallel_size) / runs.tpot_ms

    def loss(milliseconds):
        return np.abs(errors + effect * (milliseconds[0] + milliseconds[1] * runs.concurrency)).sum()

    return tuple(minimize(loss, [0.5, 0.01], method="Nelder-Mead").x / 1e3)


def show(label, errors):
    ttft, tpot = np.median(np.abs(errors), axis=0)
    print(f"  {label:58} median error: TTFT {ttft:.1%}, TPOT {tpot:.1%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measured", type=Path)
    folder = parser.parse_args().measured
    for server in sorted(folder.glob("*/server.json")):
        traced_run(server.parent)
    runs = pd.read_csv(folder / "H100_fixed_concurrency.csv")
    print(
        f"{len(runs)} closed-loop H100 runs; the coordination cost that fits all: %.3g s, %.3g s"
        % fit_coordination(runs)
    )
    held_out = [
        closed_loop_errors(own, fit_coordination(runs[runs.model != name])) for name, own in runs.groupby("model")
    ]
    show("each model's runs, with the cost fitted to the other's", np.vstack(held_out))
    show("with no coordination cost", closed_loop_errors(runs, (0, 0)))
    show("as shipped, fitted to these runs", closed_loop_errors(runs, compose.COORDINATION_SECONDS))
    show(
        "as shipped, with exactly equal outputs",
        closed_loop_errors(runs, compose.COORDINATION_SECONDS, lambda length: 0),
    )


if __name__ == "__main__":
    main()
