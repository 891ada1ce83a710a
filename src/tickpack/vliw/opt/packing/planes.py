"""Rebuilds each value of the traced graph over packed memory, at just the positions that are asked for."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import groupby

import numpy as np

from tickpack.vliw.ir.graph import ELEMENTWISE, Node, Strided, run
from tickpack.vliw.opt.packing.pieces import cut, in_a_plane, in_words
from tickpack.vliw.opt.packing.requests import Requests, Steps
from tickpack.vliw.opt.packing.swar import side_by_side
from tickpack.vliw.opt.packing.windows import Window, positions
from tickpack.vliw.opt.strides import compose


class Planes(Requests):
    def answer(self, node: Node, where: Strided) -> Steps:
        is_whole = where == run(0, node.length)
        reads_planes = node in self.survey.planes or (is_whole and node.op == "regroup")
        if not (is_whole or reads_planes):
            return self.view((yield from self.all_of(node)), where)
        if 0 in where.strides and where.length > 1:  # work on each element once, and then repeat it
            shape = tuple(size if stride else 1 for size, stride in zip(*where[1:], strict=True))
            strides = (math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape))
            return self.view((yield node, where._replace(shape=shape)), Strided(0, where.shape, tuple(strides)))
        made = yield from self._by_kind(node, where)
        if made is not None:
            return made
        if not is_whole:
            return self.view((yield from self.all_of(node)), where)
        if node.op == "memory":
            return self.memory(node)
        if node.op in ("counter", "carried", "result"):
            return self.builder.node(node.op, data=(self.points[node.data[0]], *node.data[1:]), length=node.length)
        args = []
        for arg in node.args:
            args.append((yield from self.all_of(arg)))
        return self.builder.like(node, args)

    def _by_kind(self, node: Node, where: Strided) -> Steps:
        """None if the node is not one that requests are pushed through."""
        source = node.args[0] if node.args else node
        if self.survey.bits(node) < 32:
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
        if node.op in ("gather", "take") and source.op == "memory" and self.survey.bits(source) < 32:
            return (yield from self._looked_up(node, where))
        if node.op == "gather":
            table = yield from self.all_of(source)
            return self.builder.gather(table, (yield node.args[1], where))
        if node.op == "view" and source in self.survey.planes and (inner := compose(node.data, where)):
            return (yield from self._viewed(source, inner))
        if node.op == "concat" and where != run(0, node.length):
            return (yield from self._parts(node, where))
        if node.op in ("reduce", "totals") and source in self.survey.planes:
            return (yield from self._totals(node))
        return None

    def _extracted(self, words: Node, shift: Node | int, bits: int) -> Node:
        return self.operate("&", self.operate(">>", words, shift), (1 << bits) - 1)

    def _unpacked(self, node: Node, where: Strided) -> Steps:
        bits, planes = self.survey.bits(node), self.survey.per_word(node)
        if columns := in_words(where, planes):
            return self._extracted((yield from self.words(node, columns)), where.start % planes * bits, bits)
        first, last = (end // planes for end in where.extent)
        count = last - first + 1
        words = yield from self.words(node, run(first, count))
        parts = [self.builder.stretch(self._extracted(words, k * bits, bits), count) for k in range(planes)]
        joined = self.builder.node("concat", *parts, length=count * planes)
        in_order = self.view(joined, Strided(0, (count, planes), (1, count)))
        return self.view(in_order, where._replace(start=where.start - first * planes))

    def _looked_up(self, node: Node, where: Strided) -> Steps:
        memory, builder = node.args[0], self.builder
        bits, planes = self.survey.bits(memory), self.survey.per_word(memory)
        table = self.memory(memory)
        if node.op == "take":
            places = np.array(node.data)[where.at(np.arange(where.length))]
            words = builder.node("take", table, data=tuple((places // planes).tolist()), length=where.length)
            shifts = tuple((places % planes * bits).tolist())
            literal = builder.node("literal", data=shifts, length=len(shifts)) if len(set(shifts)) > 1 else shifts[0]
            return self._extracted(words, literal, bits)
        window = self.survey.window(node.args[1])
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
        is_sparse = 2 * where.length * self.survey.planes[source] < source.length
        if self.survey.users[source] == 1 or (is_sparse and self.survey.is_cheap(source)):
            return (yield source, where)
        row = min(
            (block for block in self.survey.blocks[source] if block % self.survey.planes[source]), default=source.length
        )
        if shared := in_a_plane(where, source.length, row, self.survey.planes[source]):
            return self.view((yield source, shared[0]), shared[1])
        if self.survey.is_cheap(source):
            return (yield source, where)
        return self.view((yield from self.all_of(source)), where)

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
        return self.view(joined, Strided(0, where.shape, (*strides[:axis], layer.length, *strides[axis:])))

    def _totals(self, node: Node) -> Steps:
        """Combine planes of equal length word by word, and then reduce those."""
        (source,), rows = node.args, node.length
        planes, width = self.survey.planes[source], source.length // rows
        if rows == 1:
            layouts = [piece.elements for piece in cut(run(0, width), planes, self.survey.blocks[source])]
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
