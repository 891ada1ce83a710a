"""The back end that records a kernel as a graph, just as it is written."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
    Repeat,
    Role,
    Scatter,
    Statement,
    Strided,
    Write,
    flatten,
)
from tickpack.vliw.lang.backend import Backend, State, unwritten_read, unwritten_word
from tickpack.vliw.lang.errors import KernelError, user_line
from tickpack.vliw.lang.known import KnownWords
from tickpack.vliw.lang.layout import merged
from tickpack.vliw.lang.limits import MAX_TRACED_OPERATIONS
from tickpack.vliw.lang.state import adapted

Step = Callable[[Node, State[Node]], State[Node]]

# A loop's body is unrolled to about this many vector operations, which hides the cost of its start and its end.
_BODY_WORK = 600
_MOST_COPIES = 32
_MOST_WORK_IN_A_NODE = 32  # longer values get loops of their own
_SCALAR_WORK = 0.25  # copies of a scalar operation may be joined into vectors
_MOST_SETTLING_ITERATIONS = 8
_MOST_CHECKS, _OPERATIONS_IN_CHECKS = 64, 2000  # a small body is called more often, in search of Python state


class Trial(NamedTuple):
    """What one iteration would do."""

    state: State[Node]
    effects: list[dict[str, Any]]
    written: set[Buffer]
    work: float


class Tracer(Backend[Node]):
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self._builder = Builder()
        self._statements: list[Statement] = []
        self._assumptions: list[Node] = []
        self._points = dict.fromkeys(buffers, 0)  # where each buffer may last have changed
        self._written = {b: np.zeros((1, b.length), dtype=np.uint32) for b in buffers if b.role is Role.OUT}
        self._operations, self._work = 0, 0.0
        self._known = KnownWords()
        self._checked_bodies: set[Line] = set()

    def finish(self, line: Line) -> Graph:
        for buffer, written in self._written.items():
            if not written.all():
                raise KernelError(unwritten_word(buffer, int(written.argmin())), line)
        assumptions = tuple(dict.fromkeys(self._assumptions))
        return Graph(self._builder, tuple(self._points), tuple(self._statements), assumptions)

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
        return self._builder.node(op, *args, data=data, length=length)

    def _memory(self, buffer: Buffer) -> Node:
        self._builder.line = user_line()
        return self._builder.memory(buffer, self._points[buffer])

    def _check_written(self, buffer: Buffer, pick: Callable[[Rows], Rows]) -> None:
        if buffer in self._written and not pick(self._written[buffer]).all():
            raise KernelError(unwritten_read(buffer))

    def _require(self, node: Node, low: int, high: int, complaint: str) -> None:
        """Refuse words that are sure to be outside this range when the program gets here."""
        if (stray := self._known.outside(node, low, high)) is not None:
            raise KernelError(complaint.replace("{word}", str(signed(stray))))

    def _require_index(self, index: Node, length: int) -> None:
        complaint = f"index {{word}} is out of range for {length} words: a computed index never wraps"
        self._require(index, 0, length - 1, complaint)

    def constant(self, word: int) -> Node:
        self._builder.line = user_line()
        return self._builder.const(word)

    def literal(self, words: NDArray[Any]) -> Node:
        if len(words) == 1:
            return self.constant(int(words[0]))
        return self._node("literal", data=tuple(words.tolist()), length=len(words))

    def arange(self, length: int) -> Node:
        return self._node("arange", length=length)

    def binary(self, op: str, a: Node, b: Node) -> Node:
        if op in ("//", "%"):
            self._require(b, 1, MASK, "division by zero")
        return self._node(op, a, b)

    def select(self, condition: Node, a: Node, b: Node) -> Node:
        return self._node("select", condition, a, b)

    def reduce(self, op: str, words: Node, totals: int) -> Node:
        self._count(words.length)
        return self._builder.node("reduce" if totals == 1 else "totals", words, data=op, length=totals)

    def view(self, words: Node, where: Strided) -> Node:
        self._count(where.length)
        return self._builder.view(words, where)

    def take(self, words: Node, positions: NDArray[Any]) -> Node:
        return self._node("take", words, data=tuple(positions.tolist()), length=len(positions))

    def concatenate(self, parts: Sequence[Node]) -> Node:
        return self._node("concat", *parts, length=sum(part.length for part in parts)) if parts[1:] else parts[0]

    def regroup(self, words: Node, old_bits: int, new_bits: int) -> Node:
        return self._node("regroup", words, data=(old_bits, new_bits), length=words.length * old_bits // new_bits)

    def gather(self, table: Node, index: Node) -> Node:
        self._require_index(index, table.length)
        return self._node("gather", table, index, length=index.length)

    def read(self, buffer: Buffer, layout: Strided) -> tuple[Node, Strided]:
        self._check_written(buffer, lambda written: arrays.read(written, merged(layout)))
        return self._memory(buffer), layout

    def look_up(self, buffer: Buffer, index: Node | NDArray[Any], constant: bool) -> Node:
        if isinstance(index, Node):
            return self.gather(self._memory(buffer), index)
        self._check_written(buffer, lambda written: written[:, index])
        return self.take(self._memory(buffer), index)

    def write(self, buffer: Buffer, where: Strided, words: Node) -> None:
        self._points[buffer] = self._builder.point()
        self._statements.append(Write(self._points[buffer], buffer, where, words, self._count(where.length)))
        if buffer in self._written:
            arrays.write(self._written[buffer], where, arrays.row(1))

    def scatter(self, buffer: Buffer, index: Node, words: Node) -> None:
        self._require_index(index, buffer.length)
        self._points[buffer] = self._builder.point()
        self._statements.append(Scatter(self._points[buffer], buffer, index, words, self._count(index.length)))
        self._written.pop(buffer, None)  # from here on only eager mode can tell

    def assume(self, condition: Node, complaint: str) -> None:
        self._require(condition, 1, MASK, complaint)
        self._assumptions.append(condition)

    def repeat(self, count: int, step: Step, state: State[Node]) -> State[Node]:
        """Trace single iterations until the state's forms recur, as swapped buffers do every second time."""
        done, earlier_forms = 0, []
        while done < count:
            trial = self._try_out_repeatedly(step, state, done, count)
            if (better := adapted(state, trial.state.forms, trial.written)).forms != state.forms:
                state = better
                continue
            earlier_forms.append(state.forms)
            if trial.state.forms in earlier_forms:
                period = len(earlier_forms) - earlier_forms.index(trial.state.forms)
                copies = period * max(1, min(round(_BODY_WORK / max(trial.work, 1)), _MOST_COPIES) // period)
                if count - done > 3 * copies:
                    state = self._roll(step, state, done, (count - done) // copies, copies)
                    done = count - (count - done) % copies
                break
            if done == _MOST_SETTLING_ITERATIONS:
                raise KernelError("the shape of repeat's state keeps changing: use a Python loop")
            state, done = step(self.constant(done), state), done + 1
        for iteration in range(done, count):
            state = step(self.constant(iteration), state)
        return state

    def _try_out_repeatedly(self, step: Step, state: State[Node], iteration: int, count: int) -> Trial:
        """Refuse a body that does something else with the same state, as it does if it changes Python's own."""
        builder, operations, line = copy.copy(self._builder), self._operations, user_line()
        trial = self._try_out(step, state, iteration)
        if line in self._checked_bodies:
            return trial
        self._checked_bodies.add(line)
        own_builder, own_operations = self._builder, self._operations
        affordable = _OPERATIONS_IN_CHECKS // max(own_operations - operations, 1)
        for _ in range(min(count - 1, max(affordable, 2), _MOST_CHECKS)):
            # A copy shares the nodes, and hands out the same points again.
            self._builder, self._operations = copy.copy(builder), operations
            again = self._try_out(step, state, iteration)
            if (again.state, again.effects) != (trial.state, trial.effects):
                raise KernelError(
                    "repeat's body does something else each time that it is called, so it changes Python state such "
                    "as a counter, a list or an iterator: use a Python loop, or constant(list)[i]"
                )
        self._builder, self._operations = own_builder, own_operations
        return trial

    def _try_out(self, step: Step, state: State[Node], iteration: int) -> Trial:
        """Trace one iteration, and leave the graph as it was."""
        statements, assumptions, points = len(self._statements), len(self._assumptions), dict(self._points)
        written, work = {buffer: mask.copy() for buffer, mask in self._written.items()}, self._work
        following = step(self.constant(iteration), state)
        effects = [{**vars(statement), "body": None} for statement in flatten(self._statements[statements:])]
        changed = {buffer for buffer, point in points.items() if self._points[buffer] != point}
        del self._statements[statements:], self._assumptions[assumptions:]
        self._points, self._written, self._work, work = points, written, work, self._work - work
        return Trial(following, effects, changed, work)

    def _roll(self, step: Step, state: State[Node], first: int, count: int, copies: int) -> State[Node]:
        """Record `count` rounds of `copies` iterations each, numbered from `first`."""
        line, entry = user_line(), self._builder.point()

        def stand_ins(op: str) -> State[Node]:
            nodes = (self._node(op, data=(entry, k), length=part.length) for k, part in enumerate(state.parts))
            return State(tuple(nodes), state.forms)

        outer_statements, outer_points = self._statements, self._points
        at_entry = {buffer: 0 if buffer.role is Role.IN else entry for buffer in outer_points}
        self._statements, self._points = [], dict(at_entry)
        counter, following = self._node("counter", data=(entry, count), length=1), stand_ins("carried")
        base = counter if copies == 1 else self.binary("*", counter, self.constant(copies))
        for offset in range(first, first + copies):
            following = step(self.binary("+", base, self.constant(offset)) if offset else base, following)
        point = self._builder.point()
        outer_statements.append(
            Repeat(entry, point, count, state.parts, tuple(self._statements), following.parts, line)
        )
        self._points = {b: outer_points[b] if self._points[b] == at_entry[b] else point for b in outer_points}
        self._statements = outer_statements
        return stand_ins("result")
