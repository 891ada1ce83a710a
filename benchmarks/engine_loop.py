"""How well the simulator predicts the engine, and whether the `slo` policy's gain is real.

    tickpack llm profile HuggingFaceTB/SmolLM2-135M-Instruct --dtype bfloat16 --output smol.json
    python benchmarks/engine_loop.py smol.json [chat] [azure] [slo]

Run both on an idle machine. No workload here is seen by `profile`.
"""

import argparse
from dataclasses import replace

import numpy as np

from tickpack.llm import measure
from tickpack.llm.engine import Engine
from tickpack.llm.engine.step_times import with_margin
from tickpack.llm.measure.views import comparison_text
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Deployment, Workload, read_trace, simulate
from tickpack.llm.timing.storage import load_step_model

RATES = np.arange(0.1, 6, 0.05)
BUDGETS = range(16, 257, 16)


def poisson(requests, prompts, outputs, seed):
    """A request a second, with log-uniform lengths."""
    random = np.random.default_rng(seed)
    lengths = (np.exp(random.uniform(*np.log(bounds), requests)) for bounds in (prompts, outputs))
    return Workload.of(random.exponential(1, requests).cumsum(), *lengths)


def highest_rate(workload, step_model, limits, policy, budget):
    """The simulated rate up to which both limits hold, with the margin that real steps need."""
    limits, held = with_margin(limits, step_model), 0
    deployment = replace(Deployment.of(step_model, max_num_batched_tokens=budget), policy=policy, limits=limits)
    for rate in RATES:
        result = simulate(workload.faster(rate), deployment)
        if np.percentile(result.ttft, 99) > limits.ttft or result.gaps.percentile(99) > limits.itl:
            break
        held = rate
    return held


def score_slo(engine_with, step_model, limits):
    """Replay `slo` and the best fixed budget at the highest rate that the simulator says either holds."""
    workload, default = poisson(60, (64, 2048), (16, 128), seed=2), BUDGETS[-1]
    fixed = {budget: highest_rate(workload, step_model, limits, "fcfs", budget) for budget in BUDGETS}
    best = max(fixed, key=fixed.get)
    rates = {("slo", default): highest_rate(workload, step_model, limits, "slo", default), ("fcfs", best): fixed[best]}
    print(f"\nIn the simulator, fcfs with a budget of {default} holds {fixed[default]:.2f} requests a second")
    for (policy, budget), rate in rates.items():
        top = max(rates.values())
        comparison = measure.compare(engine_with(budget), workload.faster(top), step_model, [policy], limits)
        print(f"\n== {policy} with a budget of {budget} holds {rate:.2f} in the simulator; replayed at {top:.2f}")
        print(comparison_text(comparison), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step_model")
    parser.add_argument("parts", nargs="*", default=["chat", "azure", "slo"])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--limits", nargs=2, type=float, default=[2, 0.1], metavar=("TTFT", "GAP"), help="in seconds")
    options = parser.parse_args()
    step_model = load_step_model(options.step_model)

    def engine_with(budget):
        return Engine(options.model, options.dtype, max_num_batched_tokens=budget)

    workloads = {
        "chat": poisson(150, (32, 512), (16, 128), seed=1),
        "azure": measure.first_requests(read_trace("demo"), 40),
    }
    for name in sorted(workloads.keys() & set(options.parts)):
        engine = engine_with(None)
        workload = measure.at_load(engine, workloads[name], step_model, 0.5)
        print(f"\n== {name}", comparison_text(measure.compare(engine, workload, step_model)), sep="\n", flush=True)

    if "slo" in options.parts:
        score_slo(engine_with, step_model, Limits(*options.limits))


if __name__ == "__main__":
    main()
