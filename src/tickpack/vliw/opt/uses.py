"""Who uses each value, and how long a chain of operations leads to it."""

from collections import defaultdict
from collections.abc import Iterable

from tickpack.vliw.ir.graph import Graph, Node, reachable

_FREE = frozenset(["const", "literal", "arange", "memory", "view", "take", "concat", "bounded", "either"])
_LOOP_DEPTH = 1 << 20


def all_nodes(graph: Graph) -> list[Node]:
    """Every node that `Graph.rewrite` visits, operands first."""
    return reachable([*graph.roots(), *graph.assumptions])


def find_users(graph: Graph, nodes: Iterable[Node]) -> dict[Node, list[Node | None]]:
    """One entry for each use of each node. `None` stands for a statement or an assumption."""
    users: dict[Node, list[Node | None]] = defaultdict(list)
    for root in (*graph.roots(), *graph.assumptions):
        users[root].append(None)
    for node in nodes:
        for arg in node.args:
            users[arg].append(node)
    return users


class Depths:
    """The longest chain of operations up to a node. What changes around a loop counts as deeper than all else."""

    def __init__(self) -> None:
        self._depths: dict[Node, int] = {}

    def __call__(self, node: Node) -> int:
        pending = [node]
        while node not in self._depths:
            missing = [arg for arg in pending[-1].args if arg not in self._depths]
            if missing:
                pending += missing
                continue
            ready = pending.pop()
            own = _LOOP_DEPTH if ready.op in ("carried", "counter") else int(ready.op not in _FREE)
            self._depths[ready] = own + max((self._depths[arg] for arg in ready.args), default=0)
        return self._depths[node]
