"""Rewrites each statement over packed memory. A word that is only partly written is read, changed and written back."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tickpack.vliw.ir.graph import (
    Buffer,
    Graph,
    Node,
    Repeat,
    Role,
    Scatter,
    Statement,
    Strided,
    Write,
    reachable,
    substitute,
)
from tickpack.vliw.opt.packing.pieces import cut, in_words
from tickpack.vliw.opt.packing.planes import Planes
from tickpack.vliw.opt.packing.survey import Packed, Survey
from tickpack.vliw.opt.packing.windows import Window
from tickpack.vliw.opt.strides import tidy

_MOST_UNROLLED = 16  # elements of a scatter


def pack_buffers(graph: Graph, buffers: Sequence[Buffer], widths: Sequence[int]) -> Graph:
    """`buffers` are the graph's own as they lie in memory, and `widths` the bits in each one's elements."""
    if min(widths) >= 32 and all(node.op != "regroup" for node in reachable([*graph.roots(), *graph.assumptions])):
        return graph
    packed = {}
    for old, new, bits in zip(graph.buffers, buffers, widths, strict=True):
        keeps_bytes = bits < 32 and new.role is Role.OUT  # its padding, and those written so far of a word
        packed[old] = Packed(new._replace(role=Role.INOUT) if keeps_bytes else new, min(bits, 32))
    planes = Planes(graph.builder, Survey(graph, packed))
    statements = tuple(_Stores(planes).rewrite(graph.statements))
    assumptions = tuple(planes.whole(each) for each in graph.assumptions if each not in planes.survey.planes)
    own = tuple(each.buffer for each in packed.values())
    return replace(graph, buffers=own, statements=statements, assumptions=assumptions)


class _Stores:
    def __init__(self, planes: Planes) -> None:
        self._planes, self._builder = planes, planes.builder
        self._points: dict[Buffer, int] = {}  # where each buffer may last have changed
        self._entry = 0

    def rewrite(self, statements: Sequence[Statement]) -> Iterator[Statement]:
        for statement in statements:
            self._builder.line = statement.line
            if isinstance(statement, Repeat):
                yield self._loop(statement)
                continue
            buffer, bits = self._planes.survey.packed.get(statement.buffer, (statement.buffer, 32))
            yield from self._stores(statement, buffer, bits)
            self._planes.points[statement.point] = self._points[buffer]

    def _loop(self, loop: Repeat) -> Repeat:
        outer, outer_entry, new = self._points, self._entry, self._planes.points
        self._points = {}
        self._entry = new[loop.entry] = self._builder.point()
        body = tuple(self.rewrite(loop.body))
        new[loop.point] = self._builder.point()
        self._points, self._entry = outer | dict.fromkeys(self._points, new[loop.point]), outer_entry
        header = substitute(replace(loop, body=()), self._planes.whole)
        assert isinstance(header, Repeat)
        return replace(header, entry=new[loop.entry], point=new[loop.point], body=body)

    def _now(self, buffer: Buffer) -> Node:
        return self._builder.memory(buffer, self._points.get(buffer, self._entry))

    def _point(self, buffer: Buffer) -> int:
        self._points[buffer] = self._builder.point()
        return self._points[buffer]

    def _stores(self, store: Write | Scatter, buffer: Buffer, bits: int) -> list[Statement]:
        if isinstance(store, Write):
            return list(self._window(Window({}, store.where), store, buffer, bits))
        if bits == 32:
            index, value = map(self._planes.whole, (store.index, store.value))
            return [replace(store, point=self._point(buffer), buffer=buffer, index=index, value=value)]
        window = self._planes.survey.window(store.index)
        if window and _never_repeats(window.where):
            return list(self._window(window, store, buffer, bits))
        return self._one_by_one(store, buffer, bits)

    def _window(self, window: Window, store: Write | Scatter, buffer: Buffer, bits: int) -> Iterator[Statement]:
        planes, value, per_word = self._planes, store.value, 32 // bits
        period = max(per_word, planes.survey.planes.get(value, 1))
        if period == 1:
            words = planes.whole(value)
            yield Write(self._point(buffer), buffer, window.where, words, store.line)
            return
        is_aligned = window.is_aligned(per_word)
        # For each run of words, known by the positions of its first plane: the elements that go to each plane.
        columns: dict[Strided, dict[int, Strided]] = {}
        for positions, elements in cut(window.where, period, planes.survey.blocks[value]):
            plane = positions.start % per_word if is_aligned else 0
            columns.setdefault(tidy(positions._replace(start=positions.start - plane)), {})[plane] = elements
        for first, lanes in columns.items():
            words = planes.run(planes.joined(value, lanes, bits))
            self._builder.line = store.line
            written = sum((1 << bits) - 1 << plane * bits for plane in lanes)
            if window.moving:
                index, shift = planes.run(planes.located(window._replace(where=first), bits))
                yield self._scatter(buffer, index, shift, words, written)
                continue
            where = in_words(first, per_word)
            assert where is not None
            if len(lanes) < per_word:
                words = self._over(self._builder.view(self._now(buffer), where), words, self._builder.const(written))
            yield Write(self._point(buffer), buffer, where, words, store.line)

    def _over(self, old: Node, new: Node, written: Node) -> Node:
        operate = self._planes.operate
        return operate("|", operate("&", old, operate("^", written, -1)), new)

    def _scatter(self, buffer: Buffer, index: Node, shift: Node, words: Node, written: int) -> Scatter:
        """No two indices are equal."""
        operate = self._planes.operate
        if written.bit_count() < 32:
            old = self._builder.gather(self._now(buffer), index)
            words = self._over(old, operate("<<", words, shift), operate("<<", written, shift))
        return Scatter(self._point(buffer), buffer, index, words, self._builder.line)

    def _one_by_one(self, scatter: Scatter, buffer: Buffer, bits: int) -> list[Statement]:
        """Any two elements may share a word, so each waits for the one before."""
        builder, count = self._builder, scatter.index.length
        index, value = map(self._planes.whole, (scatter.index, scatter.value))
        builder.line = scatter.line

        def store(at: Node) -> Scatter:
            place, element = (builder.gather(each, at) if each.length > 1 else each for each in (index, value))
            return self._scatter(buffer, *self._planes.split(place, bits), element, (1 << bits) - 1)

        if count <= _MOST_UNROLLED:
            return [store(builder.const(at)) for at in range(count)]
        entry = self._point(buffer)
        body = store(builder.node("counter", data=(entry, count), length=1))
        return [Repeat(entry, self._point(buffer), count, (), (body,), (), scatter.line)]


def _never_repeats(where: Strided) -> bool:
    reach = 0
    for stride, size in sorted((abs(stride), size) for size, stride in zip(*where[1:], strict=True) if size > 1):
        if stride <= reach:
            return False
        reach += stride * (size - 1)
    return True
