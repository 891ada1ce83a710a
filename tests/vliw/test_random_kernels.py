"""NumPy, eager mode, the graph after every pass, and the simulator agree on kernels that nobody chose."""

import subprocess
import sys

import fuzz
import pytest
from vliw_support.random_kernels import random_kernel
from vliw_support.random_tables import random_table_kernel
from vliw_support.random_typed import random_typed_kernel
from vliw_support.trials import CRAMPED, QUICK, SIXTEEN_VECTORS, TINY, WIDE, Trial, load, random_machine

from tickpack.vliw import load_machine
from tickpack.vliw.check.differential import wrong_passes
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.ir import arrays
from tickpack.vliw.opt.joining import rows
from tickpack.vliw.passes import ARRAY_PASSES, LOOP_PASSES, run_passes

FAMILIES = {
    "default": (range(40), lambda seed: Trial(random_kernel(seed))),
    "loops": (range(40, 60), lambda seed: Trial(random_kernel(seed), unroll=False)),
    "machines": (range(100, 140), lambda seed: Trial(random_kernel(seed), random_machine(seed), unroll=seed % 2 == 0)),
    "tables": (range(30), lambda seed: Trial(random_table_kernel(seed, largest=28), CRAMPED, unroll=seed % 2 == 0)),
    "long": (range(200, 225), lambda seed: Trial(random_kernel(seed, largest=300), CRAMPED, unroll=False)),
    "odd": (range(300, 315), lambda seed: Trial(random_kernel(seed), (TINY, WIDE, SIXTEEN_VECTORS)[seed % 3], False)),
    "branches": (range(400, 412), lambda seed: Trial(random_kernel(seed, 24, branches=True), unroll=seed % 2 == 0)),
    "typed": (range(12), lambda seed: Trial(random_typed_kernel(seed, largest=24), unroll=seed % 2 == 0)),
    "floats": (range(12, 20), lambda seed: Trial(random_typed_kernel(seed, 24, floats=True), load_machine("dsp"))),
}

SEEDS = [(family, seed) for family, (seeds, _) in FAMILIES.items() for seed in seeds]


@pytest.mark.parametrize(("family", "seed"), SEEDS)
def test_all_agree(family, seed, monkeypatch):
    if family == "tables":
        monkeypatch.setattr(rows, "_WORTH_A_LOOP", 0)  # so that small tables are joined too
    trial = FAMILIES[family][1](seed)
    print(trial.source, trial.machine.settings())  # pytest shows it on a failure
    trial.check()


@pytest.mark.parametrize("seed", range(300, 400))
def test_the_passes_for_long_values(seed):
    instance, graphs = load(random_kernel(seed, largest=700)).bind({}), {}
    options = QUICK.without({"lookups"})  # it is the slowest, as it schedules
    run_passes([*ARRAY_PASSES, *LOOP_PASSES], instance.trace(), CRAMPED, options, graphs)
    assert list(wrong_passes(instance, graphs, Sampler(instance).draw(4))) == []


SMALL = """\
from tickpack.vliw import *
@kernel(sizes=lambda: {"a": 9, "b": 9})
def random_kernel(a: In, b: InOut):
    b[:] ^= a[::-1] * 3
    def step(i):
        b[i] = (b[i] + 7) - a[i]
    repeat(6, step)
"""


def test_without_unrolling_a_short_repeat_stays_a_loop():
    build = Trial(SMALL.replace("b[i] + 7", "b[b[i] & 7]"), unroll=False).check()
    assert len(build.program) < build.cycles


def test_the_fuzzer_shrinks_a_failure_and_saves_it_to_be_run_again(monkeypatch, tmp_path):
    monkeypatch.setitem(arrays.BINARY, "-", arrays.BINARY["+"])
    trial = Trial(SMALL, TINY)
    failure = fuzz.failure_of(trial, 0)
    assert (failure.kind, failure.message) == ("wrong", "NumPy disagrees")

    trial = fuzz.smallest(trial, failure, 600)
    assert " - " in trial.source and "^=" not in trial.source and "+" not in trial.source
    fuzz.save(trial, failure, tmp_path / "saved.py")
    assert subprocess.check_output([sys.executable, tmp_path / "saved.py"], text=True).endswith(" cycles\n")
