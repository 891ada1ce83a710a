"""Values whose words are evenly spaced, which need neither memory nor the work that spells them."""

from collections.abc import Sequence
from typing import NamedTuple

from tickpack.vliw.ir.facts import ARITHMETIC, MASK
from tickpack.vliw.ir.graph import Node


class Ramp(NamedTuple):
    """Word k is `first + k * step`, plus the single word `base` if there is one."""

    first: int
    step: int
    base: Node | None = None


def find_ramps(nodes: Sequence[Node]) -> dict[Node, Ramp]:
    ramps = {node: Ramp(0, 1) for node in nodes if node.op == "arange"}
    for node in nodes if ramps else ():
        known = [arg for arg in node.args if arg in ramps and not ramps[arg].base]
        if len(known) != 1 or node.length == 1:
            continue
        first, step, _ = ramps[known[0]]
        others = [arg for arg in node.args if arg is not known[0]]
        is_linear = node.op in ("+", "-", "*", "madd") or (node.op == "<<" and node.args[0] is known[0])
        if is_linear and all(arg.op == "const" for arg in others):
            first, second = (
                ARITHMETIC[node.op](*(arg.data if arg.op == "const" else word & MASK for arg in node.args))
                for word in (first, first + step)
            )
            ramps[node] = Ramp(first, second - first)
        elif node.op == "+" and others[0].length == 1:
            ramps[node] = Ramp(first, step, others[0])
    return ramps
