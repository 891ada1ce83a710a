"""From a graph of whole arrays to a nest, by steps that each keep it legal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from tickpack.vliw.ir.depend import Footprint, may_meet
from tickpack.vliw.ir.graph import Graph, Node, Repeat, Statement, run, substitute
from tickpack.vliw.ir.lengths import has_long_work
from tickpack.vliw.loops.accesses import Accesses, accesses_of
from tickpack.vliw.loops.box_loops import BoxLoops
from tickpack.vliw.loops.in_place import Traversal, overwritten_before, traverse
from tickpack.vliw.loops.interchange import interchange
from tickpack.vliw.loops.materialise import Location, Plan, plan_stages
from tickpack.vliw.loops.prepare import (
    hold_broadcast_rows,
    reduce_conditions,
    share_points,
    split_wide_totals,
    states_to_memory,
)
from tickpack.vliw.loops.stages import Moment
from tickpack.vliw.loops.sweeps import every_word
from tickpack.vliw.loops.tables import put_tables_in_memory
from tickpack.vliw.loops.tile import Surroundings, Tile
from tickpack.vliw.loops.tiling import choose_tiling
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import Options

_BODY_CYCLES, _SHORTEST_BODY = 400, 60  # many loops must still be few bundles
_MOST_ORDERED = 32  # boxes


def build_nest(graph: Graph, machine: Machine, options: Options) -> Graph:
    if options.on("interchange") and options.on("roll"):
        has_caches = options.tiles.vectors is not None  # then a state in memory is dearer than the model knows
        graph = interchange(graph, machine, frugal=has_caches or not options.on("materialise"))
    graph = states_to_memory(reduce_conditions(graph), machine)
    if has_long_work(graph) or any(node.op == "loop" for node in graph.nodes()):
        graph = share_points(hold_broadcast_rows(split_wide_totals(graph, machine, options)))
        graph = _Nest(plan_stages(graph, machine, options), machine, options).build()
    return put_tables_in_memory(graph, machine)


class _Nest:
    def __init__(self, plan: Plan, machine: Machine, options: Options) -> None:
        self.plan, self.machine, self.options, self.builder = plan, machine, options, plan.graph.builder
        self.new: dict[Node, Node] = {}
        self.points = {0: 0}
        """For each point of the plan, the nest's own."""
        self.point = 0
        self.around = Surroundings(self.whole, self.table, self.snapshot)
        self.turns: dict[int, list[Moment]] = {}
        for moment in sorted({*plan.stages, *plan.straight}):
            self.turns.setdefault(moment.time, []).append(moment)
        boxes = sum(bool(box.shape) for stages in plan.stages.values() for stage in stages for box in stage.boxes)
        self.body_cycles = max(_SHORTEST_BODY, _BODY_CYCLES // max(1, boxes // 2))

    def build(self) -> Graph:
        graph = self.plan.graph
        return replace(graph, statements=tuple(self.block(graph.statements, 0)))

    def block(self, statements: Sequence[Statement], start: int) -> Iterator[Statement]:
        time = self.plan.timeline.time
        yield from self.after(time[start])
        for point, (first, *_) in groupby(statements, key=lambda statement: statement.point):
            if isinstance(first, Repeat):
                initial, guard = tuple(map(self.whole, first.initial)), first.guard and self.whole(first.guard)
                self.point = self.points[first.entry] = first.entry
                body = tuple(self.block(first.body, first.entry))
                following, again = tuple(map(self.whole, first.following)), first.again and self.whole(first.again)
                yield replace(first, initial=initial, guard=guard, body=body, following=following, again=again)
                self.point = self.points[point] = point
            yield from self.after(time[point])

    def after(self, time: int) -> Iterator[Statement]:
        for moment in self.turns.get(time, ()):
            stages, straight = self.plan.stages.get(moment, []), self.plan.straight.get(moment, [])
            yield from self.boxes(accesses_of(box, self.plan, self.machine) for stage in stages for box in stage.boxes)
            if straight:
                self.point = self.builder.point()
                yield from (replace(substitute(store, self.whole), point=self.point) for store in straight)
            actions = (*straight, *(action for stage in stages for action in stage.actions))
            self.points |= {action.point: self.point for action in actions if not isinstance(action, Node)}

    def boxes(self, boxes: Iterable[Accesses]) -> Iterator[Statement]:
        written: list[Footprint] = []
        for accesses in _readers_first(list(boxes)):
            loops = BoxLoops(accesses.box, self.traversal(accesses, written), self.plan, self.around, self.point)
            yield from loops.write(self.new)
            self.point = loops.point
            written += accesses.written()

    def traversal(self, accesses: Accesses, written: list[Footprint]) -> Traversal:
        """With the best tile, unless whole rows would let the box work in place."""
        machine, shape = self.machine, accesses.box.shape
        tiling = choose_tiling(accesses, machine, self.body_cycles, self.options.tiles)
        if not tiling.looped(shape):
            return Traversal(tiling)
        stale, in_place = overwritten_before(accesses, self.plan, written), self.options.on("in-place")
        best = traverse(accesses, tiling, stale, machine, in_place=in_place)
        if best.stale != stale and shape[1:] and accesses.box.points // shape[0] <= machine.scratch:
            tiling = choose_tiling(accesses, machine, self.body_cycles, self.options.tiles, one_loop=True)
            by_rows = traverse(accesses, tiling, stale, machine, in_place=in_place) if tiling.looped(shape) else best
            return by_rows if by_rows.stale == stale else best
        return best

    def snapshot(self, _: Node, location: Location) -> Node:
        return self.builder.memory(location.buffer, self.points[location.point])

    def table(self, node: Node) -> Node:
        home = self.plan.location(node, None) if node in self.plan.homes else None
        return self.snapshot(node, home) if home else self.whole(node)

    def whole(self, root: Node) -> Node:
        """The nest's own node for one that straight code wants."""
        plan, builder, line, pending = self.plan, self.builder, self.builder.line, [root]
        while root not in self.new:
            node = pending[-1]
            builder.line = node.line
            tables = node.args[:1] if node.op in ("gather", "window") and node.args[0] in plan.homes else ()
            if node in self.new:
                pass
            elif node.op != "window" and (location := plan.location(node, None)):
                self.new[node] = builder.view(self.snapshot(node, location), run(location.start, node.length))
            elif plan.is_taken_from_long(node):
                (self.new[node],) = Tile(plan, None, self.around).make([(node, every_word(node))], node)
            elif missing := [arg for arg in node.args[len(tables) :] if arg not in self.new]:
                pending += reversed(missing)
                continue
            else:
                args = [*map(self.table, tables), *(self.new[arg] for arg in node.args[len(tables) :])]
                self.new[node] = builder.window(*args) if node.op == "window" else builder.like(node, args)
            pending.pop()
        builder.line = line
        return self.new[root]


def _readers_first(boxes: list[Accesses]) -> list[Accesses]:
    """In an order in which few overwrite what a later one reads. Straight ones can hold their words, so go last."""
    waiting, last = [each for each in boxes if each.box.shape], [each for each in boxes if not each.box.shape]
    if not 1 < len(waiting) <= _MOST_ORDERED:
        return waiting + last

    def harms(writer: Accesses, reader: Accesses) -> bool:
        read = [*reader.tables, *(reader.footprint(where, sweep) for _, sweep, where in reader.reads if where)]
        return any(may_meet(words, written) for words in read for written in writer.written())

    harm = {id(one): [other for other in waiting if other is not one and harms(one, other)] for one in waiting}
    ordered: list[Accesses] = []
    while waiting:
        left = set(map(id, waiting))
        ordered.append(min(waiting, key=lambda one: sum(o.box.points for o in harm[id(one)] if id(o) in left)))
        waiting = [each for each in waiting if each is not ordered[-1]]
    return ordered + last
