"""Dead store elimination: drop the stores whose words nobody sees."""

import heapq
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tickpack.vliw.ir.depend import computed_from, footprint, snapshot
from tickpack.vliw.ir.graph import Graph, Node, Repeat, Role, flatten, operands, stores
from tickpack.vliw.ir.timeline import Timeline


def drop_dead_stores(graph: Graph) -> Graph:
    """Walk backward, knowing which words someone will still look at. Loops stay whole."""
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
