"""A bit from the middle of a word takes two operations to extract, but one to mask, and often the mask will do."""

from tickpack.vliw.ir.graph import Graph, Node
from tickpack.vliw.opt.forms import Form, affine_form


def masked(bit: Node) -> tuple[Node, int]:
    """A value that is 0 or a power of two as the bit is 0 or 1, and the power."""
    if bit.op == ">>" and bit.args[1].op == "const" and _only_mask(bit.args[0]) == 1 << bit.args[1].data:
        return bit.args[0], bit.args[1].data
    return bit, 0


def spell_bits_by_mask(graph: Graph) -> Graph:
    """Write each such bit that is part of an index as `(x & mask) >> place`, which `masked` can undo."""
    forms: dict[Node, Form] = {}
    atoms = {atom for node in graph.nodes() if node.op == "gather" for atom in affine_form(node.args[1], forms)[1]}
    builder = graph.builder

    def shifted_down(word: Node) -> Node:
        return builder.node(">>", word, builder.const(_only_mask(word).bit_length() - 1))

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        constants = [arg.data if arg.op == "const" else None for arg in args]
        if node in atoms and node.op == "<" and constants[0] == 0 and _only_mask(args[1]):
            return shifted_down(args[1])
        if node in atoms and node.op == "==" and constants[1] == 0 and _only_mask(args[0]):
            return builder.node("-", builder.const(1), shifted_down(args[0]))
        if node in atoms and node.op == "&" and constants[1] == 1 and args[0].op == ">>":
            word, place = args[0].args
            if place.op == "const" and place.data < 32:
                return shifted_down(builder.node("&", word, builder.const(1 << place.data)))
        return builder.like(node, args)

    return graph.rewrite(change)


def _only_mask(node: Node) -> int:
    """The mask if `node` keeps just one bit of a word, and not the lowest; else 0."""
    mask: int = node.args[1].data if node.op == "&" and node.args[1].op == "const" else 0
    return mask if mask > 1 and mask.bit_count() == 1 else 0
