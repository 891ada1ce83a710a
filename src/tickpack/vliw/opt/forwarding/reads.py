"""Reuse what was stored, and read all else as early as is right."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.graph import Graph, Node, Repeat, Statement, Write, flatten, operands, reachable, run, substitute
from tickpack.vliw.opt.accesses import Store, computed_from, entries, read, stores, written
from tickpack.vliw.opt.strides import tidy
from tickpack.vliw.opt.uses import all_nodes


class Event(NamedTuple):
    """A point, and the stores that may have just happened there: one, or all those of a loop that starts or ends."""

    point: int
    stores: list[Store]
    is_certain: bool = False
    in_loop: bool = False


def _events(statements: Iterable[Statement], in_loop: bool = False) -> Iterator[Event]:
    for statement in statements:
        if isinstance(statement, Repeat):
            yield Event(statement.entry, stores(statement.body))
            yield from _events(statement.body, in_loop=True)
            yield Event(statement.point, stores(statement.body))
        else:
            yield Event(statement.point, [statement], is_certain=True, in_loop=in_loop)


def last_events(graph: Graph) -> dict[Node, Event]:
    """For each read, the last event that may have written one of its words."""
    events = [Event(0, []), *_events(graph.statements)]
    reads = [(node, *found) for node in all_nodes(graph) if (found := read(node))]
    reads.sort(key=lambda each: -each[1].data[1])
    writers = {buffer: np.zeros(buffer.length, np.int32) for buffer in {memory.data[0] for _, memory, _ in reads}}
    last = {}
    for number, event in enumerate(events):
        for store in event.stores:
            if store.buffer in writers:
                entries(writers[store.buffer], written(store))[...] = number
        while reads and (event is events[-1] or reads[-1][1].data[1] < events[number + 1].point):
            node, memory, where = reads.pop()
            last[node] = events[entries(writers[memory.data[0]], where).max()]
    return last


def _stored_values(graph: Graph, last: dict[Node, Event]) -> dict[Node, Node]:
    """The reads of exactly what a write stored. A loop still reads what was stored outside it, to spare scratch."""
    loops = [statement for statement in graph.statements if isinstance(statement, Repeat)]
    in_loops = set(reachable(node for statement in flatten(loops) for node in operands(statement)))
    stored = {}
    for node, event in last.items():
        write = event.stores[0] if event.is_certain else None
        if isinstance(write, Write) and node.op != "gather" and (event.in_loop or node not in in_loops):
            where = node.data if node.op == "view" else run(0, node.length)
            if tidy(where) == tidy(write.where):
                stored[node] = write.value
    return stored


def redirect_reads(graph: Graph, last: dict[Node, Event]) -> Graph:
    builder, stored = graph.builder, _stored_values(graph, last)
    new: dict[Node, Node] = {}
    # A stored value may be younger than the read that it replaces, so the order of ids will not do.
    pending = [*graph.assumptions, *reversed(graph.roots())]
    while pending:
        node = pending[-1]
        inputs = (stored[node],) if node in stored else computed_from(node)
        if missing := [arg for arg in inputs if arg not in new]:
            pending += reversed(missing)
            continue
        pending.pop()
        builder.line, args = node.line, [new[arg] for arg in inputs]
        if node in stored:
            new[node] = builder.stretch(args[0], node.length)
        elif found := read(node):
            memory = builder.memory(found[0].data[0], last[node].point)
            new[node] = memory if node.op == "memory" else builder.like(node, [memory, *args])
        else:
            new[node] = builder.like(node, args)
    statements = tuple(substitute(statement, new.__getitem__) for statement in graph.statements)
    return replace(graph, statements=statements, assumptions=tuple(new[node] for node in graph.assumptions))
