"""A stage: statements and reductions of one length that share their loops."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.graph import Node, Scatter, Store, Write
from tickpack.vliw.loops.sweeps import Positions, Shape, Sweep

Action = Store | Node
"""A node is a reduction."""


class Moment(NamedTuple):
    """Just after a time of the `Timeline`. The graph's next statement has turn 0, and new stages go before it."""

    time: int
    turn: int = 0


class Home(NamedTuple):
    """Where a materialised value is: the target of `write`. The stage that does that write computes it instead."""

    write: Write
    stage: Stage | None


def length_of(action: Action) -> int:
    if isinstance(action, Write):
        return action.where.length
    return action.index.length if isinstance(action, Scatter) else action.args[0].length


def inputs_of(action: Action) -> tuple[Node, ...]:
    if isinstance(action, Write):
        return (action.value,)
    return (action.index, action.value) if isinstance(action, Scatter) else action.args


@dataclass(eq=False)
class Stage:
    moment: Moment
    length: int
    actions: list[Action] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    """Between them they do each element once."""

    def __post_init__(self) -> None:
        self.boxes.append(Box(self, (self.length,), Sweep(np.zeros(1, np.int64), (1,))))
        self.boxes[0].drop_single_iterations()

    @property
    def keeps_order(self) -> bool:
        """Of equal indices the last wins, so a scatter's elements must go in order."""
        return any(isinstance(action, Scatter) for action in self.actions)


@dataclass(eq=False)
class Box:
    """A perfect nest of loops. Each point does the `elements` there, which are several if a loop was unrolled."""

    stage: Stage
    shape: Shape
    elements: Sweep
    wanted: dict[Node, dict[tuple[int, ...], Positions]] = field(default_factory=dict)
    """By strides, the positions of each node that have yet to be traced to its operands."""
    work: int = 0
    """How many operations have been traced so far."""
    has_rows: bool = False
    """Whether the elements of one point are a row that is long enough for vectors."""

    @property
    def points(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        return len(self.elements.positions)

    def want(self, node: Node, sweep: Sweep) -> None:
        known = self.wanted.setdefault(node, {})
        if (earlier := known.get(sweep.strides)) is not sweep.positions:
            is_sorted = earlier is None and len(sweep.positions) == 1
            both = sweep.positions if earlier is None else np.concatenate([earlier, sweep.positions])
            known[sweep.strides] = both if is_sorted else np.unique(both)

    def sweeps(self, node: Node) -> Iterator[Sweep]:
        return (Sweep(positions, strides) for strides, positions in self.wanted.get(node, {}).items())

    def refine(self, axis: int, period: int) -> None:
        def change(sweep: Sweep) -> Sweep:
            return Sweep(
                sweep.positions, _replaced(sweep.strides, axis, *(sweep.strides[axis] * k for k in (period, 1)))
            )

        self._become(_replaced(self.shape, axis, self.shape[axis] // period, period), change)

    def unroll(self, axis: int) -> None:
        def change(sweep: Sweep) -> Sweep:
            positions = np.add.outer(sweep.positions, sweep.strides[axis] * np.arange(self.shape[axis]))
            return Sweep(np.unique(positions), _replaced(sweep.strides, axis))

        self._become(_replaced(self.shape, axis), change)

    def cut(self, axis: int, points: Sequence[int]) -> list[Box]:
        """Replace it in its stage by one box for each stretch of this loop."""
        pieces = [self._stretch(axis, *ends) for ends in pairwise([0, *points, self.shape[axis]])]
        place = self.stage.boxes.index(self)
        self.stage.boxes[place : place + 1] = pieces
        return pieces

    def drop_single_iterations(self) -> None:
        while 1 in self.shape:
            self.unroll(self.shape.index(1))

    def _stretch(self, axis: int, start: int, end: int) -> Box:
        piece = Box(self.stage, self.shape, self.elements, self.wanted, self.work, self.has_rows)
        shape = _replaced(self.shape, axis, end - start)
        piece._become(shape, lambda sweep: Sweep(sweep.positions + start * sweep.strides[axis], sweep.strides))
        piece.drop_single_iterations()
        return piece

    def _become(self, shape: Shape, change: Callable[[Sweep], Sweep]) -> None:
        changed = [(node, change(sweep)) for node in self.wanted for sweep in self.sweeps(node)]
        self.elements, self.wanted, self.shape = change(self.elements), {}, shape
        for node, sweep in changed:
            self.want(node, sweep)


def _replaced(numbers: tuple[int, ...], place: int, *new: int) -> tuple[int, ...]:
    return *numbers[:place], *new, *numbers[place + 1 :]
