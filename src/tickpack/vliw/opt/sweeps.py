"""Forward from sweep to sweep, where each reads nearly what the one before wrote, so that one loop can do several.

u[1:-1] = f(u)                 t = concat(u[:1], f(u), u[-1:])
u[1:-1] = g(u)      becomes    u[1:-1] = g(t)
"""

from bisect import bisect_left, bisect_right
from itertools import pairwise

from tickpack.vliw.ir.depend import footprint, snapshot
from tickpack.vliw.ir.graph import Graph, Node, Write, run, stores
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.forward import Event, forwarded, last_events
from tickpack.vliw.options import Options

_VECTORS_A_SWEEP = 16  # of scratch, for each that shares a loop
_EDGE = 64  # words by which a read may differ from the write


def forward_stores(graph: Graph, machine: Machine, options: Options) -> Graph:
    plain = forwarded(graph, last_events(graph))
    sweeps = len(_sweeps(plain, machine))
    if sweeps < 2 or not options.on("fuse"):
        return plain
    split = _split_reads(graph, _in_batches(graph, machine), shortest=machine.scratch)
    fused = forwarded(split, _in_batches(split, machine))
    left = len(_sweeps(fused, machine))  # a write that stays gains nothing from being forwarded
    return fused if left < sweeps and 2 * left <= len(_sweeps(graph, machine)) else plain


def _sweeps(graph: Graph, machine: Machine) -> list[Write]:
    return [
        each for each in stores(graph.statements) if isinstance(each, Write) and each.where.length > machine.scratch
    ]


def _in_batches(graph: Graph, machine: Machine) -> dict[Node, Event]:
    """The last events, but after as many sweeps as scratch can hold under way, long reads go to memory again."""
    depth, last = max(machine.scratch // (_VECTORS_A_SWEEP * machine.lanes), 2), last_events(graph)
    ends = [write.point for write in _sweeps(graph, machine)][depth - 1 :: depth]
    for load, event in last.items():
        memory = snapshot(load)
        if memory and load.length > _EDGE and bisect_left(ends, event.point) < bisect_right(ends, memory.data[1]):
            last[load] = event._replace(write=None)
    return last


def _split_reads(graph: Graph, last: dict[Node, Event], shortest: int) -> Graph:
    """A long read of nearly what a write stored becomes a view of exactly that, joined to the words at its edges."""
    builder = graph.builder

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        same, write = builder.like(node, args), last[node].write if node in last else None
        if not write or node.length < shortest or not (memory := snapshot(same)):
            return same
        read, (start, end) = footprint(node), (write.where.start, write.where.start + write.where.length)
        if not read.is_exact or read.offset or write.offset or not (write.where.strides == read.where.strides == (1,)):
            return same
        edges = min(read.where.start, start), start, end, max(read.where.start + node.length, end)
        if edges[-1] - edges[0] > min(node.length, end - start) + _EDGE or read.where == write.where:
            return same
        parts = [builder.view(memory, run(low, high - low)) for low, high in pairwise(edges) if low < high]
        whole = builder.node("concat", *parts, length=edges[-1] - edges[0])
        return builder.view(whole, run(read.where.start - edges[0], node.length))

    return graph.rewrite(change)
