"""Global code motion: cut a nest into runs of straight code, and choose the run that makes each value.

A value is made in the first run that wants it, or before the loops that cannot change it, and stays in scratch for
later runs. Constants, rearrangements and plain loads are made again where wanted, unless memory has moved on.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tickpack.common.errors import TickpackError
from tickpack.vliw.backend.lower.demand import Request, demand, whole
from tickpack.vliw.backend.lower.structure import Structure
from tickpack.vliw.ir.depend import computed_from, snapshot
from tickpack.vliw.ir.graph import (
    CONSTANTS,
    ELEMENTWISE,
    GATHERS,
    IN_MEMORY,
    MOVES_WORDS,
    OF_A_LOOP,
    Graph,
    Node,
    Repeat,
    Statement,
    Store,
    has_branches,
    operands,
)
from tickpack.vliw.ir.words import Trips

MAX_STRAIGHT_WORDS = 4_000_000  # computed by code that is written out in full

_MADE_AGAIN = (CONSTANTS - {"arange"}) | MOVES_WORDS | IN_MEMORY | OF_A_LOOP


@dataclass(eq=False)
class Straight:
    start: int
    """Its time."""
    loops: tuple[Repeat, ...]
    stores: list[Store] = field(default_factory=list)
    states: list[Node] = field(default_factory=list)
    """What it hands to the loop that follows it, or that it ends."""
    exports: list[Request] = field(default_factory=list)
    """Words that it leaves in scratch for later runs."""
    needs: list[Request] = field(default_factory=list)

    def roots(self) -> list[Node]:
        return [*(node for store in self.stores for node in operands(store)), *self.states]


@dataclass(eq=False)
class Repeated:
    repeat: Repeat
    parts: list[Straight | Repeated]


def trips_of(repeat: Repeat) -> Trips:
    if last := repeat.last_iteration:
        return Trips.COUNTED_FROM_TWO if last.facts.low else Trips.COUNTED
    return Trips.IF if repeat.guard else Trips.WHILE if repeat.again else Trips.FIXED


def with_skips(nest: Graph) -> Graph:
    """The machine jumps on a word that is not 0, so each guard is turned into the word that skips its body."""
    builder = nest.builder

    def turned(statement: Statement) -> Statement:
        if not isinstance(statement, Repeat):
            return statement
        builder.line, skip = statement.line, statement.guard
        if skip:
            is_negation = skip.op == "==" and skip.args[1].op == "const" and skip.args[1].data == 0
            skip = skip.args[0] if is_negation else builder.node("==", skip, builder.const(0))
        return replace(statement, body=tuple(map(turned, statement.body)), guard=skip)

    return replace(nest, statements=tuple(map(turned, nest.statements))) if has_branches(nest) else nest


def divide(structure: Structure) -> list[Straight | Repeated]:
    """Runs and loops in turn, with a run at each end."""
    motion = _Motion(structure)
    parts = motion.divide(structure.graph.statements, 0, ())
    motion.find_needs(motion.find_homes())
    return parts


class _Motion:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.timeline = structure, structure.timeline
        self.runs: list[Straight] = []
        self.words = 0
        self.early: set[Node] = set()
        """The words that conditionals test. They are made as soon as they can be, so that no jump waits for them."""

    def divide(
        self, statements: Iterable[Statement], start: int, loops: tuple[Repeat, ...]
    ) -> list[Straight | Repeated]:
        parts: list[Straight | Repeated] = [self._run(start, loops)]
        for statement in statements:
            if isinstance(statement, Repeat):
                trips, deciding = trips_of(statement), statement.guard or statement.last_iteration
                self.runs[-1].states += [*statement.initial, *filter(None, [deciding])]
                self.early.update(filter(None, [statement.guard]))
                parts.append(Repeated(statement, self.divide(statement.body, statement.entry, (*loops, statement))))
                again = statement.again if trips is Trips.WHILE else None
                self.runs[-1].states += [*statement.following, *filter(None, [again])]
                parts.append(self._run(statement.point, loops))
            else:
                self.runs[-1].stores.append(statement)
        return parts

    def _run(self, start: int, loops: tuple[Repeat, ...]) -> Straight:
        self.runs.append(Straight(self.timeline.time[start], loops))
        return self.runs[-1]

    def _run_at(self, time: int) -> int:
        return bisect_right(self.runs, time, key=lambda run: run.start) - 1

    def find_homes(self) -> dict[Node, int]:
        """The number of the run for each value that is made once."""
        structure, timeline = self.structure, self.timeline
        wanted: dict[Node, tuple[int, int]] = {}  # from which run to which

        def want(node: Node, first: int, last: int) -> None:
            earlier = wanted.get(node, (first, last))
            wanted[node] = min(first, earlier[0]), max(last, earlier[1])

        for number, run in enumerate(self.runs if self.runs[1:] else ()):
            for node in run.roots():
                want(node, number, number)
        homes = {}
        for node in reversed(structure.rank):
            if node not in wanted:
                continue
            first, last = wanted[node]
            is_load = snapshot(node) is not None
            if node.op not in _MADE_AGAIN and node not in structure.ramps:
                first = self._run_at(structure.ready[node]) if node in self.early else first
                first = last = homes[node] = self._outside_loops(node, first)
            if (is_load and timeline.is_stale(node, self.runs[last].start)) or self._lands_records(node):
                first = last = homes[node] = self._run_at(structure.ready[node])
            for operand in computed_from(node) if is_load else structure.inputs(node):
                want(operand, first, last)
        return homes

    def _lands_records(self, node: Node) -> bool:
        return any(arg in self.structure.reader for arg in node.args[:2]) and node.op in ELEMENTWISE

    def _outside_loops(self, node: Node, number: int) -> int:
        loops = self.runs[number].loops[len(self.timeline.loops[self.structure.ready[node]]) :]
        return self._run_at(self.timeline.time[loops[0].entry] - 1) if loops else number

    def find_needs(self, homes: dict[Node, int]) -> None:
        def is_own(request: Request) -> bool:
            node = request.node
            if homes.get(node, number) != number:
                self.runs[homes[node]].exports.append(request)
                return False
            if node.op in ELEMENTWISE or node.op in (*GATHERS, *IN_MEMORY):
                self._count(len(request.positions))
            return node.op not in OF_A_LOOP

        for number, run in reversed(list(enumerate(self.runs))):  # noqa: B007
            run.needs = demand([*run.exports, *map(whole, run.roots())], self.structure, is_own)

    def _count(self, words: int) -> None:
        self.words += words
        if self.words > MAX_STRAIGHT_WORDS:
            raise TickpackError(
                f"this kernel unrolls past the limit of {MAX_STRAIGHT_WORDS:,} word operations. "
                f"Use whole-array operations or `repeat` in place of long Python loops"
            )
