"""The whole-array graph: interned values, and the statements that put them in memory.

Every value is a flat array of words. The operands of an elementwise node have its length, or length 1 to broadcast.
A *point* names a place in the program; 0 is the start. Writes in a row that meet nowhere may share the point
that follows them all. `OPERATIONS` lists what a node can be.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from types import NoneType
from typing import Any, NamedTuple

from tickpack.vliw.ir.facts import MASK, Facts, infer
from tickpack.vliw.ir.wide import WIDE
from tickpack.vliw.machine import FLOAT_OPERATIONS

REDUCTIONS = ("+", "^", "&", "|", "min", "max")


class Role(Enum):
    IN = "In"
    INOUT = "InOut"
    OUT = "Out"
    CONSUMED = "Consumed"
    TABLE = "table"  # made by the compiler, on top of dead words of the other buffers
    TEMPORARY = "temporary"  # made by the compiler; it has an address of its own until it is placed


class Buffer(NamedTuple):
    name: str
    role: Role
    address: int
    length: int


class Line(NamedTuple):
    """Where a node comes from. `overhead` names the kind of work if the compiler added it."""

    file: str = ""
    number: int = 0
    overhead: str = ""


class Strided(NamedTuple):
    """Positions in row-major order, as NumPy's strides give them. A stride may be negative or 0."""

    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest and the highest position."""
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.start + sum(r for r in reaches if r < 0), self.start + sum(r for r in reaches if r > 0)

    def at(self, index: Any) -> Any:
        """The position of element `index`, which may be a NumPy array."""
        position = self.start
        for axis in range(len(self.shape) - 1, 0, -1):
            position = position + index % self.shape[axis] * self.strides[axis]
            index = index // self.shape[axis]
        return position + index * self.strides[0]


class Travel(NamedTuple):
    """How an `offset` varies: from `low` to `high`, by `stride` an iteration of the innermost loop that moves it.

    The stride is None if it depends on the data.
    """

    low: int
    high: int
    stride: int | None


class Kind(Enum):
    CONSTANT = "is known when compiling"
    IN_MEMORY = "names words that lie in memory"
    MOVES_WORDS = "has its operands' words, and computes nothing"
    ELEMENTWISE = "computes each word from those at the same position"
    GATHER = "loads from computed positions"
    OF_A_RECORD = "picks a word that a `record` loaded"
    REDUCTION = "combines words, by one of `REDUCTIONS`"
    OF_A_LOOP = "is given by a `Repeat`"
    PACKING = "stands for shifts and masks that are yet to be chosen"


class Operation(NamedTuple):
    kind: Kind
    operands: int | None
    """How many; None is one or more."""
    data: type
    """Of the node's `data`."""
    meaning: str


BINARY = frozenset(["+", "-", "*", "//", "%", "^", "&", "|", "<<", ">>", "<", "==", *FLOAT_OPERATIONS])
OPERATIONS = {
    "const": Operation(Kind.CONSTANT, 0, int, "that one word"),
    "literal": Operation(Kind.CONSTANT, 0, tuple, "those words"),
    "arange": Operation(Kind.CONSTANT, 0, NoneType, "0, 1, 2, ..."),
    "junk": Operation(Kind.CONSTANT, 0, NoneType, "any one word, to fill a hole"),
    "memory": Operation(Kind.IN_MEMORY, 0, tuple, "(buffer, point): the whole buffer as it is at that point"),
    "window": Operation(Kind.IN_MEMORY, 2, NoneType, "word k is table[k + offset]; use it only if that exists"),
    "view": Operation(Kind.MOVES_WORDS, 1, Strided, "the words that it picks"),
    "take": Operation(Kind.MOVES_WORDS, 1, tuple, "the words at those positions"),
    "concat": Operation(Kind.MOVES_WORDS, None, NoneType, "the operands end to end"),
    "either": Operation(Kind.MOVES_WORDS, None, tuple, "(choices, n): equal operands, of which each gives n in turn"),
    "bounded": Operation(Kind.MOVES_WORDS, 1, tuple, "(low, high): x, promised to lie in that range"),
    "inside": Operation(Kind.MOVES_WORDS, 1, tuple, "(entry,): x, tied to that conditional, so its users stay there"),
    "offset": Operation(Kind.MOVES_WORDS, 1, Travel, "one word, as a signed distance"),
    **dict.fromkeys(BINARY, Operation(Kind.ELEMENTWISE, 2, NoneType, "as the machine's alu")),
    "select": Operation(Kind.ELEMENTWISE, 3, NoneType, "of c, a, b: a where c is not 0, else b"),
    "madd": Operation(Kind.ELEMENTWISE, 3, NoneType, "a * b + c"),
    **dict.fromkeys(WIDE, Operation(Kind.ELEMENTWISE, 4, NoneType, "native only: half of a result of 64 bits")),
    "check": Operation(Kind.ELEMENTWISE, 2, NoneType, "native only: x, and an error unless it is below the limit"),
    "gather": Operation(Kind.GATHER, 2, NoneType, "table[index], which is promised to be in range"),
    "fetch": Operation(Kind.GATHER, 2, tuple, "(low, high): of memory, the word at an address in that range"),
    # A record reads only words from `low` to `high` and, if it names any `runs`, within those.
    "record": Operation(Kind.GATHER, 2, tuple, "(low, high, own, kept, runs): the word at address + own, by vload"),
    "field": Operation(Kind.OF_A_RECORD, 1, int, "the word at that offset from the record's address, below `kept`"),
    "child": Operation(Kind.OF_A_RECORD, 2, tuple, "of two such offsets, the second where c is not 0, else the first"),
    "reduce": Operation(Kind.REDUCTION, 1, str, "one word"),
    "totals": Operation(Kind.REDUCTION, 1, str, "x cut into as many rows as the value has words, each reduced"),
    "counter": Operation(Kind.OF_A_LOOP, 0, tuple, "(entry, count): the number of that loop's iteration"),
    "carried": Operation(Kind.OF_A_LOOP, 0, tuple, "(entry, k): its k-th state at the start of an iteration"),
    "result": Operation(Kind.OF_A_LOOP, 0, tuple, "(entry, k): its k-th state after the last"),
    "regroup": Operation(Kind.PACKING, 1, tuple, "(old bits, new bits): the same bytes, as elements of another width"),
}


def _of_kind(kind: Kind) -> frozenset[str]:
    return frozenset(name for name, operation in OPERATIONS.items() if operation.kind is kind)


CONSTANTS = _of_kind(Kind.CONSTANT)
IN_MEMORY = _of_kind(Kind.IN_MEMORY)
MOVES_WORDS = _of_kind(Kind.MOVES_WORDS)
ELEMENTWISE = _of_kind(Kind.ELEMENTWISE)
GATHERS = _of_kind(Kind.GATHER)
OF_A_RECORD = _of_kind(Kind.OF_A_RECORD)
OF_A_LOOP = _of_kind(Kind.OF_A_LOOP)


def run(start: int, length: int, step: int = 1) -> Strided:
    return Strided(start, (length,), (step,))


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Node:
    """A value of at least one word. Equal nodes are one object, and `id` rises from operand to user."""

    id: int
    op: str
    args: tuple[Node, ...]
    length: int
    data: Any
    facts: Facts
    line: Line

    def __repr__(self) -> str:
        return f"%{self.id}"


@dataclass(frozen=True, eq=False)
class Write:
    """`buffer[where + offset] = value`, which has `where.length` words or one. No position repeats."""

    point: int
    buffer: Buffer
    where: Strided
    value: Node
    line: Line
    offset: Node | None = None


@dataclass(frozen=True, eq=False)
class Scatter:
    """`buffer[index] = value`, which has the index's length or one. Of equal indices the last wins."""

    point: int
    buffer: Buffer
    index: Node
    value: Node
    line: Line


@dataclass(frozen=True, eq=False)
class Repeat:
    """Run `body` `count` times, or fewer if the data say so.

    The point `entry` starts each iteration, and `point` follows all. A conditional has a count of 1 and a `guard`.
    Any other has a count of at least 2.
    """

    entry: int
    point: int
    count: int
    initial: tuple[Node, ...]
    body: tuple[Statement, ...]
    following: tuple[Node, ...]  # the state for the next iteration, with the lengths of `initial`
    line: Line
    guard: Node | None = None
    """One word, from before the loop. If it is 0 the body does not run, and the results are `initial`."""
    again: Node | None = None
    """From the end of an iteration. If it is all 0 the loop ends. Where one of several words is 0, it stays so, and
    the state no longer changes at that position."""

    @property
    def typical_count(self) -> int:
        """For weighing the body's cost."""
        return min(self.count, _TYPICAL_COUNT) if self.again else self.count

    @property
    def last_iteration(self) -> Node | None:
        """The number of the last, if that is computed before the loop."""
        if self.again and self.again.op == "<" and self.again.args[0].data == (self.entry, self.count):
            return self.again.args[1]
        return None


Store = Write | Scatter
Statement = Write | Scatter | Repeat

UNBOUNDED = 1 << 32
"""The count of a loop that only its data end."""
_TYPICAL_COUNT = 16
_UNPLACED = 1 << 30  # the first address of temporaries, far past any memory


class Builder:
    """Makes and interns the nodes of one kernel, across all passes. New nodes take `self.line`."""

    def __init__(self) -> None:
        self.line = Line()
        self.complaints: dict[Line, dict[str, None]] = {}
        """What to say if an assumption about a value from this line does not hold."""
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._points = 0
        self._temporaries, self._unplaced = 0, _UNPLACED

    def __len__(self) -> int:
        return len(self._nodes)

    def without_nodes(self) -> Builder:
        """A builder that goes on from these points and temporaries, but numbers its nodes afresh."""
        builder = copy.copy(self)
        builder._nodes = {}
        return builder

    def point(self) -> int:
        self._points += 1
        return self._points

    def temporary(self, length: int) -> Buffer:
        self._temporaries, self._unplaced = self._temporaries + 1, self._unplaced + length
        return Buffer(f"t{self._temporaries}", Role.TEMPORARY, self._unplaced - length, length)

    def node(self, op: str, *args: Node, data: Any = None, length: int | None = None) -> Node:
        """The node as asked for, unsimplified. Its length is the longest operand's unless given."""
        if length is None:
            length = max(arg.length for arg in args)
        key = (op, args, length, data)
        if key not in self._nodes:
            facts = infer(op, [arg.facts for arg in args], length if op == "arange" else data)
            self._nodes[key] = Node(len(self._nodes), op, args, length, data, facts, self.line)
        return self._nodes[key]

    def const(self, word: int) -> Node:
        return self.node("const", data=word & MASK, length=1)

    def memory(self, buffer: Buffer, point: int) -> Node:
        return self.node("memory", data=(buffer, point), length=buffer.length)

    def view(self, source: Node, where: Strided) -> Node:
        if where == run(0, source.length):
            return source
        return self.node("view", source, data=where, length=where.length)

    def stretch(self, value: Node, length: int) -> Node:
        """`value` itself if it has that length, else its one word repeated."""
        return value if value.length == length else self.view(value, run(0, length, 0))

    def gather(self, table: Node, index: Node) -> Node:
        return self.node("gather", table, index, length=index.length)

    def window(self, table: Node, offset: Node | None) -> Node:
        return self.node("window", table, offset, length=table.length) if offset else table

    def like(self, node: Node, args: Iterable[Node]) -> Node:
        """`node` with other operands of the same lengths."""
        return self.node(node.op, *args, data=node.data, length=node.length)


@dataclass(frozen=True, eq=False)
class Graph:
    builder: Builder
    buffers: tuple[Buffer, ...]  # the kernel's own, back to back from address 0
    statements: tuple[Statement, ...]
    assumptions: tuple[Node, ...] = ()  # every word of each is promised not to be 0
    longest_straight: float = math.inf
    """Longer values are computed in loops, a tile at a time."""
    workspace: int = 0
    """The words after the buffers that placed temporaries take."""

    @property
    def memory_size(self) -> int:
        return sum(buffer.length for buffer in self.buffers)

    def roots(self) -> list[Node]:
        return [node for statement in flatten(self.statements) for node in operands(statement)]

    def nodes(self) -> list[Node]:
        """Every node that a statement needs, operands first."""
        return reachable(self.roots())

    def rewrite(self, change: Callable[[Node, tuple[Node, ...]], Node], order: Iterable[Node] = ()) -> Graph:
        """Replace each node, operands first, by `change(node, its replaced operands)`, stretched to its length."""
        new: dict[Node, Node] = {}
        for node in order or reachable([*self.roots(), *self.assumptions]):
            self.builder.line = node.line
            new[node] = self.builder.stretch(change(node, tuple(new[arg] for arg in node.args)), node.length)
        return replace(
            self,
            statements=tuple(substitute(statement, new.__getitem__) for statement in self.statements),
            assumptions=tuple(new[node] for node in self.assumptions),
        )


def flatten(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, Repeat):
            yield from flatten(statement.body)


def has_branches(graph: Graph) -> bool:
    """Whether the data choose which statements run."""
    return any(isinstance(each, Repeat) and (each.guard or each.again) for each in flatten(graph.statements))


def stores(statements: Iterable[Statement]) -> list[Store]:
    return [statement for statement in flatten(statements) if not isinstance(statement, Repeat)]


def operands(statement: Statement) -> tuple[Node, ...]:
    """The nodes that a statement names itself, without those of a body."""
    if isinstance(statement, Write):
        return (statement.value, statement.offset) if statement.offset else (statement.value,)
    if isinstance(statement, Scatter):
        return (statement.index, statement.value)
    return *statement.initial, *statement.following, *filter(None, (statement.guard, statement.again))


def substitute(statement: Statement, new: Callable[[Node], Node]) -> Statement:
    if isinstance(statement, Write):
        return replace(statement, value=new(statement.value), offset=statement.offset and new(statement.offset))
    if isinstance(statement, Scatter):
        return replace(statement, index=new(statement.index), value=new(statement.value))
    return replace(
        statement,
        initial=tuple(map(new, statement.initial)),
        body=tuple(substitute(inner, new) for inner in statement.body),
        following=tuple(map(new, statement.following)),
        guard=statement.guard and new(statement.guard),
        again=statement.again and new(statement.again),
    )


def reachable(roots: Iterable[Node]) -> list[Node]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        for arg in pending.pop().args:
            if arg not in seen:
                seen.add(arg)
                pending.append(arg)
    return sorted(seen, key=lambda node: node.id)
