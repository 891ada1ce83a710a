"""A random kernel on a machine, and all that must agree on it: NumPy, eager mode, graphs, program and native code."""

import random
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from tickpack.vliw import DEFAULT_MACHINE, Machine, load_machine
from tickpack.vliw.check.differential import compare_on, wrong_passes
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.ir.graph import Role
from tickpack.vliw.lang import traced_loops
from tickpack.vliw.native.witness import Witness
from tickpack.vliw.options import Options, Tuning
from vliw_support import numpy_twin
from vliw_support.hosts import HOSTS
from vliw_support.random_kernels import random_kernel
from vliw_support.random_tables import random_table_kernel
from vliw_support.random_typed import random_typed_kernel

QUICK = Options(tuning=Tuning(effort=0.1))
CRAMPED = Machine("cramped", scratch=256)
SIXTEEN_VECTORS = Machine("sixteen vectors", scratch=128)
TINY = Machine("tiny", {"alu": 4, "valu": 2}, 2, 64, {"load": 5, "load.const": 1, "alu.*": 4, "valu.multiply_add": 4})
WIDE = Machine("wide", {"alu": 2, "valu": 4, "load": 1, "store": 1}, 32, 1056, {"load": 2, "valu.multiply_add": 2})


class Trial(NamedTuple):
    source: str
    """A file with one kernel, `random_kernel`, whose shape has defaults."""
    machine: Machine = DEFAULT_MACHINE
    unroll: bool = True
    """If not, even a short `repeat` stays a loop, and no iteration is left over to hide a fault of the loop."""

    def check(self):
        with nullcontext() if self.unroll else patch.object(traced_loops, "_MOST_COPIES", 1):
            kernel = load(self.source)
            instance = kernel.bind({})
            cases = Sampler(instance).draw(8)
            for start, end in zip(cases.starts[:2], cases.ends, strict=False):
                assert _differences_from_numpy(self.source, instance.storages, start, end) == [], "NumPy disagrees"
            build = kernel.build({}, self.machine, QUICK, compare=False)
            native = Witness(instance, HOSTS[len(self.source) % len(HOSTS)])
        wrong = next(wrong_passes(instance, build.graphs, cases), None)
        assert wrong is None, f"the graph after {wrong} is wrong"
        verdict = compare_on(instance, build.program, [cases])
        assert verdict.passed, f"the program is wrong: {verdict.mismatch.description}"
        native.test(cases)
        assert not native.mismatch, str(native)
        return build


def load(source):
    names = {}
    exec(compile(source, "<random kernel>", "exec"), names)
    return names["random_kernel"]


def _differences_from_numpy(source, storages, start, end):
    twin = load(source.replace("from tickpack.vliw import *", f"from {numpy_twin.__name__} import *"))
    arrays = [each.elements(start).copy().view(np.ndarray if each.declared else numpy_twin.Words) for each in storages]
    with np.errstate(all="ignore"):
        twin(*arrays)
    return [
        each.name
        for each, array in zip(storages, map(np.asarray, arrays), strict=True)
        if each.packed.role is not Role.CONSUMED and not np.array_equal(array, each.elements(end), equal_nan=True)
    ]


def random_machine(seed):
    rng = random.Random(seed)
    slots = {engine: rng.choice([1, 2, 3, 6, 12]) for engine in ("alu", "valu", "load", "store", "flow")}
    slow = ["alu", "valu", "load", "store", "flow", "alu.*", "valu.*", "valu.multiply_add", "load.vload", "load.const"]
    latencies = {key: rng.choice([2, 3, 5]) for key in rng.sample(slow, rng.randrange(4))}
    lanes = rng.choice([1, 2, 3, 4, 8, 8, 16])
    return Machine(f"random {seed}", slots, lanes, rng.choice([96, 192, 512]) * max(lanes, 4), latencies)


def random_trial(seed):
    """Any kind of kernel, from a few words to far more than scratch holds, on any kind of machine."""
    rng = random.Random(f"trial {seed}")
    shipped = [DEFAULT_MACHINE, DEFAULT_MACHINE, load_machine("narrow"), load_machine("dsp")]
    machine = rng.choice([*shipped, CRAMPED, SIXTEEN_VECTORS, TINY, WIDE, random_machine(seed), random_machine(seed)])
    kind, largest = rng.random(), rng.choice([9, 70, 70, 300, 300, 700, 3000])
    if kind < 0.25:
        source = random_table_kernel(seed, largest=rng.choice([12, 28, 70]))
    elif kind < 0.5:
        machine = replace(machine, float32=machine.float32 or rng.random() < 0.3)
        source = random_typed_kernel(seed, largest, floats=machine.float32)
    else:
        source = random_kernel(seed, largest, branches=kind < 0.75)
    return Trial(source, machine, unroll=rng.random() < 0.5)
