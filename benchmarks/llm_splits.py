"""Score `--prefill-replicas` on the measured vLLM runs whose prefill and decode replicas are alike.

python benchmarks/llm_splits.py DATA

DATA is the folder that llm_accuracy.py takes.
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from llm_runs import REQUESTS_A_CLIENT, checkpoint

from tickpack.llm.sim import deploy, simulate, synthetic
from tickpack.llm.timing.gpus import load_gpu

ALIKE = "mode == 'disagg' and backend == 'vllm' and system == 'gb200' and prefill_tp_size == decode_tp_size"


def main(folder):
    model, errors = replace(checkpoint(folder, "nvidia/Kimi-K2.5-NVFP4"), fp8_cache=True), []
    print("input clients      TTFT ms: measured, predicted      TPOT ms: measured, predicted")
    for run in pd.read_csv(folder / "measured/runs/closed_loop.csv.gz").query(ALIKE).itertuples():
        clients = int(re.search(r"concurrency=(\d+)", run.silicon_data_source)[1])
        lengths = [(int(0.8 * length), int(length)) for length in (run.isl, run.osl)]
        sizes = {"prefill_replicas": int(run.prefill_num_workers), "replicas": int(run.decode_num_workers)}
        deployment = deploy(model, load_gpu("b200"), int(run.decode_tp_size), enable_expert_parallel=True, **sizes)
        result = simulate(synthetic(*lengths, REQUESTS_A_CLIENT * clients, concurrency=clients), deployment)
        ttft, tpot = np.median(result.ttft) * 1e3, np.median(result.tpot) * 1e3
        errors.append((ttft / run.silicon_ttft_ms - 1, tpot / run.silicon_tpot_ms - 1))
        figures = f"{run.silicon_ttft_ms:22.0f} {ttft:10.0f} {run.silicon_tpot_ms:22.1f} {tpot:10.1f}"
        print(f"{run.isl:5.0f} {clients:7} {figures}")
    ttft, tpot = np.median(np.abs(errors), axis=0)
    print(f"Median error over {len(errors)} runs: TTFT {ttft:.0%}, TPOT {tpot:.0%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
