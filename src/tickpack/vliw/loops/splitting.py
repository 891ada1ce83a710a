"""Divide loops until they can follow a view, a concatenation or a pattern of positions, if that is worth the code."""

from collections.abc import Iterable

from tickpack.vliw.ir.graph import Node
from tickpack.vliw.loops.stages import Box, Stage
from tickpack.vliw.loops.sweeps import Cut, Obstacle, Refine, obstacle
from tickpack.vliw.machine import Machine

MOST_BOXES = 12  # with loops, in one stage
_MOST_CUTS = 8  # of one loop at a time
_LIGHT_WORK = 24  # operations; each box has a copy of them, and beside more a pass through memory costs little
_SHORT_LOOP = 16  # iterations, which are unrolled rather than cut
_FEW_VECTORS = 8  # a box this small needs no loop


class Splitter:
    def __init__(self, machine: Machine, *, may_cut: bool) -> None:
        self.lanes, self.may_cut = machine.lanes, may_cut
        self.most_columns = machine.scratch // (4 * machine.lanes)
        """How many elements one point may do, if each takes a vector."""
        self.longest_row = machine.scratch // 3

    def make_way(self, node: Node, stages: Iterable[Stage]) -> bool:
        """Whether all these stages can now follow the node. What was divided on the way stays divided."""
        pending = [box for stage in stages for box in stage.boxes]
        while pending:
            if found := self._obstacle(node, box := pending.pop()):
                if not (pieces := self._divide(box, found)):
                    return False
                pending += pieces
        return True

    def force_way(self, node: Node, stage: Stage) -> None:
        """For a stage that does nothing but copy the node. If no loop can follow it, straight code does."""
        if not self.make_way(node, [stage]):
            for box in stage.boxes:
                while self._obstacle(node, box):
                    box.unroll(len(box.shape) - 1)

    def keep_rows_whole(self, node: Node, boxes: Iterable[Box]) -> None:
        """Unroll the loop along a row if the node has one word for all of it, so that the word is made once."""
        for box in boxes:
            is_along_row = box.shape and all(sweep.strides[-1] == 0 for sweep in box.sweeps(node))
            if is_along_row and box.shape[-1] * box.width <= self.longest_row:
                self._unroll(box, len(box.shape) - 1)

    def _obstacle(self, node: Node, box: Box) -> Obstacle | None:
        return next(filter(None, (obstacle(node, sweep, box.shape) for sweep in box.sweeps(node))), None)

    def _divide(self, box: Box, found: Obstacle) -> list[Box]:
        if isinstance(found, Refine):
            box.refine(*found)
            return [box]
        if box.stage.keeps_order or not found.points:
            return []
        if self._should_unroll(box, found):
            self._unroll(box, found.axis)
            return [box]
        if box.shape[found.axis] <= _SHORT_LOOP:
            return []
        looping = sum(bool(each.shape) for each in box.stage.boxes)
        if not self.may_cut or len(found.points) > _MOST_CUTS or looping >= MOST_BOXES or box.work > _LIGHT_WORK:
            return []
        pieces = box.cut(*found)
        for piece in pieces:
            while piece.shape and piece.points * piece.width <= _FEW_VECTORS * self.lanes:
                piece.unroll(0)
        return pieces

    def _should_unroll(self, box: Box, cut: Cut) -> bool:
        size = box.shape[cut.axis]
        if size <= _SHORT_LOOP or len(cut.points) > _MOST_CUTS:
            is_row = box.elements.strides[cut.axis] == 1 and box.width == 1
            return size * box.width <= (self.longest_row if is_row else self.most_columns)
        return False

    def _unroll(self, box: Box, axis: int) -> None:
        is_contiguous = box.elements.strides[axis] == 1
        box.has_rows |= is_contiguous and box.shape[axis] > min(self.most_columns, 3 * self.lanes)
        box.unroll(axis)
