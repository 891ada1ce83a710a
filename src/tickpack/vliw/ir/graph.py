"""The whole-array graph: interned values, and the statements that put them in memory.

Every value is a flat array of words. The operands of an elementwise node have its length, or length 1 to broadcast.
A *point* names a place in the program; 0 is the start. Writes in a row that meet nowhere may share the point
that follows them all.

| op | operands | data | value |
|---|---|---|---|
| `const` | | the word | length 1 |
| `literal` | | a tuple of words | those words |
| `arange` | | | 0, 1, 2, ... |
| `memory` | | `(buffer, point)` | the whole buffer as it is at that point |
| `view` | x | `Strided` | the words of x that it picks |
| `take` | x | a tuple of positions | the words of x at those positions |
| `concat` | any | | the operands end to end |
| `bounded` | x | `(low, high)` | x, promised to lie in that range |
| `inside` | x | `(entry,)` | x, in that conditional: what is computed from it cannot be moved before the guard |
| `either` | any | `(choices, n)` | equal operands; each n words come from the next choice, in a cycle |
| `BINARY` | a, b | | as the machine's `alu` |
| `select` | c, a, b | | a where c is not 0, else b |
| `madd` | a, b, c | | a * b + c |
| `WIDE` | four words | | half the result of an operation on 64 bits |
| `check` | x, limit | | x; the program stops with an error unless it is below the limit |
| `gather` | table, index | | `table[index]`; the index is promised to be in range |
| `fetch` | memory, address | `(low, high)` | the word at `address`, which is from `low` to `high` |
| `record` | memory, address | `(low, high, own, kept, runs)` | the word at `address + own`, from a vector load |
| `field` | record | an offset below `kept` | the word at that offset from the record's `address` |
| `child` | record, c | two such offsets | the word at the second where c is not 0, else at the first |
| `junk` | | | length 1: any word, to fill a hole in a table |
| `reduce` | x | one of `REDUCTIONS` | length 1 |
| `totals` | x | one of `REDUCTIONS` | x cut into as many rows as the value has words, each reduced |
| `counter` | | `(entry, count)` | length 1: the iteration number of the `Repeat` with that entry |
| `offset` | x | `Travel` | length 1: x, as a signed distance in words |
| `window` | table, offset | | word k is `table[k + offset]`; only words that lie in the table may be used |
| `carried`, `result` | | `(entry, k)` | its k-th state at the start of an iteration, and after the last |

A `record` reads only words from `low` to `high` and, if it names any `runs`, within those.
Only passes make `either`, `fetch`, `record`, `field`, `child`, `junk`, `offset` and `window`, and only native
code has `WIDE` and `check`.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple

from tickpack.vliw.ir.facts import MASK, Facts, infer
from tickpack.vliw.ir.wide import WIDE
from tickpack.vliw.machine import FLOAT_OPERATIONS

BINARY = frozenset(["+", "-", "*", "//", "%", "^", "&", "|", "<<", ">>", "<", "==", *FLOAT_OPERATIONS])
ELEMENTWISE = BINARY | {"select", "madd", "check", *WIDE}
GATHERS = ("gather", "fetch", "record")
OF_A_RECORD = ("field", "child")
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
