"""Whether a loop could write a value over its own sources."""

from collections.abc import Container

from tickpack.vliw.ir.graph import Node, Strided
from tickpack.vliw.ir.structure import Structure
from tickpack.vliw.opt.accesses import SHORT_READ, read


def long_reads(structure: Structure, value: Node, where: Strided, parked: Container[Node]) -> dict[Node, bool]:
    """What `value` reads, of memory or of parked values, and whether that is far from where a loop is writing it."""
    seen: set[tuple[Node, bool]] = set()
    reads: dict[Node, bool] = {}
    pending = [(value, False)]
    while pending:
        node, is_far = pending.pop()
        is_shuffle = node.op == "view" and len(node.data.shape) > 1 and node.data.strides != where.strides
        is_rejoined = node.op == "concat" and min(part.length for part in node.args) > structure.scratch // 2
        is_far = is_far or is_shuffle or is_rejoined or node.op == "take"
        if node.length <= SHORT_READ or (node, is_far) in seen:
            continue
        seen.add((node, is_far))
        if (found := read(node)) or node in parked:
            is_far = is_far or bool(found and _is_overtaken(found[1], where))
            reads[node] = reads.get(node, False) or is_far or (node.op == "gather" and node not in parked)
        if node.op == "gather" and node not in parked:
            pending += [(node.args[1], is_far), *[(node.args[0], True)] * (node.args[0].op != "memory")]
        elif node not in reads:
            pending += [(arg, is_far) for arg in structure.inputs(node)]
    return reads


def _is_overtaken(source: Strided, target: Strided) -> bool:
    """Whether a read goes at another pace than a write, and does not simply run ahead of it."""
    (pace, *rows), (target_pace, *target_rows) = source.strides, target.strides
    if rows or target_rows or min(pace, target_pace) <= 0 or pace == target_pace:
        return False
    return pace < target_pace or source.start < target.start
