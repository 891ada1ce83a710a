"""Run the passes and the back end, check what they give, and try plainer ways if a kernel is refused."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from tickpack.common.errors import TickpackError
from tickpack.vliw.backend.assemble import Assembly, assemble, assemble_graph
from tickpack.vliw.backend.emit import emit
from tickpack.vliw.backend.errors import DoesNotFitError
from tickpack.vliw.backend.lower.program import becomes_loops
from tickpack.vliw.check.dataflow import check_dataflow
from tickpack.vliw.check.effects import check_effects
from tickpack.vliw.ir.graph import Buffer, Graph, Node
from tickpack.vliw.ir.remarks import Remark
from tickpack.vliw.ir.verify import verify
from tickpack.vliw.ir.words import Code
from tickpack.vliw.machine import Machine, Program
from tickpack.vliw.opt.accesses import long_writes
from tickpack.vliw.opt.lookups.selects import select_from_values
from tickpack.vliw.options import Options
from tickpack.vliw.passes import PASSES

Graphs = dict[str, Graph]

_SPEND_SCRATCH = frozenset({"forward", "affine", "lookups", "balance"})  # a kernel may fit only without these


@dataclass(frozen=True)
class Build:
    program: Program
    layout: tuple[Buffer, ...]
    cycles: int
    """No branch depends on the data, so every run takes as many."""
    graphs: Graphs = field(default_factory=dict)
    """The graph as traced, and after each pass that ran."""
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
    """If the kernel is refused, try again without the passes that may be the cause, then with more of it parked."""
    _check_names(options)
    failures: list[TickpackError] = []
    tried: list[list[Node]] = []
    first_graphs = {"trace": graph}

    def tries() -> Iterator[tuple[Graphs, Machine, Options]]:
        yield first_graphs, machine, options
        # A value may be parked in memory that spills need more, or in hope of a second home that there is not.
        if any(name == "park" and new is not old for (_, old), (name, new) in pairwise(first_graphs.items())):
            yield {"trace": graph}, machine, options.without({"park"})
        if isinstance(failures[0], DoesNotFitError) and not options.disabled >= _SPEND_SCRATCH:
            yield {"trace": graph}, machine, options.without(_SPEND_SCRATCH)
        for names in ({"fuse", "rows", "gaps"}, {"in-place"}):
            yield {"trace": graph}, machine, options.without(names)
        if min(map(_needed, failures)) < 2 * machine.scratch:
            yield {"trace": graph}, replace(machine, scratch=-(-machine.scratch // 4)), options.without({"lookups"})

    for graphs, assumed, chosen in tries():
        try:
            optimised, graphs = _optimise_to_roll(graphs, assumed, chosen)
            if (nodes := optimised.nodes()) not in tried:
                tried.append(nodes)
                return _checked(assemble_graph(optimised, machine, chosen), graphs)
        except TickpackError as error:
            failures.append(error)
    raise min(failures, key=_needed)


def _needed(failure: TickpackError) -> float:
    return failure.needed if isinstance(failure, DoesNotFitError) else math.inf


def _optimise_to_roll(graphs: Graphs, machine: Machine, options: Options) -> tuple[Graph, Graphs]:
    """Some passes may have a loop overwrite words that a later one still reads, where the source did not."""
    traced, graph = graphs["trace"], _optimise(graphs, machine, options)
    has_sweeps = max(len(long_writes(each, machine.scratch)) for each in (traced, graph)) > 1
    if not has_sweeps or not options.on("roll") or becomes_loops(graph, machine):
        return graph, graphs
    plainer = []
    for names in ({"gaps", "fuse"}, {"gaps", "forward"}, {"gaps", "fuse", "in-place"}):
        graphs = {"trace": traced}
        plainer.append((_optimise(graphs, machine, options.without(names)), graphs))
        if becomes_loops(plainer[-1][0], machine):
            return plainer[-1]
    return plainer[0]


def _optimise(graphs: Graphs, machine: Machine, options: Options) -> Graph:
    """Adds the graph after each pass to `graphs`."""
    graph = graphs["trace"]
    for each in PASSES:
        if each.run and options.on(each.name):
            graph = graphs[each.name] = each.run(graph, machine, options)
            verify(graph)
    return select_from_values(graph)


@_without_cycle_collector()
def compile_code(code: Code, machine: Machine, options: Options) -> Build:
    """For code that is already word by word."""
    _check_names(options)
    return _checked(assemble(code, machine, options), {})


def _checked(assembly: Assembly, graphs: Graphs) -> Build:
    program, tags, cycles = emit(assembly)
    check_effects(assembly.code, program.machine.lanes)
    check_dataflow(assembly.code, program, tags)
    return Build(program, assembly.code.buffers, cycles, graphs)


def _check_names(options: Options) -> None:
    names = [each.name for each in PASSES]
    if unknown := sorted(options.disabled.difference(names)):
        raise TickpackError(f"there is no pass {unknown[0]!r}: the passes are {', '.join(names)}")
