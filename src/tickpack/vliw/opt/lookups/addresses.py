"""Sums of weighted bits, each made from the nearest one already made. So a walk keeps bits, not an index."""

from collections.abc import Callable

from tickpack.vliw.ir.facts import MASK, signed
from tickpack.vliw.ir.graph import Builder, Node
from tickpack.vliw.opt.forms import Form
from tickpack.vliw.opt.lookups.masks import masked

_RECENT = 64  # how far back to look for a sum to start from


class Sums:
    def __init__(self, builder: Builder, new: Callable[[Node], Node]) -> None:
        self.builder, self.new = builder, new
        self.made: list[tuple[Form, Node]] = []

    def nearest(self, weights: dict[Node, int]) -> tuple[Form, Node, int] | None:
        """The longest sum already made that some factor turns into part of these weights, and that factor."""
        for form, node in sorted(self.made[: -_RECENT - 1 : -1], key=lambda made: -len(made[0][1])):
            if len(form[1]) > 1 and form[1].keys() <= weights.keys():
                atom = min(form[1], key=lambda atom: form[1][atom] & -form[1][atom])
                factor = _divide(weights[atom], form[1][atom])
                if all((weight * factor - weights[atom]) & MASK == 0 for atom, weight in form[1].items()):
                    return form, node, factor
        return None

    def make(self, form: Form) -> Node:
        constant, weights = form
        scale = max(masked(self.new(atom))[1] for atom in weights)
        moves = [signed(weight & MASK) for weight in weights.values()]
        lowest = signed(constant & MASK) + sum(move for move in moves if move < 0)
        if not scale or lowest < 0 or (lowest + sum(map(abs, moves))) << scale > MASK:
            return self._make(form, {atom: (self.new(atom), 0) for atom in weights})
        # One shift of the whole sum stands in for one of each bit.
        scaled = constant << scale, {atom: weight << scale for atom, weight in zip(weights, moves, strict=True)}
        total = self._make(scaled, {atom: masked(self.new(atom)) for atom in weights})
        return self.builder.node(">>", total, self.builder.const(scale))

    def _make(self, form: Form, bits: dict[Node, tuple[Node, int]]) -> Node:
        """Each bit is given as a value, and the place at which it stands there."""
        constant, weights = form
        earliest_first = sorted(weights, key=lambda atom: atom.id)
        terms = {atom: (bits[atom][0], (weights[atom] >> bits[atom][1]) & MASK) for atom in earliest_first}
        last = []
        if found := self.nearest(weights):
            (known_constant, known), node, factor = found
            constant -= factor * known_constant
            terms = {atom: term for atom, term in terms.items() if atom not in known}
            last = [(node, factor)]
        # The constant goes with the earliest bits, where selects between constants can stand in for the arithmetic.
        pending, constant = [*terms.values(), *last], constant & MASK
        unit = next((term for term in pending if term[1] == 1), None)
        if unit and not constant:
            pending.remove(unit)
            total = unit[0]
        else:
            total = self.builder.const(constant)
        for node, weight in pending:
            if weight in (1, MASK):
                total = self.builder.node("+" if weight == 1 else "-", total, node)
            elif total.op == "const" and total.data == 0:
                total = self.builder.node("*", node, self.builder.const(weight))
            else:
                total = self.builder.node("madd", node, self.builder.const(weight), total)
        self.made.append(((form[0] & MASK, {a: w & MASK for a, w in weights.items()}), total))
        return total


def adds_constant(node: Node) -> bool:
    return node.op in ("+", "madd") and node.args[-1].op == "const"


def plus(builder: Builder, node: Node, constant: int) -> Node:
    """`node + constant`, in the same operation if `node` already adds a constant."""
    if adds_constant(node):
        return builder.like(node, (*node.args[:-1], builder.const(node.args[-1].data + constant)))
    return builder.node("+", node, builder.const(constant)) if constant else node


def _divide(product: int, factor: int) -> int:
    """A word that gives `product` when multiplied by `factor` modulo 2^32, if there is one."""
    twos = factor & -factor
    return (signed(product & MASK) // twos * pow(signed(factor) // twos, -1, 1 << 32)) & MASK
