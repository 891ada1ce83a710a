"""Which operations of a run must come before which, and by how many cycles."""

from bisect import bisect_right
from dataclasses import dataclass, field

from tickpack.vliw.ir.depend import merge_spans
from tickpack.vliw.ir.words import Access, Block, Op, Run
from tickpack.vliw.machine import Machine


def is_splittable(op: Op) -> bool:
    """Whether the alu can do this vector operation lane by lane, in any order."""
    if op.engine != "valu" or op.name == "multiply_add" or op.dest is None:
        return False
    block, offset = op.dest
    shift_free = op.name != "vbroadcast"
    return not any(
        word.block is block and word.offset < offset + op.lanes and offset < word.offset + count
        for word, count in op.reads()
        if not (shift_free and word == op.dest)
    )


def latency(op: Op, machine: Machine) -> int:
    """The longest that the operation can take, whichever engine the scheduler gives it to."""
    cycles = machine.latency(op.engine, op.name)
    if machine.latencies and is_splittable(op):
        return max(cycles, machine.latency("alu", "|" if op.name == "vbroadcast" else op.name))
    return cycles


@dataclass
class Dependences:
    """A graph whose nodes are in a valid order. A node with no operation joins many edges into one."""

    ops: list[Op | None] = field(default_factory=list)
    latencies: list[int] = field(default_factory=list)
    before: list[dict[int, int]] = field(default_factory=list)
    """For each node, the nodes that it waits for, and for how many cycles."""
    loose: set[int] = field(default_factory=set)
    """The joins of gathers. A store waits for them only because it overwrites their table."""

    def add(self, op: Op | None, cycles: int, before: dict[int, int]) -> int:
        self.ops.append(op)
        self.latencies.append(cycles)
        self.before.append(before)
        return len(self.ops) - 1

    def depths(self) -> list[int]:
        """The earliest cycle of each node, with slots unlimited."""
        depths: list[int] = []
        for before in self.before:
            depths.append(max([depths[node] + cycles for node, cycles in before.items()], default=0))
        return depths

    def heights(self) -> list[int]:
        """The least number of cycles from each node to the end. The latest cycle is the critical path less this."""
        heights = list(self.latencies)
        for node in reversed(range(len(heights))):
            for earlier, cycles in self.before[node].items():
                heights[earlier] = max(heights[earlier], heights[node] + cycles)
        return heights


def dependences(run: Run, machine: Machine) -> Dependences:
    graph = Dependences()
    scratch, memory = _Scratch(graph, machine.lanes), _Memory(graph, run, machine)
    for op in run:
        before: dict[int, int] = {}
        if op.access is not None:
            memory.wait(op, before)
        node = graph.add(op, latency(op, machine), before)
        scratch.visit(op, node)
        if op.access is not None:
            memory.record(op, node)
    return graph


_Uses = dict[Block, list[tuple[int, int, int]]]  # (node, first word, word after the last)


class _Scratch:
    def __init__(self, graph: Dependences, lanes: int) -> None:
        self.graph, self.lanes = graph, lanes
        self.writes: _Uses = {}
        self.reads: _Uses = {}

    def visit(self, op: Op, node: int) -> None:
        before, latencies = self.graph.before[node], self.graph.latencies
        for (block, start), count in op.reads():
            for writer, low, high in self.writes.get(block, ()):
                if low < start + count and start < high:
                    before[writer] = latencies[writer]
            self.reads.setdefault(block, []).append((node, start, start + count))
        if op.dest is None:
            return
        block, start = op.dest
        end = start + op.width(self.lanes)
        for uses, is_write in ((self.reads, False), (self.writes, True)):
            if block in uses:
                for other, low, high in uses[block]:
                    if low < end and start < high and other != node:
                        before[other] = latencies[other] if is_write else before.get(other, 0)
                uses[block] = [use for use in uses[block] if use[1] < start or use[2] > end]
        self.writes.setdefault(block, []).append((node, start, end))


class _Join:
    """A growing set of nodes that others can wait for through one edge."""

    def __init__(self, graph: Dependences, loose: bool = False) -> None:
        self.graph, self.loose = graph, loose
        self.node: int | None = None
        self.added: dict[int, int] = {}

    def wait(self, before: dict[int, int]) -> None:
        if self.added:
            if self.node is not None:
                self.added[self.node] = 0
            self.node, self.added = self.graph.add(None, 0, self.added), {}
            if self.loose:
                self.graph.loose.add(self.node)
        if self.node is not None:
            before[self.node] = 0


class _Reach:
    """The gathers that read the same words, and the stores to those words at fixed addresses."""

    def __init__(self, graph: Dependences, spans: tuple[tuple[int, int], ...]) -> None:
        self.gathers, self.stores = _Join(graph, loose=True), _Join(graph)
        self.lows, self.highs = zip(*spans, strict=True)

    def meets(self, low: int, high: int) -> bool:
        return bisect_right(self.highs, low - 1) < bisect_right(self.lows, high)


class _Zone:
    """A range of memory that is reached through computed addresses."""

    def __init__(self, graph: Dependences) -> None:
        self.reaches: dict[tuple[tuple[int, int], ...], _Reach] = {}
        self.loads, self.stores = _Join(graph), _Join(graph)  # at fixed addresses
        self.last_scatter: int | None = None

    def met_by(self, access: Access) -> list[_Reach]:
        return [reach for reach in self.reaches.values() if reach.meets(*access.span)]


class _Memory:
    def __init__(self, graph: Dependences, run: Run, machine: Machine) -> None:
        self.graph = graph
        self.quickest_store = min(machine.latency("store", name) for name in ("store", "vstore"))
        ranges = merge_spans((op.access.low, op.access.high) for op in run if op.access and op.access.dynamic)
        self.lows, self.highs = [low for low, _ in ranges], [high for _, high in ranges]
        self.zones = [_Zone(graph) for _ in ranges]
        for access in dict.fromkeys(op.access for op in run if op.dest and op.access and op.access.dynamic):
            self._zones(access)[0].reaches[access.spans] = _Reach(graph, access.spans)
        self.writer: dict[int, int] = {}
        self.readers: dict[int, list[int]] = {}

    def _zones(self, access: Access) -> list[_Zone]:
        low, high = access.span
        return self.zones[bisect_right(self.highs, low - 1) : bisect_right(self.lows, high)]

    def _gap(self, store: int, to_store: bool) -> int:
        """The cycles from a store to an access that may meet it at a computed address.

        Of two stores that land together the later wins, and a bundle keeps program order, so they may share one.
        """
        return self.graph.latencies[store] - (self.quickest_store if to_store else 0)

    def wait(self, op: Op, before: dict[int, int]) -> None:
        access, is_store, latencies = op.access, op.engine == "store", self.graph.latencies
        assert access is not None
        for zone in self._zones(access):
            if zone.last_scatter is not None:
                before[zone.last_scatter] = self._gap(zone.last_scatter, is_store)
            for reach in zone.met_by(access) if is_store else ():
                reach.gathers.wait(before)
            if access.dynamic and is_store:
                zone.stores.wait(before)
                zone.loads.wait(before)
            elif access.dynamic:
                zone.reaches[access.spans].stores.wait(before)
        for address in () if access.dynamic else range(access.low, access.high + 1):
            if is_store:
                before.update(dict.fromkeys(self.readers.pop(address, ()), 0))
            if address in self.writer:
                before[self.writer[address]] = latencies[self.writer[address]]

    def record(self, op: Op, node: int) -> None:
        access, is_store = op.access, op.engine == "store"
        assert access is not None
        for zone in self._zones(access):
            if access.dynamic and is_store:
                zone.last_scatter = node
            elif access.dynamic:
                zone.reaches[access.spans].gathers.added[node] = 0
            elif is_store:
                zone.stores.added[node] = self._gap(node, to_store=True)
                for reach in zone.met_by(access):
                    reach.stores.added[node] = self._gap(node, to_store=False)
            else:
                zone.loads.added[node] = 0
        for address in () if access.dynamic else range(access.low, access.high + 1):
            if is_store:
                self.writer[address] = node
            else:
                self.readers.setdefault(address, []).append(node)
