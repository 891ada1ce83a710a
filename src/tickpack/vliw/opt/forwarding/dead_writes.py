"""Drop the writes that nobody sees."""

import heapq
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tickpack.vliw.ir.graph import Buffer, Graph, Node, Repeat, Role, Strided, Write, flatten, operands
from tickpack.vliw.opt.accesses import computed_from, entries, read, stores, written


def drop_dead_writes(graph: Graph) -> Graph:
    """Walk backward, knowing which words someone will still look at. Loops stay whole."""
    buffers = {store.buffer for store in stores(graph.statements)}
    needed = {buffer: np.full(buffer.length, buffer.role not in (Role.CONSUMED, Role.TABLE)) for buffer in buffers}
    seen: set[Node] = set()
    reads: list[tuple[int, int, Buffer, Strided]] = []

    def need(roots: Iterable[Node]) -> None:
        pending = list(roots)
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                pending += computed_from(node)
                if (found := read(node)) and found[0].data[0] in needed:
                    heapq.heappush(reads, (-found[0].data[1], node.id, found[0].data[0], found[1]))

    need(graph.assumptions)
    kept = []
    for statement in reversed(graph.statements):
        while reads and -reads[0][0] >= statement.point:
            _, _, buffer, where = heapq.heappop(reads)
            entries(needed[buffer], where)[...] = True
        if isinstance(statement, Repeat) or (words := entries(needed[statement.buffer], written(statement))).any():
            kept.append(statement)
            need(node for inner in flatten([statement]) for node in operands(inner))
            if isinstance(statement, Write):
                words[...] = False
    return replace(graph, statements=tuple(reversed(kept)))
