"""Sums of weighted bits, each made from the nearest one already made. So a walk keeps bits, not an index."""

from collections.abc import Callable

from tickpack.vliw.ir.facts import MASK, signed
from tickpack.vliw.ir.graph import Builder, Node
from tickpack.vliw.opt.forms import Form
from tickpack.vliw.opt.lookups.masks import masked

_RECENT = 64  # how far back to look for a sum to start from

Pointer = Callable[[int, list[int]], Node | None]
"""Given a constant and a weight for each of a record's bits, the word of the record that holds their sum."""


class Sums:
    def __init__(self, builder: Builder, new: Callable[[Node], Node]) -> None:
        self.builder, self.new = builder, new
        self.made: list[tuple[Form, Node]] = []
        self.pointers: list[tuple[list[Node], Pointer]] = []

    def add_pointer(self, atoms: list[Node], pointer: Pointer) -> None:
        self.pointers.append((atoms, pointer))

    def has_start_for(self, weights: dict[Node, int]) -> bool:
        return bool(self._nearest(weights) or self._nearer_pointer(weights))

    def make(self, form: Form) -> Node:
        constant, weights = form
        if not weights:
            return self.builder.const(constant)
        return self._from_pointer(form) or self._from_bits(form)

    def _nearest(self, weights: dict[Node, int]) -> tuple[Form, Node, int] | None:
        """The longest sum already made that some factor turns into part of these weights, and that factor."""
        for form, node in sorted(self.made[: -_RECENT - 1 : -1], key=lambda made: -len(made[0][1])):
            if len(form[1]) > 1 and (factor := common_factor(form[1], weights)) is not None:
                return form, node, factor
        return None

    def _nearer_pointer(self, weights: dict[Node, int]) -> tuple[list[Node], Pointer] | None:
        """The latest pointer that covers more of these bits than any sum already made."""
        for atoms, pointer in self.pointers[: -_RECENT - 1 : -1]:
            if weights.keys() >= set(atoms):
                found = self._nearest(weights)
                return (atoms, pointer) if not found or len(found[0][1]) < len(atoms) else None
        return None

    def _from_pointer(self, form: Form) -> Node | None:
        """A pointer lands out of lane order, so it comes last, in an addition that the alu can do."""
        constant, weights = form
        found = self._nearer_pointer(weights)
        if found is None or (total := found[1](constant, [weights[atom] for atom in found[0]])) is None:
            return None
        if rest := {atom: signed(weight & MASK) for atom, weight in weights.items() if atom not in found[0]}:
            sign = 1 if max(rest.values()) > 0 else -1
            others = self._from_bits((0, {atom: sign * weight for atom, weight in rest.items()}))
            total = self.builder.node("+" if sign > 0 else "-", total, others)
        self._remember(form, total)
        return total

    def _from_bits(self, form: Form) -> Node:
        builder, (constant, weights) = self.builder, form
        bits = {atom: masked(self.new(atom)) for atom in weights}
        scale = max(place for _, place in bits.values())
        moves = [signed(weight & MASK) for weight in weights.values()]
        if scale and len(weights) == 1:
            ((condition, _),) = bits.values()
            return builder.node("select", condition, builder.const(constant + moves[0]), builder.const(constant))
        lowest = signed(constant & MASK) + sum(move for move in moves if move < 0)
        if not scale or lowest < 0 or (lowest + sum(map(abs, moves))) << scale > MASK:
            return self._make(form, {atom: (self.new(atom), 0) for atom in weights})
        # One shift of the whole sum stands in for one of each bit.
        scaled = constant << scale, {atom: weight << scale for atom, weight in zip(weights, moves, strict=True)}
        return builder.node(">>", self._make(scaled, bits), builder.const(scale))

    def _make(self, form: Form, bits: dict[Node, tuple[Node, int]]) -> Node:
        """Each bit is given as a value, and the place at which it stands there."""
        constant, weights = form
        earliest_first = sorted(weights, key=lambda atom: atom.id)
        terms = {atom: (bits[atom][0], (weights[atom] >> bits[atom][1]) & MASK) for atom in earliest_first}
        last = []
        if found := self._nearest(weights):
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
        self._remember(form, total)
        return total

    def _remember(self, form: Form, total: Node) -> None:
        self.made.append(((form[0] & MASK, {atom: weight & MASK for atom, weight in form[1].items()}), total))


def common_factor(part: dict[Node, int], whole: dict[Node, int]) -> int | None:
    """The word, if there is one, that turns each weight of `part` into that of the same atom in `whole`."""
    if not part.keys() <= whole.keys():
        return None
    atom = min(part, key=lambda atom: part[atom] & -part[atom])
    factor = _divide(whole[atom], part[atom] & MASK)
    return factor if all((weight * factor - whole[atom]) & MASK == 0 for atom, weight in part.items()) else None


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
