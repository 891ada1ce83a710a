"""What one box of a stage does at each of its points: its work, its loads and its stores."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.cost import Cost, critical_path
from tickpack.vliw.ir.depend import Footprint, footprint, snapshot
from tickpack.vliw.ir.graph import GATHERS, Node, Scatter, Strided, Write
from tickpack.vliw.loops.demand import demand
from tickpack.vliw.loops.materialise import Location, Plan
from tickpack.vliw.loops.prices import fresh_words
from tickpack.vliw.loops.stages import Box, inputs_of
from tickpack.vliw.loops.sweeps import Positions, Sweep, mapped
from tickpack.vliw.machine import Machine

_SHORTEST_ROW, _FEWEST_ROWS = 24, 4


class Read(NamedTuple):
    node: Node
    sweep: Sweep
    location: Location | None
    """None for a value in scratch."""


@dataclass
class Accesses:
    box: Box
    work: Cost
    """For one point, without its reads and writes."""
    path: float
    """The cycles of its longest chain."""
    reads: list[Read]
    writes: list[tuple[Write, Sweep]]
    tables: list[Footprint]
    most_points: float
    """In a tile, if a loop within it keeps their state in scratch; else infinite."""
    has_totals: bool

    def footprint(self, where: Location | Write, sweep: Sweep) -> Footprint:
        shape, strides = self.box.shape or (1,), sweep.strides or (0,)
        start = where.start if isinstance(where, Location) else 0
        return Footprint(
            where.buffer, Strided(start, shape, strides), where.offset, True, tuple(sweep.positions.tolist())
        )

    def written(self) -> list[Footprint]:
        scatters = [footprint(action) for action in self.box.stage.actions if isinstance(action, Scatter)]
        return [*(self.footprint(*write) for write in self.writes), *scatters]


def accesses_of(box: Box, plan: Plan, machine: Machine) -> Accesses:
    """A flat loop that reads words whole rows apart, as a stencil does, is first given those rows."""
    accesses = _accesses_of(box, plan, machine)
    if len(box.shape) != 1 or box.stage.keeps_order:
        return accesses
    gaps = Counter(gap for _, sweep, _ in accesses.reads if sweep.strides == (1,) for gap in _row_gaps(sweep.positions))
    rows = (gap for gap, _ in gaps.most_common() if box.points % gap == 0 and box.points >= _FEWEST_ROWS * gap)
    if row := next(rows, None):
        box.refine(0, row)
        return _accesses_of(box, plan, machine)
    return accesses


def _row_gaps(positions: Positions) -> list[int]:
    """Between the middles of neighbouring groups."""
    groups = np.split(positions, np.flatnonzero(np.diff(positions) > _SHORTEST_ROW) + 1)
    return list(np.diff([(group[0] + group[-1]) // 2 for group in groups]).tolist())


def _accesses_of(box: Box, plan: Plan, machine: Machine) -> Accesses:
    stage, work = box.stage, Cost(machine)
    needed = demand(plan, stage, [(node, box.elements) for action in stage.actions for node in inputs_of(action)])
    reads, computed, most_points = list[Read](), list[Node](), math.inf
    for node, sweeps in needed.items():
        for strides in dict.fromkeys(sweep.strides for sweep in sweeps) if node.length > 1 else ():
            sweep = Sweep(
                np.unique(np.concatenate([each.positions for each in sweeps if each.strides == strides])), strides
            )
            words = fresh_words(sweep, box.shape) / box.points
            if node in plan.ramps:
                work.arithmetic += words
            elif not plan.is_computed(node, stage):
                reads.append(Read(node, sweep, plan.location(node, stage)))
            else:
                parts = node.data.inside if node.op == "loop" else (node,)
                computed += parts
                if node.op == "loop":
                    most_points = min(most_points, node.data.tile(machine) / len(sweep.positions))
                for part in parts:
                    work.add(part, words * (part.length > 1))
    for action in stage.actions:
        work.stores += box.width * isinstance(action, Scatter)
        if isinstance(action, Node):
            work.add(action, box.width / action.args[0].length)
    writes = [(action, mapped(action.where, box.elements)) for action in stage.actions if isinstance(action, Write)]
    tables = [footprint(node) for node in computed if node.op in GATHERS and snapshot(node)]
    has_totals = any(node.op == "totals" for node in computed)
    return Accesses(
        box, work.balanced(), critical_path(computed, machine), reads, writes, tables, most_points, has_totals
    )
