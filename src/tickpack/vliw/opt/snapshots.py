"""A loop may step through a snapshot of the buffer that it overwrites. It can read ahead of its own writes instead."""

from dataclasses import replace

import numpy as np

from tickpack.vliw.ir.graph import Graph, Node, Repeat, Scatter, Statement
from tickpack.vliw.ir.timeline import Timeline, reach
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.steps import as_steps
from tickpack.vliw.options import Options


def read_ahead(graph: Graph, machine: Machine, options: Options) -> Graph:
    timeline = Timeline(graph)
    gathers = [node for node in timeline.ready if node.op == "gather" and node.args[0].op == "memory"]
    times = {timeline.ready[node] for node in gathers if timeline.is_overwritten_when_ready(node)}
    for entry in timeline.repeats:
        if timeline.time[entry] in times:
            graph = _in_loop(graph, entry, machine.scratch // 8)
    return graph


def _in_loop(graph: Graph, entry: int, most_carried: int) -> Graph:
    builder, timeline = graph.builder, Timeline(graph)
    loop, start = timeline.repeats[entry], timeline.time[entry]
    new: dict[Node, Node] = {}
    initial, following = list[Node](), list[Node]()
    for node, ready in timeline.ready.items():
        if node.op != "gather" or node.args[0].op != "memory" or not timeline.ready[node.args[0]] < start == ready:
            continue
        snapshot, index = node.args
        builder.line, now = node.line, builder.memory(snapshot.data[0], entry)
        steps = as_steps(index, snapshot.data[0], loop, graph, {})
        lag = _lag(node, steps, loop, graph, timeline) if steps else None
        if lag == 0:
            new[node] = builder.gather(now, index)
        elif steps and lag == 1 and node.length + sum(part.length for part in initial) <= most_carried:
            # The iteration before fetches these words. The last fetches some that nobody wants.
            pace, where, (low, high) = steps.data
            if low + pace >= 0 and high + pace < snapshot.length:
                new[node] = builder.node("carried", data=(entry, len(loop.initial) + len(initial)), length=node.length)
                initial.append(builder.view(snapshot, where))
                following.append(builder.gather(now, builder.node("+", index, builder.const(pace))))

    def extended(each: Statement) -> Statement:
        if not isinstance(each, Repeat):
            return each
        if each.entry == entry:
            return replace(each, initial=(*each.initial, *initial), following=(*each.following, *following))
        return replace(each, body=tuple(map(extended, each.body)))

    if not new:
        return graph
    graph = graph.rewrite(lambda node, args: new.get(node) or builder.like(node, args))
    return replace(graph, statements=tuple(map(extended, graph.statements)))


def _lag(gather: Node, steps: Node, loop: Repeat, graph: Graph, timeline: Timeline) -> int | None:
    """By how many iterations, at most, the loop overwrites a word before it is read. None if that is not known."""
    taken, (pace, where, _) = timeline.ready[gather.args[0]], steps.data
    writes = timeline.writes_between(reach(gather), taken, timeline.ready[gather])
    if not writes or timeline.last_time(taken, timeline.ready[gather]) > timeline.time[loop.point]:
        return None
    positions, lag = where.at(np.arange(where.length)), 0
    for write in writes:
        if not isinstance(write, Scatter) or write not in loop.body:
            return None
        found = as_steps(write.index, write.buffer, loop, graph, {})
        if found is None or found.data[0] != pace:
            return None
        # In each class of positions modulo the pace, the write that is furthest on gets anywhere first.
        turns, classes = np.divmod(found.data[1].at(np.arange(found.length)), pace)
        furthest = dict(sorted(zip(classes.tolist(), turns.tolist(), strict=True)))
        lag = max(lag, *(furthest.get(at % pace, at // pace) - at // pace for at in positions.tolist()))
    return lag
