"""Words that are known at compile time, so that a kernel that must fault is refused."""

import numpy as np

from tickpack.vliw.ir import arrays
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.graph import Node

_FROM_OPERANDS = {*arrays.BINARY, "select", "view", "take", "concat"}
_MOST_WORDS = 1 << 16


class KnownWords:
    """Evaluates what is made of constants and counters, in two cases: every loop's first iteration, and its last."""

    def __init__(self) -> None:
        self._rows: dict[Node, Rows | None] = {}

    def outside(self, node: Node, low: int, high: int) -> int | None:
        """A word outside this range that the node is sure to have, or a bound on all its words."""
        facts = node.facts
        if facts.high < low or facts.low > high:
            return facts.high
        if (low <= facts.low and facts.high <= high) or (rows := self._evaluate(node)) is None:
            return None
        strays = rows[(rows < low) | (rows > high)]
        return int(strays[0]) if strays.size else None

    def _evaluate(self, root: Node) -> Rows | None:
        pending = [root]
        while pending:
            node = pending[-1]
            args = node.args if node.op in _FROM_OPERANDS else ()
            if node.length > _MOST_WORDS or any(self._rows.get(arg, ...) is None for arg in args):
                self._rows[pending.pop()] = None
            elif missing := [arg for arg in args if arg not in self._rows]:
                pending.append(missing[-1])
            else:
                self._rows[pending.pop()] = _computed(node, [self._rows[arg] for arg in args])
        return self._rows[root]


def _computed(node: Node, args: list[Rows | None]) -> Rows | None:
    operands = [arg for arg in args if arg is not None]
    if node.op in arrays.BINARY:
        result: Rows = arrays.BINARY[node.op](*operands)
        return result
    match node.op:
        case "const" | "literal":
            return arrays.row(node.data)
        case "arange":
            return arrays.row(np.arange(node.length))
        case "counter":
            return arrays.row([[node.facts.low], [node.facts.high]])
        case "select":
            return arrays.select(*operands)
        case "view":
            return arrays.read(operands[0], node.data)
        case "take":
            return arrays.gather(operands[0], arrays.row(node.data))
        case "concat":
            return arrays.concatenate(operands)
    return None
