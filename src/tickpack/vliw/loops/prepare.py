"""Rewrites of whole arrays that leave every long value either a plain function of memory, or in memory."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tickpack.vliw.ir.depend import WriteLog, footprint, snapshot
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import (
    Buffer,
    Builder,
    Graph,
    Node,
    Repeat,
    Role,
    Statement,
    Strided,
    Write,
    has_branches,
    operands,
    run,
)
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.opt.algebra import unstretched
from tickpack.vliw.options import Options

_HELD = (0, MASK)  # as a `bounded`, it promises nothing
_FEWEST_BROADCASTS = 8  # of a long row, for it to be copied
_ROOM_FOR_STATES = 0.6  # of scratch


def states_to_memory(graph: Graph, machine: Machine) -> Graph:
    """Bufferise: a state that is long, or that crowds scratch, becomes a temporary which each iteration overwrites."""
    builder, timeline = graph.builder, Timeline(graph)
    repeats, uses = timeline.repeats, Counter([*graph.roots(), *(arg for node in timeline.ready for arg in node.args)])

    def ends_use(state: Node, repeat: Repeat) -> bool:
        return uses[state] == 1 and timeline.loops[timeline.ready[state]] == timeline.loops[timeline.time[repeat.point]]

    stored: dict[tuple[int, int], Buffer] = {}
    numbers: dict[tuple[int, int], int] = {}
    for entry, repeat in repeats.items():
        room, kept = _ROOM_FOR_STATES * machine.scratch, []
        for number, state in sorted(enumerate(repeat.initial), key=lambda item: item[1].length):
            room -= state.length
            if state.length > graph.longest_straight or (room < 0 and state.length > machine.lanes):
                handed_on = stored.get(state.data) if state.op == "result" and ends_use(state, repeat) else None
                stored[entry, number] = handed_on or builder.temporary(state.length)
            else:
                kept.append(number)
        numbers |= {(entry, number): place for place, number in enumerate(sorted(kept))}

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op not in ("carried", "result"):
            return builder.like(node, args)
        entry = node.data[0]
        if node.data in stored:
            return builder.memory(stored[node.data], entry if node.op == "carried" else repeats[entry].point)
        return builder.node(node.op, data=(entry, numbers[node.data]), length=node.length)

    def writes(repeat: Repeat, values: Sequence[Node], at_start: bool = False) -> Iterator[Write]:
        point = builder.point()
        for number, value in enumerate(values):
            buffer = stored.get((repeat.entry, number))
            is_there = value.op == "memory" and value.data[0] == buffer and (value.data[1] == repeat.entry or at_start)
            if buffer and not is_there and unstretched(value).op != "junk":
                yield Write(point, buffer, run(0, buffer.length), value, repeat.line)

    def with_writes(statements: Sequence[Statement]) -> Iterator[Statement]:
        for each in statements:
            if isinstance(each, Repeat):
                yield from writes(each, each.initial, at_start=True)
                kept = [number for number in range(len(each.initial)) if (each.entry, number) in numbers]
                initial, following = (tuple(state[k] for k in kept) for state in (each.initial, each.following))
                body = (*with_writes(each.body), *writes(each, each.following))
                each = replace(each, initial=initial, body=body, following=following)
            yield each

    if not stored:
        return graph
    graph = graph.rewrite(change)
    return replace(graph, statements=tuple(with_writes(graph.statements)))


def reduce_conditions(graph: Graph) -> Graph:
    """A loop goes on while any of its elements does."""

    def reduced(statement: Statement) -> Statement:
        if not isinstance(statement, Repeat):
            return statement
        graph.builder.line = statement.line
        return replace(
            statement, body=tuple(map(reduced, statement.body)), again=any_of(graph.builder, statement.again)
        )

    return replace(graph, statements=tuple(map(reduced, graph.statements))) if has_branches(graph) else graph


def any_of(builder: Builder, flags: Node | None) -> Node | None:
    return builder.node("reduce", flags, data="|", length=1) if flags and flags.length > 1 else flags


def split_wide_totals(graph: Graph, machine: Machine, options: Options) -> Graph:
    """Reduce very long rows in stretches, and then the stretches, so that a loop's body need not hold a whole row."""
    builder, widest = graph.builder, options.tiles.widest_total * machine.lanes

    def totals(op: str, table: Node, rows: int) -> Node:
        width = table.length // rows
        if width <= widest:
            return builder.node("totals", table, data=op, length=rows)
        stretch = max(
            range(widest // 4, widest // 2 + 1), key=lambda words: (width % words == 0, words % machine.lanes == 0)
        )
        count, rest = divmod(width, stretch)
        main = views.view(builder, table, Strided(0, (rows, count * stretch), (width, 1)))
        parts = [totals(op, totals(op, builder.stretch(main, rows * count * stretch), rows * count), rows)]
        if not rest:
            return parts[0]
        ends = views.view(builder, table, Strided(width - rest, (rows, rest), (width, 1)))
        both = builder.node("concat", *parts, totals(op, builder.stretch(ends, rows * rest), rows), length=2 * rows)
        return totals(op, builder.view(both, Strided(0, (rows, 2), (1, rows))), rows)

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        return totals(node.data, args[0], node.length) if node.op == "totals" else builder.like(node, args)

    is_wide = any(node.op == "totals" and node.args[0].length > widest * node.length for node in graph.nodes())
    return graph.rewrite(change) if is_wide else graph


def hold_broadcast_rows(graph: Graph) -> Graph:
    """A row or a column that is broadcast while its table is overwritten is read once, beforehand.

    Else the loop would need a copy of the table, as each step of Floyd and Warshall's algorithm would.
    """
    builder, timeline = graph.builder, Timeline(graph)

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if (
            node.op == "view"
            and 0 in node.data.strides
            and node.length > graph.longest_straight
            and (memory := snapshot(node))
        ):
            start, shape, strides = node.data
            own = Strided(
                start, tuple(size if stride else 1 for size, stride in zip(shape, strides, strict=True)), strides
            )
            is_overwritten = timeline.overwriters(footprint(node), timeline.ready[memory], len(timeline.loops) - 1)
            if is_overwritten and 1 < own.length <= max(graph.longest_straight, node.length // _FEWEST_BROADCASTS):
                held = builder.node("bounded", views.view(builder, args[0], own), data=_HELD)
                steps = tuple(math.prod(own.shape[axis + 1 :]) * bool(stride) for axis, stride in enumerate(strides))
                return builder.view(held, Strided(0, shape, steps))
        return builder.like(node, args)

    return graph.rewrite(change)


def is_held(node: Node) -> bool:
    return node.op == "bounded" and node.data == _HELD


def share_points(graph: Graph) -> Graph:
    """Give writes in a row one point if they are independent, so that they may go in any order, or in one loop."""
    timeline = Timeline(graph)
    seen = {node.data for node in timeline.ready if node.op == "memory"}
    log, later = WriteLog(), dict[int, int]()

    def regrouped(statements: Sequence[Statement]) -> Iterator[Statement]:
        batches: list[list[Statement]] = []
        start, frozen = 0, set[Buffer]()  # the batch's first time, and the buffers that it has a snapshot of
        for each in statements:
            if isinstance(each, Repeat):
                each = replace(each, body=tuple(regrouped(each.body)))
            last, time = batches[-1][-1] if batches else None, timeline.time[each.point]
            if (last and last.point == each.point) or (
                _may_share(last) and is_independent(together[each.point], start, frozen)
            ):
                batches[-1].append(each)
            else:
                batches.append([each])
                start, frozen = time, set()
            if isinstance(each, Write):
                log.add(footprint(each), time)
                frozen |= snapshots.get(each.point, set())
        for batch in batches:
            later.update({each.point: batch[-1].point for each in batch})
            yield from (replace(each, point=batch[-1].point) for each in batch)

    def is_independent(statements: list[Statement], start: int, frozen: set[Buffer]) -> bool:
        return all(
            isinstance(each, Write)
            and _may_share(each)
            and each.buffer not in frozen
            and all(timeline.ready[node] < start for node in operands(each))
            and log.last(footprint(each)) < start
            for each in statements
        )

    together: dict[int, list[Statement]] = {}
    for statement in (*timeline.stores, *timeline.repeats.values()):
        together.setdefault(statement.point, []).append(statement)
    snapshots: dict[int, set[Buffer]] = {}
    for buffer, point in seen:
        snapshots.setdefault(point, set()).add(buffer)

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "memory":
            return graph.builder.memory(node.data[0], later.get(node.data[1], node.data[1]))
        return graph.builder.like(node, args)

    return replace(graph, statements=tuple(regrouped(graph.statements))).rewrite(change)


def _may_share(statement: Statement | None) -> bool:
    """A table lies on top of other buffers, so it keeps its place."""
    return isinstance(statement, Write) and statement.buffer.role is not Role.TABLE
