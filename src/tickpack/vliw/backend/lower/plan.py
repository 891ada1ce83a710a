"""Divide a graph into straight pieces and loops."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from tickpack.vliw.backend.errors import NotRollableError
from tickpack.vliw.backend.lower.demand import Request
from tickpack.vliw.backend.lower.steps import Portion, Step
from tickpack.vliw.backend.lower.tile_sizes import tile_size
from tickpack.vliw.backend.lower.tiles import Tiling, tile
from tickpack.vliw.ir.graph import Node, Repeat, Statement
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.ir.timeline import reach
from tickpack.vliw.machine import Machine

_SHORTEST_TILED = 32  # vectors
_FIRST_TRY, _MOST_FUSED = 4, 256  # steps in one loop, each pair of which is checked


@dataclass(eq=False)
class Piece:
    """Straight code, or the body of a tile loop."""

    start: float
    repeats: tuple[Repeat, ...]
    portions: list[Portion] = field(default_factory=list)
    tiling: Tiling | None = None
    exports: list[Request] = field(default_factory=list)
    """Words that it leaves in scratch for later pieces."""
    needs: list[Request] = field(default_factory=list)

    @property
    def iterations(self) -> int:
        """Of the innermost loop, with which addresses may move."""
        return self.tiling.iterations if self.tiling else self.repeats[-1].count if self.repeats else 1


@dataclass(eq=False)
class Repeated:
    repeat: Repeat
    parts: list[Piece | Repeated]


class Planner:
    """Straight pieces and loops alternate, with a straight piece at each end."""

    def __init__(self, structure: Structure, machine: Machine, *, roll: bool, short_loops: bool = False) -> None:
        """With `short_loops`, whatever would crowd scratch becomes a loop, however few cycles that leaves a tile."""
        self.structure, self.machine, self.roll, self.short_loops = structure, machine, roll, short_loops
        self.time = structure.timeline.time
        self.reductions: dict[int, list[Step]] = {}
        for node, ready in sorted(structure.ready.items(), key=lambda item: item[1]):
            if node.op == "reduce":
                self.reductions.setdefault(int(ready), []).append(Step(ready, node))
        lengths = [reach(write)[1] - reach(write)[0] for write in structure.timeline.writes]
        lengths += [step.length for steps in self.reductions.values() for step in steps]
        long_steps = sum(length > machine.scratch for length in lengths)
        self.body_cycles = max(100, 400 // max(1, long_steps // 2))  # many loops must still be few bundles
        self.stepped = {node.args[0].data[0] for node in structure.ready if node.op == "steps"}
        self.pieces: list[Piece] = []
        self.longest_left_straight, self.left_straight = 0, ""
        """The longest step that could not be rolled, and why."""

    def plan(self) -> list[Piece | Repeated]:
        return self._divide(self.structure.graph.statements, 0, ())

    def _divide(
        self, statements: Iterable[Statement], start: int, repeats: tuple[Repeat, ...]
    ) -> list[Piece | Repeated]:
        parts: list[Piece | Repeated] = [self._piece(self.time[start], repeats)]
        steps = self._reductions_at(start)
        for statement in statements:
            if not isinstance(statement, Repeat):
                steps.append(Step(self.time[statement.point], statement))
            elif statement.entry in self.structure.lanewise:
                steps += self._reductions_at(statement.entry)
            else:
                self._add_steps(parts, steps, repeats)
                self.pieces[-1].exports += map(whole, statement.initial)
                parts.append(Repeated(statement, self._divide(statement.body, statement.entry, (*repeats, statement))))
                self.pieces[-1].exports += map(whole, statement.following)
                parts.append(self._piece(self.time[statement.point], repeats))
                steps = []
            steps += self._reductions_at(statement.point)
        self._add_steps(parts, steps, repeats)
        return parts

    def _reductions_at(self, point: int) -> list[Step]:
        return self.reductions.pop(int(self.time[point]), [])

    def _piece(self, start: float, repeats: tuple[Repeat, ...], tiling: Tiling | None = None) -> Piece:
        self.pieces.append(Piece(start, repeats, list(tiling.body) if tiling else [], tiling))
        return self.pieces[-1]

    def _add_steps(self, parts: list[Piece | Repeated], steps: list[Step], repeats: tuple[Repeat, ...]) -> None:
        steps = sorted(steps, key=lambda step: step.time)
        for length, same_length in groupby(steps, key=lambda step: step.length):
            remaining = list(same_length)
            may_roll = self.roll and length >= min(_SHORTEST_TILED * self.machine.lanes, self.machine.scratch // 16)
            may_roll = may_roll and not (repeats and repeats[-1].entry in self.stepped)
            while remaining:
                count, tiling = self._longest_loop(remaining[:_MOST_FUSED]) if may_roll else (len(remaining), None)
                if tiling is None:
                    self.pieces[-1].portions += [Portion(step, range(length)) for step in remaining[:count]]
                else:
                    self.pieces[-1].exports += [request._replace(advance=0) for request in tiling.halo]
                    parts += [self._piece(remaining[0].time, repeats, tiling), self._piece(remaining[0].time, repeats)]
                    self.pieces[-1].portions += tiling.rest
                remaining = remaining[count:]

    def _longest_loop(self, steps: list[Step]) -> tuple[int, Tiling | None]:
        """How many of these steps to take next, and their loop, or None if they stay straight."""
        best: tuple[int, Tiling | None] = 1, None
        low, high, count = 1, len(steps), min(len(steps), _FIRST_TRY)
        while low <= high:
            try:
                must_roll = self.short_loops and steps[0].length > self.machine.scratch // 3
                size = tile_size(steps[:count], self.structure, self.machine, self.body_cycles, must_roll=must_roll)
                best = count, tile(steps[:count], self.structure, size, self.machine) if size else None
                low = count + 1
            except NotRollableError as error:
                high = count - 1
                if count == 1 and steps[0].length > self.longest_left_straight:
                    self.longest_left_straight, self.left_straight = steps[0].length, str(error)
            count = min(4 * count, high) if high == len(steps) else (low + high) // 2
        return best


def whole(node: Node) -> Request:
    return Request(node, 0, range(node.length))
