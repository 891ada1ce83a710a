"""The highest arrival rate that each policy holds within latency limits: python benchmarks/llm_slo.py TRACES"""

import argparse
from pathlib import Path

import numpy as np

from tickpack.llm.plan import Candidate, Question
from tickpack.llm.plan.trial import run_trial
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import read_trace, simulate
from tickpack.llm.timing.gpus import load_gpu
from tickpack.llm.timing.models import load_model

H100 = load_gpu("h100")
CASES = [  # trace, model, GPUs a replica, replicas, and the limit on p99 TTFT; that on gaps is 100 ms
    ("azure_conversation.csv", "meta-llama/Llama-3.1-70B", 4, 1, 2),
    ("azure_conversation.csv", "meta-llama/Llama-3.1-8B", 1, 1, 2),
    ("mooncake_conversation.jsonl.gz", "meta-llama/Llama-3.1-8B", 8, 2, 3),
    ("mooncake_conversation.jsonl.gz", "meta-llama/Llama-3.1-8B", 4, 4, 4),
]
BUDGETS = (1024, 1280, 1536, 2048, 3072, 4096, 8192, 16384)
LOWEST, HIGHEST = 0.25, 8


def highest_rate(question, candidate):
    """A multiple of the trace's own rate, good to 3%; 0 if even LOWEST does not hold."""
    low, high = LOWEST, HIGHEST
    while high / low > 1.03:
        rate = (low * high) ** 0.5
        low, high = (rate, high) if run_trial(question, candidate, rate=rate).holds else (low, rate)
    return low if low > LOWEST else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    folder = parser.parse_args().traces
    for trace, model, size, replicas, ttft in CASES:
        workload = read_trace(folder / trace)
        fixed, slo = (
            Question(workload, load_model(model), {H100: 1}, Limits(ttft, 0.1), options={"policy": name})
            for name in ("fcfs", "slo")
        )
        rates = {budget: highest_rate(fixed, Candidate(H100, size, replicas, budget, 1024)) for budget in BUDGETS}
        default = Candidate(H100, size, replicas, 8192, 1024)
        rate = highest_rate(slo, default)
        slowest = np.nanmax(simulate(workload.faster(rate or LOWEST), slo.deployment(default)).ttft)
        print(f"{trace}, {model}, {replicas} x {size} H100")
        print("  fcfs by budget:", ", ".join(f"{budget} {held:.2f}" for budget, held in rates.items()))
        print(f"  slo {rate:.2f}, where the slowest first token takes {slowest:.1f} s", flush=True)


if __name__ == "__main__":
    main()
