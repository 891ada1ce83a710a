"""A value too long for scratch, whose sources have been overwritten, is read back from where it was stored."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial

from tickpack.vliw.ir.graph import Buffer, Builder, Graph, Node, Repeat, Statement, Write, reachable, substitute
from tickpack.vliw.ir.timeline import overlaps, reach
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import Options

_REMEMBERED = 16  # writes, which keeps the pass linear


def reload_long_values(graph: Graph, machine: Machine, options: Options) -> Graph:
    sources = cache(_sources)

    def reload(statements: Iterable[Statement]) -> Iterator[Statement]:
        stored: dict[Node, Write] = {}
        written: set[Buffer] = set()
        for statement in statements:
            if isinstance(statement, Repeat):
                stored.clear()
                yield replace(statement, body=tuple(reload(statement.body)))
                continue
            lost = {
                value: write
                for value, write in stored.items()
                if write.point != statement.point and not written.isdisjoint(sources(value))
            }
            yield substitute(statement, partial(_from_memory, graph.builder, lost)) if lost else statement
            written.add(statement.buffer)
            stored = {value: write for value, write in stored.items() if not overlaps(reach(write), reach(statement))}
            if (
                isinstance(statement, Write)
                and statement.value.length > machine.scratch // 2
                and statement.value.op not in ("memory", "view")
            ):
                stored = dict([*stored.items(), (statement.value, statement)][-_REMEMBERED:])

    return replace(graph, statements=tuple(reload(graph.statements)))


def _sources(value: Node) -> set[Buffer]:
    return {node.data[0] for node in reachable([value]) if node.op == "memory"}


def _from_memory(builder: Builder, stored: dict[Node, Write], root: Node) -> Node:
    new: dict[Node, Node] = {}
    for node in reachable([root]):
        builder.line = node.line
        if node in stored:
            new[node] = builder.view(builder.memory(stored[node].buffer, stored[node].point), stored[node].where)
        elif node.op == "reduce":
            new[node] = node  # its one word is kept in scratch
        else:
            new[node] = builder.like(node, (new[arg] for arg in node.args))
    return new[root]
