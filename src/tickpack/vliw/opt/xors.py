"""Reassociate xors so that their constants cost nothing, or at least no time."""

import heapq
from dataclasses import dataclass, field

from tickpack.vliw.ir.facts import SIGN
from tickpack.vliw.ir.graph import Graph, Node
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.simplify import simplest
from tickpack.vliw.opt.uses import Depths, all_nodes, find_users

_TESTS = frozenset(["select", "==", "<"])
_SUMS = frozenset(["+", "-", "*", "madd", "<<", "gather"])


def defer_xors(graph: Graph) -> Graph:
    """Leave out the constant of an xor whose users can all absorb it; otherwise apply it to the shallowest term."""
    return graph.rewrite(_Deferral(graph).change)


@dataclass
class _Xor:
    """The xor of a constant and some nodes of the new graph."""

    constant: int = 0
    terms: dict[Node, None] = field(default_factory=dict)

    def merge(self, other: "_Xor") -> "_Xor":
        """Both together, in the storage of the larger."""
        large, small = (self, other) if len(self.terms) >= len(other.terms) else (other, self)
        large.constant ^= small.constant
        for term in small.terms:
            if term in large.terms:
                del large.terms[term]
            else:
                large.terms[term] = None
        return large


class _Deferral:
    """An xor with one use, in another xor, is part of that one's tree. The root of a tree may owe its constant."""

    def __init__(self, graph: Graph) -> None:
        nodes = all_nodes(graph)
        self.algebra, self.depth, self.users = Algebra(graph.builder), Depths(), find_users(graph, nodes)
        self.root: dict[Node, Node] = {}
        self.absorbing: set[Node] = set()
        for node in reversed(nodes):
            if node.op == "^":
                user, *others = self.users[node]
                inner = user is not None and not others and user.op == "^" and user.length == node.length
                self.root[node] = self.root[user] if user and inner else node
                if any(_absorbs(arg, node) for arg in node.args):
                    self.absorbing.add(self.root[node])
        self.trees: dict[Node, _Xor] = {}
        self.owed: dict[Node, int] = {}

    def change(self, node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "^":
            first, second = map(self._as_xor, node.args, args)
            if self.root[node] is node:
                return self._build(node, first.merge(second))
            self.trees[node] = first.merge(second)
            return node
        for old, new in zip(node.args, args, strict=True):
            if old in self.owed:
                return self._extract(node, old, new)
        return node if args == node.args else simplest(self.algebra, node, args)

    def _as_xor(self, old: Node, new: Node) -> _Xor:
        if old in self.trees:
            return self.trees.pop(old)
        return _Xor(new.data) if new.op == "const" else _Xor(self.owed.get(old, 0), {new: None})

    def _build(self, root: Node, tree: _Xor) -> Node:
        make, const = self.algebra.make, self.algebra.builder.const
        terms = sorted(tree.terms, key=self.depth)
        words = [term for term in terms if term.length < root.length]
        if words:
            terms = [make("^", self._balanced(words), const(tree.constant)), *(t for t in terms if t not in words)]
        elif tree.constant and terms:
            gathers = [k for k, term in enumerate(terms) if term.op == "gather"]
            if not gathers and self._can_owe(root):
                self.owed[root] = tree.constant
            else:
                k = gathers[0] if gathers else 0
                terms[k] = make("^", terms[k], const(tree.constant))
        return self._balanced(terms) if terms else const(tree.constant)

    def _balanced(self, terms: list[Node]) -> Node:
        heap = [(self.depth(term), k, term) for k, term in enumerate(terms)]
        heapq.heapify(heap)
        while len(heap) > 1:
            (_, _, first), (_, k, second) = heapq.heappop(heap), heapq.heappop(heap)
            both = self.algebra.make("^", first, second)
            heapq.heappush(heap, (self.depth(both), k, both))
        return heap[0][2]

    def _can_owe(self, root: Node) -> bool:
        """Each user takes one bit of it, or is an xor that absorbs constants. One xor at worst pays what is saved."""
        xors = [user for user in self.users[root] if user and user.op == "^"]
        bits = [user for user in self.users[root] if user and self._tested_bit(user, root)]
        if len(xors) + len(bits) < len(self.users[root]) or len(xors) > 1:
            return False
        return all(self.root[user] in self.absorbing for user in xors) and all(map(self._flips_for_free, bits))

    def _tested_bit(self, user: Node, value: Node) -> int:
        """The one bit of `value` that `user` or its only user depends on, as a mask; or 0."""
        if len(user.args) != 2 or user.args[0] is not value or user.args[1].op != "const":
            return 0
        word: int = user.args[1].data
        if user.op == "&" and word.bit_count() == 1:
            return word
        if (user.op, word) in ((">>", 31), ("<", SIGN)):
            return SIGN
        if user.op == ">>" and word < 31:
            mask, *others = self.users[user]
            return 1 << word if mask and not others and mask.op == "&" and self._tested_bit(mask, user) == 1 else 0
        return 0

    def _flips_for_free(self, test: Node) -> bool:
        """A flip vanishes into a select, a sum or a comparison with a constant."""
        if test.op != "&" and test.args[1].data != 31:
            return True
        free = _TESTS | _SUMS if test.facts.high == 1 else _TESTS
        return all(user is not None and user.op in free for user in self.users[test])

    def _extract(self, user: Node, old: Node, new: Node) -> Node:
        """`user` of `old`, given `new`, which lacks the constant that `old` owes."""
        make, const = self.algebra.make, self.algebra.builder.const
        bit = self._tested_bit(user, old)
        flipped = bit & self.owed[old]
        if user.op == "<":
            return make(">>", new, const(31)) if flipped else make("<", new, const(SIGN))
        if user.op == "&":
            return make("^", make("&", new, const(bit)), const(flipped))
        tested = make(">>", new, const(31)) if bit == SIGN else make("<", const(0), make("&", new, const(bit)))
        return make("^", tested, const(bool(flipped)))


def _absorbs(term: Node, xor: Node) -> bool:
    """A constant merges with another, costs one word's work on a single word, and moves into a gather's table."""
    return term.op in ("const", "gather") or term.length < xor.length
