"""The back end that records a kernel as a graph, just as it is written."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir import arrays
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.facts import MASK, signed
from tickpack.vliw.ir.graph import (
    Buffer,
    Builder,
    Graph,
    Line,
    Node,
    Role,
    Scatter,
    Statement,
    Strided,
    Write,
)
from tickpack.vliw.lang.backend import Backend, Result, unwritten_read, unwritten_word
from tickpack.vliw.lang.errors import KernelError, user_line
from tickpack.vliw.lang.known import KnownWords
from tickpack.vliw.lang.layout import merged
from tickpack.vliw.lang.limits import MAX_TRACED_OPERATIONS

_MOST_WORK_IN_A_NODE = 32  # longer values get loops of their own
_SCALAR_WORK = 0.25  # copies of a scalar operation may be joined into vectors
_CONSTANTS = ("const", "literal", "arange")


class StraightTracer(Backend[Node]):
    """All but the loops, which `traced_loops.py` adds."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self._builder, self._buffers = Builder(), tuple(buffers)
        self._statements: list[Statement] = []
        self._assumptions: list[Node] = []
        self._points = dict.fromkeys(buffers, 0)  # where each buffer may last have changed
        self._written: dict[Buffer, Any] = {
            b: np.zeros((1, b.length), dtype=bool) for b in buffers if b.role is Role.OUT
        }
        self._operations, self._work = 0, 0.0
        self._known = KnownWords()
        self._constants: set[Node] = set()
        self._conditional: tuple[int, set[Node]] | None = None
        """The entry of the innermost conditional, and the nodes that belong to it."""
        self._masks: Mapping[int, Node] | None = None

    def finish(self, line: Line) -> Graph:
        for buffer, written in self._written.items():
            if not written.all():
                raise KernelError(unwritten_word(buffer, int(written.argmin())), line)
        assumptions = tuple(dict.fromkeys(self._assumptions))
        return Graph(self._builder, self._buffers, tuple(self._statements), assumptions)

    def _count(self, length: int) -> Line:
        """Account for an operation on this many words, and attribute what follows to the user's line."""
        self._operations += 1
        if self._operations > MAX_TRACED_OPERATIONS:
            raise KernelError(
                f"the kernel is past the limit of {MAX_TRACED_OPERATIONS:,} operations: "
                "work on whole arrays, or roll a long loop with repeat"
            )
        self._work += min(-(-length // 8), _MOST_WORK_IN_A_NODE) if length > 1 else _SCALAR_WORK
        self._builder.line = user_line()
        return self._builder.line

    def _node(self, op: str, *args: Node, data: Any = None, length: int | None = None) -> Node:
        self._count(length or max(arg.length for arg in args))
        return self._made(self._builder.node(op, *map(self._inside, args), data=data, length=length))

    def _made(self, node: Node) -> Node:
        if node.op in _CONSTANTS or (node.args and self._constants.issuperset(node.args)):
            self._constants.add(node)
        elif self._conditional:
            self._conditional[1].add(node)
        return node

    def _inside(self, node: Node, *, even_constants: bool = False) -> Node:
        """Tie a value to the conditional that uses it, so that no work or fault of that is moved before its guard."""
        if not self._conditional or node in self._conditional[1] or (node in self._constants and not even_constants):
            return node
        self._conditional[1].add(tied := self._builder.node("inside", node, data=self._conditional[:1]))
        return tied

    def _safe(self, node: Node, low: int, high: int) -> Node:
        """An index or a divisor, put in its range for the elements that have finished, and kept behind any guard."""
        if low <= node.facts.low and node.facts.high <= high:
            return node
        node = self._inside(node, even_constants=True)
        if self._masks is None:
            return node
        if low:
            self.assume(node, "division by zero")
            return self._node("+", node, self._node("==", node, self.constant(0)))
        return self._node("*", node, self._node("<", node, self.constant(high + 1)))

    def _memory(self, buffer: Buffer) -> Node:
        self._builder.line = user_line()
        return self._made(self._builder.memory(buffer, self._points[buffer]))

    def _check_written(self, buffer: Buffer, pick: Callable[[Rows], Rows]) -> None:
        if buffer in self._written and not pick(self._written[buffer]).all():
            raise KernelError(unwritten_read(buffer))

    def _require(self, node: Node, low: int, high: int, complaint: str) -> None:
        """Refuse words that are sure to be outside this range when the program gets here."""
        if self._conditional or self._masks is not None:
            return
        if (stray := self._known.outside(node, low, high)) is not None:
            raise KernelError(complaint.replace("{word}", str(signed(stray))))

    def _index(self, index: Node, length: int) -> Node:
        complaint = f"index {{word}} is out of range for {length} words: a computed index never wraps"
        self._require(index, 0, length - 1, complaint)
        return self._safe(index, 0, length - 1)

    def constant(self, word: int) -> Node:
        self._builder.line = user_line()
        return self._made(self._builder.const(word))

    def literal(self, words: NDArray[Any]) -> Node:
        if len(words) == 1:
            return self.constant(int(words[0]))
        return self._node("literal", data=tuple(words.tolist()), length=len(words))

    def arange(self, length: int) -> Node:
        return self._node("arange", length=length)

    def binary(self, op: str, a: Node, b: Node) -> Node:
        if op in ("//", "%"):
            self._require(b, 1, MASK, "division by zero")
            b = self._safe(b, 1, MASK)
        return self._node(op, a, b)

    def wide(self, name: str, *words: Node) -> Node:
        return self._node(name, *words)

    def select(self, condition: Node, a: Node, b: Node) -> Node:
        return self._node("select", condition, a, b)

    def reduce(self, op: str, words: Node, totals: int) -> Node:
        self._count(words.length)
        kind = "reduce" if totals == 1 else "totals"
        return self._made(self._builder.node(kind, self._inside(words), data=op, length=totals))

    def view(self, words: Node, where: Strided) -> Node:
        self._count(where.length)
        is_outside = self._conditional and words not in self._conditional[1] and words not in self._constants
        view = self._builder.view(words, where)
        return view if is_outside else self._made(view)  # it is no work, so it is tied only where it is used

    def take(self, words: Node, positions: NDArray[Any]) -> Node:
        return self._node("take", words, data=tuple(positions.tolist()), length=len(positions))

    def concatenate(self, parts: Sequence[Node]) -> Node:
        return self._node("concat", *parts, length=sum(part.length for part in parts)) if parts[1:] else parts[0]

    def regroup(self, words: Node, old_bits: int, new_bits: int) -> Node:
        return self._node("regroup", words, data=(old_bits, new_bits), length=words.length * old_bits // new_bits)

    def gather(self, table: Node, index: Node) -> Node:
        return self._node("gather", table, self._index(index, table.length), length=index.length)

    def temporary(self, length: int) -> Buffer:
        return self._builder.temporary(length)

    def read(self, buffer: Buffer, layout: Strided) -> tuple[Node, Strided]:
        self._check_written(buffer, lambda written: arrays.read(written, merged(layout)))
        return self._memory(buffer), layout

    def look_up(self, buffer: Buffer, index: Node | NDArray[Any], constant: bool) -> Node:
        if isinstance(index, Node):
            return self.gather(self._memory(buffer), index)
        self._check_written(buffer, lambda written: written[:, index])
        return self.take(self._memory(buffer), index)

    def write(self, buffer: Buffer, where: Strided, words: Node) -> None:
        self._points[buffer], self.stores = self._builder.point(), self.stores + 1
        self._statements.append(
            Write(self._points[buffer], buffer, where, self._inside(words), self._count(where.length))
        )
        if buffer in self._written:
            arrays.write(self._written[buffer], where, arrays.row(1))

    def scatter(self, buffer: Buffer, index: Node, words: Node) -> None:
        index, words = self._inside(self._index(index, buffer.length)), self._inside(words)
        self._points[buffer], self.stores = self._builder.point(), self.stores + 1
        self._statements.append(Scatter(self._points[buffer], buffer, index, words, self._count(index.length)))
        self._written.pop(buffer, None)  # from here on only eager mode can tell

    def assume(self, condition: Node, complaint: str) -> None:
        self._require(condition, 1, MASK, complaint)
        if self._masks is not None:
            mask = self._masks.get(condition.length) or self.reduce("|", next(iter(self._masks.values())), 1)
            condition = self.select(mask, condition, self.constant(1))
        self._assumptions.append(self._inside(condition, even_constants=True))
        self._builder.complaints.setdefault(self._assumptions[-1].line, {})[complaint] = None

    def masked(self, masks: Mapping[int, Node], function: Callable[[], Result]) -> Result:
        outer = self._masks
        self._masks = {
            **masks,
            **{n: self.binary("&", mask, masks[n]) for n, mask in (outer or {}).items() if n in masks},
        }
        try:
            return function()
        finally:
            self._masks = outer
