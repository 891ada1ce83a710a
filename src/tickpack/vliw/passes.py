"""The passes, in order."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tickpack.vliw.backend.assemble import assemble_graph
from tickpack.vliw.backend.emit import emit
from tickpack.vliw.backend.errors import DoesNotFitError
from tickpack.vliw.ir.graph import Graph
from tickpack.vliw.machine import Machine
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
    Pass("layouts", "table caching", "nest the records of a walk, and let them carry pointers"),
    Pass("balance", "table caching", "share work between flow and arithmetic", balance),
    Pass("vectorise", "vectorising", "use vector operations"),
    Pass("roll", "vectorising", "do long arrays in loops"),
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
