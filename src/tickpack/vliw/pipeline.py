"""Run the passes and the back end, and check what they give."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tickpack.common.errors import TickpackError
from tickpack.vliw.backend.assemble import Assembly, assemble
from tickpack.vliw.backend.emit import emit
from tickpack.vliw.check.dataflow import check_dataflow
from tickpack.vliw.check.effects import check_effects
from tickpack.vliw.ir.graph import Buffer, Graph, has_branches
from tickpack.vliw.ir.remarks import Remark
from tickpack.vliw.ir.words import Code
from tickpack.vliw.machine import Machine, Program
from tickpack.vliw.options import Options
from tickpack.vliw.passes import ARRAY_PASSES, PASSES, Graphs, run_passes, to_word_code


@dataclass(frozen=True)
class Build:
    program: Program
    layout: tuple[Buffer, ...]
    cycles: int
    """Of every run. If the program `branches`, only a guess, by which builds of one kernel can be compared."""
    graphs: Graphs = field(default_factory=dict)
    """The graph as traced, and after each pass that ran."""
    branches: bool = False
    """Whether the data decide how often a loop runs."""
    notices: tuple[str, ...] = ()
    record: Path | None = None
    """The tuning record that was replayed."""
    remarks: tuple[Remark, ...] = ()
    compared: int = 0
    """On how many inputs the build compared the program with eager mode."""


@contextmanager
def _without_cycle_collector() -> Iterator[None]:
    """A build makes millions of small objects and no garbage cycles to speak of; scanning them takes a third longer."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collector()
def compile_graph(graph: Graph, machine: Machine, options: Options) -> Build:
    _check_names(options)
    graphs = {"trace": graph}
    optimised = run_passes(ARRAY_PASSES, graph, machine, options, graphs)
    return _checked(to_word_code(optimised, machine, options, graphs), graphs)


@_without_cycle_collector()
def compile_code(code: Code, machine: Machine, options: Options) -> Build:
    """For code that is already word by word."""
    _check_names(options)
    return _checked(assemble(code, machine, options), {})


def _checked(assembly: Assembly, graphs: Graphs) -> Build:
    program, tags, cycles = emit(assembly)
    check_effects(assembly.code, program.machine.lanes)
    check_dataflow(assembly.code, program, tags)
    return Build(program, assembly.code.buffers, cycles, graphs, bool(graphs) and has_branches(graphs["trace"]))


def _check_names(options: Options) -> None:
    names = [each.name for each in PASSES]
    if unknown := sorted(options.disabled.difference(names)):
        raise TickpackError(f"there is no pass {unknown[0]!r}: the passes are {', '.join(names)}")
