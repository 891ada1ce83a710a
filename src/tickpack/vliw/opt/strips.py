"""Run a `repeat` that is too wide for scratch on one strip of its elements after another.

That is right if each element keeps to its own words. The writes that follow the loop go with each strip.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tickpack.vliw.ir.facts import signed
from tickpack.vliw.ir.graph import (
    ELEMENTWISE,
    Buffer,
    Graph,
    Node,
    Repeat,
    Scatter,
    Statement,
    Strided,
    Write,
    flatten,
    operands,
    reachable,
    run,
    substitute,
)
from tickpack.vliw.ir.structure import Structure, crowds
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.accesses import computed_from, read, span, stores
from tickpack.vliw.opt.forms import affine_form
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.options import Options

_MOST_STRIPS = 100


class _Walk(NamedTuple):
    """Element `k` is at `start + stride * k`, plus a multiple of `pace` up to `travel`."""

    start: int
    stride: int
    pace: int = 0
    travel: int = 0


def cut_into_strips(graph: Graph, machine: Machine, options: Options) -> Graph:
    for loop in graph.statements:
        if isinstance(loop, Repeat) and crowds(loop, machine.scratch):
            structure, length = Structure(graph, machine.scratch), max(part.length for part in loop.initial)
            arrays = sum(part.length > 1 for part in loop.initial)
            width = max(machine.scratch // 5 // max(arrays, 1) // machine.lanes, 1) * machine.lanes
            if loop.entry not in structure.lanewise and width < length <= width * _MOST_STRIPS:
                stretch = _Stretch(structure, loop, length)
                if stretch.keeps_elements_apart() and (stripped := stretch.in_strips(width)):
                    return cut_into_strips(simplify(stripped, keep_joined=True), machine, options)
    return graph


class _Stretch:
    """A loop, and the writes of the same length that follow it."""

    def __init__(self, structure: Structure, loop: Repeat, length: int) -> None:
        self.graph, self.timeline, self.loop, self.length = structure.graph, structure.timeline, loop, length
        statements = self.graph.statements
        self.first = self.end = statements.index(loop)
        while self.end < len(statements) and (self.end == self.first or _length(statements[self.end]) == length):
            self.end += 1
        self.statements = statements[self.first : self.end]
        self.start = self.timeline.time[loop.entry]
        self.inside = [node for node in _reached(self.statements) if structure.ready[node] >= self.start]

    def keeps_elements_apart(self) -> bool:
        walks: dict[Buffer, list[_Walk | None]] = {write.buffer: [] for write in stores(self.statements)}
        for write in stores(self.statements):
            walks[write.buffer].append(self._walk(write.index if isinstance(write, Scatter) else write.where))
        inside = set(self.inside)
        for node in self.inside:
            found = read(node)
            if found and found[0].data[0] in walks:
                is_current = self.timeline.ready[found[0]] >= self.start  # an older snapshot would not outlast a strip
                where = node.args[1] if node.op == "gather" else found[1]
                walks[found[0].data[0]].append(self._walk(where) if is_current else None)
            is_lane_by_lane = node.op in ELEMENTWISE or node.op in ("bounded", "counter", "carried", "result")
            is_stretch = node.op == "view" and node.args[0].length == 1
            is_gather = node.op == "gather" and node.args[0] not in inside
            is_read = found and (node.op == "gather" or len(found[1].shape) == 1)
            if node.length not in (1, self.length) or not (is_lane_by_lane or is_stretch or is_gather or is_read):
                return False
        lengths = {*map(_length, self.loop.body), *(part.length for part in self.loop.initial if part.length > 1)}
        return lengths == {self.length} and all(map(self._are_apart, walks.values()))

    def _walk(self, where: Node | Strided) -> _Walk | None:
        if where.length != self.length:
            return None
        if isinstance(where, Strided):
            return _Walk(where.start, where.strides[0]) if len(where.shape) == 1 else None
        start, atoms = affine_form(where, {})
        weights = {atom.op: signed(weight) for atom, weight in atoms.items() if atom.op in ("arange", "counter")}
        if len(weights) < len(atoms) or "arange" not in weights:
            return None
        pace = weights.get("counter", 0)
        return _Walk(signed(start), weights["arange"], pace, pace * (self.loop.count - 1))

    def _are_apart(self, found: list[_Walk | None]) -> bool:
        """Either all stay in their own columns of the same rows, or each within its own row."""
        walks = [walk for walk in found if walk]
        if len(walks) < len(found) or len({walk.stride for walk in walks}) > 1:
            return False
        stride, ends = abs(walks[0].stride), [walk.start + far for walk in walks for far in (0, walk.travel)]
        row = math.gcd(*(walk.pace for walk in walks), *(end - ends[0] for end in ends))
        return max(ends) - min(ends) < stride or row >= stride * self.length

    def in_strips(self, width: int) -> Graph | None:
        """None if a later statement wants more than the memory that these leave."""
        graph, builder, last = self.graph, self.graph.builder, self.statements[-1].point
        points = {self.loop.entry, *(each.point for each in flatten(self.statements))}
        later = graph.statements[self.end :]
        for node in _reached(later):
            found = read(node)
            if found and found[0].data[1] in points:
                if self.timeline.writes_between(span(*found), self.timeline.ready[found[0]], self.timeline.time[last]):
                    return None
            elif node.op == "result" and node.data[0] == self.loop.entry:
                return None
        if later and later[0].point == last:
            return None

        def change(node: Node, args: tuple[Node, ...]) -> Node:
            is_moved = node.op == "memory" and node.data[1] in points
            return builder.memory(node.data[0], last) if is_moved else builder.like(node, args)

        strips: list[Statement] = []
        for start in range(0, self.length, width):
            own = {point: builder.point() for point in sorted(points)}
            own |= {last: last} if start + width >= self.length else {}
            strips += self._strip(run(start, min(width, self.length - start)), own)
        statements = *graph.statements[: self.first], *strips, *later
        return replace(graph, statements=statements).rewrite(change)

    def _strip(self, strip: Strided, points: dict[int, int]) -> Iterator[Statement]:
        builder, made = self.graph.builder, dict[Node, Node]()

        def part(where: Strided) -> Strided:
            return run(where.at(strip.start), strip.length, where.strides[0])

        def whole(table: Node) -> Node:
            is_memory = table.op == "memory"
            return builder.memory(table.data[0], points.get(table.data[1], table.data[1])) if is_memory else table

        def new(node: Node) -> Node:
            if node.op == "arange" and node.length > 1:
                return builder.node("+", builder.node("arange", length=strip.length), builder.const(strip.start))
            return made.get(node) or (builder.view(node, strip) if node.length > 1 else node)

        for node in self.inside:
            builder.line, length = node.line, min(node.length, strip.length)
            if node.op == "gather":
                made[node] = builder.gather(whole(node.args[0]), new(node.args[1]))
            elif found := read(node):
                made[node] = builder.view(whole(found[0]), part(found[1]) if node.length > 1 else found[1])
            elif node.op == "view":
                made[node] = builder.stretch(new(node.args[0]), length)
            else:
                data = node.data if node.args else (points[node.data[0]], node.data[1])
                made[node] = builder.node(node.op, *map(new, node.args), data=data, length=length)

        def moved(each: Statement) -> Statement:
            each = replace(each, point=points[each.point])
            if isinstance(each, Repeat):
                return replace(each, entry=points[each.entry], body=tuple(map(moved, each.body)))
            return replace(each, where=part(each.where)) if isinstance(each, Write) else each

        return (moved(substitute(each, new)) for each in self.statements)


def _length(statement: Statement) -> int:
    if isinstance(statement, Repeat):
        return 0
    return statement.index.length if isinstance(statement, Scatter) else statement.where.length


def _reached(statements: Sequence[Statement]) -> list[Node]:
    """Operands first, and without a `memory` of which only part is read."""
    roots = [node for each in flatten(statements) for node in operands(each)]
    nodes = reachable(roots)
    used = {*roots, *(arg for node in nodes for arg in computed_from(node))}
    return [node for node in nodes if node in used]
