"""Where rows begin. A row that is no multiple of the lanes is still best done in vectors of its own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from tickpack.vliw.ir.graph import ELEMENTWISE, IN_MEMORY, Node

_MOST_ROWS = 1 << 14
_WORTH_ALIGNING = 3  # uses of each word, from which a spare load for each row costs less than shifting the rows


def row_lengths(nodes: Iterable[Node]) -> dict[Node, int]:
    """For each value that is computed from two-dimensional views, the length of their rows."""
    lengths: dict[Node, int] = {}
    for node in nodes:
        if node.op == "view" and len(node.data.shape) > 1 and node.data.strides[-1] in (0, 1):
            lengths[node] = node.data.shape[-1]
        elif node.op in (*ELEMENTWISE, "bounded", "inside") and (
            found := [lengths[arg] for arg in node.args if arg in lengths]
        ):
            lengths[node] = max(found)
    return lengths


def one_for_a_row(nodes: Sequence[Node], width: int) -> set[Node]:
    """The work between the totals of rows at least this wide and their way back into those rows."""
    from_totals = {node for node in nodes if node.op == "totals" and node.args[0].length >= width * node.length}
    for node in nodes if from_totals else ():
        if node.op in ELEMENTWISE and not from_totals.isdisjoint(node.args):
            from_totals.add(node)
    spread = {node.args[0] for node in nodes if node.op == "view" and node.data.strides == (1, 0)} & from_totals
    for node in reversed(nodes) if spread else ():
        if node in spread:
            spread.update(from_totals.intersection(node.args))
    return spread


def row_starts(nodes: Iterable[Node], uses: Counter[Node]) -> dict[Node, set[int]]:
    """For each snapshot of memory that is read again and again in rows that do not overlap, where they start."""
    rows: dict[Node, set[tuple[int, int]]] = {}
    read: Counter[Node] = Counter()
    for node in nodes:
        if node.op == "view" and node.args[0].op in IN_MEMORY and node.length > 1 and node.data.strides[-1] == 1:
            width = node.data.shape[-1]
            if node.length // width <= _MOST_ROWS:
                starts = node.data.at(np.arange(0, node.length, width)).tolist()
                rows.setdefault(node.args[0], set()).update((start, start + width) for start in starts)
                read[node.args[0]] += node.length * uses[node]
    return {
        memory: {start for start, _ in spans}
        for memory, spans in rows.items()
        if all(one[1] <= other[0] for one, other in pairwise(sorted(spans)))
        and read[memory] >= _WORTH_ALIGNING * sum(end - start for start, end in spans)
    }
