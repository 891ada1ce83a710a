"""Rewrite sums, differences, shifts and products by constants as the fewest multiply-adds."""

from collections import defaultdict
from collections.abc import Iterator

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Graph, Node
from tickpack.vliw.opt.forms import weighted_operands
from tickpack.vliw.opt.sums import Product, Sum, SumBuilder
from tickpack.vliw.opt.uses import all_nodes, find_users

_MAX_TRIAL_TERMS = 12


def combine_affine(graph: Graph) -> Graph:
    sums = _Sums(graph)
    sums.merge_chains()
    sums.compose()
    new: dict[Node, Node] = {}
    sum_builder = SumBuilder(graph.builder, new.__getitem__)

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node in sums.dissolved:
            return node
        new[node] = sum_builder.build(sums.sums[node]) if node in sums.sums else graph.builder.like(node, args)
        return new[node]

    return graph.rewrite(change)


class _Sums:
    """Every affine node as a `Sum` of other nodes.

    A node that only sums use is free: it can dissolve into them, or hand them its constant or its sign, and from then
    on it stands for what is left in its `Sum`.
    """

    def __init__(self, graph: Graph) -> None:
        nodes = all_nodes(graph)
        self.users = find_users(graph, nodes)
        self.sums = {node: total for node in nodes if (total := _as_sum(node))}
        self.dissolved: set[Node] = set()
        self.free = [node for node in self.sums if all(self._is_term(node, user) for user in self.users[node])]

    def _is_term(self, node: Node, user: Node | None) -> bool:
        if user not in self.sums or user.length != node.length:
            return False
        return not any(isinstance(term, Product) and node in term[:2] for term in self.sums[user].terms)

    def merge_chains(self) -> None:
        """Dissolve each sum that is only added into one other, which never costs more."""
        for node in self.free:
            user, *others = self.users[node]
            assert user is not None
            if not others and self.sums[user].terms.get(node) == 1:
                del self.sums[user].terms[node]
                small, large = sorted((self.sums[user], self.sums.pop(node)), key=lambda total: len(total.terms))
                large.add_sum(small, 1)
                self.sums[user] = large
                self.dissolved.add(node)

    def compose(self) -> None:
        """Move each free sum into its users, whole or in part, where that is cheaper."""
        # Single users go first, so that shared sums are costed against their users' final forms.
        for most_users in (1, len(self.sums)):
            users: dict[Node | Product, list[Node]] = defaultdict(list)
            for node, total in self.sums.items():
                for term in total.terms:
                    users[term].append(node)
            for node in self.free:
                if node in self.sums and len(users[node]) <= most_users:
                    self._move_into(node, users[node])

    def _move_into(self, node: Node, users: list[Node]) -> None:
        own = self.sums[node]
        users = [user for user in users if node in self.sums[user].terms]
        if any(len(self.sums[other].terms) > _MAX_TRIAL_TERMS for other in (node, *users)):
            return
        keeps_constants = len(own.terms) == 1 or all(self.sums[user].terms[node] in (1, MASK) for user in users)
        best, choice = (own.cost() + sum(self.sums[user].cost() for user in users), own.cost()), None
        for kept, seen in _splits(node, own):
            changed = [self.sums[user].copy() for user in users]
            for total in changed:
                total.add_sum(seen, total.terms.pop(node))
            own_cost = kept.cost() if kept else 0
            cost = own_cost + sum(total.cost() for total in changed)
            # At equal cost, work moves outward, where it may merge; but not if that multiplies out new constants.
            if cost < best[0] or (len(users) == 1 and (kept or keeps_constants) and (cost, own_cost) < best):
                best, choice = (cost, own_cost), (kept, changed)
        if choice:
            self.sums.update(zip(users, choice[1], strict=True))
            if choice[0]:
                self.sums[node] = choice[0]
            else:
                del self.sums[node]
                self.dissolved.add(node)


def _as_sum(node: Node) -> Sum | None:
    total = Sum(node.length)
    parts = weighted_operands(node)
    if parts is None:
        if node.op not in ("*", "madd"):
            return None
        first, second, *addends = node.args
        total.add(Product(first, second, max(first.length, second.length)), 1)
        parts = [(addend, 1) for addend in addends]
    for part, weight in parts:
        if part.op == "const":
            total.constant = (total.constant + part.data * weight) & MASK
        else:
            total.add(part, weight)
    return total


def _splits(node: Node, total: Sum) -> Iterator[tuple[Sum | None, Sum]]:
    """Ways to divide a sum: what `node` would go on to compute, and the sum that its users would see in its place."""
    yield None, total
    for sign in (1, MASK):
        for handed in {0, total.constant}:
            kept = Sum(total.length, -handed * sign & MASK)
            kept.add_sum(total, sign)
            yield kept, Sum(total.length, handed, {node: sign})
