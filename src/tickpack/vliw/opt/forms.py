"""A value as a constant plus weighted atoms, modulo 2^32."""

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Node

MAX_ATOMS = 40

Form = tuple[int, dict[Node, int]]
"""A constant, and each atom's coefficient: words, of which no coefficient is 0. Never change one."""


def weighted_operands(node: Node) -> list[tuple[Node, int]] | None:
    """The operands and coefficients whose sum `node` is, if it is such a sum."""
    if node.op in ("+", "-"):
        return [(node.args[0], 1), (node.args[1], 1 if node.op == "+" else MASK)]
    if node.op == "<<" and node.args[1].op == "const":
        return [(node.args[0], (1 << min(node.args[1].data, 32)) & MASK)]
    if node.op in ("*", "madd"):
        for scaled, factor in (node.args[:2], node.args[1::-1]):
            if factor.op == "const":
                return [(scaled, factor.data), *((addend, 1) for addend in node.args[2:])]
    return None


def affine_form(node: Node, cache: dict[Node, Form]) -> Form:
    """Expand `node` through every sum, shared or not. One of more than `MAX_ATOMS` atoms becomes an atom itself.

    An atom may be a single word that broadcasts. A `bounded` sum is expanded too, unless it is promised to be a bit.
    """
    pending = [node]
    while node not in cache:
        top = pending[-1]
        parts = _parts(top)
        missing = [part for part, _ in parts or () if part not in cache]
        if missing:
            pending += missing
            continue
        pending.pop()
        if top.op == "const":
            cache[top] = top.data, {}
        else:
            form = _combine(parts, cache) if parts else None
            cache[top] = form if form and len(form[1]) <= MAX_ATOMS else (0, {top: 1})
    return cache[node]


def _parts(node: Node) -> list[tuple[Node, int]] | None:
    if node.op == "bounded" and node.facts.high > 1:
        return weighted_operands(node.args[0])
    if node.op == "view" and node.args[0].length == 1:
        return [(node.args[0], 1)]
    return weighted_operands(node)


def _combine(parts: list[tuple[Node, int]], cache: dict[Node, Form]) -> Form:
    constant = 0
    atoms: dict[Node, int] = {}
    for part, weight in parts:
        constant += cache[part][0] * weight
        for atom, coefficient in cache[part][1].items():
            atoms[atom] = (atoms.get(atom, 0) + coefficient * weight) & MASK
    return constant & MASK, {atom: coefficient for atom, coefficient in atoms.items() if coefficient}
