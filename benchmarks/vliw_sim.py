"""Time the simulator and the profiler on a compiled kernel, beside a plain Python interpreter of the same program.

python benchmarks/vliw_sim.py [KERNEL] [NAME=VALUE]...
"""

import argparse
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from tickpack.cli.vliw.arguments import parse_shape
from tickpack.cli.vliw.target import build_target, sample_memory
from tickpack.vliw import DEFAULT_MACHINE, Program, simulate, simulate_many
from tickpack.vliw.report import profile, summarise
from tickpack.vliw.report.perfetto import write_perfetto
from tickpack.vliw.report.viewer import viewer_page

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from vliw_support.interpreter import interpret

MOST_RUNS = 10_000
MOST_CYCLES = 10_000_000


def best_seconds(work):
    """The least of three timings of CPU time, each repeated for at least 0.2 s."""
    timer = timeit.Timer(work, timer=time.process_time)
    number, _ = timer.autorange()
    return min(timer.repeat(3, number)) / number


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", nargs="?", default="fir")
    parser.add_argument("shape", nargs="*")
    arguments = parser.parse_args()
    target = build_target(arguments.kernel, parse_shape(arguments.shape), DEFAULT_MACHINE)
    program, memory = target.program, sample_memory(target.instance)
    found, words = profile(program, memory), memory.tolist()
    cycles = found.summary.cycles
    assert interpret(program.bundles, words, program.machine)[:2] == (cycles, found.trace.memory.tolist())
    runs = max(2, min(MOST_RUNS, MOST_CYCLES // cycles))
    memories = np.array([sample_memory(target.instance, seed) for seed in range(min(runs, 100))] * (runs // 100 or 1))
    print(f"{target.title}: {cycles:,} cycles, {sum(found.summary.slots.values()):,} slots")

    python = best_seconds(lambda: interpret(program.bundles, words, program.machine))
    simulations = {
        "plain Python interpreter": python,
        "simulate": best_seconds(lambda: simulate(program, memory)),
        "simulate, first run of a program": best_seconds(lambda: simulate(Program(program.bundles), memory)),
        f"simulate_many, each of {len(memories):,}": best_seconds(lambda: simulate_many(program, memories))
        / len(memories),
    }
    for name, seconds in simulations.items():
        print(f"  {name:<34}{seconds * 1000:>12,.3f} ms{python / seconds:>9,.0f}x")
    with tempfile.TemporaryDirectory() as folder:
        reports = {
            "summarise": lambda: summarise(program, memory),
            "profile": lambda: profile(program, memory),
            f"viewer page ({len(viewer_page(found)) / 1e6:.2f} MB)": lambda: viewer_page(found),
            "Perfetto trace": lambda: write_perfetto(found, Path(folder) / "trace.json"),
        }
        for name, work in reports.items():
            print(f"  {name:<34}{best_seconds(work) * 1000:>12,.3f} ms")


if __name__ == "__main__":
    main()
