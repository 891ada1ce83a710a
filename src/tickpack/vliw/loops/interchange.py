"""Loop interchange: a `Repeat` whose elements never meet can run on one tile after another, with its state in scratch.

    repeat: for each tile: step      becomes      for each tile: repeat: step

Until its tiles are chosen such a loop is a value, `loop`, made lane by lane from its operands; `state` picks a result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tickpack.vliw.ir.cost import Cost, critical_path
from tickpack.vliw.ir.graph import Builder, Graph, Node, Repeat, Statement, reachable, substitute
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.loops.prepare import any_of
from tickpack.vliw.loops.sweeps import is_lane_by_lane, rebuilt, swept_operands, whole_operands
from tickpack.vliw.machine import Machine

_ROOM_FOR_STATES, _ROOM_FOR_A_TILE = 0.3, 0.22  # of scratch
_EXIT_CYCLES = 6  # to reduce the lanes' conditions to one, and jump
_PATHS_IN_A_STEP = 1.2  # the work of a tile's iteration, against its longest chain
_PASS_CYCLES = 20  # to start and end a loop over the state
_CHAIN_SHARE = 0.9  # of the longest chain, below which iterations cannot overlap
_ABOUT = 1.03  # it takes less code and no memory
_FEW_TILES = 4  # a state this short would not go to memory, but crowd scratch


@dataclass(frozen=True, eq=False)
class LaneLoop:
    repeat: Repeat
    length: int
    inside: tuple[Node, ...]
    """What changes from one iteration to the next, operands first."""
    operands: tuple[Node, ...]
    """What it uses from outside. The first `swept` have a word for each lane."""
    swept: int

    def tile(self, machine: Machine) -> int:
        """How many elements to take at a time. Scratch must hold their state and operands, with room left to work."""
        arrays = sum(state.length > 1 for state in self.repeat.initial) + self._invariants
        arrays += sum(node.length == self.length and _is_row(node) for node in self.inside)
        tile = _ROOM_FOR_A_TILE * machine.scratch / arrays
        if self.ends_by_lanes:  # all wait for the slowest, so take no more than fill the machine
            waiting = _PATHS_IN_A_STEP * (critical_path(self.inside, machine) + _EXIT_CYCLES)
            tile = min(tile, waiting * self.length / max(_work(self.inside, machine).cycles, 1e-3))
        return max(int(tile), machine.lanes)

    @property
    def ends_by_lanes(self) -> bool:
        return bool(self.repeat.again and self.repeat.again.length > 1)

    def beats_memory(self, machine: Machine) -> bool:
        """Whether it is about as fast as passing the state through memory in each iteration.

        Each tile does the work on single words again, and may be too short to hide the longest chain.
        """
        tiles, single = self.length / self.tile(machine), {node for node in self.inside if node.length < self.length}
        broadcast = {arg for node in self.inside if node.length == self.length for arg in node.args} & single
        in_lanes, uniform = _work(set(self.inside) - single, machine), _work(single, machine)
        uniform.arithmetic += len(broadcast) * machine.lanes
        tiled = max(in_lanes.plus(uniform, tiles).cycles, tiles * _CHAIN_SHARE * critical_path(self.inside, machine))
        stored = sum(state.length > 1 for state in self.repeat.initial) * self.length / machine.lanes
        loaded = stored + self._invariants * self.length / machine.lanes
        passing = Cost(machine, arithmetic=loaded + stored, loads=loaded, stores=stored)
        return tiles <= _FEW_TILES or tiled < _ABOUT * (in_lanes.plus(uniform).plus(passing).cycles + _PASS_CYCLES)

    @property
    def _invariants(self) -> int:
        return len(set(self.operands[: self.swept]).difference(self.repeat.initial))

    def instantiate(
        self, builder: Builder, operands: Sequence[Node], length: int, load_row: Callable[[Node, Node], Node]
    ) -> tuple[Repeat, list[Node]]:
        """The loop on a tile of this length, and its results. `load_row` gives the tile's part of a window."""
        entry, point = builder.point(), builder.point()
        in_lanes = dict(zip(self.operands[: self.swept], operands, strict=False))
        new = dict(zip(self.operands[self.swept :], operands[self.swept :], strict=True))

        for node in self.inside:
            builder.line = node.line
            own_length = length if node.length == self.length else node.length
            if node.op in ("carried", "counter"):
                new[node] = builder.node(node.op, data=(entry, node.data[1]), length=own_length)
            elif _is_stretch(node):
                new[node] = builder.stretch(new[node.args[0]], own_length)
            elif node.length == self.length and _is_row(node):
                new[node] = load_row(node, new[node.args[0]])
            elif node.length == self.length and is_lane_by_lane(node):
                swept = [in_lanes.get(operand) or new[operand] for operand in swept_operands(node)]
                new[node] = rebuilt(builder, node, [new[table] for table in whole_operands(node)], swept, length)
            else:
                new[node] = builder.like(node, (new[operand] for operand in node.args))
        repeat = substitute(replace(self.repeat, entry=entry, point=point), (new | in_lanes).__getitem__)
        assert isinstance(repeat, Repeat)
        repeat = replace(repeat, again=any_of(builder, repeat.again))
        states = enumerate(repeat.initial)
        return repeat, [builder.node("result", data=(entry, number), length=state.length) for number, state in states]


def interchange(graph: Graph, machine: Machine, *, frugal: bool) -> Graph:
    """If `frugal`, also where it would be faster to keep the state in memory."""
    timeline, builder = Timeline(graph), graph.builder
    room = min(_ROOM_FOR_STATES * machine.scratch, graph.longest_straight)
    wide = (each for each in timeline.repeats.values() if each.again or sum(s.length for s in each.initial) > room)
    found = {repeat.entry: loop for repeat in wide if (loop := _as_lane_loop(repeat, timeline, machine))}
    found = {entry: loop for entry, loop in found.items() if loop.length > loop.tile(machine)}
    found = {entry: loop for entry, loop in found.items() if frugal or loop.ends_by_lanes or loop.beats_memory(machine)}
    with_single_results = {node.data[0] for node in timeline.ready if node.op == "result" and node.length == 1}
    found = {entry: loop for entry, loop in found.items() if frugal or entry not in with_single_results}
    new: dict[Node, Node] = {}

    def singles(state: tuple[Node, ...]) -> tuple[Node, ...]:
        return tuple(node if node.length == 1 else builder.const(0) for node in state)

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        new[node] = builder.like(node, args)
        if node.op == "result" and node.length > 1 and (loop := found.get(node.data[0])):
            builder.line = loop.repeat.line
            value = builder.node("loop", *(new[operand] for operand in loop.operands), data=loop, length=loop.length)
            results = [builder.node("state", value, data=number) for number in range(len(loop.repeat.initial))]
            new[node] = results[node.data[1]]
        return new[node]

    def without_found(statements: Sequence[Statement]) -> Iterator[Statement]:
        for each in statements:
            if not isinstance(each, Repeat):
                yield each
            elif each.entry not in found:
                yield replace(each, body=tuple(without_found(each.body)))
            elif each.entry in with_single_results:  # they never depend on the lanes, so they can run once more alone
                yield replace(each, initial=singles(each.initial), following=singles(each.following))

    if not found:
        return graph
    graph = graph.rewrite(change, order=sorted(timeline.ready, key=lambda node: (timeline.ready[node], node.id)))
    return replace(graph, statements=tuple(without_found(graph.statements)))


def _as_lane_loop(repeat: Repeat, timeline: Timeline, machine: Machine) -> LaneLoop | None:
    length, entered = max((state.length for state in repeat.initial), default=0), timeline.time[repeat.entry]
    ends = [*repeat.following, *filter(None, [repeat.again])]
    if (
        repeat.body
        or repeat.guard
        or length < 2 * machine.lanes
        or any(state.length not in (1, length) for state in repeat.initial)
    ):
        return None
    for node in timeline.ready:
        is_own_snapshot = node.op == "memory" and node.data[1] in (repeat.entry, repeat.point)
        is_single_result = node.op == "result" and node.data[0] == repeat.entry and node.length == 1
        if is_own_snapshot or (is_single_result and repeat.again):
            return None
    inside = [node for node in reachable(ends) if timeline.ready[node] == entered]
    swept = [state for state in (*repeat.initial, *ends) if state.length == length]
    whole = [state for state in (*repeat.initial, *ends) if state.length == 1]
    for node in inside:
        if node.length == length and is_lane_by_lane(node):
            swept += [operand for operand in swept_operands(node) if operand.length == length]
            whole += [*(operand for operand in swept_operands(node) if operand.length == 1), *whole_operands(node)]
            tables = whole_operands(node)
        elif node.op in ("carried", "window") or node.length < length or _is_stretch(node) or _is_row(node):
            whole += (tables := node.args)
        else:
            return None
        if any(
            table.length >= length and timeline.ready[table] == entered and table.op != "window" for table in tables
        ):
            return None
    swept, whole = ([node for node in dict.fromkeys(each) if timeline.ready[node] < entered] for each in (swept, whole))
    return LaneLoop(repeat, length, tuple(inside), (*swept, *whole), len(swept))


def _work(nodes: Iterable[Node], machine: Machine) -> Cost:
    cost = Cost(machine)
    for node in nodes:
        cost.add(node, node.length)
        cost.loads += node.length / (machine.lanes if node.data.strides == (1,) else 1) if _is_row(node) else 0
    return cost.balanced()


def _is_row(node: Node) -> bool:
    return node.op == "view" and node.args[0].op == "window" and len(node.data.shape) == 1


def _is_stretch(node: Node) -> bool:
    return node.op == "view" and node.args[0].length == 1
