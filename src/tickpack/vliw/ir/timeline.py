"""When things happen in a graph: the order of its points, and the earliest time at which each node can be computed."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from tickpack.vliw.ir.depend import Footprint, footprint, may_meet, overlaps, snapshot
from tickpack.vliw.ir.graph import Graph, Node, Repeat, Statement, Store, Write, reachable


class Timeline:
    """Time counts points. A statement whose point has time t runs between times t - 1 and t."""

    def __init__(self, graph: Graph, others: Iterable[Node] = ()) -> None:
        """It covers the nodes that the statements need, and these `others`."""
        self.time = {0: 0}
        """Of each point."""
        self.loops: list[tuple[Repeat, ...]] = [()]
        """At each time, the loops that are under way, outermost first."""
        self.repeats: dict[int, Repeat] = {}
        """By entry."""
        self.stores: list[Store] = []
        self._number(graph.statements, ())
        self._times = [self.time[store.point] for store in self.stores]
        self._spans = [footprint(store).span for store in self.stores]
        self.ready: dict[Node, int] = {}
        for node in reachable([*graph.roots(), *others]):
            self.ready[node] = self._ready(node)

    def _number(self, statements: Iterable[Statement], loops: tuple[Repeat, ...]) -> None:
        for statement in statements:
            if isinstance(statement, Repeat):
                self.repeats[statement.entry] = statement
                self._add_point(statement.entry, (*loops, statement))
                self._number(statement.body, (*loops, statement))
            else:
                self.stores.append(statement)
            self._add_point(statement.point, loops)

    def _add_point(self, point: int, loops: tuple[Repeat, ...]) -> None:
        if point not in self.time:
            self.time[point] = len(self.loops)
            self.loops.append(loops)

    def _ready(self, node: Node) -> int:
        if node.op == "memory":
            return self.time[node.data[1]]
        if node.op in ("counter", "carried", "inside"):
            return max([self.time[node.data[0]], *(self.ready[arg] for arg in node.args)])
        if node.op == "result":
            return self.time[self.repeats[node.data[0]].point]
        return max((self.ready[arg] for arg in node.args), default=0)

    def uses(self, statement: Statement) -> list[tuple[Node, int]]:
        """Each operand of a statement, with the time at which it is needed."""
        before = self.time[statement.point] - 1
        if isinstance(statement, Repeat):
            entering = self.time[statement.entry] - 1
            uses = [(node, entering) for node in (*statement.initial, statement.guard)]
            uses += [(node, before) for node in (*statement.following, statement.again)]
            return [(node, time) for node, time in uses if node]
        place = statement.offset if isinstance(statement, Write) else statement.index
        return [(node, before) for node in (statement.value, place) if node]

    def last_time(self, made: int, used: int) -> int:
        """How long a value must last. If it is used in a loop that it was made before, that is to the loop's end."""
        entered = next((loop for loop in self.loops[used] if self.time[loop.entry] > made), None)
        return self.time[entered.point] if entered else used

    def overwriters(self, words: Footprint, since: int, until: int) -> list[Store]:
        """The stores that may change these words after one time, if they are read at another."""
        if (last := self.last_time(since, until)) > until:
            words = words.in_any_iteration()
        span, between = words.span, range(bisect_right(self._times, since), bisect_right(self._times, last))
        near = (self.stores[number] for number in between if overlaps(self._spans[number], span))
        return [store for store in near if may_meet(footprint(store), words)]

    def is_stale(self, load: Node, time: int | None = None) -> bool:
        """Whether memory may have moved on from a load's snapshot by this time, or by when its address is known."""
        memory = snapshot(load)
        assert memory is not None
        taken, time = self.ready[memory], self.ready[load] if time is None else time
        return time > taken and bool(self.overwriters(footprint(load), taken, time))

    def with_inserted(self, graph: Graph, new: Mapping[int, Sequence[Statement]]) -> Graph:
        """A graph that has the same points, with these statements put in just after each time."""

        def extended(statements: Sequence[Statement], start: int) -> tuple[Statement, ...]:
            result = [*new.get(self.time[start], ())]
            for each, following in zip(statements, [*statements[1:], None], strict=False):
                result.append(replace(each, body=extended(each.body, each.entry)) if isinstance(each, Repeat) else each)
                if following is None or following.point != each.point:
                    result += new.get(self.time[each.point], ())
            return tuple(result)

        return replace(graph, statements=extended(graph.statements, 0))
