"""Time every command and public function, as whole processes, on a small input and on ten times the usual one.

    python benchmarks/everything.py [vliw] [llm] [trees] [engine] [--only WORD]... [--size small|large]
    python benchmarks/everything.py [PART]... --peers TRACES [--aisimulate COMMAND] [--only nothing]

Each is run once on the small input before it is timed, so the JIT is warm. `--peers` goes on to the benchmarks that run
beside peers. The engine's model must have been downloaded.
"""

import argparse
import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import process

KERNEL = """
import numpy as np
from tickpack.vliw import *

@kernel
def stir(table: In, x: InOut):
    word = x[:]
    for _ in range(3):
        word = where(word < 999, word + 7, word * 41 ^ table[word >> 26]) + (word >> 9)
    x[:] = word

@kernel
def fade(old: In[np.uint8], new: InOut[np.uint8]):
    blend = (old[:].astype(np.int16) * 3 + new[:].astype(np.int16) * 5) >> 3
    new[:] = np.clip(blend - 9, 0, 255).astype(np.uint8)

@kernel
def digit_sums(x: InOut):
    _, x[:] = while_loop(lambda s: s[0] != 0, lambda s: (s[0] // 10, s[1] + s[0] % 10), (x[:], zeros(len(x))))
"""
STIR = "stir.py:stir table=64 x={n}"
STIR_IN_PYTHON = "import numpy as np; from stir import stir; n = {n};"
FOREST_IN_PYTHON = "import numpy as np; X = np.random.default_rng(0).random(({n}, 20));"
DEPLOYMENT = "--model Qwen/Qwen3-32B --gpu h100"
EXPERTS = "--model Qwen/Qwen3-30B-A3B --gpu h200"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOL_OPTIONS = "--dtype bfloat16"
SERVE_AND_ASK = f"""import concurrent.futures, json, subprocess, sys, urllib.request
command = [sys.executable, *"-m tickpack llm serve {SMOL} {SMOL_OPTIONS} --port 0".split()]
server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
try:
    url = next(line for line in server.stderr if line.startswith("Serving")).split()[-1].removesuffix("/v1")
    def ask(k):
        body = json.dumps(dict(model="{SMOL}", prompt=[k + 9] * 64, max_tokens=32)).encode()
        headers = dict([("Content-Type", "application/json")])
        urllib.request.urlopen(urllib.request.Request(url + "/v1/completions", body, headers)).read()
    list(concurrent.futures.ThreadPoolExecutor(64).map(ask, range({{n}})))
finally:
    server.terminate()
    server.communicate()
"""

# For each part: the small and the large size, and what to time. A line that starts with `import` is Python.
PARTS = {
    "vliw": (
        (100, 40_000),
        {
            "vliw list": "vliw list",
            "vliw run": f"vliw run {STIR} --emit program.json --save-memory memory.json",
            "vliw run, on bytes": "vliw run stir.py:fade old={n} new={n}",
            "vliw run, a while_loop": "vliw run stir.py:digit_sums x={n}",
            "vliw run --target native": f"vliw run {STIR} --target native --emit stir.o",
            "vliw simulate": "vliw simulate program.json --memory memory.json",
            "vliw verify": f"vliw verify {STIR} --seed 1",
            "vliw profile --html": f"vliw profile {STIR} --html profile.html",
            "vliw diff": f"vliw diff stir.py:stir {STIR} --b-machine dsp",
            "vliw ladder": f"vliw ladder {STIR}",
            "vliw explore": f"vliw explore {STIR}",
            "vliw tune --trials 8": f"vliw tune {STIR} --trials 8",
            "a kernel, eagerly": STIR_IN_PYTHON + "stir(np.arange(64, dtype='u4'), np.arange(n, dtype='u4'))",
            "a kernel, natively": STIR_IN_PYTHON + "stir.native()(np.arange(64, dtype='u4'), np.arange(n, dtype='u4'))",
            "compile, simulate": STIR_IN_PYTHON
            + "from tickpack.vliw import simulate; simulate(stir.compile(table=64, x=n), np.arange(64 + n))",
            "simulate_many, 1,000 runs": STIR_IN_PYTHON + "from tickpack.vliw import Program, simulate_many;"
            "simulate_many(Program.load('program.json'), np.ones((1000, 64 + n), 'u4'))",
            "report.profile": STIR_IN_PYTHON + "from tickpack.vliw import Program, report;"
            "report.profile(Program.load('program.json'), np.arange(64 + n))",
        },
    ),
    "llm": (
        (200, 200_000),
        {
            "llm schedule": "llm schedule scenario.json --json",
            "llm inspect": "llm inspect Qwen/Qwen3-235B-A22B --gpu h200 -tp 8",
            "llm simulate": f"llm simulate trace.csv {DEPLOYMENT} --tensor-parallel-size 2",
            "llm simulate --html --csv": f"llm simulate trace.csv {DEPLOYMENT} --html report.html --csv requests.csv",
            "llm simulate, experts and usage records": f"llm simulate usage.jsonl {EXPERTS}",
            "llm simulate --prefill-replicas": f"llm simulate trace.csv {DEPLOYMENT} -tp 2 --prefill-replicas 1",
            "llm simulate, speculating": f"llm simulate trace.csv {DEPLOYMENT} -tp 2"
            " --num-speculative-tokens 3 --acceptance-rate 0.7",
            "llm plan": f"llm plan trace.csv {DEPLOYMENT}",
            "llm plan --html": f"llm plan trace.csv {DEPLOYMENT} --html plan.html",
            "llm plan --request-rate": f"llm plan {EXPERTS} --request-rate 12 --input-len 500:3000 --output-len 50:400"
            " --num-prompts {n}",
            "llm calibrate, to steps": "llm calibrate steps.csv --output steps.json",
            "llm calibrate, to a log": f"llm calibrate log.csv {DEPLOYMENT} -tp 2 --output server.json",
            "read_trace, simulate": "import tickpack.llm.sim as sim; from tickpack.llm.timing import gpus, models;"
            "parts = models.load_model('Qwen/Qwen3-32B'), gpus.load_gpu('h100');"
            "sim.simulate(sim.read_trace('trace.csv'), sim.deploy(*parts, replicas=2)).summary()",
        },
    ),
    "trees": (
        (1000, 500_000),
        {
            "trees fit": "trees fit table.csv --target y -o model.forest",
            "trees predict": "trees predict model.forest table.csv",
            "trees fit, on text and dates": "trees fit sales.csv --target price -o sales.forest",
            "trees predict --quantile": "trees predict sales.forest sales.csv --keep shop --quantile 0.9",
            "fit, save": FOREST_IN_PYTHON + "from tickpack.trees import ExtraTreesClassifier as C;"
            "C(n_jobs=-1).fit(X, X[:, 0] > X[:, 1]).save('python.forest')",
            "Forest.load, predict": FOREST_IN_PYTHON
            + "from tickpack.trees import Forest; Forest.load('python.forest').predict(X)",
            "Forest.load, spread": FOREST_IN_PYTHON
            + "from tickpack.trees import Forest; Forest.load('python.forest').spread(X)",
            "fit, to_sklearn": FOREST_IN_PYTHON + "from tickpack.trees import ExtraTreesClassifier as C;"
            "C(n_jobs=-1).fit(X.astype('f4'), X[:, 0] > X[:, 1]).to_sklearn()",
        },
    ),
    "engine": (
        (2, 320),
        {
            "Engine.generate": "import tickpack.llm.engine as e;"
            f"e.Engine('{SMOL}', dtype='bfloat16').generate([[k + 9] * 64 for k in range({{n}})], max_tokens=32)",
            "llm serve": SERVE_AND_ASK,
            "llm profile --seconds 10": f"llm profile {SMOL} {SMOL_OPTIONS} --seconds 10 --output smol.json",
            "llm validate": f"llm validate prompts.csv --model {SMOL} {SMOL_OPTIONS} --step-model smol.json",
        },
    ),
}
# What makes the files that another needs.
NEEDS = {
    "vliw simulate": "vliw run",
    "simulate_many, 1,000 runs": "vliw run",
    "report.profile": "vliw run",
    "trees predict": "trees fit",
    "trees predict --quantile": "trees fit, on text and dates",
    "Forest.load, predict": "fit, save",
    "Forest.load, spread": "fit, save",
    "llm validate": "llm profile --seconds 10",
}


def write_table(name, header, *columns):
    np.savetxt(name, np.column_stack(columns), "%.9g", ",", header=header, comments="")


def write_kernels(n, random):
    Path("stir.py").write_text(KERNEL)


def write_traffic(n, random):
    arrivals = random.exponential(0.25, n).cumsum()
    lengths = random.lognormal((6.5, 5), 0.7, (n, 2)).astype(int) + 1
    write_table("trace.csv", "time,isl,osl", arrivals, lengths)

    with Path("usage.jsonl").open("w") as records:
        for arrival, (prompt, output) in zip(arrivals, lengths.tolist(), strict=True):
            usage = {"prompt_tokens": prompt, "completion_tokens": output}
            print(json.dumps({"created": 1_750_000_000 + int(arrival), "usage": usage}), file=records)

    requests = [{"prompt_len": prompt, "max_tokens": output} for prompt, output in lengths[: n // 400 + 5].tolist()]
    Path("scenario.json").write_text(json.dumps({"config": {"num_blocks": 20_000}, "requests": requests}))

    prefill, decodes, context = random.integers(1, (2048, 256, 4096), (max(n // 10, 100), 3)).T
    milliseconds = (8 + prefill / 20 + decodes * context / 50_000) * random.normal(1, 0.02, len(prefill))
    write_table("steps.csv", "prefill_tokens,decodes,decode_context,time_ms", prefill, decodes, context, milliseconds)

    ttft, tpot = (30 + lengths[:, 0] / 15) * random.lognormal(0, 0.1, n), random.normal(18, 1, n)
    write_table("log.csv", "time,isl,osl,ttft_ms,tpot_ms", arrivals, lengths, ttft, tpot)


def write_tables(n, random):
    X = random.random((n, 20))
    write_table("table.csv", ",".join([*(f"x{column}" for column in range(20)), "y"]), X, X[:, 0] > X[:, 1])

    shops, days, areas = random.integers((0, 0, 20), (200, 730, 300), (n, 3)).T
    prices = areas * random.lognormal(3, 0.5, 200)[shops] * random.lognormal(days / 3650, 0.1)
    rows = map("shop {},{},{},{:.2f}".format, shops, np.datetime64("2024-01-01") + days, areas, prices)
    Path("sales.csv").write_text("\n".join(["shop,sold,area,price", *rows]))


def write_prompts(n, random):
    write_table("prompts.csv", "time,isl,osl", np.arange(n) / 20, np.full((n, 2), (64, 32)))


WRITE_INPUTS = {"vliw": write_kernels, "llm": write_traffic, "trees": write_tables, "engine": write_prompts}


def timed(line, n):
    line = line.format(n=n)
    is_python = line.startswith("import")
    command = [sys.executable, *(["-c", line] if is_python else ["-m", "tickpack", *shlex.split(line)])]
    seconds, _, megabytes = process(*command)
    return f"{seconds:.2f} s, {megabytes:,.0f} MB"


def time_part(part, names, n):
    lines = PARTS[part][1]
    wanted = {*names, *map(NEEDS.get, names)}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        WRITE_INPUTS[part](n, np.random.default_rng(n))
        return {name: timed(line, n) for name, line in lines.items() if name in wanted}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--only", metavar="WORD", action="append", help="the rows whose names have this in them")
    parser.add_argument("--size", choices=["small", "large"], help="one of the two inputs")
    parser.add_argument("--already-warm", action="store_true", help="leave out the run that warms the JIT")
    parser.add_argument("--peers", metavar="TRACES", help="the folder of traces that llm_speed.py takes")
    parser.add_argument("--aisimulate", metavar="COMMAND")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    print(f"`--help`: {timed('--help', 0)}")
    for part in arguments.parts:
        (small, large), lines = PARTS[part]
        names = [name for name in lines if any(word in name for word in arguments.only or [""])]
        if not names:
            continue
        if not arguments.already_warm:
            time_part(part, names, small)
        sizes = {"small": [small], "large": [large], None: [small, large]}[arguments.size]
        columns = [time_part(part, names, n) for n in sizes]
        print(f"\n| {part} | {' | '.join(f'{n:,}' for n in sizes)} |\n|---{'|---' * len(sizes)}|")
        for name in names:
            print(f"| {name} | {' | '.join(column[name] for column in columns)} |", flush=True)
    if arguments.peers:
        peer = ["--peer", arguments.aisimulate] if arguments.aisimulate else []
        scripts = {
            "vliw": ["vliw_sim.py"],
            "llm": ["llm_speed.py", arguments.peers, "--only", "scheduler", "--only", "traces", *peer],
            "trees": ["trees.py", "fit", "predict", "one-row", "size"],
            "engine": ["engine.py"],
        }
        for script, *options in (scripts[part] for part in arguments.parts):
            subprocess.run([sys.executable, Path(__file__).with_name(script), *options], check=True)


if __name__ == "__main__":
    main()
