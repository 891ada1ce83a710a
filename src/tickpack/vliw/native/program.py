"""Write a nest as an LLVM function."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, groupby

import numpy as np

from tickpack.vliw.ir.depend import loads
from tickpack.vliw.ir.facts import identity
from tickpack.vliw.ir.graph import (
    ELEMENTWISE,
    IN_MEMORY,
    UNBOUNDED,
    Buffer,
    Graph,
    Node,
    Repeat,
    Role,
    Scatter,
    Statement,
    Write,
)
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.ir.wide import WIDE
from tickpack.vliw.native.arithmetic import Arithmetic
from tickpack.vliw.native.checks import ALARM
from tickpack.vliw.native.host import Host
from tickpack.vliw.native.memory import Memory, Place, Positions
from tickpack.vliw.native.regrouping import AS_BITS
from tickpack.vliw.native.rows import neighbours
from tickpack.vliw.native.schedule import schedule
from tickpack.vliw.native.shuffles import Shuffler, Words, constant_words, lanes_of
from tickpack.vliw.native.writer import Vector, Writer, constant

_MOST_ACCUMULATORS = 8  # vectors
_OUT_OF_RANGE = "an index is out of range"
_TRUE = constant([1], "i1")


class Program:
    def __init__(self, nest: Graph, places: Mapping[str, Place], host: Host, width: int, exact_nans: bool) -> None:
        """`places` has the kernel's buffers by name. Temporaries are found from the pointer `%workspace`."""
        self.nest, self.places, self.writer = nest, places, Writer()
        self.shuffler = Shuffler(self.writer, width)
        self.arithmetic = Arithmetic(self.shuffler, exact_nans)
        self.memory = Memory(self.shuffler, host)
        self.timeline = Timeline(nest)
        self.uses = Counter([*nest.roots(), *(arg for node in self.timeline.ready for arg in node.args)])
        self.words: dict[Node, Words] = {}
        self.states: dict[tuple[str | int, ...], Words] = {}
        self.wide: dict[tuple[str, tuple[Node, ...]], Words] = {}
        self.due = schedule(nest, self.timeline)
        self.slices: dict[Node, dict[Node, Positions]] = {}
        """What is loaded from each `memory` and `window`."""
        for load in loads(nest.roots()):
            if load.op != "gather":
                self.slices.setdefault(load if load.op in IN_MEMORY else load.args[0], {})[load] = _positions(load)
        self.starts: dict[Node, Place] = {}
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
        due = dict.fromkeys(self.due.get(self.timeline.time[point], ()))
        for node in due:
            self.writer.line = node.line
            source = node.args[0] if node.op in ("view", "take") else node
            if node in self.words or node in self.running_totals:
                continue
            if source in self.slices:
                self.load(source, [load for load in self.slices[source] if load in due])
            else:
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
        if op in WIDE:
            whole, half = WIDE[op]
            if (whole, args) not in self.wide:
                halves = [self.stretched(arg, node.length) for arg in args]
                self.wide[whole, args] = self.arithmetic.wide(whole, halves[:2], halves[2:])
            return self.wide[whole, args][half::2]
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
                table, index = args
                place, (low, high) = (
                    self.indexed(table.data[0], index),
                    (min(end, table.length - 1) for end in index.facts[:2]),
                )
                return self.memory.gather(place, range(low, high + 1), self.words[index], self.runs(index))
        return self.states[(op, *data)]

    def check_below(self, node: Node, least_limit: int, limits: list[Vector], length: int) -> None:
        if node.facts.high >= least_limit:
            for words, limit in zip(self.vectors(node, length), limits, strict=True):
                complaint = f"{_OUT_OF_RANGE}: it must be below {least_limit}"
                self.writer.stop_if(self.writer.binary("icmp uge", words, limit), complaint)

    def place(self, buffer: Buffer) -> Place:
        if buffer.role is Role.TEMPORARY:
            return self.memory.moved(
                Place(Vector("%workspace", element="ptr"), "i32"), buffer.address - self.nest.memory_size
            )
        name, _, bits = buffer.name.partition(AS_BITS)
        return self.places[name]._replace(element=f"i{bits}") if bits else self.places[name]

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
            is_outside = self.writer.binary(
                "icmp uge", self.writer.binary("sub", distance, least), max(most - least + 1, 0)
            )
            self.writer.stop_if(is_outside, f"{_OUT_OF_RANGE}: it must be below {buffer.length}")
        return self.memory.moved(self.place(buffer), distance)

    def load(self, source: Node, due: list[Node]) -> None:
        """The slices of one source share one check, and those that are due together may share vectors."""
        (memory, offset), slices = source.args or (source, None), self.slices[source]
        if source not in self.starts:
            self.starts[source] = self.sliced(memory.data[0], offset, np.concatenate([*slices.values()]))
        self.words.update(zip(due, self.memory.load(self.starts[source], [slices[load] for load in due]), strict=True))

    def store(self, writes: list[Write]) -> None:
        first = writes[0]
        words = [lane for write in writes for lane in self.stretched(write.value, write.where.length)]
        self.writer.line = first.line
        if first.buffer.name == ALARM:
            complaints = self.nest.builder.complaints.get(first.line, [_OUT_OF_RANGE])
            self.writer.stop_if(self.is_set(first.value), ", or ".join(complaints))
        else:
            positions = np.concatenate([write.where.at(np.arange(write.where.length)) for write in writes])
            self.memory.store(self.sliced(first.buffer, first.offset, positions), positions, words)

    def scatter(self, scatter: Scatter) -> None:
        place, index = self.indexed(scatter.buffer, scatter.index), scatter.index
        self.memory.scatter(place, self.words[index], self.stretched(scatter.value, index.length), self.runs(index))

    def runs(self, index: Node) -> list[bool]:
        return neighbours(index, self.memory.register)

    def is_set(self, word: Node) -> Vector:
        return self.writer.binary("icmp ne", self.vectors(word)[0], 0)

    def repeat(self, loop: Repeat) -> None:
        """A state that only sums what each iteration gives is kept in whole vectors, and reduced after the loop."""
        writer, shuffler, arithmetic = self.writer, self.shuffler, self.arithmetic
        totals = {k: node for k, node in enumerate(loop.following) if self.is_running_total(node, (loop.entry, k))}
        self.running_totals.update(totals.values())
        starts = [self.words[node] for node in loop.initial]
        for k, total in totals.items():
            starts[k] = starts[k] + constant_words([identity(total.data)]) * (total.args[0].args[0].length - 1)
        initial = [*map(shuffler.vectors, starts), [constant([0])]]
        carried = [[*map(writer.fresh, state)] for state in initial]
        (counter,), head, after = carried[-1], writer.label(), writer.label()
        writer.do(f"br {self.is_set(loop.guard) if loop.guard else _TRUE}, label %{head}, label %{after}")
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
            following = [*map(shuffler.vectors, ends), [writer.binary("add", counter, 1)]]
            writer.do(f"br {self.goes_on(loop, counter)}, label %{head}, label %{after}")
        results, last = [[*map(writer.fresh, state)] for state in initial], writer.block
        writer.start(after)
        for block, states in ((head, carried), (after, results)):
            for own, first, later in zip(*map(chain.from_iterable, (states, initial, following)), strict=True):
                writer.phi(block, own, {before: first, last: later})
        for k, state in enumerate(map(lanes_of, results)):
            self.states["result", loop.entry, k] = arithmetic.totals(totals[k].data, state, 1) if k in totals else state

    def goes_on(self, loop: Repeat, counter: Vector) -> Vector:
        more = _TRUE if loop.count == UNBOUNDED else self.writer.binary("icmp ult", counter, loop.count - 1)
        return self.writer.binary("and", more, self.is_set(loop.again)) if loop.again else more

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
