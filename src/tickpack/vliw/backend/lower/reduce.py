"""Reductions: vectors first, then the lanes of the last one."""

from tickpack.vliw.backend.lower.structure import Structure
from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.cost import estimate
from tickpack.vliw.ir.graph import Node
from tickpack.vliw.ir.words import SHARED, Word
from tickpack.vliw.machine import Machine

_VECTORS_IN_A_TREE = 4


def waits_for_flow(reduction: Node, structure: Structure, machine: Machine) -> bool:
    if reduction.data not in ("min", "max"):
        return False
    cost = estimate([reduction, *structure.upstream(list(reduction.args))], (), machine)
    return cost.flow_cycles > max(1.2 * cost.arithmetic_cycles, cost.load_cycles)


def fold(writer: Writer, op: str, words: Words, *, spare_flow: bool, first_group: int | None) -> Word:
    """To `spare_flow`, the half of a minimum or maximum that is off its chain is done by arithmetic.

    With a `first_group`, each vector ends a group of its own, so that a long row is done from one end to the other.
    """
    lanes = writer.lanes
    whole = len(words) // lanes * lanes
    # Small trees join a running total, so that chains stay short and few partial results wait at any time.
    partial: list[Words] = []
    for group, start in enumerate(range(0, whole, lanes)):
        partial.append(words[start : start + lanes])
        ends_tree = start + lanes == whole or (group + 1) % _VECTORS_IN_A_TREE == 0
        # A product joins its tree at once, as a multiply-add.
        is_due = group % (_VECTORS_IN_A_TREE if op == "+" and tuple(partial[-1]) in writer.factors else 2) > 0
        for level in range(len(partial) - 1 if ends_tree else is_due):
            partial[-2:] = [_combine(writer, op, *partial[-2:], by_arithmetic=spare_flow and level == 0)]
            writer.run[-1].group = SHARED if first_group is None else first_group + group
    left = [*(partial[0] if partial else ()), *words[whole:]]
    while len(left) > 1:
        if op in ("min", "max") and len(left) > 3:  # a select costs the same for one word as for many
            width = min(len(left) // 2, lanes)
            left = [*left[2 * width :], *_combine(writer, op, left[:width], left[width : 2 * width])]
        else:
            left = [*left[2:], *_combine(writer, op, left[:1], left[1:2])]
    return left[0]


def _combine(writer: Writer, op: str, one: Words, other: Words, *, by_arithmetic: bool = False) -> Words:
    if op == "+" and (factors := writer.factors.get(tuple(other))):
        return writer.compute("madd", [*factors, one])
    if op not in ("min", "max"):
        return writer.compute(op, [one, other])
    is_less = writer.compute("<", [one, other], pack=True)
    chosen, default = (one, other) if op == "min" else (other, one)
    if by_arithmetic:
        return writer.compute("madd", [is_less, writer.compute("-", [chosen, default], pack=True), default])
    return writer.compute("select", [is_less, chosen, default])
