"""From word-level code to its place in time and in scratch: fit it in scratch, schedule each run, and allocate."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from tickpack.vliw.backend.allocate import allocate
from tickpack.vliw.backend.broadcasts import broadcast_through_memory
from tickpack.vliw.backend.constants import derive_constants
from tickpack.vliw.backend.demote import demote, to_demote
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
from tickpack.vliw.backend.spill import spill
from tickpack.vliw.backend.spill_slots import SpillSlots
from tickpack.vliw.ir.cost import least_cycles
from tickpack.vliw.ir.graph import GATHERS, Graph
from tickpack.vliw.ir.words import Block, Code, Trips
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import Options


class _Budget(NamedTuple):
    """How scratch is shared out. Each gives up more speed than the one before, and the last keeps nothing waiting."""

    style: Style
    hoisted_share: float  # of scratch, for what stays the same round a loop
    share: float  # of scratch, for the operations done in order; the rest lets them interleave
    dearest_recipe: int
    may_use_workspace: bool = True

    def room(self, machine: Machine) -> int:
        return int(self.share * machine.scratch)


_BUDGETS = (
    _Budget(Style(forwards=True, chain=8), 0.5, 0.85, 48),
    _Budget(Style(forwards=False, chain=3), 0.25, 0.7, 300),
    _Budget(Style(forwards=False, chain=1), 0.0, 0.4, 300),
    _Budget(Style(forwards=False, chain=1), 0.0, 0.0, 1),
)
_WAITING = 1.05  # times the cycles of the busiest engine
_WORTH_ANOTHER_TRY = 1.2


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


def assemble_nest(nest: Graph, machine: Machine, options: Options) -> Assembly:
    """A vector waits for the last of its lanes to be gathered, so a few elements may go faster in narrower groups."""
    best, budget = _first_to_fit(nest, machine, options)
    loads = machine.slots["load"]
    is_short = any(node.op in GATHERS and loads < node.length <= FEW_VECTORS * machine.lanes for node in nest.nodes())
    for lanes in (2 * loads, loads) if is_short and options.on("part-fill") and options.on("vectorise") else ():
        if lanes < machine.lanes and best.cycles > _WAITING * least_cycles(best.code.body, machine):
            narrower = budget._replace(style=budget.style._replace(short_lanes=lanes))
            code = _spilled(_ordered(nest, machine, options, narrower), machine, narrower)
            with suppress(DoesNotFitError):
                if code.workspace <= best.code.workspace:
                    best = min(best, assemble(code, machine, options), key=lambda assembly: assembly.cycles)
    return best


def _first_to_fit(nest: Graph, machine: Machine, options: Options) -> tuple[Assembly, _Budget]:
    """If the workspace is limited, spills go there only when no budget does without."""
    budgets = [budget._replace(may_use_workspace=False) for budget in _BUDGETS[:-1] if options.workspace is not None]
    for code, budget in _candidates(nest, machine, options, [*budgets, *_BUDGETS]):
        try:
            return assemble(code, machine, options, chain_addresses=budget.share > 0), budget
        except DoesNotFitError:
            if budget is _BUDGETS[-1]:
                raise
    raise AssertionError


def _candidates(
    nest: Graph, machine: Machine, options: Options, budgets: list[_Budget]
) -> Iterator[tuple[Code, _Budget]]:
    """In the order of the budgets, unless the first has to spill so much that the second looks faster."""
    first, *others = budgets
    code = _ordered(nest, machine, options, first)
    unspilled = least_cycles(code.body, machine)
    codes = [(_spilled(code, machine, first), first)]
    later = ((_spilled(_ordered(nest, machine, options, budget), machine, budget), budget) for budget in others)
    if least_cycles(code.body, machine) > unspilled * _WORTH_ANOTHER_TRY:
        codes.append(next(later))
    yield from sorted(codes, key=lambda each: least_cycles(each[0].body, machine))
    yield from later


def _ordered(nest: Graph, machine: Machine, options: Options, budget: _Budget) -> Code:
    code = lower(nest, machine, budget.style, vectorise=options.on("vectorise"))
    code.remember()
    prune(code.body)
    hoist(code.body, int(budget.hoisted_share * machine.scratch))
    room, least_live = budget.room(machine), budget.style.chain == 1
    for region in regions(code.body):
        region.run[:] = order_by_group(region, machine, room, lockstep=budget.style.forwards, least_live=least_live)
    return code


def _spilled(code: Code, machine: Machine, budget: _Budget) -> Code:
    found, room = regions(code.body), budget.room(machine)
    if blocks := to_demote(found, room):
        demote(blocks, found, SpillSlots(code, found, machine.lanes, may_grow=budget.may_use_workspace))
        found = regions(code.body)
    if crowded := [region for region in found if region.peak() > room]:
        slots = SpillSlots(code, found, machine.lanes, may_grow=budget.may_use_workspace)
        for region in crowded:
            region.run[:] = spill(region, slots, room, budget.dearest_recipe)
        prune(code.body)
    return code


def assemble(code: Code, machine: Machine, options: Options, *, chain_addresses: bool = True) -> Assembly:
    """The order of `code` must itself fit in scratch. Its constants are rewritten in place."""
    code.remember()
    for region in regions(code.body) if chain_addresses else ():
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
    may_overlap = loop and loop.trips in (Trips.FIXED, Trips.COUNTED_FROM_TWO)
    if loop and may_overlap and room and placement.length and options.on("overlap") and options.on("interleave"):
        return overlap(scheduler.problem, placement, loop, room)
    return Schedule(scheduler.problem, placement)
