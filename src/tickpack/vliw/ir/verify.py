"""Check that a graph is well formed, so that a pass that breaks one is named at once."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from tickpack.vliw.ir.depend import WriteLog, footprint
from tickpack.vliw.ir.graph import (
    ELEMENTWISE,
    OF_A_LOOP,
    OPERATIONS,
    REDUCTIONS,
    Buffer,
    Graph,
    Node,
    Repeat,
    Role,
    Scatter,
    Statement,
    Strided,
    Write,
    flatten,
    operands,
)

_COMPILERS_OWN = (Role.TABLE, Role.TEMPORARY)


class MalformedGraph(Exception):
    """A fault of the compiler, never of the kernel."""


def verify(graph: Graph) -> None:
    """Check each node's operands and length, each statement's shape, and that nothing is used where it has no value."""
    _Verifier(graph).statements(graph.statements)
    for point, group in groupby(flatten(graph.statements), key=lambda statement: statement.point):
        if len(writes := list(group)) > 1:
            _require(_are_apart(writes), f"the statements at point {point}", "write the same word")


def _are_apart(statements: list[Statement]) -> bool:
    """Statements that share a point may be done in any order."""
    log = WriteLog(longest_search=math.inf)  # a pass may give up and assume the worst; a verdict may not
    for each in statements:
        if not isinstance(each, Write) or log.last(footprint(each)):
            return False
        log.add(footprint(each), 1)
    return True


def _require(holds: object, subject: object, fault: str) -> None:
    if not holds:
        name = f"{subject} ({subject.op})" if isinstance(subject, Node) else subject
        raise MalformedGraph(f"{name}: {fault}")


def _inside(where: Strided, length: int) -> bool:
    return where.length > 0 and where.extent[0] >= 0 and where.extent[1] < length


def _conditions(node: Node) -> Iterator[tuple[bool, str]]:
    lengths = [arg.length for arg in node.args]
    yield node.op in OPERATIONS, "no such operation"
    _, count, data, _ = OPERATIONS[node.op]
    yield bool(lengths) if count is None else count == len(lengths), "wrong operands"
    yield isinstance(node.data, data), f"its data is no {data.__name__}"
    if node.op in ELEMENTWISE or node.op in ("bounded", "either", "field", "child"):
        yield max(lengths) == node.length and set(lengths) <= {1, node.length}, f"operands of lengths {lengths}"
    match node.op:
        case "const" | "counter" | "junk" | "offset":
            yield node.length == 1, "not a single word"
        case "literal":
            yield node.length == len(node.data), "wrong length"
        case "memory":
            yield node.length == node.data[0].length, "not the whole buffer"
        case "view":
            yield node.length == node.data.length and _inside(node.data, lengths[0]), "positions out of range"
        case "take":
            inside = min(node.data) >= 0 and max(node.data) < lengths[0]
            yield node.length == len(node.data) and inside, "positions out of range"
        case "window":
            yield node.length == lengths[0] and node.args[1].op == "offset", "not a table and an offset"
        case "concat":
            yield node.length == sum(lengths), "wrong length"
        case "reduce":
            yield node.length == 1 and node.data in REDUCTIONS, "not a reduction"
        case "totals":
            yield node.length > 1 and lengths[0] % node.length == 0 and node.data in REDUCTIONS, "not of whole rows"
        case "gather" | "fetch" | "record":
            yield node.length == lengths[1], "not the length of its index"
            yield node.op == "gather" or node.args[0].op == "memory", "not a load from memory"
        case "field" | "child":
            yield node.args[0].op == "record", "not of a record"
            yield np.max(node.data) < node.args[0].data[3], "its word is not kept"


class _Verifier:
    """Walks the statements, knowing the points passed and the loops open. A value lasts while its loops are open."""

    def __init__(self, graph: Graph) -> None:
        self.buffers = set(graph.buffers)
        self.open: tuple[int, ...] = ()
        self.loops_at: dict[int, tuple[int, ...]] = {0: ()}
        self.repeats: dict[int, Repeat] = {}
        self.needs: dict[Node, tuple[int, ...]] = {}

    def statements(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            name = f"the statement at point {statement.point}"
            if isinstance(statement, Repeat):
                self._repeat(statement, name)
            else:
                self._values(operands(statement))
                self._buffer(statement.buffer, name)
                _require(statement.buffer.role is not Role.IN, name, "writes an In buffer")
                where = statement.index if isinstance(statement, Scatter) else statement.where
                _require(statement.value.length in (1, where.length), name, "its value has the wrong length")
                _require(isinstance(where, Node) or _inside(where, statement.buffer.length), name, "out of range")
            self.loops_at[statement.point] = self.open

    def _repeat(self, loop: Repeat, name: str) -> None:
        _require((loop.count == 1) == bool(loop.guard), name, "is neither a loop nor a conditional")
        same = [node.length for node in loop.initial] == [node.length for node in loop.following]
        _require(same, name, "its state changes length")
        self._values([*loop.initial, *filter(None, [loop.guard])])
        self.repeats[loop.entry] = loop
        self.loops_at[loop.entry] = self.open = (*self.open, loop.entry)
        self.statements(loop.body)
        self._values([*loop.following, *filter(None, [loop.again])])
        self.open = self.open[:-1]

    def _buffer(self, buffer: Buffer, subject: object) -> None:
        _require(buffer in self.buffers or buffer.role in _COMPILERS_OWN, subject, f"unknown buffer {buffer.name}")

    def _values(self, roots: Iterable[Node]) -> None:
        pending = list(roots)
        while pending:
            node = pending[-1]
            if node not in self.needs:
                if missing := [arg for arg in node.args if arg not in self.needs]:
                    pending += missing
                    continue
                for holds, fault in _conditions(node):
                    _require(holds, node, fault)
                for arg in node.args:
                    self._check_scope(arg)
                self.needs[node] = max([self._own_loops(node), *(self.needs[arg] for arg in node.args)], key=len)
            self._check_scope(pending.pop())

    def _check_scope(self, node: Node) -> None:
        _require(self.open[: len(self.needs[node])] == self.needs[node], node, "used outside its loop")

    def _own_loops(self, node: Node) -> tuple[int, ...]:
        if node.op == "memory":
            self._buffer(node.data[0], node)
            point = node.data[1]
        elif node.op == "inside":
            point = node.data[0]
        elif node.op in OF_A_LOOP:
            _require(node.data[0] in self.repeats, node, "its loop has not started")
            loop = self.repeats[node.data[0]]
            fits = (
                node.data[1] == loop.count if node.op == "counter" else node.length == loop.initial[node.data[1]].length
            )
            _require(fits, node, "does not match its loop")
            point = loop.point if node.op == "result" else loop.entry
        else:
            return ()
        _require(point in self.loops_at, node, f"used before point {point}")
        return self.loops_at[point]
