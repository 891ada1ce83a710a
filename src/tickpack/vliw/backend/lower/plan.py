"""Divide a graph into straight pieces and loops, and work out which words each piece makes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tickpack.common.errors import TickpackError
from tickpack.vliw.backend.errors import DoesNotFitError, NotRollableError
from tickpack.vliw.backend.lower.demand import Request, demand
from tickpack.vliw.backend.lower.steps import Portion, Step, hull
from tickpack.vliw.backend.lower.structure import GATHERS, Structure, is_stepped
from tickpack.vliw.backend.lower.tiles import Tiling, tile, tile_size
from tickpack.vliw.ir.graph import ELEMENTWISE, Node, Repeat, Role, Statement
from tickpack.vliw.ir.timeline import overlaps, reach
from tickpack.vliw.machine import Machine

_SHORTEST_TILED = 32  # vectors
_MOST_FUSED = 256  # steps in one loop, each pair of which is checked
_WORK = ELEMENTWISE | set(GATHERS)
MAX_STRAIGHT_WORDS = 4_000_000  # computed by code that is written out in full; about a minute of compiling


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

    def __init__(self, structure: Structure, machine: Machine, *, roll: bool, left_straight: str = "") -> None:
        self.structure, self.machine, self.roll = structure, machine, roll
        self.time = structure.timeline.time
        self.reductions: dict[int, list[Step]] = {}
        for node, ready in sorted(structure.ready.items(), key=lambda item: item[1]):
            if node.op == "reduce":
                self.reductions.setdefault(int(ready), []).append(Step(ready, node))
        long_writes = sum(reach(w)[1] - reach(w)[0] > 1000 * machine.lanes for w in structure.timeline.writes)
        self.body_cycles = max(150, 400 // max(1, long_writes // 4))  # many loops must still be few bundles
        self.stepped = {node.args[0].data[0] for node in structure.ready if node.op == "steps"}
        self.pieces: list[Piece] = []
        self._handed_on: set[Node] = set()
        self.left_straight = left_straight
        """Why some long step could not be rolled."""

    def plan(self) -> list[Piece | Repeated]:
        parts = self._divide(self.structure.graph.statements, 0, ())
        self._check_size()
        self._check_in_place_gathers()
        self._written = [
            [(portion.step.time, span) for portion in piece.portions if (span := portion.written())]
            if len(self.pieces) > 1
            else []
            for piece in self.pieces
        ]
        for index in reversed(range(len(self.pieces))):
            self._find_needs(index)
        return parts

    def _check_size(self) -> None:
        words = 0
        for piece in self.pieces:
            straight = [node for p in piece.portions if len(p.elements) == p.step.length for node in p.step.inputs]
            words += sum(len(portion.elements) for portion in piece.portions)
            words += sum(node.length for node in self.structure.upstream(straight) if node.op in _WORK)
        if words > MAX_STRAIGHT_WORDS:
            reason = (
                f"; a long statement could not become a loop, as {self.left_straight}" if self.left_straight else ""
            )
            raise TickpackError(
                f"this kernel unrolls to {words:,} word operations, past the limit of {MAX_STRAIGHT_WORDS:,}{reason}. "
                f"Use whole-array operations or `repeat` in place of long Python loops"
            )

    def _check_in_place_gathers(self) -> None:
        """Refuse at once a write that must all wait in scratch, since any word of it may yet be gathered."""
        buffers = self.structure.graph.buffers
        for step in (portion.step for piece in self.pieces for portion in piece.portions):
            if isinstance(step.action, Node) or step.length <= self.machine.scratch:
                continue
            spare = sum(b.length for b in buffers if b.role is not Role.IN and b != step.action.buffer)
            low, high = reach(step.action)
            for node in self.structure.upstream(list(step.inputs)):
                if node.op in GATHERS and node.length == step.length and node.args[0].data[0] == step.action.buffer:
                    waiting = min(step.length, min(high, reach(node)[1]) - max(low, reach(node)[0]) + 1) - spare
                    if waiting > self.machine.scratch:
                        raise DoesNotFitError(waiting, self.machine.scratch)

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
        low, high, count = 1, len(steps), len(steps)
        while low <= high:
            try:
                size = tile_size(steps[:count], self.structure, self.machine, self.body_cycles)
                best = count, tile(steps[:count], self.structure, size, self.machine) if size else None
                low = count + 1
            except NotRollableError as error:
                high = count - 1
                self.left_straight = str(error) if count == 1 else self.left_straight
            count = (low + high) // 2
        return best

    def _find_needs(self, index: int) -> None:
        piece = self.pieces[index]
        requests = [*piece.exports, *(request for portion in piece.portions for request in portion.requests())]
        for node, advance, positions in piece.tiling.halo if piece.tiling else ():
            requests.append(Request(node, advance, [position + advance for position in positions]))
        piece.needs = demand(requests, self.structure, piece.iterations, lambda request: self._own(request, index))

    def _own(self, request: Request, index: int) -> Sequence[int]:
        """The positions that this piece makes. Those that memory no longer holds are asked of an earlier piece."""
        node, advance, positions = request
        if node.op in ("reduce", "counter", "carried") or (node.op == "result" and not self.structure.inputs(node)):
            return ()
        if len(self.pieces) > 1 and not advance and self._hand_on(request, index):
            return ()
        if len(self.pieces) == 1 or node.op not in ("memory", *GATHERS) or is_stepped(node):
            return positions
        piece = self.pieces[index]
        spans = self._overwritten_since(node if node.op == "memory" else node.args[0], index, own=not advance)
        if node.op == "memory":
            base = node.data[0].address
            spans = [span for span in spans if overlaps(span, hull(base, advance, positions, piece.iterations))]
            stale = [at for at in positions if any(advance or low <= base + at <= high for low, high in spans)]
        else:
            stale = list(positions) if any(overlaps(span, reach(node)) for span in spans) else []
        if stale:
            owner = self._first_able(node)
            if advance or owner >= index:
                raise NotRollableError("one loop overwrites what a later one still needs")
            self.pieces[owner].exports.append(Request(node, 0, stale))
        for halo in piece.tiling.halo if piece.tiling else ():
            stale += halo.positions if halo[:2] == (node, advance) else ()
        return sorted(set(positions) - set(stale))

    def _first_able(self, node: Node) -> int:
        return bisect_right(self.pieces, self.structure.ready[node], key=lambda piece: piece.start) - 1

    def _hand_on(self, request: Request, index: int) -> bool:
        """Have a short value made once, as early as it can be, rather than again after each loop."""
        node = request.node
        lands_records = any(arg.op == "record" for arg in node.args)
        if node.op not in ELEMENTWISE or lands_records or self._first_able(node) >= index:
            return False
        if node not in self._handed_on:
            if sum(other.length for other in (node, *self._handed_on)) > self.machine.scratch // 4:
                return False
            self._handed_on.add(node)
        self.pieces[self._first_able(node)].exports.append(request)
        return True

    def _overwritten_since(self, memory: Node, index: int, *, own: bool) -> list[tuple[int, int]]:
        """What may have been written between a snapshot and the start of a piece, or of one of its iterations."""
        taken, piece = self.structure.ready[memory], self.pieces[index]
        around = next((repeat for repeat in piece.repeats if self.time[repeat.entry] > taken), None)
        return [
            span
            for number, other in enumerate(self.pieces)
            if number < index or around in other.repeats or (number == index and own and piece.tiling)
            for time, span in self._written[number]
            if time > taken
        ]


def whole(node: Node) -> Request:
    return Request(node, 0, range(node.length))
