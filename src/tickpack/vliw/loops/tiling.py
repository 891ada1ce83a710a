"""Choose the shape of a box's tile, and the axis that its vectors lie along, by a model of the engines.

A tile of several rows loads once what they share, as the rows of a matrix product share their second operand. The
search grows the tile along whichever axis helps most, until the body is long enough to hide the loop's own cost.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tickpack.vliw.loops.accesses import Accesses
from tickpack.vliw.loops.sweeps import Positions, Shape, Sweep
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import TileLimits

_FEWEST_ITERATIONS = 4  # below this, straight code is hardly longer, and is faster
_VECTORS_IN_FLIGHT = 32  # enough to fill the machine when each is one long chain
_LONGEST_BODY = 1000  # cycles, unless the chains are so long that the machine would wait on them
_LONGEST_STRAIGHT = 2500  # cycles
_PATHS_IN_A_BODY = 2
_MOST_STREAMS = 16
_OVERHEAD = 0.01  # of a body of the size aimed at: what an iteration is taken to cost, and likewise its code
_SHARED_ROOM = 0.4  # of scratch, for words that rows share


class Tiling(NamedTuple):
    extents: Shape
    """Of a tile, along each axis of the box."""
    order: tuple[int, ...]
    """The axes from the outermost in. Vectors lie along the last, unless the box has rows."""

    def looped(self, shape: Shape) -> list[int]:
        return [axis for axis in self.order if self.extents[axis] < shape[axis]]


def choose_tiling(
    accesses: Accesses, machine: Machine, body_cycles: int, limits: TileLimits, *, one_loop: bool = False
) -> Tiling:
    """With `one_loop`, a tile takes whole rows, so that only the first axis has a loop."""
    box = accesses.box
    axes = tuple(range(len(box.shape)))
    if not axes:
        return Tiling((), ())
    model = _Model(accesses, machine, body_cycles, limits)
    orders = [(*(other for other in axes if other != axis), axis) for axis in reversed(axes)]
    if one_loop or box.stage.keeps_order or box.has_rows:
        orders = orders[:1]
    best = min((model.best(order, one_loop) for order in orders), key=model.score)
    is_few = box.points < _FEWEST_ITERATIONS * min(model.target, math.prod(best.extents))
    is_short = box.points <= model.most if limits.vectors else model.score(best) * box.points <= _LONGEST_STRAIGHT
    if is_few and is_short and math.isinf(accesses.most_points):
        return best._replace(extents=box.shape)
    return best


class _Model:
    def __init__(self, accesses: Accesses, machine: Machine, body_cycles: int, limits: TileLimits) -> None:
        self.accesses, self.machine, self.shape = accesses, machine, accesses.box.shape
        self.is_padded = not (accesses.box.has_rows or accesses.has_totals)
        """Whether all the work is done in vectors along the last axis."""
        self.reads = _by_stream((read.node, read.sweep) for read in accesses.reads)
        if len(self.shape) == 1:
            self.reads = [each for sweep in self.reads for each in _within(sweep, _SHARED_ROOM * machine.scratch)]
        self.writes = _by_stream((write.buffer, sweep) for write, sweep in accesses.writes)
        self.scores: dict[Tiling, float] = {}
        lanes, streamed = machine.lanes, replace(accesses.work)
        streamed.loads += sum(len(np.unique(sweep.positions // lanes)) for sweep in self.reads) / lanes / 2
        streamed.stores += sum(len(sweep.positions) for sweep in self.writes) / lanes
        streamed.loads = max(streamed.loads, len(self.reads) / lanes)
        self.point_cycles = max(streamed.cycles, 1e-4)
        vector = self.point_cycles * (lanes if self.is_padded else 1)
        in_flight = max(_LONGEST_BODY, _PATHS_IN_A_BODY * accesses.path) / vector
        vectors = max(body_cycles / vector, min(in_flight, _VECTORS_IN_FLIGHT * self.is_padded), 1)
        self.target = math.ceil(vectors) * vector / self.point_cycles
        """The points in a tile that is aimed at."""
        self.most = 4 * self.target
        if math.isfinite(accesses.most_points):
            self.target = self.most = max(accesses.most_points, lanes)
        self.path = accesses.path
        if limits.vectors:
            instructions = streamed.arithmetic + len(accesses.reads) + 1
            vectors = limits.vectors(instructions, accesses.path, [table.where.length for table in accesses.tables])
            allowed = min(vectors * lanes, accesses.most_points)
            self.target = self.most = max(allowed, lanes if self.is_padded else 1)
            self.path = self.target * self.point_cycles  # a much smaller tile would wait on its chains

    def best(self, order: tuple[int, ...], one_loop: bool) -> Tiling:
        extents = [size if one_loop and axis else 1 for axis, size in enumerate(self.shape)]
        extents[order[-1]] = max(extents[order[-1]], min(self._unit(order, order[-1]), self.shape[order[-1]]))
        tried = [Tiling(tuple(extents), order)]
        while larger := [each for each in self._larger(tried[-1]) if math.prod(each.extents) <= self.most]:
            tried.append(min(larger, key=lambda each: self._gain(tried[-1], each)))
            tried[-1:-1] = larger
        return min(tried, key=self.score)

    def _gain(self, small: Tiling, large: Tiling) -> float:
        return math.log(self.score(large) / self.score(small)) / math.log(
            math.prod(large.extents) / math.prod(small.extents)
        )

    def _unit(self, order: tuple[int, ...], axis: int) -> int:
        is_heavy = not self.is_padded and self.target < 2 * self.machine.lanes
        return self.machine.lanes if axis == order[-1] and not (self.accesses.box.has_rows or is_heavy) else 1

    def _larger(self, tiling: Tiling) -> Iterator[Tiling]:
        extents, order = tiling
        for axis in reversed(order):
            if extents[axis] < self.shape[axis]:
                for extent in _next_extents(extents[axis], self.shape[axis], self._unit(order, axis)):
                    yield Tiling((*extents[:axis], extent, *extents[axis + 1 :]), order)
                if self.accesses.box.stage.keeps_order:
                    return

    def score(self, tiling: Tiling) -> float:
        """Cycles for a point, with a little added for the size of the code."""
        if tiling not in self.scores:
            points, path, looped = math.prod(tiling.extents), self.path, tiling.looped(self.shape)
            cycles = max(self._engine_cycles(tiling), 0.6 * path) + 1 + _OVERHEAD * self.target * self.point_cycles
            per_point, code = cycles / points, float(points)
            for axis in looped:
                code *= 1 + self.shape[axis] % tiling.extents[axis] / tiling.extents[axis]
            if looped[1:]:  # an inner loop fills and drains again and again
                inner, pieces = looped[-1], 1 + bool(self.shape[looped[-1]] % tiling.extents[looped[-1]])
                per_point += pieces * (path + 10) / (points / tiling.extents[inner] * self.shape[inner])
            self.scores[tiling] = per_point * (1 + _OVERHEAD * code / self.target)
        return self.scores[tiling]

    def _engine_cycles(self, tiling: Tiling) -> float:
        (extents, order), lanes, work = tiling, self.machine.lanes, self.accesses.work
        points, last = math.prod(extents), order[-1]
        is_pooled = 2 * extents[last] <= lanes  # such short rows share vectors

        def is_shuffled(sweep: Sweep) -> bool:
            return self.is_padded and (is_pooled or sweep.strides[last] != 1)

        padded = points * (-(-self.shape[last] // lanes) * lanes / self.shape[last] if self.is_padded else 1)
        cost = replace(
            work,
            arithmetic=work.arithmetic * padded,
            fused=work.fused * padded,
            selects=work.selects * padded,
            loads=work.loads * points,
            stores=work.stores * points,
        )
        one_row = tuple(extent if axis == last else 1 for axis, extent in enumerate(extents))
        rows, reloaded, shared = points // extents[last], 0, 0.0
        for sweep in self.reads:
            words = _words(sweep, extents)
            vectors = _vectors(words, lanes)
            apart = rows * _vectors(_words(sweep, one_row), lanes) if rows > 1 else vectors
            reloaded, shared = reloaded + apart - vectors, shared + (apart - vectors) / max(rows - 1, 1) * lanes
            cost.loads += vectors
            if self.is_padded and sweep.strides[last] == 0 and not is_pooled:
                cost.arithmetic += len(words) * lanes  # a broadcast for each
            elif is_shuffled(sweep):
                cost.arithmetic, cost.scalar = cost.arithmetic + len(words), cost.scalar + len(words)
        results = points * max(sum(len(sweep.positions) for sweep in self.writes), 1)
        if min(shared, results) > _SHARED_ROOM * self.machine.scratch:
            cost.loads += reloaded
        for sweep in self.writes:
            words = _words(sweep, extents)
            stretches = _stretches(words, 1)
            cost.stores += int(np.where(stretches < lanes, stretches, -(-stretches // lanes)).sum())
            if is_shuffled(sweep):
                cost.arithmetic, cost.scalar = cost.arithmetic + len(words), cost.scalar + len(words)
        cost.arithmetic += cost.loads - work.loads * points + cost.stores  # an address for each
        return cost.cycles + 0.02 * (cost.arithmetic_cycles + cost.load_cycles)


def _by_stream(sweeps: Iterator[tuple[object, Sweep]]) -> list[Sweep]:
    """Accesses to one array that move alike share their vectors."""
    streams: dict[tuple[object, tuple[int, ...]], list[Positions]] = {}
    for array, sweep in sweeps:
        streams.setdefault((array, sweep.strides), []).append(sweep.positions)
    return [Sweep(np.unique(np.concatenate(each)), strides) for (_, strides), each in streams.items()]


def _within(sweep: Sweep, distance: float) -> list[Sweep]:
    """Words further apart than this cannot wait in scratch for one another."""
    groups = np.split(sweep.positions, np.flatnonzero(np.diff(sweep.positions) > distance) + 1)
    return [sweep._replace(positions=group) for group in groups] if len(groups) <= _MOST_STREAMS else [sweep]


def _next_extents(extent: int, size: int, unit: int) -> Iterator[int]:
    """About half as much again, dividing the size if that is possible; and the whole, if that is near."""
    least = (extent // unit + max(extent // unit // 3, 1)) * unit
    choices = range(least, min(least + least // 3, size) + 1, unit)
    if choices:
        yield min(choices, key=lambda choice: size % choice > 0)
    if size <= 4 * extent:
        yield size


def _words(sweep: Sweep, extents: Shape) -> Positions:
    words = sweep.positions
    for stride, extent in zip(sweep.strides, extents, strict=True):
        if stride and extent > 1:
            words = np.add.outer(words, stride * np.arange(extent)).ravel()
            words = np.unique(words) if len(words) > extent else np.sort(words)
    return words


def _stretches(words: Positions, gap: int) -> Positions:
    """The extent of each group of these rising positions that has no longer step."""
    firsts = np.flatnonzero(np.append(True, np.diff(words) > gap))
    extents: Positions = words[np.append(firsts[1:], len(words)) - 1] - words[firsts] + 1
    return extents


def _vectors(words: Positions, lanes: int) -> int:
    return int((-(-_stretches(words, lanes - 1) // lanes)).sum())
