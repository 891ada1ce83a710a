"""Which values are long. A short one is computed whole, by straight code, and may stay in scratch."""

from collections import Counter
from dataclasses import replace

from tickpack.vliw.ir.graph import ELEMENTWISE, GATHERS, IN_MEMORY, Graph, Write, stores
from tickpack.vliw.machine import Machine

_MOST_STRAIGHT_SLOTS = 60_000  # a few seconds of compiling
_ALWAYS_SHORT = 16  # vectors


def choose_longest_straight(graph: Graph, machine: Machine) -> Graph:
    """Half of scratch, or less if the straight code would be too large."""
    slots: Counter[int] = Counter()
    for node in graph.nodes():
        is_column = node.op == "view" and node.args[0].op in IN_MEMORY and abs(node.data.strides[-1]) >= machine.lanes
        if node.op in GATHERS or is_column:
            slots[node.length] += node.length
        elif node.op in ELEMENTWISE:
            slots[node.length] += -(-node.length // machine.lanes)
    longest, total = max(machine.scratch // 2, machine.lanes), 0
    for length in sorted(slots):
        total += slots[length]
        if total > _MOST_STRAIGHT_SLOTS and length > _ALWAYS_SHORT * machine.lanes:
            longest = min(longest, length - 1)
    return replace(graph, longest_straight=longest)


def has_long_work(graph: Graph) -> bool:
    """Whether any of it will be done in loops over tiles."""
    nodes = [node for node in graph.nodes() if node.op not in IN_MEMORY]
    lengths = [node.args[0].length if node.op in ("reduce", "totals") else node.length for node in nodes]
    lengths += [
        store.where.length if isinstance(store, Write) else store.index.length for store in stores(graph.statements)
    ]
    return max(lengths, default=0) > graph.longest_straight
