"""Order the writes that share a point, so that none overwrites what the loop of a later one reads."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from tickpack.vliw.ir.graph import Graph, Repeat, Statement, Write, reachable
from tickpack.vliw.ir.timeline import overlaps, reach
from tickpack.vliw.opt.accesses import SHORT_READ, read, span

_MOST_ORDERED = 32


def in_safe_order(graph: Graph) -> Graph:
    def ordered(statements: Iterable[Statement]) -> Iterator[Statement]:
        for _, (first, *others) in groupby(statements, key=lambda each: each.point):
            if others:
                yield from _readers_first([each for each in (first, *others) if isinstance(each, Write)])
            else:
                yield replace(first, body=tuple(ordered(first.body))) if isinstance(first, Repeat) else first

    return replace(graph, statements=tuple(ordered(graph.statements)))


def _readers_first(writes: list[Write]) -> list[Write]:
    """Short ones go last, since scratch can hold what they read. Those of one length may share a loop."""
    long = [write for write in writes if write.where.length > SHORT_READ]
    if len(long) > _MOST_ORDERED:
        return writes
    reads = {
        write: [span(*found) for node in reachable([write.value]) if node.op != "memory" and (found := read(node))]
        for write in long
    }

    def harm(write: Write) -> int:
        others = (other for other in reads if other.where.length != write.where.length)
        return sum(other.where.length for other in others if any(overlaps(reach(write), at) for at in reads[other]))

    result = []
    while reads:
        result.append(min(reads, key=harm))
        del reads[result[-1]]
    return result + [write for write in writes if write not in long]
