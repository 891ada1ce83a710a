"""Rebuilds each value of the traced graph over packed memory, at just the positions that are asked for."""

import math
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tickpack.vliw.ir.graph import ELEMENTWISE, Buffer, Graph, Node, Strided, reachable, run
from tickpack.vliw.opt.forms import Form
from tickpack.vliw.opt.packing.pieces import cut, in_a_plane, in_words
from tickpack.vliw.opt.packing.swar import side_by_side
from tickpack.vliw.opt.packing.windows import Window, as_window, positions
from tickpack.vliw.opt.strides import compose, tidy

Steps = Generator[tuple[Node, Strided], Node, Any]
"""A function that yields each node and positions that it needs, so that a deep graph needs no deep recursion."""

_CHEAP = 4  # operations that are done again for each view of a value, sooner than kept
_MUCH_REUSE = 8


class Packed(NamedTuple):
    buffer: Buffer
    bits: int


class Planes:
    def __init__(self, graph: Graph, packed: Mapping[Buffer, Packed]) -> None:
        self.builder, self.packed = graph.builder, packed
        self.points = {0: 0}
        """The new number of each point that has been passed: one store may become several, and points must rise."""
        self.forms: dict[Node, Form] = {}
        self.count: dict[Node, int] = {}
        """For a value that is made from packed elements in their order, how many planes those have.

        That is 1 where each element is used so often that it is best unpacked once, in order.
        """
        self.blocks: dict[Node, frozenset[int]] = {}
        """The lengths of the rows, and of larger units, in the views that a value is made from."""
        self._work: dict[Node, int] = {}
        self._made: dict[tuple[Node, Strided], Node] = {}
        nodes = reachable([*graph.roots(), *graph.assumptions])
        self._users = Counter(arg for node in nodes for arg in set(node.args))
        for node in nodes:
            self._survey(node)

    def bits(self, node: Node) -> int:
        """The width of its elements if they come straight out of packed words, else 32."""
        if node.op == "memory" and node.data[0] in self.packed:
            return self.packed[node.data[0]].bits
        return int(node.data[1]) if node.op == "regroup" and node.data[0] > node.data[1] else 32

    def _survey(self, node: Node) -> None:
        follows = (
            node.args
            if node.op in (*ELEMENTWISE, "view", "concat", "inside")
            else node.args[1:] * (node.op == "gather")
        )
        follows = tuple(arg for arg in follows if arg.length > 1)
        count = max([32 // self.bits(node), *(self.count.get(arg, 1) for arg in follows)])
        blocks = frozenset().union(*(self.blocks[arg] for arg in follows))
        layout = node.data if node.op == "view" else None
        if node.op == "gather" and self.bits(node.args[0]) < 32 and (window := as_window(node.args[1], self.forms)):
            count, layout = 32 // self.bits(node.args[0]), window.where
        if layout and (tidy(layout).strides != (1,) or any(layout.start % block for block in blocks)):
            shape = tidy(layout).shape
            blocks = frozenset(math.prod(shape[axis:]) for axis in range(1, len(shape)))
        if count > 1 or any(arg in self.count for arg in follows):
            is_reused = node.op == "view" and _MUCH_REUSE * _distinct(node.data) <= node.length
            self.count[node] = 1 if is_reused else count
        self.blocks[node] = frozenset(block for block in blocks if node.length % block == 0)
        self._work[node] = min(sum(self._work[arg] for arg in follows) + (node.op != "view" and bool(follows)), 1000)

    def run(self, steps: Steps) -> Any:
        stack: list[tuple[Steps, tuple[Node, Strided] | None, Any]] = [(steps, None, self.builder.line)]
        answer: Any = None
        while stack:
            running, request, self.builder.line = stack[-1]
            try:
                node, where = running.send(answer)
            except StopIteration as finished:
                answer = finished.value
                if stack.pop()[1] and request:
                    self._made[request] = answer
                continue
            wanted = (
                node,
                tidy(where) if node.length > 1 and any(where.strides) else run(where.start * (node.length > 1), 1),
            )
            if (answer := self._made.get(wanted)) is None:
                stack.append((self._pick(*wanted), wanted, node.line))
        return answer

    def whole(self, node: Node) -> Node:
        whole: Node = self.run(self.all_of(node))
        return whole

    def all_of(self, node: Node) -> Steps:
        return self.builder.stretch((yield node, run(0, node.length)), node.length)

    def operate(self, op: str, *operands: Node | int) -> Node:
        return self.builder.node(
            op, *(self.builder.const(each) if isinstance(each, int) else each for each in operands)
        )

    def _memory(self, node: Node) -> Node:
        buffer, point = node.data
        return self.builder.memory(self.packed[buffer].buffer if buffer in self.packed else buffer, self.points[point])

    def _view(self, node: Node, where: Strided) -> Node:
        return node if node.length == 1 else self.builder.view(node, tidy(where))

    def _pick(self, node: Node, where: Strided) -> Steps:
        """The node's words at these positions, or the one word that they all are."""
        is_whole = where == run(0, node.length)
        reads_planes = node in self.count or (is_whole and node.op == "regroup")
        if not (is_whole or reads_planes):
            return self._view((yield from self.all_of(node)), where)
        if 0 in where.strides and where.length > 1:  # work on each element once, and then repeat it
            shape = tuple(size if stride else 1 for size, stride in zip(*where[1:], strict=True))
            strides = (math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape))
            return self._view((yield node, where._replace(shape=shape)), Strided(0, where.shape, tuple(strides)))
        made = yield from self._by_kind(node, where)
        if made is not None:
            return made
        if not is_whole:
            return self._view((yield from self.all_of(node)), where)
        if node.op == "memory":
            return self._memory(node)
        if node.op in ("counter", "carried", "result"):
            return self.builder.node(node.op, data=(self.points[node.data[0]], *node.data[1:]), length=node.length)
        args = []
        for arg in node.args:
            args.append((yield from self.all_of(arg)))
        return self.builder.like(node, args)

    def _by_kind(self, node: Node, where: Strided) -> Steps:
        """None if the node is not one that requests are pushed through."""
        source = node.args[0] if node.args else node
        if self.bits(node) < 32:
            return (yield from self._unpacked(node, where))
        if node.op == "regroup":
            ratio = node.data[1] // node.data[0]
            lanes = [
                Strided(where.start * ratio + k, where.shape, tuple(s * ratio for s in where.strides))
                for k in range(ratio)
            ]
            return (yield from self.joined(source, dict(enumerate(lanes)), node.data[0]))
        if node.op == "inside":
            return self.builder.node("inside", (yield source, where), data=(self.points[node.data[0]],))
        if node.op in ELEMENTWISE:
            args = []
            for arg in node.args:
                args.append((yield arg, where))
            return self.builder.node(node.op, *args)
        if node.op in ("gather", "take") and source.op == "memory" and self.bits(source) < 32:
            return (yield from self._looked_up(node, where))
        if node.op == "gather":
            table = yield from self.all_of(source)
            return self.builder.gather(table, (yield node.args[1], where))
        if node.op == "view" and source in self.count and (inner := compose(node.data, where)):
            return (yield from self._viewed(source, inner))
        if node.op == "concat" and where != run(0, node.length):
            return (yield from self._parts(node, where))
        if node.op in ("reduce", "totals") and source in self.count:
            return (yield from self._totals(node))
        return None

    def words(self, node: Node, where: Strided) -> Steps:
        """Those of the packed words that hold the elements of a `memory` or a `regroup`."""
        if node.op == "regroup":
            return (yield node.args[0], where)
        return self._view(self._memory(node), where)

    def planes_in(self, node: Node) -> int:
        return int(node.data[0] // node.data[1]) if node.op == "regroup" else 32 // self.bits(node)

    def _extracted(self, words: Node, shift: Node | int, bits: int) -> Node:
        return self.operate("&", self.operate(">>", words, shift), (1 << bits) - 1)

    def _unpacked(self, node: Node, where: Strided) -> Steps:
        bits, planes = self.bits(node), self.planes_in(node)
        if columns := in_words(where, planes):
            return self._extracted((yield from self.words(node, columns)), where.start % planes * bits, bits)
        first, last = (end // planes for end in where.extent)
        count = last - first + 1
        words = yield from self.words(node, run(first, count))
        parts = [self.builder.stretch(self._extracted(words, k * bits, bits), count) for k in range(planes)]
        joined = self.builder.node("concat", *parts, length=count * planes)
        in_order = self._view(joined, Strided(0, (count, planes), (1, count)))
        return self._view(in_order, where._replace(start=where.start - first * planes))

    def _looked_up(self, node: Node, where: Strided) -> Steps:
        memory, builder = node.args[0], self.builder
        bits, planes = self.bits(memory), self.planes_in(memory)
        table = self._memory(memory)
        if node.op == "take":
            places = np.array(node.data)[where.at(np.arange(where.length))]
            words = builder.node("take", table, data=tuple((places // planes).tolist()), length=where.length)
            shifts = tuple((places % planes * bits).tolist())
            literal = builder.node("literal", data=shifts, length=len(shifts)) if len(set(shifts)) > 1 else shifts[0]
            return self._extracted(words, literal, bits)
        window = as_window(node.args[1], self.forms)
        if window and (inner := compose(window.where, where)) and in_words(inner, planes):
            index, shift = yield from self.located(window._replace(where=inner), bits)
        else:
            index, shift = self.split((yield node.args[1], where), bits)
        return self._extracted(builder.gather(table, index), shift, bits)

    def split(self, index: Node, bits: int) -> tuple[Node, Node]:
        """The word that holds each element, and how far up in it the element lies."""
        planes = 32 // bits
        return self.operate(">>", index, planes // 2), self.operate("*", self.operate("&", index, planes - 1), bits)

    def located(self, window: Window, bits: int) -> Steps:
        """As `split`, of a window that stays in one plane."""
        planes = 32 // bits
        columns = in_words(window.where, planes)
        assert columns is not None
        unit = planes if window.is_aligned(planes) else 1
        base = self.builder.const(0)
        for atom, coefficient in window.moving.items():
            base = self.operate("+", base, self.operate("*", (yield from self.all_of(atom)), coefficient // unit))
        if window.is_aligned(planes):
            return positions(self.builder, base, columns), self.builder.const(window.where.start % planes * bits)
        first, shift = self.split(self.operate("+", base, window.where.start), bits)
        return positions(self.builder, first, columns._replace(start=0)), shift

    def _viewed(self, source: Node, where: Strided) -> Steps:
        """Views of a value share its planes, so that its work is done once, unless they take few and cheap words."""
        is_sparse = 2 * where.length * self.count[source] < source.length
        if self._users[source] == 1 or (is_sparse and self._work[source] <= _CHEAP):
            return (yield source, where)
        row = min((block for block in self.blocks[source] if block % self.count[source]), default=source.length)
        if shared := in_a_plane(where, source.length, row, self.count[source]):
            return self._view((yield source, shared[0]), shared[1])
        if self._work[source] <= _CHEAP:
            return (yield source, where)
        return self._view((yield from self.all_of(source)), where)

    def _parts(self, concat: Node, where: Strided) -> Steps:
        """Ask each part for its share, if the axis with the longest stride tells the parts apart."""
        axis = max(range(len(where.shape)), key=lambda axis: abs(where.strides[axis]))
        rest = [other for other in range(len(where.shape)) if other != axis]
        size, stride = where.shape[axis], where.strides[axis]
        layer = Strided(where.start, tuple(where.shape[a] for a in rest), tuple(where.strides[a] for a in rest))
        starts = np.cumsum([0, *(part.length for part in concat.args)])
        lowest, highest = (np.searchsorted(starts, end + stride * np.arange(size), "right") - 1 for end in layer.extent)
        if (lowest != highest).any():
            return None
        pieces, done = [], 0
        for number, group in groupby(lowest.tolist()):
            count = len(list(group))
            start = where.start + done * stride - int(starts[number])
            share = Strided(start, (count, *layer.shape), (stride, *layer.strides))
            pieces.append(self.builder.stretch((yield concat.args[number], share), share.length))
            done += count
        joined = self.builder.node("concat", *pieces, length=where.length) if pieces[1:] else pieces[0]
        strides = [math.prod(layer.shape[place + 1 :]) for place in range(len(rest))]
        return self._view(joined, Strided(0, where.shape, (*strides[:axis], layer.length, *strides[axis:])))

    def _totals(self, node: Node) -> Steps:
        """Combine planes of equal length word by word, and then reduce those."""
        (source,), rows = node.args, node.length
        planes, width = self.count[source], source.length // rows
        if rows == 1:
            layouts = [piece.elements for piece in cut(run(0, width), planes, self.blocks[source])]
        elif width % planes == 0:
            layouts = [Strided(k, (rows, width // planes), (width, planes)) for k in range(planes)]
        else:
            return None
        by_length: dict[int, list[Node]] = {}
        for layout in layouts:
            by_length.setdefault(layout.length, []).append((yield source, layout))
        totals = []
        for length, terms in by_length.items():
            combined = self.builder.stretch(self._combined(node.data, terms), length)
            totals.append(combined if length == rows else self.builder.like(node, [combined]))
        return self._combined(node.data, totals)

    def _combined(self, op: str, terms: Sequence[Node]) -> Node:
        def combine(a: Node, b: Node) -> Node:
            if op not in ("min", "max"):
                return self.operate(op, a, b)
            return self.operate("select", self.operate("<", a, b), *((a, b) if op == "min" else (b, a)))

        return reduce(combine, terms)

    def joined(self, node: Node, lanes: Mapping[int, Strided], bits: int) -> Steps:
        """Words with the node's elements at each layout in the plane of its number, and zeros in other planes."""
        if bits == 32:
            return (yield node, lanes[0])
        if len(lanes) * bits == 32 and (
            words := (yield from side_by_side(self, node, [lanes[k] for k in sorted(lanes)]))
        ):
            return words
        total = self.builder.const(0)
        for plane, where in sorted(lanes.items()):
            element = yield node, where
            is_top = (plane + 1) * bits == 32
            if is_top and element.op == "&" and element.args[1] is self.builder.const((1 << bits) - 1):
                element = element.args[0]  # the shift drops what the mask would
            total = self.operate("+", total, self.operate("<<", element, plane * bits))
        return total


def _distinct(where: Strided) -> int:
    return math.prod(size for size, stride in zip(*where[1:], strict=True) if stride)
