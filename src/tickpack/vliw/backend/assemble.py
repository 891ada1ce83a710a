"""From word-level code to its place in time and in scratch: fit it in scratch, schedule each run, and allocate."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from tickpack.vliw.backend.allocate import allocate
from tickpack.vliw.backend.broadcasts import broadcast_through_memory
from tickpack.vliw.backend.constants import derive_constants
from tickpack.vliw.backend.errors import DoesNotFitError
from tickpack.vliw.backend.hoist import hoist
from tickpack.vliw.backend.liveness import regions
from tickpack.vliw.backend.lower.program import Style, lower
from tickpack.vliw.backend.lower.values import FEW_VECTORS
from tickpack.vliw.backend.order import order_by_group
from tickpack.vliw.backend.overlap import overlap
from tickpack.vliw.backend.problem import RunProblem
from tickpack.vliw.backend.prune import prune
from tickpack.vliw.backend.schedule import Schedule, Scheduler
from tickpack.vliw.backend.spare import SpareMemory
from tickpack.vliw.backend.spill import spill
from tickpack.vliw.ir.cost import least_cycles
from tickpack.vliw.ir.graph import GATHERS, Graph
from tickpack.vliw.ir.words import Block, Code, runs
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import Options


class _Attempt(NamedTuple):
    """A way to fit in scratch. Each gives up more speed than the one before."""

    style: Style
    hoisted_share: float  # of scratch, for what stays the same round a loop
    share: float  # of scratch, for the operations done in order; the rest lets them interleave
    dearest_recipe: int

    def room(self, machine: Machine) -> int:
        return int(self.share * machine.scratch)


_ATTEMPTS = (
    _Attempt(Style(is_eager=True, chain=8), 0.5, 0.85, 48),
    _Attempt(Style(is_eager=False, chain=3), 0.25, 0.7, 300),
    _Attempt(Style(is_eager=False, chain=1), 0.0, 0.4, 300),
)
_WAITING = 1.05  # times the cycles of the busiest engine
_WORTH_ANOTHER_TRY = 1.2
_HOPELESS = 4  # times the scratch
_QUICK_TO_TRY = 10_000  # operations


@dataclass(frozen=True)
class Assembly:
    code: Code
    machine: Machine
    schedules: list[Schedule]  # one for each run, in order
    addresses: dict[Block, int]
    zero: int  # a scratch word that is never written

    @property
    def cycles(self) -> int:
        """But for the starts and ends of loops."""
        return sum(each.cycles * math.prod(loop.count for loop in each.problem.region.loops) for each in self.schedules)


def assemble_graph(graph: Graph, machine: Machine, options: Options) -> Assembly:
    """A vector waits for the last of its lanes to be gathered, so a few elements may go faster in narrower groups."""
    best, first, loads = _first_to_fit(graph, machine, options), _ATTEMPTS[0], machine.slots["load"]
    is_short = any(node.op in GATHERS and loads < node.length <= FEW_VECTORS * machine.lanes for node in graph.nodes())
    for lanes in (2 * loads, loads) if is_short and options.on("part-fill") and options.on("vectorise") else ():
        if lanes < machine.lanes and best.cycles > _WAITING * least_cycles(best.code.body, machine):
            attempt = first._replace(style=first.style._replace(short_lanes=lanes))
            with suppress(DoesNotFitError):
                code = _fitted(_ordered(graph, machine, options, attempt), machine, attempt)
                best = min(best, assemble(code, machine, options), key=lambda assembly: assembly.cycles)
    return best


def _first_to_fit(graph: Graph, machine: Machine, options: Options) -> Assembly:
    failures: list[DoesNotFitError] = []
    for code in _candidates(graph, machine, options):
        try:
            return assemble(code, machine, options)
        except DoesNotFitError as failure:
            failures.append(failure)
            is_slow = len(failures) > 1 and sum(len(run) for run, _ in runs(code.body)) > _QUICK_TO_TRY
            if is_slow and min(each.needed for each in failures) > _HOPELESS * machine.scratch:
                break
    raise min(failures, key=lambda failure: failure.needed)


def _candidates(graph: Graph, machine: Machine, options: Options) -> Iterator[Code]:
    """In the order of the attempts, unless the first has to spill so much that the second looks faster."""
    first, *others = _ATTEMPTS
    code = _ordered(graph, machine, options, first)
    unspilled = least_cycles(code.body, machine)
    codes = [_fitted(code, machine, first)]
    later = (_fitted(_ordered(graph, machine, options, attempt), machine, attempt) for attempt in others)
    if least_cycles(code.body, machine) > unspilled * _WORTH_ANOTHER_TRY:
        codes.append(next(later))
    yield from sorted(codes, key=lambda code: least_cycles(code.body, machine))
    yield from later


def _ordered(graph: Graph, machine: Machine, options: Options, attempt: _Attempt) -> Code:
    code = lower(graph, machine, attempt.style, vectorise=options.on("vectorise"), roll=options.on("roll"))
    code.remember()
    prune(code.body)
    hoist(code.body, int(attempt.hoisted_share * machine.scratch))
    room, is_last = attempt.room(machine), attempt is _ATTEMPTS[-1]
    for region in regions(code.body):
        region.run[:] = order_by_group(region, machine, room, lockstep=attempt.style.is_eager, least_live=is_last)
    return code


def _fitted(code: Code, machine: Machine, attempt: _Attempt) -> Code:
    found, room = regions(code.body), attempt.room(machine)
    if crowded := [region for region in found if region.peak() > room]:
        spare = SpareMemory(code.buffers, found, machine.lanes)
        for region in crowded:
            region.run[:] = spill(region, spare, room, machine.lanes, attempt.dearest_recipe)
        prune(code.body)
    return code


def assemble(code: Code, machine: Machine, options: Options) -> Assembly:
    """The order of `code` must itself fit in scratch. Its constants are rewritten in place."""
    code.remember()
    for region in regions(code.body):
        if options.on("broadcasts"):
            broadcast_through_memory(region, machine, options.tuning.load_share)
        derive_constants(region, machine, options.tuning.load_share if options.on("constants") else None)
    found = regions(code.body)
    in_order = max(region.peak() for region in found)
    if in_order > machine.scratch + 2 * machine.lanes:  # a result may take the place of an operand
        raise DoesNotFitError(in_order, machine.scratch)

    has_zero = options.on("constants") and in_order < machine.scratch * 0.9
    scratch = machine.scratch - has_zero  # the last word is left as the zero that it starts as
    problems = [
        RunProblem(region, machine, split=options.on("split"), has_zero=has_zero, ends_program=region is found[-1])
        for region in found
    ]
    cycles = [problem.bound * math.prod(loop.count for loop in problem.region.loops) for problem in problems]
    shares = [own / max(sum(cycles), 1) for own in cycles]
    schedulers = [Scheduler(problem, options, share) for problem, share in zip(problems, shares, strict=True)]
    room = scratch - scratch // 50 if options.on("fill-scratch") else min(scratch, in_order + 8 * machine.lanes)
    while True:
        schedules = [_schedule(scheduler, room, options) for scheduler in schedulers]
        addresses, needed = allocate(schedules, machine.lanes, scratch)
        if needed <= scratch:
            return Assembly(code, machine, schedules, addresses, scratch)
        if room == 0:
            raise DoesNotFitError(needed + has_zero, machine.scratch)
        # Blocks of different sizes leave gaps, so fewer words than there are must be live.
        room = 0 if room <= in_order // 2 else max(room // 2, room - max(needed - scratch, (scratch - room) // 2, 1))


def _schedule(scheduler: Scheduler, room: int, options: Options) -> Schedule:
    placement, loop = scheduler.schedule(room), scheduler.problem.region.whole_loop
    if loop and room and placement.length and options.on("overlap") and options.on("interleave"):
        return overlap(scheduler.problem, placement, loop, room)
    return Schedule(scheduler.problem, placement)
