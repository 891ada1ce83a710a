"""Where a value goes on from one part of a concatenation to the next. No loop can cross such a seam."""

from collections import Counter

import numpy as np

from tickpack.vliw.ir import arrays
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.graph import Node, reachable

_SCRAMBLE = np.uint32(0x9E3779B1)


def seams(values: list[Node], row: int) -> list[int]:
    """The starts of the rows that come from other parts than the row before. The values have one length."""
    nodes = reachable(values)
    uses = Counter([*values, *(arg for node in nodes for arg in set(node.args))])
    labels: dict[Node, Rows] = {}  # for each word, a hash of the parts that it comes from
    for node in nodes:
        if node.length > 1 and (label := _label(node, labels)) is not None:
            labels[node] = label
        for arg in set(node.args):
            uses[arg] -= 1
            if not uses[arg]:
                labels.pop(arg, None)
    tables = [labels[value].reshape(-1, row) for value in values if value in labels]
    return sorted({int(at + 1) * row for rows in tables for at in np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1))})


def _label(node: Node, labels: dict[Node, Rows]) -> Rows | None:
    if node.op == "concat":
        parts = [labels.get(arg, np.zeros((1, arg.length), np.uint32)) for arg in node.args]
        return arrays.concatenate([part * _SCRAMBLE + np.uint32(number + 1) for number, part in enumerate(parts)])
    known = [labels[arg] for arg in dict.fromkeys(node.args[node.op == "gather" :]) if arg in labels]
    if not known or node.op in ("take", "totals"):
        return None
    if node.op == "view":
        return arrays.read(known[0], node.data)
    for other in known[1:]:
        known[0] = (known[0] ^ known[0] >> 15) * _SCRAMBLE + other
    return known[0]
