"""Give each temporary its place, by its live range: in memory that is dead for that long, or else in the workspace."""

from collections.abc import Iterator
from dataclasses import replace

from tickpack.vliw.ir.depend import computed_from, footprint, snapshot
from tickpack.vliw.ir.graph import Buffer, Graph, Node, Repeat, Role, Statement, flatten
from tickpack.vliw.ir.storage import Storage, Touch
from tickpack.vliw.ir.timeline import Timeline


def place_temporaries(nest: Graph, *, in_dead_memory: bool = True) -> Graph:
    builder, timeline = nest.builder, Timeline(nest)
    fixed: list[Touch] = []
    ranges: dict[Buffer, Touch] = {}
    for buffer, touch in _touches(nest, timeline):
        if buffer.role is not Role.TEMPORARY:
            loops = timeline.loops[touch.start][:1] + timeline.loops[touch.end][:1]
            fixed.append(_throughout(touch, loops, timeline)._replace(overwrites=touch.overwrites and not loops))
        else:
            low, high, start, end, _ = ranges.get(buffer, touch)
            ranges[buffer] = Touch(
                min(low, touch.low), max(high, touch.high), min(start, touch.start), max(end, touch.end)
            )
    if not ranges:
        return nest
    if not in_dead_memory:
        fixed = [Touch(0, nest.memory_size - 1, -1, len(timeline.loops))]
    storage, placed = Storage(nest.buffers, fixed, nest.workspace), {}
    for buffer, touch in sorted(ranges.items(), key=lambda item: item[1].low - item[1].high):
        # What enters or leaves a loop must last through all its iterations.
        first, last = timeline.loops[touch.start], timeline.loops[touch.end]
        crossed = tuple(loop for loop in (*first, *last) if (loop in first) != (loop in last))
        low, high, start, end, _ = _throughout(touch, crossed, timeline)
        placed[buffer] = buffer._replace(address=storage.take(high - low + 1, start, end) - (low - buffer.address))

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "memory":
            return builder.memory(placed.get(node.data[0], node.data[0]), node.data[1])
        return builder.like(node, args)

    def moved(statement: Statement) -> Statement:
        if isinstance(statement, Repeat):
            return replace(statement, body=tuple(map(moved, statement.body)))
        return replace(statement, buffer=placed.get(statement.buffer, statement.buffer))

    return replace(nest, statements=tuple(map(moved, nest.statements)), workspace=storage.workspace).rewrite(change)


def _touches(nest: Graph, timeline: Timeline) -> Iterator[tuple[Buffer, Touch]]:
    """A load may be put off until its value's last use, so it lasts that long."""
    last_use: dict[Node, int] = {}
    for statement in flatten(nest.statements):
        for node, time in timeline.uses(statement):
            last_use[node] = max(last_use.get(node, 0), time + 1)
        if not isinstance(statement, Repeat):
            words, time = footprint(statement), timeline.time[statement.point]
            is_dense = words.is_exact and not words.offset and words.where.length > words.span[1] - words.span[0]
            yield statement.buffer, Touch(*words.span, time, time, is_dense)
    for node in reversed(timeline.ready):
        for operand in computed_from(node) if node in last_use else ():
            last_use[operand] = max(last_use.get(operand, 0), last_use[node])
        if node in last_use and (memory := snapshot(node)):
            yield memory.data[0], Touch(*footprint(node).span, timeline.ready[memory], last_use[node])


def _throughout(touch: Touch, loops: tuple[Repeat, ...], timeline: Timeline) -> Touch:
    start = min([touch.start, *(timeline.time[loop.entry] for loop in loops)])
    return touch._replace(start=start, end=max([touch.end, *(timeline.time[loop.point] for loop in loops)]))
