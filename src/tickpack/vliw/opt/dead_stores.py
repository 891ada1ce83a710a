"""Dead store elimination: drop the stores whose words nobody sees."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tickpack.vliw.ir.depend import computed_from, footprint, snapshot
from tickpack.vliw.ir.graph import Graph, Node, Repeat, Role, Statement, Write, flatten, operands, reachable, stores
from tickpack.vliw.ir.timeline import Timeline


def drop_dead_stores(graph: Graph) -> Graph:
    """Walk backward, knowing which words someone will still look at."""
    graph = _without_repeated_writes(graph)
    buffers, time = {store.buffer for store in stores(graph.statements)}, Timeline(graph).time
    needed = {buffer: np.full(buffer.length, buffer.role in (Role.INOUT, Role.OUT)) for buffer in buffers}
    seen: set[Node] = set()
    loads: list[tuple[int, int, Node]] = []

    def need(roots: Iterable[Node]) -> None:
        pending = list(roots)
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += computed_from(node)
                if (memory := snapshot(node)) and memory.data[0] in needed:
                    heapq.heappush(loads, (-time[memory.data[1]], node.id, node))

    need(graph.assumptions)
    kept = []
    for statement in reversed(graph.statements):
        while loads and -loads[0][0] >= time[statement.point]:
            read = footprint(heapq.heappop(loads)[2]).in_any_iteration()
            read.entries(needed[read.buffer])[0][...] = True
        if not isinstance(statement, Repeat):
            written = footprint(statement).in_any_iteration()
            (words,) = written.entries(needed[statement.buffer])
            if not words.any():
                continue
            words &= not written.is_exact
        kept.append(statement)
        need(node for inner in flatten([statement]) for node in operands(inner))
    return replace(graph, statements=tuple(reversed(kept)))


def _without_repeated_writes(graph: Graph) -> Graph:
    """In a loop's body, drop a write that a later one repeats, as each byte's does its neighbour's in the same word."""
    if not any(isinstance(statement, Repeat) for statement in graph.statements):
        return graph
    observed = {node.data[1] for node in reachable([*graph.roots(), *graph.assumptions]) if node.op == "memory"}

    def pruned(statements: Sequence[Statement], in_loop: bool) -> tuple[Statement, ...]:
        kept: list[Statement] = []
        later: set[object] = set()
        for statement in reversed(statements):
            if statement.point in observed or isinstance(statement, Repeat):
                later.clear()
            if isinstance(statement, Repeat):
                statement = replace(statement, body=pruned(statement.body, in_loop=True))
            elif isinstance(statement, Write) and in_loop:
                if (target := (statement.buffer, statement.where, statement.offset)) in later:
                    continue
                later.add(target)
            kept.append(statement)
        return tuple(reversed(kept))

    return replace(graph, statements=pruned(graph.statements, in_loop=False))
