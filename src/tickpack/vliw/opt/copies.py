"""Drop writes that put words back where they already are."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tickpack.vliw.ir.graph import Graph, Node, Repeat, Statement, Write
from tickpack.vliw.ir.timeline import Timeline, reach
from tickpack.vliw.opt.accesses import read
from tickpack.vliw.opt.strides import tidy


def drop_copies(graph: Graph) -> Graph:
    timeline = Timeline(graph)
    earlier: dict[int, int] = {}  # for each point, the latest that is left of those up to it

    def is_copy(write: Statement) -> bool:
        if not isinstance(write, Write) or write.value.op == "gather" or not (found := read(write.value)):
            return False
        memory, where = found
        if memory.data[0] != write.buffer or tidy(where) != tidy(write.where):
            return False
        return timeline.writes_between(reach(write), timeline.ready[memory], timeline.time[write.point]) == [write]

    def kept(statements: Iterable[Statement], latest: int) -> Iterator[Statement]:
        for each in statements:
            if not is_copy(each):
                latest = each.point
                yield replace(each, body=tuple(kept(each.body, each.entry))) if isinstance(each, Repeat) else each
            earlier[each.point] = latest

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "memory":
            return graph.builder.memory(node.data[0], earlier.get(node.data[1], node.data[1]))
        return graph.builder.like(node, args)

    if not any(map(is_copy, timeline.writes)):
        return graph
    return replace(graph, statements=tuple(kept(graph.statements, 0))).rewrite(change)
