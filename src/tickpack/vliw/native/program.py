"""Write a nest as an LLVM function. Each value is computed as soon as it is ready, so each load sees its snapshot."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, groupby

import numpy as np

from tickpack.vliw.ir.depend import IN_MEMORY, loads
from tickpack.vliw.ir.facts import identity
from tickpack.vliw.ir.graph import ELEMENTWISE, UNBOUNDED, Buffer, Graph, Node, Repeat, Role, Scatter, Statement, Write
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.native.arithmetic import Arithmetic
from tickpack.vliw.native.checks import ALARM
from tickpack.vliw.native.host import Host
from tickpack.vliw.native.memory import Memory, Place, Positions
from tickpack.vliw.native.shuffles import Shuffler, Words, constant_words, lanes_of
from tickpack.vliw.native.writer import Vector, Writer, splat

_MOST_ACCUMULATORS = 8  # vectors


class Program:
    def __init__(self, nest: Graph, places: Mapping[str, Place], host: Host, exact_nans: bool) -> None:
        """`places` has the kernel's buffers by name. Temporaries are found from the pointer `%workspace`."""
        self.nest, self.places, self.writer = nest, places, Writer()
        self.shuffler = Shuffler(self.writer, host.lanes)
        self.arithmetic = Arithmetic(self.shuffler, exact_nans)
        self.memory = Memory(self.arithmetic, host.features)
        self.timeline = Timeline(nest)
        self.uses = Counter([*nest.roots(), *(arg for node in self.timeline.ready for arg in node.args)])
        self.words: dict[Node, Words] = {}
        self.states: dict[tuple[str | int, ...], Words] = {}
        self.due: dict[int, list[Node]] = {}
        for node, time in self.timeline.ready.items():
            self.due.setdefault(time, []).append(node)
        self.reads: dict[Node, list[Node]] = {}
        """The slices of each `memory` and `window`."""
        for load in loads(nest.roots()):
            if load.op != "gather":
                self.reads.setdefault(load if load.op in IN_MEMORY else load.args[0], []).append(load)
        self.running_totals: set[Node] = set()

    def write(self) -> Writer:
        self.block(self.nest.statements, 0)
        return self.writer

    def block(self, statements: Sequence[Statement], start: int) -> None:
        self.reach(start)
        for point, together in groupby(statements, key=lambda statement: statement.point):
            writes: dict[tuple[Buffer, Node | None], list[Write]] = {}
            for statement in together:
                self.writer.line = statement.line
                if isinstance(statement, Repeat):
                    self.repeat(statement)
                elif isinstance(statement, Scatter):
                    self.scatter(statement)
                else:
                    writes.setdefault((statement.buffer, statement.offset), []).append(statement)
            for alike in writes.values():
                self.store(alike)
            self.reach(point)

    def reach(self, point: int) -> None:
        for node in self.due.get(self.timeline.time[point], ()):
            self.writer.line = node.line
            if node in self.reads:
                self.load(node)
            elif node not in self.words and node.op not in IN_MEMORY and node not in self.running_totals:
                self.words[node] = self.compute(node)

    def stretched(self, node: Node, length: int) -> Words:
        return self.words[node] * (length // node.length)

    def vectors(self, node: Node, length: int | None = None) -> list[Vector]:
        return self.shuffler.vectors(self.stretched(node, length or node.length))

    def compute(self, node: Node) -> Words:
        op, data, args = node.op, node.data, node.args
        if op == "check":
            self.check_below(args[0], args[1].facts.low, self.vectors(args[1], node.length), node.length)
            return self.stretched(args[0], node.length)
        if op in ELEMENTWISE:
            columns = zip(*(self.vectors(arg, node.length) for arg in args), strict=True)
            return lanes_of([self.arithmetic.apply(op, operands, args[-1].facts) for operands in columns])
        match op:
            case "const" | "junk":
                return constant_words([data or 0] * node.length)
            case "literal" | "arange":
                return constant_words(data or range(node.length))
            case "bounded" | "offset" | "inside":
                return self.stretched(args[0], node.length)
            case "view" | "take":
                source = self.words[args[0]]
                return [source[position] for position in _positions(node).tolist()]
            case "concat":
                return [lane for arg in args for lane in self.words[arg]]
            case "reduce" | "totals":
                return self.arithmetic.totals(data, self.words[args[0]], node.length)
            case "gather":
                place = self.indexed(args[0].data[0], args[1])
                return lanes_of(self.memory.gather(place, args[0].length, self.vectors(args[1]), args[1].facts))
        return self.states[(op, *data)]

    def check_below(self, node: Node, least_limit: int, limits: list[Vector], length: int) -> None:
        if node.facts.high >= least_limit:
            for words, limit in zip(self.vectors(node, length), limits, strict=True):
                complaint = f"an index is out of range: it must be below {least_limit}"
                self.writer.stop_if(self.arithmetic.compare("uge", words, limit), words.lanes, complaint)

    def place(self, buffer: Buffer) -> Place:
        if buffer.role is Role.TEMPORARY:
            return self.memory.moved(Place("%workspace", "i32"), buffer.address - self.nest.memory_size)
        return self.places[buffer.name]

    def indexed(self, buffer: Buffer, index: Node) -> Place:
        """Every access is checked here unless it is proved, so safety does not rest on where passes put checks."""
        limits = self.shuffler.vectors(constant_words([buffer.length]) * index.length)
        self.check_below(index, buffer.length, limits, index.length)
        return self.place(buffer)

    def sliced(self, buffer: Buffer, offset: Node | None, positions: Positions) -> Place:
        if not offset:
            return self.place(buffer)
        (distance,), least, most = self.vectors(offset), -int(positions.min()), buffer.length - 1 - int(positions.max())
        if offset.data.low < least or offset.data.high > most:
            above_least = self.arithmetic.combine("-", distance, splat(least, 1))
            is_outside = self.arithmetic.compare("uge", above_least, splat(max(most - least + 1, 0), 1))
            self.writer.stop_if(is_outside, 1, f"an index is out of range: it must be below {buffer.length}")
        return self.memory.moved(self.place(buffer), distance)

    def load(self, source: Node) -> None:
        """All the slices at once, since they may share vectors and a check."""
        memory, offset = source.args or (source, None)
        reads = list(map(_positions, self.reads[source]))
        self.writer.line = self.reads[source][0].line
        place = self.sliced(memory.data[0], offset, np.concatenate(reads))
        self.words.update(zip(self.reads[source], self.memory.load(place, reads), strict=True))

    def store(self, writes: list[Write]) -> None:
        first = writes[0]
        words = [lane for write in writes for lane in self.stretched(write.value, write.where.length)]
        self.writer.line = first.line
        if first.buffer.name == ALARM:
            complaint = "an assumption does not hold, or an index is out of range"
            self.writer.stop_if(self.is_set(first.value), 1, complaint)
        else:
            positions = np.concatenate([write.where.at(np.arange(write.where.length)) for write in writes])
            self.memory.store(self.sliced(first.buffer, first.offset, positions), positions, words)

    def scatter(self, scatter: Scatter) -> None:
        place, index = self.indexed(scatter.buffer, scatter.index), scatter.index
        self.memory.scatter(place, self.words[index], self.stretched(scatter.value, index.length))

    def is_set(self, word: Node) -> str:
        return self.arithmetic.compare("ne", self.vectors(word)[0], splat(0, 1))

    def repeat(self, loop: Repeat) -> None:
        """A state that only sums what each iteration gives is kept in whole vectors, and reduced after the loop."""
        writer, shuffler, arithmetic = self.writer, self.shuffler, self.arithmetic
        totals = {k: node for k, node in enumerate(loop.following) if self.is_running_total(node, (loop.entry, k))}
        self.running_totals.update(totals.values())
        starts = [self.words[node] for node in loop.initial]
        for k, total in totals.items():
            starts[k] = starts[k] + constant_words([identity(total.data)]) * (total.args[0].args[0].length - 1)
        initial = [*map(shuffler.vectors, starts), [splat(0, 1)]]
        carried = [[Vector(writer.name(), vector.lanes) for vector in state] for state in initial]
        (counter,), head, after = carried[-1], writer.label(), writer.label()
        writer.do(f"br i1 {self.is_set(loop.guard) if loop.guard else 1}, label %{head}, label %{after}")
        before = writer.block
        writer.start(head)
        self.states["counter", loop.entry, loop.count] = lanes_of([counter])
        self.states |= {("carried", loop.entry, k): lanes_of(state) for k, state in enumerate(carried)}
        with shuffler.scope():
            self.block(loop.body, loop.entry)
            ends = [
                arithmetic.combined(node.data, lanes_of(carried[k]), self.words[node.args[0].args[0]])
                if k in totals
                else self.words[node]
                for k, node in enumerate(loop.following)
            ]
            following = [*map(shuffler.vectors, ends), [arithmetic.combine("+", counter, splat(1, 1))]]
            writer.do(f"br i1 {self.goes_on(loop, counter)}, label %{head}, label %{after}")
        results, last = [[Vector(writer.name(), each.lanes) for each in state] for state in initial], writer.block
        writer.start(after)
        for block, states in ((head, carried), (after, results)):
            for own, first, later in zip(*map(chain.from_iterable, (states, initial, following)), strict=True):
                writer.phi(block, own, {before: first, last: later})
        for k, state in enumerate(map(lanes_of, results)):
            self.states["result", loop.entry, k] = arithmetic.totals(totals[k].data, state, 1) if k in totals else state

    def goes_on(self, loop: Repeat, counter: Vector) -> str:
        more = "1" if loop.count == UNBOUNDED else self.arithmetic.compare("ult", counter, splat(loop.count - 1, 1))
        return self.writer.value(f"and i1 {more}, {self.is_set(loop.again)}") if loop.again else more

    def is_running_total(self, node: Node, state: tuple[int, int]) -> bool:
        """Whether it is `reduce(concat(words, this state))`, and nothing else in the loop looks at the total."""
        if node.op != "reduce" or node.args[0].op != "concat" or len(node.args[0].args) != 2:
            return False
        words, total = node.args[0].args
        is_private = all(self.uses[each] == 1 for each in (node, node.args[0], total))
        is_short = words.length <= _MOST_ACCUMULATORS * self.shuffler.width
        return total.op == "carried" and total.data == state and is_private and is_short


def _positions(load: Node) -> Positions:
    if load.op == "take":
        return np.array(load.data)
    positions: Positions = np.arange(load.length)
    return load.data.at(positions) if load.op == "view" else positions
