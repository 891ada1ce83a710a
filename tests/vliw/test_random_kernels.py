"""Eager mode, the graph after every pass, and the simulator agree on kernels that nobody chose."""

import pytest
from vliw_support.random_kernels import load, random_kernel, random_machine
from vliw_support.random_tables import random_table_kernel

from tickpack.vliw import DEFAULT_MACHINE, Machine
from tickpack.vliw.backend.errors import DoesNotFitError
from tickpack.vliw.check.differential import compare_on, wrong_passes
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.ir.verify import verify
from tickpack.vliw.lang import tracing
from tickpack.vliw.opt.joining import rows
from tickpack.vliw.options import Options, Tuning
from tickpack.vliw.passes import PASSES

QUICK = Options(tuning=Tuning(effort=0.1))
CRAMPED = Machine(scratch=256)

pytestmark = pytest.mark.filterwarnings("ignore:~ flips all 32 bits")


def check(source, machine):
    print(source, machine.settings())  # pytest shows it on a failure
    kernel = load(source)
    instance, build = kernel.bind({}), kernel.build({}, machine, QUICK)
    cases = Sampler(instance).draw(8)
    assert list(wrong_passes(instance, build.graphs, cases)) == []
    assert compare_on(instance, build.program, [cases]).mismatch is None
    return build


@pytest.mark.parametrize("seed", range(60))
def test_on_the_default_machine(seed):
    check(random_kernel(seed), DEFAULT_MACHINE)


@pytest.mark.parametrize("seed", range(100, 140))
def test_on_random_machines(seed):
    check(random_kernel(seed), random_machine(seed))


@pytest.mark.parametrize("seed", range(30))
def test_rows_sweeps_and_columns(seed, monkeypatch):
    monkeypatch.setattr(rows, "_WORTH_A_LOOP", 0)  # so that small tables are joined too
    check(random_table_kernel(seed, largest=28), CRAMPED)


def test_with_values_longer_than_scratch(monkeypatch):
    """Some of these keep more words live than scratch and dead memory hold."""
    monkeypatch.setattr(tracing, "_MOST_COPIES", 1)  # iterations left over after unrolling can hide a loop's faults
    builds = []
    for seed in range(200, 225):
        try:
            builds.append(check(random_kernel(seed, largest=300), CRAMPED))
        except DoesNotFitError as refusal:
            assert refusal.needed > CRAMPED.scratch
    assert len(builds) >= 18
    assert any(len(build.program) < build.cycles for build in builds)


@pytest.mark.parametrize("seed", range(300, 400))
def test_the_passes_for_long_values(seed):
    instance, graphs = load(random_kernel(seed, largest=700)).bind({}), {}
    graph = instance.trace()
    for each in PASSES:
        if each.run and each.name != "lookups":  # it is the slowest, as it schedules
            graph = graphs[each.name] = each.run(graph, CRAMPED, QUICK)
            verify(graph)
    assert list(wrong_passes(instance, graphs, Sampler(instance).draw(4))) == []
