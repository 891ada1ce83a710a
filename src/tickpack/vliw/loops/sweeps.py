"""Affine indexing: the words of a value that a nest of loops uses, and those of its operands that they come from.

Loops can follow a value through a view or a concatenation only if they never cross from one row or part to the next.
Where they would, `obstacle` says how to divide the loops so that they do not (index-set splitting).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import ELEMENTWISE, GATHERS, OF_A_RECORD, Builder, Node, Strided
from tickpack.vliw.opt.algebra import unstretched

Positions = NDArray[np.int64]
Shape = tuple[int, ...]

_LANE_BY_LANE = frozenset([*ELEMENTWISE, *GATHERS, *OF_A_RECORD, "bounded", "inside", "loop", "state"])
_MOST_LOOKED_AT = 64  # times the length of a list of positions
_MOST_EDGES = 1024


class Sweep(NamedTuple):
    """The positions `positions + i * strides[0] + j * strides[1] + ...`, for the loop counters i, j and so on."""

    positions: Positions
    strides: tuple[int, ...] = ()

    def reach(self, shape: Shape, but: int = -1) -> tuple[int, int]:
        """How far down and up the loops, `but` for one, move each position."""
        moves = [(size - 1) * self.strides[axis] for axis, size in enumerate(shape) if axis != but]
        return sum(move for move in moves if move < 0), sum(move for move in moves if move > 0)

    def includes(self, other: "Sweep") -> bool:
        return self.strides == other.strides and bool(np.isin(other.positions, self.positions).all())


def every_word(node: Node) -> Sweep:
    return Sweep(np.arange(node.length))


class Refine(NamedTuple):
    """Make one loop two: the inner one of `period` iterations."""

    axis: int
    period: int


class Cut(NamedTuple):
    """Make one loop several in a row, which start at these iterations. With none, no division helps."""

    axis: int
    points: Sequence[int]


Obstacle = Refine | Cut
_IRREGULAR = Cut(0, ())


def is_lane_by_lane(node: Node) -> bool:
    """Whether each word comes from the words at the same position of its `swept_operands`."""
    return node.op in _LANE_BY_LANE


def swept_operands(node: Node) -> tuple[Node, ...]:
    """The operands of which a part of `node` needs only a part."""
    if node.op in OF_A_RECORD:
        return node.args[0].args[1], *node.args[1:]
    if node.op == "loop":
        return node.args[: node.data.swept]
    return () if node.op == "window" else node.args[1:] if node.op in GATHERS else node.args


def whole_operands(node: Node) -> tuple[Node, ...]:
    """The others: tables, and what a loop uses in every lane."""
    if node.op in OF_A_RECORD:
        return node.args[0].args[:1]
    if node.op == "loop":
        return node.args[node.data.swept :]
    return node.args if node.op == "window" else node.args[:1] if node.op in GATHERS else ()


def rebuilt(builder: Builder, node: Node, whole: Sequence[Node], swept: Sequence[Node], length: int) -> Node:
    """A lane-by-lane operation on other operands, of another length."""
    if node.op in OF_A_RECORD:
        swept = [rebuilt(builder, node.args[0], whole, swept[:1], length), *swept[1:]]
        return builder.node(node.op, *swept, data=node.data, length=length)
    if node.op in GATHERS:
        return builder.node(node.op, *whole, builder.stretch(swept[0], length), data=node.data, length=length)
    return builder.stretch(builder.node(node.op, *map(unstretched, swept), data=node.data), length)


class Source(NamedTuple):
    operand: Node
    sweep: Sweep
    fills: Any = slice(None)
    """For a node that only moves words: which of the wanted positions these are."""


def sources(node: Node, sweep: Sweep) -> Iterator[Source]:
    """What the words of `sweep` are made from. There must be no `obstacle`."""
    positions, strides = sweep
    if node.op == "view":
        yield from _through(node.args[0], node.data.at, sweep)
    elif node.op == "take":
        yield from _through(node.args[0], _taken(node).__getitem__, sweep)
    elif node.op == "concat":
        starts = _starts(node)
        parts = np.searchsorted(starts, positions, side="right") - 1
        for part in np.unique(parts).tolist():
            fills = np.flatnonzero(parts == part)
            yield Source(node.args[part], Sweep(positions[fills] - starts[part], strides), fills)
    elif node.op == "totals":
        width = node.args[0].length // node.length
        rows = (positions[:, None] * width + np.arange(width)).ravel()
        yield Source(node.args[0], Sweep(rows, tuple(stride * width for stride in strides)))
    else:
        yield from (Source(operand, sweep) for operand in swept_operands(node))


def mapped(where: Strided, sweep: Sweep) -> Sweep:
    """The positions that `where` gives these elements. There must be no obstacle `across` it."""
    first = where.at(int(sweep.positions[0]))
    strides = tuple(where.at(int(sweep.positions[0]) + stride) - first for stride in sweep.strides)
    return Sweep(where.at(sweep.positions), strides)


def _through(operand: Node, at: Callable[[Positions], Positions], sweep: Sweep) -> Iterator[Source]:
    positions = at(sweep.positions)
    strides = np.array([at(sweep.positions + stride) - positions for stride in sweep.strides], np.int64)
    strides = strides.reshape(len(sweep.strides), len(positions))
    if (strides == strides[:, :1]).all():
        yield Source(operand, Sweep(positions, tuple(strides[:, 0].tolist())))
        return
    kinds, kind = np.unique(strides.T, axis=0, return_inverse=True)
    for number, own in enumerate(kinds.tolist()):
        fills = np.flatnonzero(kind.ravel() == number)
        yield Source(operand, Sweep(positions[fills], tuple(own)), fills)


def obstacle(node: Node, sweep: Sweep, shape: Shape) -> Obstacle | None:
    """What keeps loops of this shape from following `sweep` into the node's operands."""
    if not any(sweep.strides):
        return None
    if node.op == "view":
        return across(node.data, sweep, shape)
    if node.op == "concat":
        return _between_parts(node, sweep, shape)
    if node.op == "take":
        return _through_list(_taken(node), sweep, shape)
    return _IRREGULAR if node.op == "literal" else None


def across(where: Strided, sweep: Sweep, shape: Shape) -> Obstacle | None:
    """Positions are affine in the counters as long as no loop carries from one axis of `where` into the next."""
    for row in where.shape[:0:-1]:
        steps = tuple(_step_in_row(stride, size, row) for stride, size in zip(sweep.strides, shape, strict=True))
        columns = Sweep(sweep.positions % row, steps)
        down, up = columns.reach(shape)
        low, high = int(columns.positions.min()) + down, int(columns.positions.max()) + up
        if low < 0 or high >= row:
            edges = range(low // row * row + row, high + 1, row)
            return _whole_turns(_by_travel(columns, shape)[0], columns, shape, row) or _crossings(edges, columns, shape)
        rows = tuple((stride - step) // row for stride, step in zip(sweep.strides, steps, strict=True))
        sweep = Sweep(sweep.positions // row, rows)
    return None


def _step_in_row(stride: int, size: int, row: int) -> int:
    """How a stride moves along a row. A long step one way may be a short one the other way, as on a diagonal."""
    step = stride % row if stride > 0 else -(-stride % row)
    back = step - row if step > 0 else step + row
    return back if abs(step) * (size - 1) >= row > abs(back) * (size - 1) else step


def _between_parts(joined: Node, sweep: Sweep, shape: Shape) -> Obstacle | None:
    starts, (down, up) = _starts(joined), sweep.reach(shape)
    first, last = (np.searchsorted(starts, sweep.positions + end, side="right") for end in (down, up))
    if (first == last).all():
        return None
    if len({part.length for part in joined.args}) == 1:  # equal parts are rows, and one loop can do them all abreast
        found = across(Strided(0, (len(starts), joined.args[0].length), (0, 0)), sweep, shape)
        if isinstance(found, Refine):
            return found
    crossing = first != last
    edges = starts[first[crossing].min() : last[crossing].max()]
    return _crossings(edges, sweep._replace(positions=sweep.positions[crossing]), shape)


def _whole_turns(axis: int, sweep: Sweep, shape: Shape, row: int) -> Obstacle | None:
    """If a loop goes round a row more than once, give each turn an inner loop."""
    size, period = shape[axis], row // math.gcd(sweep.strides[axis], row)
    if period >= size:
        return None
    return Cut(axis, [size - size % period]) if size % period else Refine(axis, period)


def _crossings(edges: Sequence[int], sweep: Sweep, shape: Shape) -> Cut:
    """The iterations in which a position first gets to an edge, of the furthest moving loop that has any."""
    if len(edges) * len(sweep.positions) > _MOST_EDGES**2:
        return _IRREGULAR
    for axis in _by_travel(sweep, shape):
        stride = sweep.strides[axis]
        ends = np.add.outer(sweep.positions, sweep.reach(shape, but=axis))
        gaps = np.subtract.outer(edges, ends)
        points = np.unique(-(-gaps // stride) if stride > 0 else gaps // stride + 1)
        if inside := points[(points > 0) & (points < shape[axis])].tolist():
            return Cut(axis, inside)
    return _IRREGULAR


def _by_travel(sweep: Sweep, shape: Shape) -> list[int]:
    moving = [axis for axis, stride in enumerate(sweep.strides) if stride]
    return sorted(moving, key=lambda axis: -abs(sweep.strides[axis]) * (shape[axis] - 1))


def _starts(joined: Node) -> list[int]:
    return [0, *accumulate(part.length for part in joined.args[:-1])]


@lru_cache(maxsize=8)
def _taken(take: Node) -> Positions:
    return np.array(take.data, np.int64)


def _through_list(taken: Positions, sweep: Sweep, shape: Shape) -> Obstacle | None:
    """Look at every position. A loop whose steps are uneven may still repeat them, as over permuted columns."""
    moving = [axis for axis, stride in enumerate(sweep.strides) if stride]
    if len(sweep.positions) * math.prod(shape[axis] for axis in moving) > _MOST_LOOKED_AT * len(taken):
        return _IRREGULAR
    grid = sweep.positions
    for axis in moving:
        grid = np.add.outer(grid, sweep.strides[axis] * np.arange(shape[axis]))
    steps = {axis: np.diff(taken[grid], axis=place) for place, axis in enumerate(moving, 1)}
    uneven = [axis for axis, own in steps.items() if np.ptp(own.reshape(len(own), -1), axis=1).any()]
    if not uneven:
        return None
    axis = min(uneven, key=shape.__getitem__)
    line = taken[sweep.positions[0] + sweep.strides[axis] * np.arange(shape[axis])]
    period = _period(line)
    return Refine(axis, period) if 1 < period < shape[axis] else Cut(axis, range(1, shape[axis]))


def _period(line: Positions) -> int:
    """The fewest positions after which their pattern comes again, a fixed distance further on."""
    divisors = np.flatnonzero(len(line) % np.arange(1, len(line) // 2 + 1) == 0) + 1
    for period in divisors.tolist():
        rows = line.reshape(-1, period)
        if (rows - rows[:, :1] == rows[0] - rows[0, 0]).all() and (period > 1 or not np.diff(line, 2).any()):
            return int(period)
    return len(line)
