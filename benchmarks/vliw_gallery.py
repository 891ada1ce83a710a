"""Compile each gallery kernel at a large size on each shipped machine, and compare its cycles with the bound.

python benchmarks/vliw_gallery.py [--machine NAME]... [--default-shapes] [KERNEL]...
"""

import argparse
import time

from tickpack.vliw import gallery, load_machine
from tickpack.vliw.check.differential import compare
from tickpack.vliw.report import summarise

LARGE_SHAPES = {
    "fir": {"length": 1_000_000, "taps": 16},
    "matmul": {"rows": 128, "inner": 128, "columns": 128},
    "crc32": {"batch": 100_000, "words": 4},
    "chacha20": {"blocks": 10_000},
    "binary-search": {"entries": 100_000, "batch": 100_000},
    "histogram": {"length": 100_000, "bins": 256},
    "prefix-sum": {"length": 100_000},
    "forest": {"batch": 20_000, "columns": 16, "trees": 8, "depth": 4, "classes": 3},
}


def measure(kernel, shape, machine):
    start = time.process_time()
    program = kernel.build(shape, machine, records=False).program
    seconds = time.process_time() - start
    verdict = compare(kernel.bind(shape), program, cases=2)
    if not verdict.passed:
        raise SystemExit(f"{kernel.name} is wrong: {verdict.mismatch.description}")
    summary = summarise(program, verdict.first.starts[0])
    figures = f"{summary.cycles:,} | {summary.bound:,} | {summary.limit} | {summary.gap / summary.bound:.1%}"
    return f"{figures} | {len(program):,} | {seconds:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(LARGE_SHAPES))
    parser.add_argument("--machine", action="append")
    parser.add_argument("--default-shapes", action="store_true")
    arguments = parser.parse_args()
    kernels = gallery.kernels()
    kernels["fir"].compile(length=8)  # loads the compiled loops, which no row should pay for
    print("| Kernel | Machine | Cycles | Bound | Limit | Gap | Bundles | CPU seconds to compile |")
    print("|---" * 8 + "|")
    for machine in arguments.machine or ["default", "narrow", "dsp"]:
        for name in arguments.kernels:
            shape = {} if arguments.default_shapes else LARGE_SHAPES[name]
            print(f"| {name} | {machine} | {measure(kernels[name], shape, load_machine(machine))} |", flush=True)


if __name__ == "__main__":
    main()
