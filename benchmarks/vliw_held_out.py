"""Compile the held-out kernels, check each against its oracle, and compare its cycles with its count.

python benchmarks/vliw_held_out.py [KERNEL]...
"""

import argparse
import inspect
import statistics
import time

import numpy as np
from held_out import CASES

from tickpack.common.errors import TickpackError
from tickpack.vliw import simulate
from tickpack.vliw.check.inputs import Sampler


def agrees_with_oracle(case, instance, start, end):
    given = {b.name: start[b.address :][: b.length].astype(np.int64) for b in instance.buffers}
    expected = case.oracle(**{name: given[name] for name in inspect.signature(case.oracle).parameters})
    result = next(b for b in instance.buffers if b.role.value in ("Out", "InOut"))
    return np.array_equal(np.ravel(expected).astype(np.uint32), end[result.address :][: result.length])


def measure(case):
    """The cycles, and the CPU seconds to compile."""
    started = time.process_time()
    program = case.kernel.compile(**case.shape)
    seconds = time.process_time() - started
    instance = case.kernel.bind(case.shape)
    start = Sampler(instance).draw(1).starts[0]
    run = simulate(program, start)
    if not agrees_with_oracle(case, instance, start, run.memory):
        raise SystemExit(f"{case.kernel.name} is wrong")
    return run.cycles, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(CASES))
    CASES["xtea"].kernel.compile(blocks=1)  # loads the compiled loops, which no row should pay for
    print("| Kernel | Count | Cycles | Ratio | CPU seconds to compile |\n" + "|---" * 5 + "|")
    ratios = []
    for name in parser.parse_args().kernels:
        count = CASES[name].cycles
        try:
            cycles, seconds = measure(CASES[name])
        except TickpackError as error:
            print(f"| `{name}` | {count:,} | refused: {error} | | |", flush=True)
            continue
        ratios.append(cycles / count)
        print(f"| `{name}` | {count:,} | {cycles:,} | {ratios[-1]:.2f} | {seconds:.1f} |", flush=True)
    if ratios:
        print(f"Geometric mean of the {len(ratios)} that compile: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
