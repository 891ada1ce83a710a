"""Which words each piece makes, and which it must be handed by an earlier piece."""

from bisect import bisect_right
from collections.abc import Sequence

from tickpack.vliw.backend.errors import NotRollableError
from tickpack.vliw.backend.lower.demand import Request, demand
from tickpack.vliw.backend.lower.limits import Size
from tickpack.vliw.backend.lower.plan import Piece
from tickpack.vliw.backend.lower.steps import hull
from tickpack.vliw.ir.graph import ELEMENTWISE, GATHERS, Node
from tickpack.vliw.ir.structure import Structure, is_stepped
from tickpack.vliw.ir.timeline import overlaps, reach
from tickpack.vliw.machine import Machine


def find_needs(pieces: list[Piece], structure: Structure, machine: Machine, size: Size) -> None:
    """Fill in each piece's `needs` and `exports`, from the last piece back."""
    for portion in (portion for piece in pieces for portion in piece.portions):
        size.add_statement(len(portion.elements))
    finder = _Finder(pieces, structure, machine, size)
    for index in reversed(range(len(pieces))):
        finder.find_needs(index)


class _Finder:
    def __init__(self, pieces: list[Piece], structure: Structure, machine: Machine, size: Size) -> None:
        self.pieces, self.structure, self.machine, self.size = pieces, structure, machine, size
        self.time = structure.timeline.time
        self._handed_on: set[Node] = set()
        self._written = [
            [(portion.step.time, span) for portion in piece.portions if (span := portion.written())]
            for piece in (pieces if len(pieces) > 1 else ())
        ]

    def find_needs(self, index: int) -> None:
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
        if node.op in ELEMENTWISE or node.op in (*GATHERS, "totals"):
            self.size.add(len(positions) * (node.args[0].length // node.length if node.op == "totals" else 1))
        for gather in self.structure.gathers_in_loops([node]) if len(self.pieces) > 1 else ():
            if any(overlaps(span, reach(gather)) for span in self._overwritten_since(gather.args[0], index, own=True)):
                raise NotRollableError("one loop overwrites a table that a later one still needs")
        if len(self.pieces) == 1 or node.op not in ("memory", *GATHERS) or is_stepped(node):
            return positions
        piece = self.pieces[index]
        spans = self._overwritten_since(node if node.op == "memory" else node.args[0], index, own=not advance)
        if node.op == "memory":
            base = node.data[0].address
            wanted = hull(base, advance, positions, piece.iterations)
            spans = [span for span in spans if overlaps(span, wanted)]
            stale = [at for at in positions if any(advance or low <= base + at <= high for low, high in spans)]
        else:
            stale = list(positions) if any(overlaps(span, reach(node)) for span in spans) else []
        before = self.pieces[index - 1].tiling if index and not advance else None
        carried = {at for halo in (before.last_halo() if before else ()) if halo.node is node for at in halo.positions}
        if asked := [at for at in stale if at not in carried]:
            owner = self._first_able(node)
            if advance or owner >= index:
                raise NotRollableError("one loop overwrites what a later one still needs")
            self.pieces[owner].exports.append(Request(node, 0, asked))
        for halo in piece.tiling.halo if piece.tiling else ():
            stale += halo.positions if halo[:2] == (node, advance) else ()
        return sorted(set(positions) - set(stale))

    def _first_able(self, node: Node) -> int:
        return bisect_right(self.pieces, self.structure.ready[node], key=lambda piece: piece.start) - 1

    def _hand_on(self, request: Request, index: int) -> bool:
        """Have a short value made once, as early as it can be, rather than again after each loop."""
        node = request.node
        lands_records = any(arg.op == "record" for arg in node.args)
        if not (node.op in ELEMENTWISE or node.op == "totals") or lands_records or self._first_able(node) >= index:
            return False
        if node not in self._handed_on:
            if sum(other.length for other in (node, *self._handed_on)) > self.machine.scratch // 2:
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
