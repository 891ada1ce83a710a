"""When things happen in a graph: the order of its points, and the earliest time at which each node can be computed."""

from collections.abc import Iterable

from tickpack.vliw.ir.graph import Graph, Node, Repeat, Scatter, Statement, Write

_MOMENT = 2.0**-20  # a reduction is done just after its operand is ready, and before the next statement


class Timeline:
    def __init__(self, graph: Graph) -> None:
        self.time = {0: 0.0}
        """Of each point."""
        self.repeats: dict[int, Repeat] = {}
        """By entry."""
        self.writes: list[Write | Scatter] = []
        self._number(graph.statements)
        self.ready: dict[Node, float] = {}
        for node in graph.nodes():
            self.ready[node] = self._ready(node)

    def _number(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Repeat):
                self.repeats[statement.entry] = statement
                self.time[statement.entry] = len(self.time)
                self._number(statement.body)
            else:
                self.writes.append(statement)
            self.time.setdefault(statement.point, len(self.time))

    def _ready(self, node: Node) -> float:
        if node.op == "memory":
            return self.time[node.data[1]]
        if node.op in ("counter", "carried"):
            return self.time[node.data[0]]
        if node.op == "result":
            return self.time[self.repeats[node.data[0]].point]
        ready = max((self.ready[arg] for arg in node.args), default=0.0)
        return ready + _MOMENT if node.op == "reduce" else ready

    def is_overwritten_when_ready(self, gather: Node) -> bool:
        """Whether memory has moved on from the snapshot that a gather reads by the time its index is known."""
        return bool(self.writes_between(reach(gather), self.ready[gather.args[0]], self.ready[gather]))

    def writes_between(self, span: tuple[int, int], since: float, until: float) -> list[Write | Scatter]:
        """Those that may change these addresses after one time, and by another."""
        until = self.last_time(since, until)
        return [w for w in self.writes if since < self.time[w.point] <= until and overlaps(reach(w), span)]

    def last_time(self, made: float, used: float) -> float:
        """How long a value must last. If it is used in a loop that it was made before, that is to the loop's end."""
        for entry, repeat in self.repeats.items():
            if made < self.time[entry] <= used:
                used = max(used, self.time[repeat.point])
        return used


def reach(access: Node | Write | Scatter) -> tuple[int, int]:
    """The lowest and highest address that a write, or a gather from memory, may touch."""
    if isinstance(access, Write):
        low, high = access.where.extent
        return access.buffer.address + low, access.buffer.address + high
    if isinstance(access, Scatter):
        buffer, index = access.buffer, access.index
    elif access.op in ("fetch", "record"):
        return access.data[0], access.data[1]
    else:
        buffer, index = access.args[0].data[0], access.args[1]
    last = buffer.length - 1
    return buffer.address + min(index.facts.low, last), buffer.address + min(index.facts.high, last)


def overlaps(one: tuple[int, int], other: tuple[int, int]) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]
