"""Run a graph on memory images with NumPy: what it means, apart from how it is compiled."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tickpack.vliw.ir import arrays
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import (
    OF_A_RECORD,
    Buffer,
    Builder,
    Graph,
    Node,
    Repeat,
    Role,
    Scatter,
    Statement,
    Store,
    Write,
    flatten,
    has_branches,
    operands,
    run,
)
from tickpack.vliw.ir.wide import WIDE, apply_wide

_JUNK = 0xDEADBEEF


Watcher = Callable[[Repeat, list[Rows]], None]
"""Is told of each iteration as it starts, with its state."""


class BrokenGraph(Exception):
    """The graph broke one of its promises on these inputs, or uses a value where it does not exist."""


def evaluate(graph: Graph, memories: ArrayLike, watch: Watcher = lambda loop, state: None) -> Rows:
    """The memory that `graph` leaves, for one image or for each row of a table of images."""
    images = np.array(memories, dtype=np.uint32, order="C")
    cases = images.reshape(-1, graph.memory_size)
    for memory in cases[:, np.newaxis] if has_branches(graph) else [cases]:
        execution = _Run(graph, memory, watch)
        execution.reach(0)
        execution.execute(graph.statements)
    return images


def evaluate_constant(node: Node) -> Rows:
    """The words of a node that reads no memory and no loop's state."""
    buffer = Buffer("", Role.OUT, 0, node.length)
    graph = Graph(Builder(), (buffer,), (Write(1, buffer, run(0, node.length), node, node.line),))
    return evaluate(graph, np.zeros(node.length))


class _Run:
    """Values are computed on demand. Outside loops they are dropped after their last use; inside, at each entry."""

    def __init__(self, graph: Graph, memory: Rows, watch: Watcher) -> None:
        self.memory, self.watch = memory, watch
        self.temporaries: dict[Buffer, Rows] = {}
        self.values: dict[Node, Rows] = {}
        self.states: dict[tuple[str | int, ...], Rows] = {}
        self.snapshots: dict[int, list[Node]] = defaultdict(list)
        self.varying: dict[int, list[Node]] = defaultdict(list)  # by the entry of the Repeat that changes them
        self.uses = Counter(graph.roots())
        self.depth = 0
        loops_at = _enclosing_loops(graph.statements)
        loops: dict[Node, frozenset[int]] = {}
        for node in graph.nodes():
            self.uses.update(_inputs(node))
            if node.op == "memory":
                self.snapshots[node.data[1]].append(node)
                loops[node] = loops_at.get(node.data[1], frozenset())
            elif node.op in ("counter", "carried", "inside"):
                loops[node] = loops_at[node.data[0]].union(*(loops[arg] for arg in node.args))
            elif node.op == "result":
                loops[node] = loops_at[node.data[0]] - {node.data[0]}
            else:
                loops[node] = frozenset().union(*(loops[arg] for arg in node.args))
            for entry in loops[node]:
                self.varying[entry].append(node)

    def words(self, buffer: Buffer) -> Rows:
        if buffer.role is not Role.TEMPORARY and buffer.address < self.memory.shape[1]:
            return self.memory[:, buffer.address : buffer.address + buffer.length]
        if buffer not in self.temporaries:
            self.temporaries[buffer] = np.full((len(self.memory), buffer.length), _JUNK, np.uint32)
        return self.temporaries[buffer]

    def reach(self, point: int) -> None:
        for node in self.snapshots[point]:
            self.values[node] = self.words(node.data[0]).copy()

    def execute(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Repeat):
                self.repeat(statement)
            elif isinstance(statement, Scatter):
                self.scatter(statement, self.value(statement.index))
            elif statement.offset:
                positions = statement.where.at(np.arange(statement.where.length))
                self.scatter(statement, _shifted(positions, self.value(statement.offset)))
            else:
                arrays.write(self.words(statement.buffer), statement.where, self.value(statement.value))
            self.release(operands(statement))
            self.reach(statement.point)

    def scatter(self, store: Store, index: Rows) -> None:
        words = self.words(store.buffer).copy()
        arrays.scatter(words, _within(index, 0, store.buffer.length - 1, store.value), self.value(store.value))
        self.words(store.buffer)[...] = words

    def repeat(self, loop: Repeat) -> None:
        self.depth += 1
        state = [self.value(node) for node in loop.initial]
        for iteration in range(0 if loop.guard and not self.value(loop.guard).any() else loop.count):
            self.watch(loop, state)
            for node in self.varying[loop.entry]:
                self.values.pop(node, None)
            self.states["counter", loop.entry, loop.count] = arrays.row(iteration)
            self.states |= {("carried", loop.entry, k): words for k, words in enumerate(state)}
            self.reach(loop.entry)
            self.execute(loop.body)
            state = [self.value(node) for node in loop.following]
            if loop.again and not self.value(loop.again).any():
                break
        self.states |= {("result", loop.entry, k): words for k, words in enumerate(state)}
        self.depth -= 1

    def value(self, root: Node) -> Rows:
        needed, pending = set(), [root]
        while pending:
            node = pending.pop()
            if node not in needed and node not in self.values:
                needed.add(node)
                pending += _inputs(node)
        for node in sorted(needed, key=lambda node: node.id):
            words = self.compute(node, [self.values[arg] for arg in _inputs(node)])
            if words.shape[1] != node.length:
                raise BrokenGraph(f"{node} ({node.op}) has {words.shape[1]} words, not {node.length}")
            self.values[node] = words
            self.release(_inputs(node))
        return self.values[root]

    def release(self, nodes: Iterable[Node]) -> None:
        for node in nodes if self.depth == 0 else ():
            self.uses[node] -= 1
            if self.uses[node] == 0 and node.args:
                self.values.pop(node, None)

    def compute(self, node: Node, args: list[Rows]) -> Rows:
        op, data = node.op, node.data
        if op in arrays.BINARY:
            if op in ("//", "%"):
                _within(args[1], 1, MASK, node)
            result: Rows = arrays.BINARY[op](*args)
            return result
        if op in WIDE:
            return apply_wide(op, *args)
        match op:
            case "const" | "literal":
                return arrays.row(data)
            case "junk":
                return arrays.row(_JUNK)
            case "arange":
                return arrays.row(np.arange(node.length))
            case "offset" | "inside":
                return args[0]
            case "window":
                return arrays.gather(args[0], _shifted(np.arange(node.length), args[1]) % np.uint32(node.length))
            case "view":
                return arrays.read(args[0], data)
            case "take":
                return arrays.gather(args[0], arrays.row(data))
            case "concat":
                return arrays.concatenate(args)
            case "bounded":
                return _within(args[0], data[0], data[1], node)
            case "check":
                _within((args[0] < args[1]).astype(np.uint32), 1, 1, node)
                return args[0] + np.zeros_like(args[1])
            case "either":
                if any((other != args[0]).any() for other in args[1:]):
                    raise BrokenGraph(f"the operands of {node} (either) differ")
                return args[0]
            case "select":
                return arrays.select(*args)
            case "madd":
                return args[0] * args[1] + args[2]
            case "gather":
                return arrays.gather(args[0], _within(args[1], 0, node.args[0].length - 1, node))
            case "fetch":
                return _load(node, args[0], args[1])
            case "record":
                return _load(node, args[0], args[1] + np.uint32(data[2]))
            case "field":
                return _load(node.args[0], args[0], args[1] + np.uint32(data))
            case "child":
                return _load(node.args[0], args[0], args[1] + np.array(data, np.uint32)[(args[2] != 0).astype(int)])
            case "reduce" | "totals":
                return arrays.reduce(data, args[0], node.length)
        if op != "memory" and (op, *data) in self.states:
            return self.states[(op, *data)]
        raise BrokenGraph(f"{node} ({op} {data}) is used where it has no value")


def _inputs(node: Node) -> tuple[Node, ...]:
    return (*node.args[0].args, *node.args[1:]) if node.op in OF_A_RECORD else node.args


def _shifted(positions: ArrayLike, offset: Rows) -> Rows:
    return arrays.row(positions) + offset


def _load(node: Node, memory: Rows, address: Rows) -> Rows:
    """The words at these machine addresses, in the `memory` node that is `node`'s first operand."""
    buffer = node.args[0].data[0]
    low, high = max(node.data[0], buffer.address), min(node.data[1], buffer.address + buffer.length - 1)
    inside = _within(address, low, high, node)
    if node.op == "record" and node.data[4]:
        edges = np.ravel(np.add(node.data[4], (0, 1)))
        if not (np.searchsorted(edges, address, side="right") % 2).all():
            raise BrokenGraph(f"{node} (record) reads a word outside its runs")
    return arrays.gather(memory, inside - np.uint32(buffer.address))


def _within(words: Rows, low: int, high: int, node: Node) -> Rows:
    if words.min() < low or words.max() > high:
        raise BrokenGraph(f"{node} ({node.op}) needs words from {low} to {high}, not {words.min()} to {words.max()}")
    return words


def _enclosing_loops(statements: Sequence[Statement]) -> dict[int, frozenset[int]]:
    """For each point inside a Repeat, the entries of all the Repeats around it."""
    around: dict[int, frozenset[int]] = defaultdict(frozenset)
    for loop in flatten(statements):
        if isinstance(loop, Repeat):
            around[loop.entry] = around[loop.point] | {loop.entry}
            around |= {statement.point: around[loop.entry] for statement in loop.body}
    return around
