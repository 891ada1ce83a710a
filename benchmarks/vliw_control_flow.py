"""Kernels that stop when their data say so: cycles against the work that those data need.

python benchmarks/vliw_control_flow.py [KERNEL]...

A plain Python version of each gives the answer and counts the steps. `Work` turns the steps into cycles, as if every
lane of every slot were of use. "Padded" is the same count with every element taking the slowest one's steps.
"""

import argparse
import math

import numpy as np
from held_out.counts import Work

from tickpack.vliw import In, Machine, Out, gallery, kernel, repeat, simulate, while_loop
from tickpack.vliw.gallery import probe

MACHINE = Machine(float32=True)
MOST_STEPS = 100  # of Mandelbrot


@kernel
def gcd(a: In, b: In, out: Out):
    out[:], _ = while_loop(lambda pair: pair[1] != 0, lambda pair: (pair[1], pair[0] % pair[1]), (a, b))


@kernel
def csr(starts: In, columns: In, values: In, x: In, y: Out):
    def row(r):
        first = starts[r]
        y[r] = repeat(starts[r + 1] - first, lambda k, total: total + values[first + k] * x[columns[first + k]], 0)

    repeat(len(y), row)


@kernel
def mandelbrot(real: In[np.float32], imaginary: In[np.float32], steps: Out):
    def is_bounded(state):
        x, y, count = state
        return (x * x + y * y < 4) & (count < MOST_STEPS)

    def step(state):
        x, y, count = state
        return x * x - y * y + real, 2 * x * y + imaginary, count + 1

    steps[:] = while_loop(is_bounded, step, (real, imaginary, 0))[2]


def gcd_case(rng, count=8192):
    a, b = rng.integers(1, 2**32, (2, count))
    steps = []
    for x, y in zip(a.tolist(), b.tolist(), strict=True):
        steps.append(0)
        while y:
            x, y, steps[-1] = y, x % y, steps[-1] + 1
    answer = list(map(math.gcd, a.tolist(), b.tolist()))
    # A step is a remainder and a test.
    return gcd, {}, [a, b], answer, steps, lambda n: Work(2 * n, read=2 * count, written=count)


def probe_case(rng, bits=14, count=8192):
    given = probe.inputs(rng, bits, count)
    table, answer, steps = given["table"].tolist(), [], []
    for key in given["keys"].tolist():
        slot = home = key * probe.GOLDEN % 2**32 >> (32 - bits)
        while table[slot] not in (probe.EMPTY, key):
            slot = (slot + 1) % len(table)
        answer.append(slot if table[slot] else probe.ABSENT)
        steps.append((slot - home) % len(table) + 1)

    def work(n):
        return Work(5 * n + count, selects=count, gathered=n, read=count, written=count)

    return gallery.kernels()["hash-probe"], {"bits": bits, "batch": count}, given.values(), answer, steps, work


def csr_case(rng, rows=1024, mean=40):
    lengths = rng.geometric(1 / mean, rows)
    starts = np.append(0, lengths.cumsum())
    columns, values, x = rng.integers(0, rows, starts[-1]), *rng.integers(0, 2**12, (2, starts[-1]))
    answer = np.add.reduceat(values * x[columns], starts[:-1]) % 2**32

    def work(n):
        return Work(n, gathered=n, read=2 * n + rows, written=rows)

    return csr, {}, [starts, columns, values, x[:rows]], answer, lengths, work


def mandelbrot_case(rng, side=96):
    real, imaginary = (axis.ravel().astype(np.float32) for axis in np.mgrid[-2 : 1 : side * 1j, -1.5 : 1.5 : side * 1j])
    steps = []
    for a, b in zip(real, imaginary, strict=True):
        x, y, count = a, b, 0
        while x * x + y * y < 4 and count < MOST_STEPS:
            x, y, count = x * x - y * y + a, 2 * x * y + b, count + 1
        steps.append(count)
    # Two squares, five more operations for the step, and five to count and test.
    arrays = [real.view(np.uint32), imaginary.view(np.uint32)]
    return mandelbrot, {}, arrays, steps, steps, lambda n: Work(12 * n, read=2 * len(real), written=len(real))


CASES = {"gcd": gcd_case, "probe": probe_case, "csr": csr_case, "mandelbrot": mandelbrot_case}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(CASES))
    print("| Kernel | Needed | Padded | Cycles | Ratio to needed |\n" + "|---" * 5 + "|")
    for name in parser.parse_args().kernels:
        function, shape, arrays, answer, steps, work = CASES[name](np.random.default_rng(0))
        arrays = [*arrays, np.zeros(len(answer), np.uint32)]
        shape = shape or dict(zip(function.roles, map(len, arrays), strict=True))
        run = simulate(function.compile(machine=MACHINE, **shape), np.concatenate(arrays).astype(np.uint32))
        if run.memory[-len(answer) :].tolist() != list(answer):
            raise SystemExit(f"{name} is wrong")
        needed, padded = work(sum(steps)).cycles, work(max(steps) * len(steps)).cycles
        print(f"| `{name}` | {needed:,.0f} | {padded:,.0f} | {run.cycles:,} | {run.cycles / needed:.2f} |", flush=True)


if __name__ == "__main__":
    main()
