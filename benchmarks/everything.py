"""Time every command and public function, as whole processes, on a small input and on ten times the usual one.

    python benchmarks/everything.py [vliw] [llm] [trees] [engine] [--peers TRACES [--aisimulate COMMAND]]

Each is run once before it is timed, so the JIT is warm. `--peers` goes on to the benchmarks that run beside peers.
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
from llm_speed import process

KERNEL = """
from tickpack.vliw import *

@kernel
def stir(table: In, x: InOut):
    word = x[:]
    for _ in range(3):
        word = where(word < 999, word + 7, word * 41 ^ table[word >> 26]) + (word >> 9)
    x[:] = word
"""
STIR = "stir.py:stir table=64 x={n}"
STIR_IN_PYTHON = "import numpy as np; from stir import stir; n = {n};"
FOREST_IN_PYTHON = "import numpy as np; X = np.random.default_rng(0).random(({n}, 20));"
DEPLOYMENT = "--model Qwen/Qwen3-32B --gpu h100"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"

# For each part: the small and the large size, and what to time. A line that starts with `import` is Python.
PARTS = {
    "vliw": (
        (100, 40_000),
        {
            "vliw list": "vliw list",
            "vliw run": f"vliw run {STIR} --emit program.json --save-memory memory.json",
            "vliw simulate": "vliw simulate program.json --memory memory.json",
            "vliw verify": f"vliw verify {STIR}",
            "vliw profile --html": f"vliw profile {STIR} --html profile.html",
            "vliw diff": f"vliw diff stir.py:stir {STIR} --b-machine dsp",
            "vliw ladder": f"vliw ladder {STIR}",
            "vliw explore": f"vliw explore {STIR}",
            "vliw tune --trials 8": f"vliw tune {STIR} --trials 8",
            "a kernel, eagerly": STIR_IN_PYTHON + "stir(np.arange(64, dtype='u4'), np.arange(n, dtype='u4'))",
            "compile, simulate": STIR_IN_PYTHON
            + "from tickpack.vliw import simulate; simulate(stir.compile(table=64, x=n), np.arange(64 + n))",
        },
    ),
    "llm": (
        (200, 200_000),
        {
            "llm schedule": "llm schedule scenario.json --json",
            "llm simulate": f"llm simulate trace.csv {DEPLOYMENT} --tensor-parallel-size 2",
            "llm simulate --html --csv": f"llm simulate trace.csv {DEPLOYMENT} --html report.html --csv requests.csv",
            "llm plan": f"llm plan trace.csv {DEPLOYMENT}",
            "llm calibrate": "llm calibrate steps.csv --output steps.json",
        },
    ),
    "trees": (
        (1000, 500_000),
        {
            "trees fit": "trees fit table.csv --target y -o model.forest",
            "trees predict": "trees predict model.forest table.csv",
            "fit, save": FOREST_IN_PYTHON + "from tickpack.trees import ExtraTreesClassifier as C;"
            "C(n_jobs=-1).fit(X, X[:, 0] > X[:, 1]).save('python.forest')",
            "Forest.load, predict": FOREST_IN_PYTHON
            + "from tickpack.trees import Forest; Forest.load('python.forest').predict(X)",
        },
    ),
    "engine": (
        (1, 320),
        {
            "Engine.generate": "import tickpack.llm.engine as e;"
            f"e.Engine('{SMOL}', dtype='bfloat16').generate([[k + 9] * 64 for k in range({{n}})], max_tokens=32)",
        },
    ),
}


def write_inputs(part, n):
    random = np.random.default_rng(n)

    def table(name, header, *columns):
        np.savetxt(name, np.column_stack(columns), "%.9g", ",", header=header, comments="")

    if part == "vliw":
        Path("stir.py").write_text(KERNEL)
    elif part == "llm":
        lengths = random.lognormal((6.5, 5), 0.7, (n, 2)).astype(int) + 1
        table("trace.csv", "time,isl,osl", random.exponential(0.25, n).cumsum(), lengths)
        requests = [{"prompt_len": prompt, "max_tokens": output} for prompt, output in lengths[: n // 400 + 5].tolist()]
        Path("scenario.json").write_text(json.dumps({"config": {"num_blocks": 20_000}, "requests": requests}))
        prefill, decodes, context = random.integers(1, (2048, 256, 4096), (max(n // 10, 100), 3)).T
        milliseconds = (8 + prefill / 20 + decodes * context / 50_000) * random.normal(1, 0.02, len(prefill))
        table("steps.csv", "prefill_tokens,decodes,decode_context,time_ms", prefill, decodes, context, milliseconds)
    elif part == "trees":
        X = random.random((n, 20))
        table("table.csv", ",".join([*(f"x{column}" for column in range(20)), "y"]), X, X[:, 0] > X[:, 1])


def timed(line, n):
    line = line.format(n=n)
    is_python = line.startswith("import")
    command = [sys.executable, *(["-c", line] if is_python else ["-m", "tickpack", *shlex.split(line)])]
    seconds, _, megabytes = process(*command)
    return f"{seconds:.2f} s, {megabytes:,.0f} MB"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--peers", metavar="TRACES", help="the folder of traces that llm_speed.py takes")
    parser.add_argument("--aisimulate", metavar="COMMAND")
    arguments = parser.parse_args()
    print(f"`--help`: {timed('--help', 0)}")
    for part in arguments.parts:
        (small, large), lines = PARTS[part]
        results = {}
        for n in (small, small, large):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                write_inputs(part, n)
                results[n] = {name: timed(line, n) for name, line in lines.items()}
        print(f"\n| {part} | {small:,} | {large:,} |\n|---|---|---|")
        for name in lines:
            print(f"| {name} | {results[small][name]} | {results[large][name]} |", flush=True)
    if arguments.peers:
        peer = ["--peer", arguments.aisimulate] if arguments.aisimulate else []
        scripts = {
            "vliw": ["vliw_sim.py"],
            "llm": ["llm_speed.py", arguments.peers, *peer],
            "trees": ["trees.py", "fit", "predict", "one-row", "size"],
            "engine": ["engine.py"],
        }
        for script, *options in (scripts[part] for part in arguments.parts):
            subprocess.run([sys.executable, Path(__file__).with_name(script), *options], check=True)


if __name__ == "__main__":
    main()
