"""Which nodes are the same computation on other words. Such nodes never depend on one another."""

from collections.abc import Hashable, Sequence

from tickpack.vliw.ir.graph import ELEMENTWISE, Node
from tickpack.vliw.opt.forms import Form, affine_form


class Likeness:
    def __init__(self, nodes: Sequence[Node], longest: int) -> None:
        self.longest = longest
        self.forms: dict[Node, Form] = {}
        self.kind: dict[Node, int] = {}
        """Equal for alike nodes, and greater for a node than for its operands, unless it only counts."""
        kinds: dict[Hashable, int] = {}
        for node in nodes:
            self.kind[node] = kinds.setdefault((node.length, self._key(node)), len(kinds))

    def is_work(self, node: Node) -> bool:
        """Whether it can be done together with others like it."""
        is_lane_by_lane = node.op in ELEMENTWISE or node.op in ("bounded", "gather")
        return is_lane_by_lane and node.length <= self.longest and self.count(node) is None

    def count(self, node: Node) -> tuple[Node, int, int] | None:
        """If it is `counter * pace + start` for a loop's counter: those three."""
        if node.length == 1 and node.op in ("counter", "+", "-", "*", "<<", "bounded"):
            start, atoms = affine_form(node, self.forms)
            if [atom.op for atom in atoms] == ["counter"]:
                return *next(iter(atoms.items())), start
        return None

    def _key(self, node: Node) -> Hashable:
        if counted := self.count(node):
            return counted[:2]
        if node.op in ("const", "literal"):
            return "constant"
        if node.op in ("view", "take"):
            return "words of", node.args[0]
        if self.is_work(node):
            table = node.args[: node.op == "gather"]
            return node.op, node.data, table, tuple(self.kind[arg] for arg in node.args[len(table) :])
        return node
