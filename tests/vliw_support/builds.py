"""Compile a kernel, and hold its program to eager mode."""

from tickpack.vliw.check.differential import compare
from tickpack.vliw.machine import DEFAULT_MACHINE
from tickpack.vliw.options import Options, Tuning


def checked(kernel, machine=DEFAULT_MACHINE, off=(), effort=0.1, **shape):
    build = kernel.build(shape, machine, Options(frozenset(off), Tuning(effort=effort)))
    verdict = compare(kernel.bind(shape), build.program, cases=4)
    assert verdict.mismatch is None
    assert verdict.cycles == build.cycles
    return build


def overheads(build):
    return {origin.overhead for bundle in build.program.origins for row in bundle.values() for origin in row}


def final_ops(build):
    return [node.op for node in [*build.graphs.values()][-1].nodes()]
