"""Fit step times to one logged stage or run, and score them on each of the others from the same server.

python benchmarks/llm_calibration.py DATA [--blind] [--only guidellm]

DATA is the folder that llm_accuracy.py takes.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from llm_runs import checkpoint

from tickpack.llm.architecture.reading import read_model
from tickpack.llm.sim import Deployment, deploy, read_trace, simulate
from tickpack.llm.sim.fitting import fit_to_log, stand_in
from tickpack.llm.timing.gpus import load_gpu

CODELLAMA_34B = {
    **{"model_type": "llama", "hidden_size": 8192, "intermediate_size": 22016, "num_hidden_layers": 48},
    **{"num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 32000, "max_position_embeddings": 16384},
}
# These servers were set up in some way that was not recorded: only half of the clients decode at once, or tokens take
# ten times as long as in the runs beside them. Nothing is fitted to them, and they are scored apart.
ODD_RUNS = {f"multiturn on {gpus} GPUs": [f"{clients} clients" for clients in (32, 64, 128, 256)] for gpus in (2, 4)}
SHARED_PREFIX = 1024  # tokens, of every prompt in a guidellm stage


def as_workload(rows):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(Path(folder, "log.csv"), index=False)
        return read_trace(Path(folder, "log.csv"))


def guidellm_servers(folder):
    model, runs = read_model("CodeLlama-34B", CODELLAMA_34B, None), {}
    table = pd.read_csv(folder / "measured/runs/guidellm_requests.csv.gz")
    for (budget, seats, tokens, stage), rows in table.groupby(["budget", "max_num_seqs", "kv_tokens", "stage"]):
        rows = rows.assign(cached_tokens=np.where(np.arange(len(rows)), SHARED_PREFIX, 0))
        settings = {"max_num_batched_tokens": budget, "max_num_seqs": seats, "num_blocks": tokens // 16}
        settings |= {"async_scheduling": False, "gpu_memory_utilization": 1}  # vLLM 0.11; the cache's size is logged
        runs[f"budget {budget}, stage {stage}"] = as_workload(rows), deploy(model, load_gpu("h100"), **settings)
    yield "guidellm", runs


def multiturn_servers(folder):
    model = replace(checkpoint(folder, "meta-llama/Meta-Llama-3.1-70B", "NVFP4"), fp8_cache=True)
    for size, table in pd.read_csv(folder / "measured/runs/multiturn_requests.csv.gz").groupby("tp"):
        runs = {}
        for clients, rows in table.groupby("clients"):
            blocks = {"num_blocks": int(tokens) // 16} if (tokens := rows.kv_tokens.iloc[0]) > 0 else {}
            deployment = deploy(model, load_gpu("b200"), size, max_num_seqs=clients, **blocks)
            runs[f"{clients} clients"] = as_workload(rows), deployment
        yield f"multiturn on {size} GPUs", runs


def errors(workload, deployment, times):
    error = simulate(workload, replace(deployment, step_model=times)).comparison()["error"]
    return error["tpot_ms"]["p50"], error["ttft_ms"]["p50"]


def cells(row):
    return " ".join(f"{tpot:+5.0%}/{ttft:<+5.0%}" for tpot, ttft in row)


def medians(pairs):
    tpot, ttft = np.median(np.abs(pairs), axis=0)
    return f"TPOT {tpot:.1%}, TTFT {ttft:.1%} over {len(pairs)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--blind", action="store_true", help="do not tell the fit the model or the GPU")
    parser.add_argument("--only", default="", help="a part of a server's name")
    arguments = parser.parse_args()
    for servers in (guidellm_servers, multiturn_servers):
        scores = defaultdict(list)
        for server, runs in servers(arguments.folder):
            if arguments.only not in server:
                continue
            print(f"{server}: errors of the median TPOT/TTFT; a row is fitted to one run, a column predicts one")
            odd = [name in ODD_RUNS.get(server, ()) for name in runs]
            unfitted = [errors(*run, run[1].step_model) for run in runs.values()]
            print(f"{'unfitted':22}{cells(unfitted)}")
            scores["unfitted"] += [pair for pair, is_odd in zip(unfitted, odd, strict=True) if not is_odd]
            for place, (name, (workload, deployment)) in enumerate(runs.items()):
                if odd[place]:
                    continue
                start = Deployment(stand_in(), deployment.settings, async_scheduling=deployment.async_scheduling)
                times = fit_to_log(workload, start if arguments.blind else deployment, not arguments.blind)
                row = [errors(*run, times) for run in runs.values()]
                print(f"{name:22}{cells(row)}", flush=True)
                for other, pair in enumerate(row):
                    scores["its own run" if other == place else "odd runs" if odd[other] else "other runs"].append(pair)
        for name, pairs in scores.items():
            print(f"Median error, {name}: {medians(pairs)}")


if __name__ == "__main__":
    main()
