"""The passes, in order: those on whole arrays, those on the loop nest, and the back end's switches."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from tickpack.vliw.backend.assemble import Assembly, assemble_nest
from tickpack.vliw.backend.emit import emit
from tickpack.vliw.backend.errors import DoesNotFitError, WorkspaceError
from tickpack.vliw.ir.graph import Graph
from tickpack.vliw.ir.lengths import choose_longest_straight
from tickpack.vliw.ir.remarks import collecting
from tickpack.vliw.ir.verify import verify
from tickpack.vliw.loops import build_nest, place_temporaries
from tickpack.vliw.loops.explain import explain
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.affine import combine_affine
from tickpack.vliw.opt.assume import apply_assumptions
from tickpack.vliw.opt.balance import balance
from tickpack.vliw.opt.gaps import fill_gaps
from tickpack.vliw.opt.joining.rewrite import join_scalars
from tickpack.vliw.opt.joining.rows import join_rows
from tickpack.vliw.opt.lookups.search import lower_lookups
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.opt.sweeps import forward_stores
from tickpack.vliw.opt.unmask import unmask
from tickpack.vliw.opt.widen import widen
from tickpack.vliw.opt.windows import find_windows
from tickpack.vliw.opt.xors import defer_xors
from tickpack.vliw.options import Options

Graphs = dict[str, Graph]


class Pass(NamedTuple):
    """One with no `run` is a switch that another pass, or the back end, looks at. One with no `rung` always runs."""

    name: str
    rung: str
    summary: str
    run: Callable[[Graph, Machine, Options], Graph] | None = None


def run_passes(passes: Iterable[Pass], graph: Graph, machine: Machine, options: Options, graphs: Graphs) -> Graph:
    """Adds the graph after each pass to `graphs`."""
    for each in passes:
        if each.run and options.on(each.name):
            before, graph = graph, each.run(graph, machine, options)
            graphs[each.name] = graph
            if graph is not before:
                verify(graph)
    return graph


def to_word_code(graph: Graph, machine: Machine, options: Options, graphs: Graphs) -> Assembly:
    """If the workspace is too small for the fastest nest, values are computed again rather than stored."""
    allowed = math.inf if options.workspace is None else options.workspace
    nest = run_passes(LOOP_PASSES, graph, machine, options, graphs)
    if nest.workspace <= allowed or not options.on("materialise"):
        assembly = assemble_nest(nest, machine, options)
        if assembly.code.workspace <= allowed:
            explain(nest, machine)
            return assembly
        if not options.on("materialise"):
            raise WorkspaceError(assembly.code.workspace, int(allowed))
    return to_word_code(graph, machine, options.without({"materialise"}), graphs)


def _plain(run: Callable[[Graph], Graph]) -> Callable[[Graph, Machine, Options], Graph]:
    return lambda graph, machine, options: run(graph)


def _simplify(graph: Graph, machine: Machine, options: Options) -> Graph:
    return simplify(graph, keep_joined=True)


def _roll(graph: Graph, machine: Machine, options: Options) -> Graph:
    return choose_longest_straight(graph, machine)


def _lookups(graph: Graph, machine: Machine, options: Options) -> Graph:
    hasty = replace(options, tuning=replace(options.tuning, effort=0.05))

    def measure(plan: Graph) -> float:
        with suppress(DoesNotFitError, WorkspaceError), collecting():
            return emit(to_word_code(plan, machine, hasty, {}))[2]
        return math.inf

    return lower_lookups(graph, machine, options, measure)


RUNGS = ("vectorising", "algebra", "interleaving", "table caching", "scratch reuse", "graph scheduling", "the tail")

ARRAY_PASSES = (
    Pass("assume", "algebra", "turn promises into ranges", _plain(apply_assumptions)),
    Pass("simplify", "algebra", "fold by identities, ranges and known bits", _simplify),
    Pass("unmask", "algebra", "let a while_loop's finished elements run on where nobody looks", _plain(unmask)),
    Pass("steps", "algebra", "treat a computed start plus constants as a slice that moves", _plain(find_windows)),
    Pass("forward", "algebra", "read what was written without going through memory", forward_stores),
    Pass("resimplify", "algebra", "fold what forwarding brought together", _simplify),
    Pass("rows", "vectorising", "do a Python loop over rows as operations on the whole table", join_rows),
    Pass("join", "vectorising", "do alike scalar work as array operations", join_scalars),
    Pass("xors", "algebra", "move xor constants to where they are free", _plain(defer_xors)),
    Pass("affine", "algebra", "collect sums, and fuse multiply-adds", _plain(combine_affine)),
    Pass("roll", "vectorising", "choose which values are long enough for loops", _roll),
    Pass("lookups", "table caching", "do gathers by selects, and addresses from bits", _lookups),
    Pass("tables", "table caching", "join dependent gathers in tables built in dead memory"),
    Pass("layouts", "table caching", "nest the records of a walk, and let them carry pointers"),
)
LOOP_PASSES = (
    Pass("nest", "", "give long values loops over tiles, or memory", build_nest),
    Pass("interchange", "vectorising", "run a wide repeat on one tile of its elements after another"),
    Pass("materialise", "vectorising", "store a long value rather than compute it again, if that is faster"),
    Pass("fuse", "vectorising", "let statements of one length, and sweep after sweep, share a loop"),
    Pass("cut", "vectorising", "split a loop where it would cross from one row or part to the next"),
    Pass("in-place", "vectorising", "let a loop overwrite its own source, rather than read a copy"),
    Pass("widen", "vectorising", "do light work on interleaved words where they lie", widen),
    Pass("gaps", "vectorising", "store strided words in whole vectors, with the words between them", fill_gaps),
    Pass("balance", "table caching", "share work between flow and arithmetic", balance),
    Pass("place", "", "put temporaries in dead memory, or in the workspace", _plain(place_temporaries)),
)
BACK_END = (
    Pass("vectorise", "vectorising", "use vector operations"),
    Pass("interleave", "interleaving", "fill each bundle with independent operations"),
    Pass("fill-scratch", "scratch reuse", "hand freed scratch to later groups, so that many are in flight"),
    Pass("prioritise", "graph scheduling", "order by critical path and staggered groups"),
    Pass("split", "graph scheduling", "do vector operations on the alu, and constants on flow, when that is sooner"),
    Pass("part-fill", "graph scheduling", "do a few elements in part-filled vectors, which wait less for gathers"),
    Pass("constants", "graph scheduling", "make constants from zeroed scratch and from each other"),
    Pass("broadcasts", "graph scheduling", "broadcast through the store engine when arithmetic binds"),
    Pass("overlap", "the tail", "start each iteration of a loop while the last drains"),
    Pass("repack", "the tail", "pack the schedule backward and forward"),
)
PASSES = tuple(each for each in (*ARRAY_PASSES, *LOOP_PASSES, *BACK_END) if each.rung)
"""Those that can be switched off."""
