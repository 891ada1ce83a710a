"""The tracer's loops and conditionals. A short body is unrolled, so that its copies can fill vectors and bundles."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from tickpack.vliw.ir.graph import UNBOUNDED, Buffer, Line, Node, Repeat, Role, flatten
from tickpack.vliw.lang.backend import Result, State
from tickpack.vliw.lang.errors import KernelError, user_line
from tickpack.vliw.lang.limits import MAX_REPEATS, MOST_SETTLING_ITERATIONS
from tickpack.vliw.lang.state import adapted
from tickpack.vliw.lang.tracing import StraightTracer

Step = Callable[[Node, State[Node]], State[Node]]

# A loop's body is unrolled to about this many vector operations, which hides the cost of its start and its end.
_BODY_WORK = 600
_MOST_COPIES = 32
_OPERATIONS_A_TEST, _MOST_COPIES_A_TEST = 120, 4  # of a loop whose elements finish one by one
_MOST_CHECKS, _OPERATIONS_IN_CHECKS = 64, 2000  # a small body is called more often, in search of Python state


class Trial(NamedTuple):
    """What one iteration would do."""

    state: State[Node]
    effects: list[dict[str, Any]]
    written: set[Buffer]
    work: float
    operations: int


class Tracer(StraightTracer):
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        super().__init__(buffers)
        self._checked_bodies: set[Line] = set()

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
                wanted = min(round(_BODY_WORK / max(trial.work, 1)), self._most_copies(trial))
                copies = period * max(1, wanted // period)
                if count - done > 3 * copies:
                    state = self._roll(step, state, done, (count - done) // copies, copies)
                    done = count - (count - done) % copies
                break
            if done == MOST_SETTLING_ITERATIONS:
                raise KernelError("the shape of repeat's state keeps changing: use a Python loop")
            state, done = step(self.constant(done), state), done + 1
        for iteration in range(done, count):
            state = step(self.constant(iteration), state)
        return state

    def _most_copies(self, trial: Trial) -> int:
        """It takes more narrow elements to fill as many vectors."""
        return _MOST_COPIES * max((self.elements_a_word.get(buffer, 1) for buffer in trial.written), default=1)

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
        statements, points, work, operations = len(self._statements), dict(self._points), self._work, self._operations
        with self._undone():
            following = step(self.constant(iteration), state)
            effects = [{**vars(statement), "body": None} for statement in flatten(self._statements[statements:])]
            changed = {buffer for buffer, point in points.items() if self._points[buffer] != point}
            return Trial(following, effects, changed, self._work - work, self._operations - operations)

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """Leave the graph as it was."""
        statements, assumptions, points = len(self._statements), len(self._assumptions), dict(self._points)
        written, work = {buffer: mask.copy() for buffer, mask in self._written.items()}, self._work
        conditional = self._conditional
        self._conditional = conditional and (conditional[0], set(conditional[1]))
        yield
        self._conditional = conditional
        del self._statements[statements:], self._assumptions[assumptions:]
        self._points, self._written, self._work = points, written, work

    def dry_run(self, function: Callable[[], Result]) -> Result:
        with self._undone(), self._guarded(self._builder.point()):
            return function()

    @contextmanager
    def _guarded(self, entry: int) -> Iterator[None]:
        outer, self._conditional = self._conditional, (entry, set())
        yield
        self._conditional = outer

    def _roll(self, step: Step, state: State[Node], first: int, count: int, copies: int) -> State[Node]:
        """Record `count` rounds of `copies` iterations each, numbered from `first`."""
        return self._loop(
            count, state, lambda counter, carried: (self._round(step, carried, counter, first, copies), None)
        )

    def _round(self, step: Step, state: State[Node], counter: Node, first: int, copies: int) -> State[Node]:
        base = counter if copies == 1 else self.binary("*", counter, self.constant(copies))
        return self._in_a_row(step, state, base, range(first, first + copies))

    def _in_a_row(self, step: Step, state: State[Node], base: Node, offsets: range) -> State[Node]:
        for offset in offsets:
            state = step(self.binary("+", base, self.constant(offset)) if offset else base, state)
        return state

    def _loop(
        self, count: int, state: State[Node], body: Callable[[Node, State[Node]], tuple[State[Node], Node | None]]
    ) -> State[Node]:
        """`body` takes the counter and the state, and gives the next state and the loop's `again`."""
        line, entry, initial = user_line(), self._builder.point(), tuple(map(self._inside, state.parts))
        with self._block(entry, fresh_inputs=False) as statements:
            counter = self._node("counter", data=(entry, count), length=1)
            following, again = body(counter, self._stand_ins("carried", entry, state))
            parts = tuple(map(self._inside, following.parts))
        return self._end(
            Repeat(entry, self._builder.point(), count, initial, tuple(statements), parts, line, again=again), state
        )

    @contextmanager
    def _block(self, entry: int, *, fresh_inputs: bool) -> Iterator[list[Any]]:
        """Collect the statements of a body, which reads memory as it is at its entry."""
        outer = self._statements, self._points
        self._statements = []
        self._points = {b: point if b.role is Role.IN and not fresh_inputs else entry for b, point in outer[1].items()}
        yield self._statements
        self._statements, self._points = outer

    def _end(self, loop: Repeat, state: State[Node]) -> State[Node]:
        self._statements.append(loop)
        self._points |= {store.buffer: loop.point for store in flatten(loop.body) if not isinstance(store, Repeat)}
        return self._stand_ins("result", loop.entry, state)

    def _stand_ins(self, op: str, entry: int, state: State[Node]) -> State[Node]:
        nodes = (self._node(op, data=(entry, k), length=part.length) for k, part in enumerate(state.parts))
        return State(tuple(nodes), state.forms)

    def conditional(self, flag: Node, function: Callable[[], State[Node]], default: State[Node] | None) -> State[Node]:
        line, entry, flag = user_line(), self._builder.point(), self._inside(flag)
        with self._block(entry, fresh_inputs=True) as statements, self._guarded(entry):
            state = function()
            following = tuple(map(self._inside, state.parts))
        if default and default.forms == state.forms:
            initial = default.parts
        else:
            initial = tuple(
                self._builder.stretch(self._builder.node("junk", length=1), part.length) for part in following
            )
        return self._end(
            Repeat(entry, self._builder.point(), 1, initial, tuple(statements), following, line, flag), state
        )

    def repeat_up_to(self, count: Node, step: Step, state: State[Node]) -> State[Node]:
        """Whole rounds in a loop, and then the rest by the bits of the count: 16 iterations, or 8, and so on."""
        word, binary = self.constant, self.binary
        self.assume(binary("<", count, word(MAX_REPEATS + 1)), f"a repeat's count is past the limit of {MAX_REPEATS:,}")
        trial = self.dry_run(partial(self._try_out_repeatedly, step, state, 0, MAX_REPEATS))
        shift = max(min(int(_BODY_WORK / max(trial.work, 1)), self._most_copies(trial)), 1).bit_length() - 1
        copies, rounds, fewest = 1 << shift, binary(">>", count, word(shift)), 2 if shift else 1

        def whole_rounds(state: State[Node]) -> State[Node]:
            last = self._node("bounded", binary("-", rounds, word(1)), data=(fewest - 1, MAX_REPEATS - 1))

            def body(counter: Node, carried: State[Node]) -> tuple[State[Node], Node]:
                return self._round(step, carried, counter, 0, copies), binary("<", counter, last)

            return self._loop(MAX_REPEATS >> shift, state, body)

        def some(state: State[Node], first: Node, many: int) -> State[Node]:
            return self._in_a_row(step, state, self._inside(first), range(many))

        state = self._from(state, binary("<", word(fewest - 1), rounds), whole_rounds)
        if shift:
            state = self._from(state, binary("==", rounds, word(1)), partial(some, first=word(0), many=copies))
        for many in (1 << bit for bit in reversed(range(shift))):
            first = binary("&", count, word(-2 * many))
            state = self._from(state, binary("&", count, word(many)), partial(some, first=first, many=many))
        return state

    def _from(self, state: State[Node], flag: Node, change: Callable[[State[Node]], State[Node]]) -> State[Node]:
        """`change` the state if the flag is not 0. It works on the conditional's own copy, and so can work in place."""
        line, entry, flag = user_line(), self._builder.point(), self._inside(flag)
        with self._block(entry, fresh_inputs=True) as statements, self._guarded(entry):
            following = tuple(map(self._inside, change(self._stand_ins("carried", entry, state)).parts))
        loop = Repeat(entry, self._builder.point(), 1, state.parts, tuple(statements), following, line, flag)
        return self._end(loop, state)

    def loop_while(self, step: Callable[[State[Node]], State[Node]], state: State[Node]) -> State[Node]:
        """Elements that have finished are masked, so their loop needs no guard, and may test less often."""
        trial = self.dry_run(partial(self._try_out_repeatedly, lambda _, each: step(each), state, 0, UNBOUNDED))
        in_lanes = state.parts[-1].length > 1
        copies = min(max(_OPERATIONS_A_TEST // max(trial.operations, 1), 1), _MOST_COPIES_A_TEST) if in_lanes else 1

        def body(_: Node, carried: State[Node]) -> tuple[State[Node], Node]:
            carried = carried._replace(
                parts=(*carried.parts[:-1], self._node("bounded", carried.parts[-1], data=(0, 1)))
            )
            flags = []
            for _copy in range(copies):
                carried = step(carried)
                flags.append(carried.parts[-1])
            return carried, flags[max(copies - 2, 0)]  # a step early, so that the test overlaps the last step

        if in_lanes:
            return self._loop(UNBOUNDED, state, body)
        return self._from(state, state.parts[-1], lambda inner: self._loop(UNBOUNDED, inner, body))
