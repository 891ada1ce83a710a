"""Gathers whose index is a constant plus weighted bits, so that the words they can reach can be listed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tickpack.vliw.ir.facts import MASK, signed
from tickpack.vliw.ir.graph import BINARY, Graph, Node
from tickpack.vliw.opt.forms import Form, affine_form
from tickpack.vliw.opt.uses import find_users


class Bit(NamedTuple):
    """One unknown bit of `atom`. With mask 1 and an atom that is 0 or 1, it is the atom itself."""

    atom: Node
    mask: int
    weight: int


Finish = tuple[str, int, int] | None
"""What is done to each gathered word: an operation, which operand the constant is, and the constant."""


@dataclass(frozen=True, eq=False)
class Site:
    gather: Node
    result: Node  # the gather, or its one user if that only applies `finish`
    finish: Finish
    constant: int
    bits: tuple[Bit, ...]  # the earliest known first
    uniform: tuple[tuple[Node, int], ...] = ()
    """Weighted words of the index that are the same in every lane, and that a tree of selects need not test."""

    @property
    def table(self) -> Node:
        return self.gather.args[0]

    @cached_property
    def atoms(self) -> frozenset[Node] | None:
        """Its bits, if each is a value of its own that is 0 or 1."""
        is_plain = all(bit.atom.facts.high <= 1 for bit in self.bits)
        return frozenset(bit.atom for bit in self.bits) if is_plain else None

    @cached_property
    def lane_bits(self) -> tuple[Bit, ...]:
        uniform = dict(self.uniform)
        return tuple(bit for bit in self.bits if bit.atom not in uniform)

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest and the highest index over all settings of the bits, whether or not the kernel can reach them."""
        constant, weights = signed(self.constant & MASK), [bit.weight for bit in self.bits]
        return constant + sum(w for w in weights if w < 0), constant + sum(w for w in weights if w > 0)

    def position(self, ones: set[Node] | set[Bit]) -> int:
        """The index when these bits are set. One that the kernel promises never to use is moved into range."""
        index = self.constant + sum(bit.weight for bit in self.bits if bit in ones or bit.atom in ones)
        return min(index & MASK, self.table.length - 1)


def find_sites(graph: Graph, forms: dict[Node, Form]) -> list[Site]:
    nodes = graph.nodes()
    users = find_users(graph, nodes)
    sites = []
    for gather in nodes:
        if gather.op == "gather":
            (user, *others), finish = users[gather], None
            if user is not None and not others and user.op in BINARY:
                side = int(user.args[0] is gather)
                may_fault = user.op in ("//", "%") and side == 0  # on an entry that no index picks
                if user.args[side].op == "const" and not may_fault:
                    finish = user.op, side, user.args[side].data
            result = user if user and finish else gather
            form = affine_form(gather.args[1], forms)
            sites.append(_with_uniform_terms(Site(gather, result, finish, *split_into_bits(form)), form))
    return sorted(sites, key=lambda site: site.result.id)


def _with_uniform_terms(site: Site, form: Form) -> Site:
    """Such as a loop's counter. The words to select from are then loaded, used or not, so all must be in the table."""
    uniform = {atom: signed(weight) for atom, weight in form[1].items() if atom.length == 1 and not atom.facts.ones}
    if not uniform or site.table.op != "memory" or site.gather.length == 1:
        return site
    lowest, highest = replace(site, bits=tuple(bit for bit in site.bits if bit.atom not in uniform)).extent
    for atom, weight in uniform.items():
        ends = weight * atom.facts.low, weight * atom.facts.high
        lowest, highest = lowest + min(ends), highest + max(ends)
    return replace(site, uniform=tuple(uniform.items())) if lowest >= 0 and highest < site.table.length else site


def branch_bit(site: Site, child: Site) -> Node:
    """The bit that the child's index has, and the site's has not."""
    assert site.atoms is not None and child.atoms is not None
    (bit,) = child.atoms - site.atoms
    return bit


class Neighbours(NamedTuple):
    """A site's word and the two that its child can reach, as offsets from the lowest of the three."""

    own: int
    children: tuple[int, int]

    @property
    def kept(self) -> int:
        return max(self.children) + 1


def neighbours(site: Site, child: Site) -> Neighbours:
    """For a child whose index weighs the bits that it shares with the site as the site's does."""
    (branch,) = set(child.bits) - set(site.bits)
    if_zero = signed((child.constant - site.constant) & MASK)
    lowest = min(0, if_zero, if_zero + branch.weight)
    return Neighbours(-lowest, (if_zero - lowest, if_zero + branch.weight - lowest))


def split_into_bits(form: Form, highest: int = MASK) -> tuple[int, tuple[Bit, ...]]:
    """The constant and the bits of a form whose atoms are at most `highest`."""
    constant, bits = form[0], []
    for atom, weight in sorted(form[1].items(), key=lambda term: term[0].id):
        constant += weight * atom.facts.ones
        known = atom.facts.zeros | atom.facts.ones
        masks = (1 << place for place in range(min(atom.facts.high, highest).bit_length()))
        bits += [Bit(atom, mask, signed(weight * mask & MASK)) for mask in masks if not mask & known]
    return constant, tuple(bits)
