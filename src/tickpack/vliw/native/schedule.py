"""When each value of a nest is computed: in the outermost loop that can hold it, and there as late as it can be.

Late, so that few values wait in registers. A load cannot wait past a store to its words, since it reads a snapshot.
"""

from tickpack.vliw.ir.depend import computed_from, snapshot
from tickpack.vliw.ir.graph import Graph, Node, flatten
from tickpack.vliw.ir.timeline import Timeline


def schedule(nest: Graph, timeline: Timeline) -> dict[int, list[Node]]:
    """The nodes that are due at each time, operands first. A snapshot that is only loaded from is never due."""
    times: dict[Node, int] = {}

    def want(node: Node, time: int) -> None:
        depth = len(timeline.loops[timeline.ready[node]])
        if inner := timeline.loops[time][depth:]:
            time = timeline.time[inner[0].entry] - 1
        times[node] = min(time, times.get(node, time))

    for statement in flatten(nest.statements):
        for node, time in timeline.uses(statement):
            want(node, time)
    for node in reversed(timeline.ready):
        if node in times:
            if snapshot(node) and timeline.is_stale(node, times[node]):
                times[node] = timeline.ready[node]
            for operand in computed_from(node):
                want(operand, times[node])
    due: dict[int, list[Node]] = {}
    for node in sorted(times, key=lambda node: node.id):
        due.setdefault(times[node], []).append(node)
    return due
