"""Find the indices that name neighbouring elements, as those of `matrix[rows]` do. They need no gather or scatter."""

from collections.abc import Hashable, Iterable

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import ELEMENTWISE, Node

Sum = tuple[Hashable, int]
"""A word as something unknown, or None, plus a constant. Equal unknowns are equal words."""

_DEPTH = 6


def neighbours(index: Node, width: int) -> list[bool]:
    """For each `width` words of an index: whether each is one more than the word before."""
    words = _sums(index, _DEPTH if index.length > 1 else 0)
    pieces = (words[start : start + width] for start in range(0, len(words), width))
    return [all(word == (piece[0][0], piece[0][1] + k & MASK) for k, word in enumerate(piece)) for piece in pieces]


def _sums(node: Node, depth: int) -> list[Sum]:
    def operand(number: int) -> list[Sum]:
        arg = node.args[number]
        return _sums(arg, depth - 1) * (node.length // arg.length if arg.length == 1 else 1)

    match node.op if depth else None:
        case "const" | "literal" | "arange":
            return [(None, word) for word in ([node.data] if node.op == "const" else node.data or range(node.length))]
        case "check" | "bounded" | "inside":
            return operand(0)
        case "view" | "take":
            positions: Iterable[int] = node.data if node.op == "take" else map(node.data.at, range(node.length))
            if node.args[0].op in ("memory", "window"):
                return [((node.args[0], position), 0) for position in positions]
            return list(map(operand(0).__getitem__, positions))
        case "+":
            return [
                ((a, b) if a and b else a or b, j + k & MASK)
                for (a, j), (b, k) in zip(operand(0), operand(1), strict=True)
            ]
        case op if op in ELEMENTWISE:
            return [((op, *words), 0) for words in zip(*map(operand, range(len(node.args))), strict=True)]
    return [((node, position), 0) for position in range(node.length)]
