"""Cycles of the tree-hash kernels with and without records, and on other shapes beside the best public programs."""

import time

from tickpack.vliw import gallery
from tickpack.vliw.check.differential import compare

PUBLIC = {
    (10, 16, 128): 587,
    (10, 12, 256): 903,
    (8, 16, 256): 1073,
    (10, 20, 256): 1532,
    (10, 16, 512): 2226,
    (3, 6, 16): 75,
}


def measure(kernel, shape, records):
    start = time.process_time()
    program = kernel.build(shape, records=records).program
    seconds = time.process_time() - start
    verdict = compare(kernel.bind(shape), program)
    if not verdict.passed:
        raise SystemExit(f"{kernel.name} is wrong at {shape}")
    return f"{verdict.cycles:,} cycles, compiled in {seconds:.1f} s"


def main():
    kernels = {name: kernel for name, kernel in gallery.kernels().items() if name.startswith("tree-hash")}
    kernels["tree-hash"].compile(height=1, rounds=1, batch=8)  # loads the JIT's cache
    for name, kernel in kernels.items():
        print(f"{name}: {measure(kernel, {}, False)}; with records {measure(kernel, {}, True)}", flush=True)
    for sizes, public in PUBLIC.items():
        shape = dict(zip(("height", "rounds", "batch"), sizes, strict=True))
        print(f"{sizes}: {measure(kernels['tree-hash-values'], shape, False)}; best public {public:,}", flush=True)


if __name__ == "__main__":
    main()
