"""Walk a nest's runs and loops, and write the word code of each."""

from collections.abc import Sequence
from typing import NamedTuple

from tickpack.vliw.backend.lower.carry import add_loop, carry_over, start_carrying
from tickpack.vliw.backend.lower.demand import Request, locate, whole
from tickpack.vliw.backend.lower.gathers import offset_by, scatter
from tickpack.vliw.backend.lower.memory import Memory
from tickpack.vliw.backend.lower.motion import Repeated, Straight, divide, trips_of, with_skips
from tickpack.vliw.backend.lower.structure import Structure
from tickpack.vliw.backend.lower.values import Kept, Values
from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.depend import reach
from tickpack.vliw.ir.graph import Graph, Node, Repeat, Store, Write
from tickpack.vliw.ir.words import Access, Body, Code, Trips
from tickpack.vliw.machine import Machine


class Style(NamedTuple):
    forwards: bool  # whether to keep stored words in scratch for later reads
    chain: int  # the most vectors that are laid end to end, so that a slice across them needs no copy
    short_lanes: int = 0  # how many lanes of each vector a short value uses, if not all


def lower(nest: Graph, machine: Machine, style: Style, *, vectorise: bool) -> Code:
    structure = Structure(with_skips(nest), machine)
    writer = Writer(machine, vectorise=vectorise, chain=style.chain)
    body: Body = [writer.run]
    _Lowering(structure, writer, style).parts(divide(structure), body)
    writer.finish(body)
    return Code(nest.buffers, body, nest.workspace)


class _Lowering:
    def __init__(self, structure: Structure, writer: Writer, style: Style) -> None:
        self.structure, self.writer, self.style = structure, writer, style
        self.builder, self.kept = structure.graph.builder, Kept()

    def parts(self, parts: Sequence[Straight | Repeated], body: Body) -> list[Words]:
        """Returns the state that the last run hands on."""
        states: list[Words] = []
        for part in parts:
            if isinstance(part, Repeated):
                self.repeat(part, states, body)
            else:
                states = self.straight(part)
        return states

    def straight(self, run: Straight) -> list[Words]:
        """Each node as soon as it can be made, so that every read sees memory as it was at its point."""
        timeline = self.structure.timeline
        memory = Memory(self.writer, timeline, run.loops, self.structure.graph, forward=self.style.forwards)
        values = Values(self.structure, self.writer, memory, self.kept, self.style.short_lanes)
        events: list[tuple[int, Request | Store]] = [(timeline.time[store.point], store) for store in run.stores]
        events += [(timeline.ready[need.node], need) for need in run.needs]
        for _, event in sorted(events, key=lambda event: event[0]):
            if isinstance(event, Request):
                values.make(event)
            else:
                self.store(event, values)
        memory.finish()
        for request in run.exports:
            self.kept.add(request, values.words(*request))
        return [values.words(*whole(node)) for node in run.states]

    def store(self, store: Store, values: Values) -> None:
        self.writer.line = store.line
        if isinstance(store, Write):
            elements = range(store.where.length)
            array = values.array(store.buffer, store.offset)
            values.memory.write(array, locate(store.where, elements), values.words(store.value, elements))
            return
        values.memory.forget(store.buffer)
        for group, chunk in enumerate(values.chunks(range(store.index.length))):
            addresses = offset_by(self.writer, values.words(store.index, chunk), store.buffer.address)
            scatter(
                self.writer, addresses, values.words(store.value, chunk), Access(*reach(store), dynamic=True), group
            )

    def repeat(self, part: Repeated, handed: list[Words], body: Body) -> None:
        """`handed` is the initial state, and then the word that decides the trips if there is one."""
        writer, repeat = self.writer, part.repeat
        writer.line, trips = repeat.line, trips_of(repeat)
        counter = start_carrying(writer, [writer.constant(0)])
        self.kept.add(whole(self.builder.node("counter", data=(repeat.entry, repeat.count), length=1)), counter)
        states = [
            words if self.is_handed_on(node, repeat) else start_carrying(writer, words)
            for node, words in zip(repeat.initial, handed, strict=False)
        ]
        for number, words in enumerate(states):
            for op in ("carried", "result"):
                self.kept.add(whole(self.builder.node(op, data=(repeat.entry, number), length=len(words))), words)
        if trips is Trips.FIXED:
            tested = writer.own_constant(repeat.count - 1, "loop")
        elif trips is Trips.IF:
            (tested,) = handed[-1]
        else:
            (tested,) = start_carrying(writer, [writer.constant(1)] if trips is Trips.WHILE else handed[-1])

        def write_iteration(inner: Body) -> None:
            following = self.parts(part.parts, inner)
            writer.line = repeat.line
            next_count = writer.compute("+", [counter, [writer.constant(1)]], overhead="loop")
            carried = [*states, *[[tested]] * (trips is Trips.WHILE)]
            carry_over(writer, [*zip(carried, following, strict=True), (counter, next_count)])

        words = [word for state in states for word in state]
        add_loop(writer, body, (trips, repeat.typical_count), tested, words, write_iteration)

    def is_handed_on(self, node: Node, repeat: Repeat) -> bool:
        """Whether it is the state of the loop before, which nothing else wants, so that this loop can work on it."""
        timeline = self.structure.timeline
        is_beside = timeline.loops[timeline.ready[node]] == timeline.loops[timeline.time[repeat.point]]
        return node.op == "result" and self.structure.uses[node] == 1 and is_beside
