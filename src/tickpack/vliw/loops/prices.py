"""Recompute or store: what a long value costs to compute again, against a pass through memory."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tickpack.vliw.ir.graph import ELEMENTWISE, GATHERS, IN_MEMORY, Node
from tickpack.vliw.loops.splitting import MOST_BOXES
from tickpack.vliw.loops.stages import Box
from tickpack.vliw.loops.sweeps import Shape, Sweep, is_lane_by_lane, swept_operands
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import Options

_NEAR = 32  # iterations within which a word that is wanted again is still in the same tile, mostly
_LONGEST_BODY = 6000  # vector operations for one point
_MANY_WORDS = 8
_ORIGIN_BITS = 4096
_FRUGAL_COPIES = 8  # of a value, that are computed to spare memory


class Prices:
    def __init__(self, nodes: Sequence[Node], long: set[Node], machine: Machine, options: Options) -> None:
        self.machine, slots, lanes = machine, machine.slots, machine.lanes
        self.operation = 1 / (slots["alu"] + slots["valu"] * lanes)
        self.load, self.store = 1 / (slots["load"] * lanes), 1 / (slots["store"] * lanes)
        self.free_copies = 1 if options.on("materialise") else _FRUGAL_COPIES
        self.work_per_point = options.tiles.work_per_point
        self.tables: set[Node] = set()
        """The values that must be in memory."""
        self.settled: set[Node] = set()
        """Those that must not."""
        self.cycles: dict[Node, float] = {}
        """For one word, if nothing long were in memory."""
        self.origins: dict[Node, int] = {}
        """A bit for each array that it is computed from. Equal bits are a hint that two values share work."""
        self._of_rows: set[Node] = set()
        uses = Counter(operand for node in nodes for operand in set(node.args))
        for number, node in enumerate(nodes):
            operands = swept_operands(node) if node in long else ()
            self.origins[node] = (node.length > 1) << number % _ORIGIN_BITS
            for operand in operands:
                self.origins[node] |= self.origins[operand]
            self.cycles[node] = self._cycles(node, operands, uses)
            if node.op == "totals" or (is_lane_by_lane(node) and not self._of_rows.isdisjoint(operands)):
                self._of_rows.add(node)

    def _cycles(self, node: Node, operands: Sequence[Node], uses: Counter[Node]) -> float:
        """Users share an operand's price, but each pays at least for its dearest chain."""
        if not operands:
            return self.operation if node.op == "arange" else self.load * (node.length > 1)
        if node.op == "concat":
            return sum(self.cycles[part] * part.length for part in operands) / node.length
        shared = sum(self.cycles[each] / (1 if each.op in IN_MEMORY else uses[each]) for each in set(operands))
        upstream = max(shared, *(self.cycles[operand] for operand in operands))
        if node.op == "totals":
            return (upstream + self.operation) * node.args[0].length / node.length
        if node.op == "loop":
            return math.inf
        if node.op in GATHERS:
            return upstream + self.load * self.machine.lanes
        return upstream + self.operation * (node.op in ELEMENTWISE)

    def belongs_to_rows(self, node: Node) -> bool:
        """Whether it is made from the totals of rows."""
        return node in self._of_rows

    def is_worth_inlining(self, node: Node, words: int, uses: Sequence[tuple[Box, Sweep]]) -> bool:
        """`words` is how many the loops would compute in all."""
        copies, cycles = words / node.length, self.cycles[node]
        if copies > self.free_copies and (copies - 1) * cycles > self.store + copies * self.load:
            return False
        return node.op in ("view", "take", "concat") or not any(self._is_unwieldy(cycles, *use) for use in uses)

    def _is_unwieldy(self, cycles: float, box: Box, sweep: Sweep) -> bool:
        """Whether the loop's body would grow too large, or keep too many neighbouring words waiting in scratch."""
        if len(sweep.positions) == 1:
            return False
        lanes, operations = self.machine.lanes, min(cycles / self.operation, _LONGEST_BODY)
        vectors = len(np.unique(sweep.positions // lanes))
        if vectors > 16 and vectors * operations > _LONGEST_BODY * self.free_copies:
            return True
        groups, halo = _neighbourhoods(sweep, box.shape)
        if box.shape and not box.has_rows and groups >= _MANY_WORDS and groups * operations > self.work_per_point:
            return True
        is_fraying = halo and sum(bool(each.shape) for each in box.stage.boxes) > MOST_BOXES // 2
        return bool(is_fraying) or halo > self.machine.scratch // (8 * lanes)


def fresh_words(sweep: Sweep, shape: Shape) -> int:
    """How many words the loops compute, if a tile shares those that are near one another along the innermost."""
    return _neighbourhoods(sweep, shape)[0] * math.prod(shape)


def _neighbourhoods(sweep: Sweep, shape: Shape) -> tuple[int, int]:
    """Group the positions that the shortest stride soon moves onto one another: how many groups, and the widest."""
    moving = ((abs(stride), size) for stride, size in zip(sweep.strides, shape, strict=True) if stride)
    step, size = min(moving, default=(0, 0))
    if not step or len(sweep.positions) == 1:
        return len(sweep.positions), 0
    turns, residues = np.divmod(sweep.positions, step)
    order = np.lexsort((turns, residues))
    turns, residues = turns[order], residues[order]
    firsts = np.flatnonzero(np.append(True, (np.diff(residues) != 0) | (np.diff(turns) > min(_NEAR, size // 2))))
    return len(firsts), int((turns[np.append(firsts[1:], len(turns)) - 1] - turns[firsts]).max())
