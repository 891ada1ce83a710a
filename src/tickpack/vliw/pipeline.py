"""The passes, in order, and the driver that runs and checks them."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tickpack.common.errors import TickpackError
from tickpack.vliw.backend.assemble import Assembly, assemble, assemble_graph
from tickpack.vliw.backend.emit import emit
from tickpack.vliw.backend.errors import DoesNotFitError
from tickpack.vliw.backend.lower.program import becomes_loops
from tickpack.vliw.check.dataflow import check_dataflow
from tickpack.vliw.ir.graph import Buffer, Graph, Node
from tickpack.vliw.ir.verify import verify
from tickpack.vliw.ir.words import Code
from tickpack.vliw.machine import Machine, Program
from tickpack.vliw.opt.accesses import long_writes
from tickpack.vliw.opt.affine import combine_affine
from tickpack.vliw.opt.assume import apply_assumptions
from tickpack.vliw.opt.balance import balance
from tickpack.vliw.opt.cuts import cut_writes
from tickpack.vliw.opt.forwarding.sweeps import forward_stores
from tickpack.vliw.opt.gaps import fill_gaps
from tickpack.vliw.opt.joining.rewrite import join_scalars
from tickpack.vliw.opt.joining.rows import join_rows
from tickpack.vliw.opt.lookups.search import lower_lookups
from tickpack.vliw.opt.lookups.selects import select_from_values
from tickpack.vliw.opt.parking.rewrite import park
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.opt.snapshots import read_ahead
from tickpack.vliw.opt.steps import find_steps
from tickpack.vliw.opt.strips import cut_into_strips
from tickpack.vliw.opt.widen import widen
from tickpack.vliw.opt.xors import defer_xors
from tickpack.vliw.options import Options

__all__ = ["PASSES", "RUNGS", "Build", "Options", "Pass", "compile_code", "compile_graph"]

Graphs = dict[str, Graph]


class Pass(NamedTuple):
    """One with no `run` is a switch that another pass, or the back end, looks at."""

    name: str
    rung: str
    summary: str
    run: Callable[[Graph, Machine, Options], Graph] | None = None


def _plain(run: Callable[[Graph], Graph]) -> Callable[[Graph, Machine, Options], Graph]:
    return lambda graph, machine, options: run(graph)


def _simplify(graph: Graph, machine: Machine, options: Options) -> Graph:
    return simplify(graph, keep_joined=True)


def _lookups(graph: Graph, machine: Machine, options: Options) -> Graph:
    hasty = replace(options, tuning=replace(options.tuning, effort=0.05))

    def measure(plan: Graph) -> float:
        plan = balance(plan, machine, options) if options.on("balance") else plan
        try:
            return emit(assemble_graph(select_from_values(plan), machine, hasty))[2]
        except DoesNotFitError:
            return math.inf

    return lower_lookups(graph, machine, options, measure)


RUNGS = ("vectorising", "algebra", "interleaving", "table caching", "scratch reuse", "graph scheduling", "the tail")

PASSES = (
    Pass("assume", "algebra", "turn promises into ranges", _plain(apply_assumptions)),
    Pass("simplify", "algebra", "fold by identities, ranges and known bits", _simplify),
    Pass("forward", "algebra", "read what was written without going through memory", forward_stores),
    Pass("fuse", "algebra", "forward from sweep to sweep, so that one loop does them all"),
    Pass("resimplify", "algebra", "fold what forwarding brought together", _simplify),
    Pass("rows", "vectorising", "do a Python loop over rows as operations on the whole table", join_rows),
    Pass("join", "vectorising", "do alike scalar work as array operations", join_scalars),
    Pass("xors", "algebra", "move xor constants to where they are free", _plain(defer_xors)),
    Pass("affine", "algebra", "collect sums, and fuse multiply-adds", _plain(combine_affine)),
    Pass("read-ahead", "vectorising", "step through a snapshot ahead of the writes to its buffer", read_ahead),
    Pass("strips", "vectorising", "run a wide repeat on one strip of its elements after another", cut_into_strips),
    Pass("park", "vectorising", "keep long values, and computed tables, in dead memory", park),
    Pass("in-place", "vectorising", "let loops overwrite their own sources, rather than park their results"),
    Pass("cut", "vectorising", "cut long writes into pieces that can share a loop", cut_writes),
    Pass("widen", "vectorising", "do light work on interleaved words where they lie", widen),
    Pass("gaps", "vectorising", "store strided words in whole vectors, with the words between them", fill_gaps),
    Pass("steps", "algebra", "follow indices that step with a loop's counter", find_steps),
    Pass("lookups", "table caching", "do gathers by selects, and addresses from bits", _lookups),
    Pass("tables", "table caching", "join dependent gathers in tables built in dead memory"),
    Pass("displace", "table caching", "let a vload add a small part of the address"),
    Pass("balance", "table caching", "share work between flow and arithmetic", balance),
    Pass("vectorise", "vectorising", "use vector operations"),
    Pass("roll", "vectorising", "do long arrays in loops"),
    Pass("interleave", "interleaving", "fill each bundle with independent operations"),
    Pass("fill-scratch", "scratch reuse", "hand freed scratch to later groups, so that many are in flight"),
    Pass("prioritise", "graph scheduling", "order by critical path and staggered groups"),
    Pass("split", "graph scheduling", "do vector operations on the alu, and constants on flow, when that is sooner"),
    Pass("part-fill", "graph scheduling", "do a few elements in part-filled vectors, which wait less for gathers"),
    Pass("constants", "graph scheduling", "make constants from zeroed scratch and from each other"),
    Pass("overlap", "the tail", "start each iteration of a loop while the last drains"),
    Pass("repack", "the tail", "pack the schedule backward and forward"),
)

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
        yield {"trace": graph}, machine, options.without({"in-place"})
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
    check_dataflow(assembly.code, program, tags)
    return Build(program, assembly.code.buffers, cycles, graphs)


def _check_names(options: Options) -> None:
    names = [each.name for each in PASSES]
    if unknown := sorted(options.disabled.difference(names)):
        raise TickpackError(f"there is no pass {unknown[0]!r}: the passes are {', '.join(names)}")
