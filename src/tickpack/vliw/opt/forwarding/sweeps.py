"""Forward stored values, and from sweep to sweep if that lets one loop do several."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

from tickpack.vliw.ir.graph import Graph, Node, Write, run
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.accesses import SHORT_READ, long_writes, read
from tickpack.vliw.opt.forwarding.dead_writes import drop_dead_writes
from tickpack.vliw.opt.forwarding.reads import Event, last_events, redirect_reads
from tickpack.vliw.options import Options

_VECTORS_A_SWEEP = 16  # of scratch, for each that shares a loop


def forward_stores(graph: Graph, machine: Machine, options: Options) -> Graph:
    forwarded = _forwarded(graph, last_events(graph))
    sweeps = len(long_writes(forwarded, machine.scratch))
    if sweeps < 2 or not options.on("fuse"):
        return forwarded
    split = _split_reads(graph, _in_stages(graph, machine), shortest=machine.scratch)
    fused = _forwarded(split, _in_stages(split, machine))
    # A write that stays would be computed again by each later one that it was forwarded to.
    left = len(long_writes(fused, machine.scratch))
    return fused if left < sweeps and 2 * left <= len(long_writes(graph, machine.scratch)) else forwarded


def _forwarded(graph: Graph, last: dict[Node, Event]) -> Graph:
    return drop_dead_writes(redirect_reads(graph, last))


def _in_stages(graph: Graph, machine: Machine) -> dict[Node, Event]:
    """The last events, but after as many sweeps as scratch can hold under way, long reads go to memory again."""
    depth, last = max(machine.scratch // (_VECTORS_A_SWEEP * machine.lanes), 2), last_events(graph)
    ends = [write.point for write in long_writes(graph, machine.scratch)][depth - 1 :: depth]
    for node, event in last.items():
        taken = (node if node.op == "memory" else node.args[0]).data[1]
        if node.length > SHORT_READ and bisect_left(ends, event.point) < bisect_right(ends, taken):
            last[node] = event._replace(is_certain=False)
    return last


def _split_reads(graph: Graph, last: dict[Node, Event], shortest: int) -> Graph:
    """A long read of nearly what a write stored becomes a view of exactly that, joined to the words at its edges."""
    builder = graph.builder

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        same = builder.like(node, args)
        if node not in last or node.op == "gather" or node.length < shortest or not last[node].is_certain:
            return same
        write, found = last[node].stores[0], read(node)
        if not isinstance(write, Write) or not found or not (write.where.strides == found[1].strides == (1,)):
            return same
        (memory, where), (start, end) = found, (write.where.start, write.where.start + write.where.length)
        edges = min(where.start, start), start, end, max(where.start + where.length, end)
        if edges[-1] - edges[0] > min(where.length, end - start) + SHORT_READ or where == write.where:
            return same
        parts = [builder.view(memory, run(low, high - low)) for low, high in pairwise(edges) if low < high]
        whole = builder.node("concat", *parts, length=edges[-1] - edges[0])
        return builder.view(whole, run(where.start - edges[0], where.length))

    return graph.rewrite(change)
