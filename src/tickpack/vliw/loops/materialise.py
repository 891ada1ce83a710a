"""Choose which long values get memory of their own, and which statements share loops.

One walk goes from the statements back to their sources, and traces what each stage needs of each value. A value is
inlined in the loops that want it, unless they would compute it too often or cannot follow it. Then it is materialised:
written to a temporary by an earlier stage. That always works, as a value's own stage can be given the shape it needs.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.depend import footprint
from tickpack.vliw.ir.graph import (
    GATHERS,
    IN_MEMORY,
    Buffer,
    Graph,
    Node,
    Repeat,
    Role,
    Scatter,
    Store,
    Write,
    flatten,
    run,
)
from tickpack.vliw.ir.ramps import Ramp, find_ramps
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.loops.prepare import is_held
from tickpack.vliw.loops.prices import Prices, fresh_words
from tickpack.vliw.loops.splitting import Splitter
from tickpack.vliw.loops.stages import Action, Box, Home, Moment, Stage, inputs_of, length_of
from tickpack.vliw.loops.sweeps import (
    Refine,
    Sweep,
    across,
    every_word,
    is_lane_by_lane,
    sources,
    swept_operands,
    whole_operands,
)
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import Options

_MOVES_WORDS = ("view", "take", "concat")


class Location(NamedTuple):
    buffer: Buffer
    point: int
    start: int
    offset: Node | None = None


@dataclass
class Plan:
    graph: Graph
    timeline: Timeline
    long: set[Node]
    ramps: dict[Node, Ramp]
    stages: dict[Moment, list[Stage]] = field(default_factory=dict)
    straight: dict[Moment, list[Store]] = field(default_factory=dict)
    homes: dict[Node, Home] = field(default_factory=dict)
    inlined: set[Node] = field(default_factory=set)
    """The short nodes that loops see through. They take any other short one as it is."""

    def is_computed(self, node: Node, stage: Stage | None) -> bool:
        """Whether a stage makes these words from the node's operands."""
        if node in self.homes:
            return stage is not None and self.homes[node].stage is stage
        return node not in self.ramps and (node in self.long or node in self.inlined)

    def location(self, node: Node, stage: Stage | None) -> Location | None:
        """Where in memory a stage finds the node's words, if it does."""
        if node in self.homes and not self.is_computed(node, stage):
            write = self.homes[node].write
            return Location(write.buffer, write.point, write.where.start)
        table, offset = node.args if node.op == "window" else (node, None)
        if table.op == "memory":
            return Location(table.data[0], table.data[1], 0, offset)
        found = self.location(table, None) if offset else None
        return found and found._replace(offset=offset)

    def is_taken_from_long(self, node: Node) -> bool:
        """Whether straight code that wants this node must trace its words through long values."""
        is_table_or_total = node.op in (*GATHERS, "window", "reduce")
        return node in self.long or (not is_table_or_total and not self.long.isdisjoint(node.args))


def plan_stages(graph: Graph, machine: Machine, options: Options) -> Plan:
    return _Planner(graph, machine, options).walk()


class _Planner:
    def __init__(self, graph: Graph, machine: Machine, options: Options) -> None:
        self.builder, self.machine, self.options = graph.builder, machine, options
        self.timeline, self.nodes = Timeline(graph), graph.nodes()
        ramps = {node: ramp for node, ramp in find_ramps(self.nodes).items() if not ramp.base}
        self.plan = Plan(graph, self.timeline, _long_values(self.nodes, graph.longest_straight), ramps)
        self.prices = Prices(self.nodes, self.plan.long, machine, options)
        self.splitter = Splitter(machine, may_cut=options.on("cut"))
        self.wanted_by: dict[Node, dict[Stage, None]] = {}
        self.deadlines: dict[Node, Moment] = {}
        """When each node that is wanted whole is first needed."""
        self.straight_code: dict[Moment, Stage] = {}
        self.origins: dict[Stage, int] = {}
        self.by_length: dict[int, list[Stage]] = {}
        self.results: dict[Node, list[Node]] = {}
        for node in self.nodes:
            if node.op == "state":
                self.results.setdefault(node.args[0], []).append(node)

    def walk(self) -> Plan:
        batches: dict[Moment, list[Store]] = {}
        for statement in flatten(self.plan.graph.statements):
            if isinstance(statement, Repeat):
                for node, time in self.timeline.uses(statement):
                    self.need_whole(node, Moment(time))
            else:
                batches.setdefault(Moment(self.timeline.time[statement.point] - 1), []).append(statement)
        for moment, batch in batches.items():
            self.add_stores(batch, moment)
        for node in reversed(self.nodes):
            self.builder.line = node.line
            self.visit(node)
        return self.plan

    def add_stores(self, stores: Iterable[Store], moment: Moment) -> None:
        for store in stores:
            if isinstance(store, Write) and store.offset:
                self.need_whole(store.offset, moment)
            is_long = length_of(store) > self.plan.graph.longest_straight or not self.plan.long.isdisjoint(
                inputs_of(store)
            )
            if is_long and store.buffer.role is not Role.TABLE:
                alike = (stage for stage in self.plan.stages.get(moment, ()) if stage.length == length_of(store))
                stage = next((stage for stage in alike if self.can_take(stage, store)), None)
                self.add_action(stage or self.new_stage(moment, store), store)
            else:
                self.plan.straight.setdefault(moment, []).append(store)
                for node in inputs_of(store):
                    self.need_whole(node, moment)

    def new_stage(self, moment: Moment, action: Action) -> Stage:
        stage = Stage(moment, length_of(action))
        self.plan.stages.setdefault(moment, []).append(stage)
        self.by_length.setdefault(stage.length, []).append(stage)
        self.can_take(stage, action)
        return stage

    def can_take(self, stage: Stage, action: Action) -> bool:
        """Whether the stage's loops can follow the action's target, once they are nested as its rows are."""
        if stage.actions and (stage.keeps_order or isinstance(action, Scatter) or not self.options.on("fuse")):
            return False
        for box in stage.boxes if isinstance(action, Write) else ():
            while found := across(action.where, box.elements, box.shape):  # type: ignore[union-attr]
                if not isinstance(found, Refine):
                    return False
                box.refine(*found)
        return True

    def add_action(self, stage: Stage, action: Action) -> None:
        stage.actions.append(action)
        for node in inputs_of(action):
            self.origins[stage] = self.origins.get(stage, 0) | self.prices.origins[node]
            for box in stage.boxes:
                self.want(box, node, box.elements)

    def want(self, box: Box, node: Node, sweep: Sweep) -> None:
        if node.length == 1 or node.op in IN_MEMORY:
            self.need_whole(node, box.stage.moment)
        elif node not in self.plan.ramps:
            box.want(node, sweep)
            self.wanted_by.setdefault(node, {})[box.stage] = None

    def need_whole(self, node: Node, moment: Moment) -> None:
        self.deadlines[node] = min(moment, self.deadlines.get(node, moment))

    def need_table(self, node: Node, moment: Moment) -> None:
        if node in self.plan.long:
            self.prices.tables.add(node)
        self.need_whole(node, moment)

    def visit(self, node: Node) -> None:
        if node.op == "state" and node not in self.plan.homes and self.results.get(node.args[0]):
            self.visit_results(self.results.pop(node.args[0]))
        if node not in self.plan.long:
            self.visit_short(node)
            return
        if node in self.deadlines and node not in self.prices.tables:
            self.want(self.straight_box(self.deadlines.pop(node)), node, every_word(node))
        if node.op != "loop" and node not in self.plan.homes and (node in self.wanted_by or node in self.deadlines):
            self.decide(node)
        self.trace(node)

    def visit_short(self, node: Node) -> None:
        stages = list(self.wanted_by.get(node, ()))
        is_rearranged_memory = node.op in ("view", "take") and node.args[0].op in IN_MEMORY
        if stages and is_rearranged_memory and self.make_way(node, stages):
            self.plan.inlined.add(node)
        for stage in () if node in self.plan.inlined else stages:
            self.need_whole(node, stage.moment)
        self.trace(node)
        if (deadline := self.deadlines.pop(node, None)) is None:
            return
        if node.op == "reduce" and (
            node.args[0] in self.plan.long or length_of(node) > self.plan.graph.longest_straight
        ):
            self.add_action(self.stage_for(node, node.args[0], deadline), node)
        elif self.plan.is_taken_from_long(node):
            self.pass_on(self.straight_box(deadline), node, every_word(node))
        else:
            for operand in node.args:
                (self.need_table if operand in whole_operands(node) else self.need_whole)(operand, deadline)

    def visit_results(self, results: list[Node]) -> None:
        """A loop runs once: inside the one stage that wants its results, or else in a stage that stores them all."""
        wanted = [(box, sweep) for node in results for box in self.boxes(node) for sweep in box.sweeps(node)]
        if wanted and self.deadlines.keys().isdisjoint(results):
            box, first = wanted[0]
            is_one = all(other is box and first.includes(sweep) for other, sweep in wanted)
            if (
                is_one
                and box.shape
                and self.repeats(results[0], box.stage) * fresh_words(first, box.shape) <= results[0].length
            ):
                self.prices.settled.update(results)
                return
        moments = (moment for node in results for moment in self.moments(node))
        stage = self.new_stage(self.moment_before(results[0], min(moments)), results[0])
        for node in results:
            self.store(node, stage)

    def boxes(self, node: Node) -> list[Box]:
        return [box for stage in self.wanted_by.get(node, ()) for box in stage.boxes if node in box.wanted]

    def moments(self, node: Node) -> list[Moment]:
        whole = [self.deadlines[node]] if node in self.deadlines else []
        return [*(stage.moment for stage in self.wanted_by.get(node, ())), *whole]

    def straight_box(self, moment: Moment) -> Box:
        """Stands for the straight code at that moment, which wants words of long values with no loop."""
        if moment not in self.straight_code:
            self.straight_code[moment] = Stage(moment, 1)
        return self.straight_code[moment].boxes[0]

    def is_in_scope(self, node: Node, stage: Stage) -> bool:
        """Whether the stage runs just when the node changes."""
        return self.timeline.loops[stage.moment.time] == self.timeline.loops[self.timeline.ready[node]]

    def repeats(self, node: Node, stage: Stage) -> int:
        """How often the stage runs for each time that the node changes."""
        own = self.timeline.loops[self.timeline.ready[node]]
        return math.prod(loop.typical_count for loop in self.timeline.loops[stage.moment.time][len(own) :])

    def decide(self, node: Node) -> None:
        stages = sorted(self.wanted_by.get(node, ()), key=lambda stage: stage.moment)
        if node in self.prices.settled or (stages and self.reuse_target(node, stages[0])):
            return
        if self.prices.belongs_to_rows(node):
            self.splitter.keep_rows_whole(node, self.boxes(node))
        must_be_stored = node in self.prices.tables or is_held(node)
        if must_be_stored or not self.is_worth_inlining(node, stages) or not self.make_way(node, stages):
            self.materialise(node, stages)

    def is_worth_inlining(self, node: Node, stages: Sequence[Stage]) -> bool:
        uses = [(box, sweep) for stage in stages for box in stage.boxes for sweep in box.sweeps(node)]
        words = sum(self.repeats(node, box.stage) * fresh_words(sweep, box.shape) for box, sweep in uses)
        if node.op == "totals":
            width = node.args[0].length // node.length
            widest = self.options.tiles.widest_total * self.machine.lanes
            if any(len(sweep.positions) * width > widest for _, sweep in uses):
                return False
        return self.prices.is_worth_inlining(node, words, uses)

    def make_way(self, node: Node, stages: Iterable[Stage]) -> bool:
        return node.op not in (*_MOVES_WORDS, "literal") or self.splitter.make_way(node, stages)

    def reuse_target(self, node: Node, first: Stage) -> bool:
        """If the first stage that wants a value writes it to a buffer, the later ones can read it there."""
        later = [moment for moment in self.moments(node) if moment > first.moment]
        if not later or self.moments(node).count(first.moment) > 1 or min(self.moments(node)) < first.moment:
            return False
        for write in first.actions:
            if isinstance(write, Write) and write.value is node and write.where.strides == (1,) and not write.offset:
                is_reachable = write.point in self.timeline.time and (
                    write.where.start == 0 or node not in self.prices.tables
                )
                if is_reachable and self.lasts(write, later) and self.make_way(node, [first]):
                    self.plan.homes[node] = Home(write, first)
                    return True
        return False

    def lasts(self, write: Write, moments: list[Moment]) -> bool:
        written = self.timeline.time[write.point]
        is_within = all(set(self.timeline.loops[written]) <= set(self.timeline.loops[each.time]) for each in moments)
        return is_within and not self.timeline.overwriters(footprint(write), written, max(moments).time)

    def materialise(self, node: Node, stages: list[Stage]) -> None:
        deadline, *later = sorted(self.moments(node))
        if node.op in (*_MOVES_WORDS, "literal"):
            self.store_rearranged(node, self.moment_before(node, deadline))
        elif stages and later and stages[0].moment == deadline < later[0] and self.makes_all(stages[0], node):
            self.store(node, stages[0])
        else:
            self.store(node, self.stage_for(self.temporary_write(node, node), node, deadline))

    def makes_all(self, stage: Stage, node: Node) -> bool:
        """Whether the stage computes each word once anyway, so that it need only store them too."""
        if stage.length != node.length or not self.is_in_scope(node, stage) or stage.keeps_order:
            return False
        has_all = all(any(sweep.includes(box.elements) for sweep in box.sweeps(node)) for box in stage.boxes)
        return has_all and self.is_worth_inlining(node, [stage])

    def temporary_write(self, node: Node, value: Node) -> Write:
        return Write(self.builder.point(), self.builder.temporary(node.length), run(0, node.length), value, node.line)

    def store(self, node: Node, stage: Stage) -> None:
        self.plan.homes[node] = Home(write := self.temporary_write(node, node), stage)
        self.add_action(stage, write)

    def store_rearranged(self, node: Node, moment: Moment) -> None:
        """Its stage has the shape of a view, or is one for each part of a concatenation, or has no loop at all."""
        write = self.temporary_write(node, node)
        if node.op == "concat":
            self.plan.homes[node] = Home(write, None)
            ends = np.cumsum([part.length for part in node.args]).tolist()
            places = (run(end - part.length, part.length) for end, part in zip(ends, node.args, strict=True))
            parts = zip(places, node.args, strict=True)
            self.add_stores([Write(write.point, write.buffer, *each, node.line) for each in parts], moment)
            return
        stage = self.new_stage(moment, write)
        self.plan.homes[node] = Home(write, stage)
        self.add_action(stage, write)
        self.splitter.force_way(node, stage)

    def moment_before(self, node: Node, deadline: Moment) -> Moment:
        """As soon as it can be made, when all that it reads is still in memory."""
        time = self.timeline.ready[node]
        return Moment(time, deadline.turn - 1 if deadline.time == time else -1)

    def stage_for(self, action: Action, value: Node, deadline: Moment) -> Stage:
        """Fusion: the last stage in time that works on the same words, or else a new one."""
        ready = self.timeline.ready[value]
        alike = [
            stage
            for stage in self.by_length.get(value.length, ())
            if ready <= stage.moment.time and stage.moment < deadline and self.is_in_scope(value, stage)
            if self.origins[stage] & self.prices.origins[value] and len(stage.boxes) == 1
        ]
        if alike and self.can_take(stage := max(alike, key=lambda stage: stage.moment), action):
            return stage
        return self.new_stage(self.moment_before(value, deadline), action)

    def trace(self, node: Node) -> None:
        for box in self.boxes(node):
            for sweep in list(box.sweeps(node)) if self.plan.is_computed(node, box.stage) else ():
                self.pass_on(box, node, sweep)
            del box.wanted[node]

    def pass_on(self, box: Box, node: Node, sweep: Sweep) -> None:
        box.work += node.op not in _MOVES_WORDS
        for operand, own, _ in sources(node, sweep):
            self.want(box, operand, own)
        for operand in whole_operands(node):
            self.need_table(operand, box.stage.moment)


def _long_values(nodes: Iterable[Node], longest_straight: float) -> set[Node]:
    """The long ones, and those that are best made in the same loop. Memory is neither long nor short."""
    long: set[Node] = set()
    for node in nodes:
        follows = (is_lane_by_lane(node) or node.op == "totals") and not long.isdisjoint(swept_operands(node))
        sums_memory = node.op == "totals" and node.args[0].length > longest_straight
        if node.op not in IN_MEMORY and (node.length > longest_straight or node.op == "loop" or follows or sums_memory):
            long.add(node)
    return long
