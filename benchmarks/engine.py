"""Output tokens a second over HTTP, beside transformers' padded `generate` and any other local server.

    python benchmarks/engine.py [--dtype float32] [--peer http://127.0.0.1:8080]

All requests arrive at once, with prompts of 32 to 256 tokens and greedy outputs of 16 to 96. Each round has new
prompts, so that no cache helps, and times every system in turn.
"""

import argparse
import asyncio
import json
import resource
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

import httpx
import numpy as np
import torch
from transformers import AutoModelForCausalLM


def workload(requests, seed):
    random = np.random.default_rng(seed)
    lengths = zip(random.integers(32, 257, requests), random.integers(16, 97, requests), strict=True)
    return [(random.integers(100, 30_000, prompt).tolist(), int(output)) for prompt, output in lengths]


@contextmanager
def tickpack_server(model, dtype):
    command = [sys.executable, "-m", "tickpack", "llm", "serve", model, "--dtype", dtype, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            start = time.perf_counter()
            url = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
            print(f"tickpack started in {time.perf_counter() - start:.1f} s")
            yield url
        finally:
            server.terminate()


async def stream(client, model, prompt, output):
    body = {"model": model, "prompt": prompt, "max_tokens": output, "temperature": 0, "ignore_eos": True}
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    async with client.stream("POST", "/v1/completions", json=body) as reply:
        events = [line async for line in reply.raise_for_status().aiter_lines() if line.startswith("data: {")]
    produced = json.loads(events[-1].removeprefix("data: "))["usage"]["completion_tokens"]
    if produced != output:
        raise SystemExit(f"{client.base_url} gave {produced} tokens instead of {output}")


def over_http(url, requests):
    async def send_all():
        limits = httpx.Limits(max_connections=None)
        async with httpx.AsyncClient(base_url=url, timeout=None, limits=limits, trust_env=False) as client:
            model = (await client.get("/v1/models")).json()["data"][0]["id"]
            await asyncio.gather(*(stream(client, model, *request) for request in requests))

    asyncio.run(send_all())


def padded_generate(model, batch_size, requests):
    for start in range(0, len(requests), batch_size):
        prompts, outputs = zip(*requests[start : start + batch_size], strict=True)
        ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, prompts)), batch_first=True, padding_side="left")
        lengths = {"min_new_tokens": max(outputs), "max_new_tokens": max(outputs)}
        model.generate(ids, attention_mask=(ids > 0).long(), do_sample=False, pad_token_id=0, **lengths)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"])
    parser.add_argument("--requests", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32, help="of transformers' generate; 0 leaves it out")
    parser.add_argument("--peer", action="append", default=[], metavar="URL", help="an OpenAI-compatible server")
    options = parser.parse_args()

    with tickpack_server(options.model, options.dtype) as url:
        systems = {"tickpack": partial(over_http, url)} | {peer: partial(over_http, peer) for peer in options.peer}
        if options.batch_size:
            model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
            systems["transformers generate"] = partial(padded_generate, model, options.batch_size)
        for run in systems.values():
            run([(prompt, 4) for prompt, _ in workload(2, seed=0)])
        rates = {name: [] for name in systems}
        for seed in range(1, options.rounds + 1):
            requests = workload(options.requests, seed)
            for name, run in systems.items():
                start = time.perf_counter()
                run(requests)
                rates[name].append(sum(output for _, output in requests) / (time.perf_counter() - start))

    print(f"tickpack's peak memory was {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20:.1f} GB")
    print(f"{'system':28} {'tokens/s':>9} {'tickpack is':>12}   rounds")
    for name, rounds in rates.items():
        ratio = statistics.median(ours / theirs for ours, theirs in zip(rates["tickpack"], rounds, strict=True))
        print(f"{name:28} {statistics.median(rounds):9.0f} {ratio:11.2f}x  ", *(f"{rate:.0f}" for rate in rounds))


if __name__ == "__main__":
    main()
