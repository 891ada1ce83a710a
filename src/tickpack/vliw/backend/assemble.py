"""From word-level code to its place in time and in scratch: fit it in scratch, schedule each run, and allocate."""

from dataclasses import dataclass
from typing import NamedTuple

from tickpack.vliw.backend.allocate import allocate
from tickpack.vliw.backend.constants import derive_constants
from tickpack.vliw.backend.errors import DoesNotFitError
from tickpack.vliw.backend.hoist import hoist
from tickpack.vliw.backend.liveness import regions
from tickpack.vliw.backend.lower.program import lower
from tickpack.vliw.backend.order import order_by_group
from tickpack.vliw.backend.overlap import overlap
from tickpack.vliw.backend.problem import RunProblem
from tickpack.vliw.backend.prune import prune
from tickpack.vliw.backend.schedule import Schedule, Scheduler
from tickpack.vliw.backend.spare import SpareMemory
from tickpack.vliw.backend.spill import spill
from tickpack.vliw.ir.graph import Graph
from tickpack.vliw.ir.words import Block, Code
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import Options


class _Attempt(NamedTuple):
    """A way to fit in scratch. Each gives up more speed than the one before."""

    is_eager: bool  # whether to forward stores, chain vectors and advance groups in lockstep
    hoisted_share: float  # of scratch, for what stays the same round a loop
    share: float  # of scratch, for the operations done in order; the rest lets them interleave
    dearest_recipe: int


_ATTEMPTS = (_Attempt(True, 0.5, 0.85, 48), _Attempt(False, 0.25, 0.7, 300), _Attempt(False, 0.0, 0.4, 300))
_HOPELESS = 4  # times the scratch


@dataclass(frozen=True)
class Assembly:
    code: Code
    machine: Machine
    schedules: list[Schedule]  # one for each run, in order
    addresses: dict[Block, int]
    zero: int  # a scratch word that is never written


def assemble_graph(graph: Graph, machine: Machine, options: Options) -> Assembly:
    failures: list[DoesNotFitError] = []
    for is_eager, hoisted_share, share, dearest_recipe in _ATTEMPTS:
        room = int(share * machine.scratch)
        code = lower(graph, machine, vectorise=options.on("vectorise"), roll=options.on("roll"), is_eager=is_eager)
        prune(code.body)
        hoist(code.body, int(hoisted_share * machine.scratch))
        for region in regions(code.body):
            region.run[:] = order_by_group(region, machine, room, lockstep=is_eager)
        _fit(code, machine, room, dearest_recipe)
        try:
            return assemble(code, machine, options)
        except DoesNotFitError as failure:
            failures.append(failure)
            if failure.needed > _HOPELESS * machine.scratch and not is_eager:
                break
    raise min(failures, key=lambda failure: failure.needed)


def _fit(code: Code, machine: Machine, room: int, dearest_recipe: int) -> None:
    found = regions(code.body)
    if crowded := [region for region in found if region.peak() > room]:
        spare = SpareMemory(code.buffers, found, machine.lanes)
        for region in crowded:
            region.run[:] = spill(region, spare, room, machine.lanes, dearest_recipe)
        prune(code.body)


def assemble(code: Code, machine: Machine, options: Options) -> Assembly:
    """The order of `code` must itself fit in scratch. Its constants are rewritten in place."""
    for region in regions(code.body):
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
    schedulers = [Scheduler(problem, options) for problem in problems]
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
