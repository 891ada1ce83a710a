"""Speed of the LLM scheduler, simulator and planner: python benchmarks/llm_speed.py TRACES [--peer AISIMULATE]

TRACES is a folder with azure_conversation.csv and mooncake_conversation.jsonl.gz. AISIMULATE is the peer's command,
from `pip install --only-binary :all: aisimulate` in another environment.
"""

import argparse
import gzip
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from processes import process

from tickpack.llm.scheduler import Prompt, Scheduler, Settings
from tickpack.llm.sim import read_trace

LLAMA_8B, LLAMA_70B = "meta-llama/Llama-3.1-8B", "meta-llama/Llama-3.1-70B"
QWEN_30B, DEEPSEEK = "Qwen/Qwen3-30B-A3B", "deepseek-ai/DeepSeek-V3"
SERVERS = [(LLAMA_8B, "h100", 1), (QWEN_30B, "h200", 1), (DEEPSEEK, "h200", 8)]  # a model, a GPU and how many
AZURE, MOONCAKE = "azure_conversation.csv", "mooncake_conversation.jsonl.gz"


def tickpack(*arguments, repeats=1):
    return process(sys.executable, "-m", "tickpack", "llm", *arguments, repeats=repeats)


def show(label, run):
    print(f"{label:52}{run[0]:7.2f} s {run[1]:7.2f} s CPU {run[2]:6.0f} MB", flush=True)


def microseconds_a_step(step):
    batches = []
    for _ in range(20):
        start = time.perf_counter()
        for _ in range(64):
            step()
        batches.append((time.perf_counter() - start) / 64 * 1e6)
    return min(batches)


def plain_loop(running):
    """The least that a scheduler does if it visits every request: a token count, a block when due, an end check."""
    requests = [
        {"computed": 100 + index, "blocks": [0] * (7 + index // 16), "limit": 10**6} for index in range(running)
    ]
    free = list(range(10**5))

    def step():
        plan, budget = {}, 8192
        for index, request in enumerate(requests):
            plan[index] = tokens = min(1, budget)
            budget -= tokens
            if request["computed"] + tokens > 16 * len(request["blocks"]):
                request["blocks"].append(free.pop())
        for index, tokens in plan.items():
            requests[index]["computed"] += tokens
            if requests[index]["computed"] >= requests[index]["limit"]:
                break

    return step


def our_step(running, waiting):
    scheduler = Scheduler(Settings(num_blocks=10**6, max_num_seqs=running))
    for index in range(running + waiting):
        scheduler.add(index, Prompt(100 + index % running))
    while scheduler.decoders.count < running:
        scheduler.update(scheduler.schedule())
    return lambda: scheduler.update(scheduler.schedule())


def scheduler(arguments, scratch):
    for running in (64, 256, 1024):
        steps = {
            "plain loop": plain_loop(running),
            "ours": our_step(running, 0),
            "100,000 waiting": our_step(running, 100_000),
        }
        print(
            f"decode step of {running}:",
            ", ".join(f"{name} {microseconds_a_step(step):.1f} us" for name, step in steps.items()),
        )


def as_mooncake(path, scratch):
    """The peer reads only this format, unzipped."""
    target = scratch / "trace.jsonl"
    if path.name == MOONCAKE:
        target.write_bytes(gzip.decompress(path.read_bytes()))
        return target
    trace = read_trace(path)
    ends = np.cumsum(-(-trace.input_tokens // 512)).tolist()
    columns = (
        (trace.arrivals * 1e3).tolist(),
        trace.input_tokens.tolist(),
        trace.output_tokens.tolist(),
        [0, *ends],
        ends,
    )
    rows = (
        {"timestamp": at, "input_length": prompt, "output_length": output, "hash_ids": list(range(first, end))}
        for at, prompt, output, first, end in zip(*columns, strict=False)
    )
    target.write_text("\n".join(map(json.dumps, rows)))
    return target


def peer(command, path, replicas, scratch, server=SERVERS[0]):
    model, gpu, gpus = server
    worker = {
        "parallelism": {"replicas": replicas} | ({"tensor": gpus, "moe_tensor": gpus} if gpus > 1 else {}),
        "scheduler": {"max_batched_tokens": 8192, "max_sequences": 1024},
        "kv_cache": {"block_size": 16},
    }
    name = model.replace("/Llama", "/Meta-Llama")
    engine = {"mode": "aggregated", "model": name, "hardware": f"{gpu}_sxm", "backend": "vllm"}
    traffic = {
        "source": {"type": "trace", "paths": [str(as_mooncake(path, scratch))]},
        "load": {"type": "trace_timestamps"},
    }
    config = scratch / "peer.yaml"
    config.write_text(json.dumps({"traffic": traffic, "engine": engine | {"workers": {"aggregated": worker}}}))
    return process(command, "predict", "-c", config, "--output-dir", scratch / "peer", "--overwrite")


def traces(arguments, scratch):
    for name in arguments.trace or (AZURE, MOONCAKE):
        for replicas in arguments.replicas or (1, 8):
            path = arguments.traces / name
            ours = tickpack("simulate", path, "--model", LLAMA_8B, "--gpu", "h100", "--replicas", replicas, repeats=2)
            show(f"{name} on {replicas}", ours)
            if arguments.peer:
                theirs = peer(arguments.peer, path, replicas, scratch)
                show(f"  AISimulate, {theirs[0] / ours[0]:.1f} times as long", theirs)


def experts(arguments, scratch):
    path = arguments.traces / AZURE
    for server in SERVERS[1:]:
        model, gpu, gpus = server
        ours = tickpack("simulate", path, "--model", model, "--gpu", gpu, "-tp", gpus, "--block-size", 16, repeats=2)
        show(f"{model} on {gpus} x {gpu}", ours)
        if arguments.peer:
            theirs = peer(arguments.peer, path, 1, scratch, server)
            show(f"  AISimulate, {theirs[0] / ours[0]:.1f} times as long", theirs)


def scale(arguments, scratch):
    """The Azure trace, played again and again."""
    trace = read_trace(arguments.traces / AZURE)
    for count in (10_000, 100_000, 1_000_000):
        rounds, rows = np.divmod(np.arange(count), len(trace))
        table = [
            trace.arrivals[rows] + rounds * trace.arrivals.max(),
            trace.input_tokens[rows],
            trace.output_tokens[rows],
        ]
        np.savetxt(scratch / "long.csv", np.column_stack(table), "%.6f,%d,%d", header="time,isl,osl", comments="")
        show(f"{count:,} requests", tickpack("simulate", scratch / "long.csv", "--model", LLAMA_8B, "--gpu", "h100"))


def plan(arguments, scratch):
    for name, model, gpu in [(AZURE, LLAMA_70B, "h100"), (MOONCAKE, LLAMA_8B, "h100"), (AZURE, DEEPSEEK, "h200")]:
        show(f"plan, {name}, {model}", tickpack("plan", arguments.traces / name, "--model", model, "--gpu", gpu))


def main():
    parts = {part.__name__: part for part in (scheduler, traces, experts, scale, plan)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--peer")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--trace", choices=(AZURE, MOONCAKE), action="append")
    parser.add_argument("--replicas", type=int, action="append")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.only or parts:
            parts[name](arguments, Path(scratch))


if __name__ == "__main__":
    main()
