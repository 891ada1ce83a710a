"""Store-to-load forwarding: reuse what was just stored, and load all else from the earliest snapshot that has it.

y[:4] = a; z[:] = y[:4] + y[4:]      becomes      y[:4] = a; z[:] = a + (y[4:] as it was before)
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from tickpack.vliw.ir.depend import Footprint, WriteLog, computed_from, footprint, loads, snapshot
from tickpack.vliw.ir.graph import (
    Graph,
    Node,
    Repeat,
    Statement,
    Write,
    flatten,
    operands,
    reachable,
    stores,
    substitute,
)
from tickpack.vliw.opt.dead_stores import drop_dead_stores
from tickpack.vliw.opt.strides import tidy


class Event(NamedTuple):
    """A point, and the words that may have just changed there: by one store, or by a loop that starts or ends."""

    point: int
    changed: list[Footprint]
    write: Write | None = None
    in_loop: bool = False
    guarded_from: int | None = None
    """The entry of the innermost conditional around it. No load moves before that."""


def forwarded(graph: Graph, last: dict[Node, Event]) -> Graph:
    return drop_dead_stores(_redirect_loads(graph, last))


def _events(statements: Iterable[Statement], in_loop: bool = False, guarded_from: int | None = None) -> Iterator[Event]:
    for statement in statements:
        if isinstance(statement, Repeat):
            changed = [footprint(store).in_any_iteration() for store in stores(statement.body)]
            inner = statement.entry if statement.guard else guarded_from
            yield Event(statement.entry, changed, guarded_from=inner)
            yield from _events(statement.body, True, inner)
            yield Event(statement.point, changed, guarded_from=guarded_from)
        else:
            write = statement if isinstance(statement, Write) else None
            yield Event(statement.point, [footprint(statement)], write, in_loop, guarded_from)


def last_events(graph: Graph) -> dict[Node, Event]:
    """For each load, the last event that may have written one of its words."""
    events = [Event(0, []), *_events(graph.statements)]
    last_at = {event.point: number for number, event in enumerate(events)}
    taken: dict[int, list[Node]] = {}
    for node in loads([*graph.roots(), *graph.assumptions]):
        if memory := snapshot(node):
            taken.setdefault(last_at[memory.data[1]], []).append(node)
    log, last = WriteLog(), dict[Node, Event]()
    for number, event in enumerate(events):
        for words in event.changed:
            log.add(words, number)
        earliest = last_at[event.guarded_from or 0]
        last |= {load: events[max(log.last(footprint(load)), earliest)] for load in taken.get(number, ())}
    return last


def _stored_values(graph: Graph, last: dict[Node, Event]) -> dict[Node, Node]:
    """The loads of exactly what a write stored. A loop still loads what was stored outside it, to spare scratch."""
    loops = [statement for statement in graph.statements if isinstance(statement, Repeat)]
    in_loops = set(reachable(node for statement in flatten(loops) for node in operands(statement)))
    stored = {}
    for load, (_, _, write, in_loop, _) in last.items():
        read = footprint(load)
        if not write or not read.is_exact or (load in in_loops and not in_loop):
            continue
        if read.offset is write.offset and tidy(read.where) == tidy(write.where):
            stored[load] = write.value
    return stored


def _redirect_loads(graph: Graph, last: dict[Node, Event]) -> Graph:
    builder, stored = graph.builder, _stored_values(graph, last)
    new: dict[Node, Node] = {}
    # A stored value may be younger than the load that it replaces, so the order of ids will not do.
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
        elif node in last:
            source = builder.memory(footprint(node).buffer, last[node].point)
            if node.args and node.args[0].op == "window":
                source = builder.window(source, args.pop(0))
            new[node] = builder.like(node, [source, *args]) if node.args else source
        else:
            new[node] = builder.like(node, args)
    statements = tuple(substitute(statement, new.__getitem__) for statement in graph.statements)
    return replace(graph, statements=statements, assumptions=tuple(new[node] for node in graph.assumptions))
