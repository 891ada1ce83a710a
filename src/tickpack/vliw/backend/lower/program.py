"""Walk the plan, and write the code of each piece and loop."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tickpack.common.errors import TickpackError
from tickpack.vliw.backend.errors import NotRollableError
from tickpack.vliw.backend.lower.carry import add_loop, carry_over, start_carrying
from tickpack.vliw.backend.lower.demand import Request, demand
from tickpack.vliw.backend.lower.gathers import scatter
from tickpack.vliw.backend.lower.limits import Size, check_in_place_gathers
from tickpack.vliw.backend.lower.memory import Memory
from tickpack.vliw.backend.lower.needs import find_needs
from tickpack.vliw.backend.lower.plan import Piece, Planner, Repeated, whole
from tickpack.vliw.backend.lower.reduce import fold, identity, waits_for_flow
from tickpack.vliw.backend.lower.steps import Portion
from tickpack.vliw.backend.lower.values import Made, Values
from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.graph import Graph, Node, Repeat, Scatter, Write
from tickpack.vliw.ir.structure import Lanewise, Structure
from tickpack.vliw.ir.timeline import reach
from tickpack.vliw.ir.words import Access, Body, Code, Word
from tickpack.vliw.machine import Machine


class Style(NamedTuple):
    is_eager: bool  # whether to have few loops, and keep stored words in scratch for later reads
    chain: int  # the most vectors that are laid end to end, so that a slice across them needs no copy
    short_lanes: int = 0  # how many lanes of each vector a short value uses, if not all


def lower(graph: Graph, machine: Machine, style: Style, *, vectorise: bool, roll: bool) -> Code:
    structure = Structure(graph, machine.scratch)
    try:
        parts = _plan(Planner(structure, machine, roll=roll, short_loops=not style.is_eager))
    except NotRollableError as error:
        parts = _plan(Planner(structure, machine, roll=False), str(error))
    writer = Writer(machine, vectorise=vectorise, chain=style.chain)
    body: Body = [writer.run]
    _Lowering(structure, writer, style).parts(parts, body)
    writer.finish(body)
    return Code(graph.buffers, body)


def becomes_loops(graph: Graph, machine: Machine) -> bool:
    """Whether nothing stops the writes that are too long for scratch from being rolled."""
    planner = Planner(Structure(graph, machine.scratch), machine, roll=True, short_loops=True)
    try:
        _plan(planner)
    except (NotRollableError, TickpackError):
        return False
    return planner.longest_left_straight <= machine.scratch


def _plan(planner: Planner, left_straight: str = "") -> list[Piece | Repeated]:
    structure, machine, parts = planner.structure, planner.machine, planner.plan()
    check_in_place_gathers(planner.pieces, structure, machine.scratch)
    find_needs(planner.pieces, structure, machine, Size(left_straight or planner.left_straight))
    return parts


class _Lowering:
    def __init__(self, structure: Structure, writer: Writer, style: Style) -> None:
        self.structure, self.writer, self.style = structure, writer, style
        self.builder = structure.graph.builder
        self.kept: Made = {}
        self.totals: dict[Node, Word] = {}
        """Reductions that a tile loop has begun."""

    def parts(self, parts: Iterable[Piece | Repeated], body: Body) -> None:
        for part in parts:
            if isinstance(part, Repeated):
                self.repeated(part, body)
            elif part.tiling:
                self.tile_loop(part, body)
            else:
                self.piece(part, self.values(part.iterations), body)

    def values(self, iterations: int) -> Values:
        memory = Memory(self.writer, self.structure.graph.memory_size, iterations, forward=self.style.is_eager)
        return Values(self.structure, self.writer, memory, self.kept, self.style.short_lanes)

    def keep(self, request: Request, words: Words) -> None:
        self.kept.setdefault(request[:2], {}).update(zip(request.positions, words, strict=True))

    def piece(self, piece: Piece, values: Values, body: Body) -> None:
        """Each node as soon as it can be made, so that every read sees memory as it was at its point."""
        events: list[tuple[float, Request | Portion]] = [(portion.step.time, portion) for portion in piece.portions]
        events += [(self.structure.ready[need.node], need) for need in piece.needs]
        for _, event in sorted(events, key=lambda event: event[0]):
            if isinstance(event, Portion):
                self.portion(event, values)
            elif event.node.op == "anchor":
                self.lanewise(self.structure.lanewise[event.node.data], event, values, body)
            else:
                values.make(event)
        values.memory.flush_all()
        for request in piece.exports:
            self.keep(request, values.words(*request))

    def portion(self, portion: Portion, values: Values) -> None:
        action, elements, advance = portion.step.action, portion.elements, portion.advance
        self.writer.line = action.line
        if isinstance(action, Write) or (isinstance(action, Scatter) and action.index.op == "steps"):
            if elements:
                values.memory.write(action.buffer, *portion.targets(), values.words(action.value, advance, elements))
        elif isinstance(action, Scatter):
            values.memory.forget(action.buffer)
            index, access = portion.step.inputs[0], Access(*reach(action), dynamic=True)
            for group, chunk in enumerate(values.chunks(elements)):
                request = Request(index, advance, chunk)
                addresses = values.addresses(request, action.buffer.address, is_start=index is not action.index)
                scatter(self.writer, addresses, values.words(action.value, advance, chunk), access, group)
        else:
            words = values.words(action.args[0], advance, elements) if elements else []
            so_far = [self.totals.pop(action)] if action in self.totals else []
            spare_flow = waits_for_flow(action, self.structure, self.writer.machine)
            total = fold(self.writer, action.data, [*words, *so_far], spare_flow=spare_flow, ends_groups=True)
            self.keep(whole(action), [total])

    def tile_loop(self, piece: Piece, body: Body) -> None:
        assert piece.tiling is not None
        writer, halo = self.writer, piece.tiling.halo
        reductions = [portion.step.action for portion in piece.portions if isinstance(portion.step.action, Node)]
        totals = {node: start_carrying(writer, [writer.constant(identity(node.data))]) for node in reductions}
        edges = [start_carrying(writer, [self.kept[node, 0][at] for at in positions]) for node, _, positions in halo]

        def write_body(inner: Body) -> None:
            values = self.values(piece.iterations)
            self.totals = {node: words[0] for node, words in totals.items()}
            for request, words in zip(halo, edges, strict=True):
                values.set(request, words)
            self.piece(piece, values, inner)
            states = [(words, values.words(*whole(node))) for node, words in totals.items()]
            for (node, advance, positions), words in zip(halo, edges, strict=True):
                states.append((words, values.words(node, advance, [position + advance for position in positions])))
            carry_over(writer, states)

        add_loop(writer, body, piece.iterations, write_body)
        for request, words in zip(piece.tiling.last_halo(), edges, strict=True):
            self.keep(request, words)
        self.totals = {node: words[0] for node, words in totals.items()}

    def repeated(self, part: Repeated, body: Body) -> None:
        repeat, values = part.repeat, self.values(1)

        def write_body(inner: Body) -> list[Words]:
            self.parts(part.parts, inner)
            return [values.words(*whole(node)) for node in repeat.following]

        self.repeat(repeat, [whole(node) for node in repeat.initial], values, write_body, body)

    def lanewise(self, found: Lanewise, need: Request, values: Values, body: Body) -> None:
        def at(node: Node) -> Request:
            return need._replace(node=node) if node.length > 1 else whole(node)

        def is_made_inside(request: Request) -> Sequence[int]:
            is_inside = request.node in found.inside and request.node.op not in ("carried", "counter")
            return request.positions if is_inside else ()

        def write_body(_: Body) -> list[Words]:
            following = [at(node) for node in found.repeat.following]
            for inner in demand(following, self.structure, values.memory.iterations, is_made_inside):
                values.make(inner)
            return [values.words(*request) for request in following]

        values.memory.flush_all()  # a gather in the loop would otherwise do that there
        values.origin = self.writer.copy(self.writer.constant(0, "row", need.advance), 1, "address")
        self.repeat(found.repeat, [at(node) for node in found.repeat.initial], values, write_body, body)
        values.origin = None

    def repeat(
        self,
        repeat: Repeat,
        initial: list[Request],
        values: Values,
        write_body: Callable[[Body], list[Words]],
        body: Body,
    ) -> None:
        """A loop over the state at the positions of `initial`. `write_body` gives the next state."""
        writer = self.writer
        writer.line = repeat.line
        counter = start_carrying(writer, [writer.constant(0)])
        self.keep(whole(self.builder.node("counter", data=(repeat.entry, repeat.count), length=1)), counter)
        states = [start_carrying(writer, values.words(*request)) for request in initial]
        for number, (request, words) in enumerate(zip(initial, states, strict=True)):
            for op in ("carried", "result"):
                node = self.builder.node(op, data=(repeat.entry, number), length=request.node.length)
                self.keep(request._replace(node=node), words)

        def write_iteration(inner: Body) -> None:
            following = write_body(inner)
            writer.line = repeat.line
            next_count = writer.compute("+", [counter, [writer.constant(1)]], overhead="loop")
            carry_over(writer, [*zip(states, following, strict=True), (counter, next_count)])

        add_loop(writer, body, repeat.count, write_iteration)
