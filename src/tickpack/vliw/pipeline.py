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
from tickpack.vliw.ir.graph import Buffer, Graph
from tickpack.vliw.ir.verify import verify
from tickpack.vliw.ir.words import Code
from tickpack.vliw.machine import Machine, Program
from tickpack.vliw.opt.affine import combine_affine
from tickpack.vliw.opt.assume import apply_assumptions
from tickpack.vliw.opt.balance import balance
from tickpack.vliw.opt.cuts import cut_writes
from tickpack.vliw.opt.forward import forward_stores
from tickpack.vliw.opt.joining.rewrite import join_scalars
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
    Pass("forward", "algebra", "read what was written without going through memory", _plain(forward_stores)),
    Pass("resimplify", "algebra", "fold what forwarding brought together", _simplify),
    Pass("join", "vectorising", "do alike scalar work as array operations", join_scalars),
    Pass("xors", "algebra", "move xor constants to where they are free", _plain(defer_xors)),
    Pass("affine", "algebra", "collect sums, and fuse multiply-adds", _plain(combine_affine)),
    Pass("read-ahead", "vectorising", "step through a snapshot ahead of the writes to its buffer", read_ahead),
    Pass("strips", "vectorising", "run a wide repeat on one strip of its elements after another", cut_into_strips),
    Pass("park", "vectorising", "keep long values, and computed tables, in dead memory", park),
    Pass("cut", "vectorising", "cut long writes into pieces that can share a loop", cut_writes),
    Pass("widen", "vectorising", "do light work on interleaved words where they lie", widen),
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
    graphs: dict[str, Graph] = field(default_factory=dict)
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
    """If the kernel is refused, try again without the passes that may be the cause."""
    _check_names(options)
    graphs = {"trace": graph}
    try:
        return _compile_graph(graphs, machine, options)
    except TickpackError as error:
        failures = [error]
    # A value may be parked in memory that spills need more, or in hope of a second home that there is not.
    has_parked = any(name == "park" and after is not before for (_, before), (name, after) in pairwise(graphs.items()))
    plainer = [frozenset({"park"})] * has_parked + [_SPEND_SCRATCH] * isinstance(failures[0], DoesNotFitError)
    for names in plainer:
        try:
            if not options.disabled >= names:
                return _compile_graph({"trace": graph}, machine, options.without(names))
        except TickpackError as error:
            failures.append(error)
    raise min(failures, key=lambda failure: failure.needed if isinstance(failure, DoesNotFitError) else math.inf)


def _compile_graph(graphs: dict[str, Graph], machine: Machine, options: Options) -> Build:
    """Adds the graph after each pass to `graphs`."""
    graph = _optimise(graphs, machine, options)
    # Forwarding may keep a long value alive after its sources are gone, where the kernel as written read it back.
    if options.on("forward") and options.on("roll") and not becomes_loops(graph, machine):
        as_written = {"trace": graphs["trace"]}
        if becomes_loops(other := _optimise(as_written, machine, options.without({"forward"})), machine):
            graph, graphs = other, as_written
    return _checked(assemble_graph(graph, machine, options), graphs)


def _optimise(graphs: dict[str, Graph], machine: Machine, options: Options) -> Graph:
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


def _checked(assembly: Assembly, graphs: dict[str, Graph]) -> Build:
    program, tags, cycles = emit(assembly)
    check_dataflow(assembly.code, program, tags)
    return Build(program, assembly.code.buffers, cycles, graphs)


def _check_names(options: Options) -> None:
    names = [each.name for each in PASSES]
    if unknown := sorted(options.disabled.difference(names)):
        raise TickpackError(f"there is no pass {unknown[0]!r}: the passes are {', '.join(names)}")
