"""Eager mode, the graph after every pass, and the simulator agree on kernels that nobody chose."""

import pytest
from vliw_random_kernels import load, random_kernel, random_machine

from tickpack.vliw import DEFAULT_MACHINE
from tickpack.vliw.check.differential import compare_on, wrong_passes
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.options import Options, Tuning

QUICK = Options(tuning=Tuning(effort=0.1))


def check(source, machine):
    print(source, machine.settings())  # pytest shows it on a failure
    kernel = load(source)
    instance, build = kernel.bind({}), kernel.build({}, machine, QUICK)
    cases = Sampler(instance).draw(8)
    assert list(wrong_passes(instance, build.graphs, cases)) == []
    assert compare_on(instance, build.program, [cases]).mismatch is None
    return build.program


@pytest.mark.parametrize("seed", range(22, 52))
def test_on_the_default_machine(seed):
    check(random_kernel(seed), DEFAULT_MACHINE)


@pytest.mark.parametrize("seed", range(100, 125))
def test_on_random_machines(seed):
    check(random_kernel(seed), random_machine(seed))


@pytest.mark.parametrize("seed", [200, 210, 217, 219, 225, 232])  # most others take many seconds to compile
def test_at_sizes_that_roll_into_loops(seed):
    program = check(random_kernel(seed, largest=5000), random_machine(seed) if seed % 2 else DEFAULT_MACHINE)
    assert any(slot[0] == "cond_jump" for *_, slot in program.slots())
