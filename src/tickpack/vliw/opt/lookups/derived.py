"""A gather from a computed value is that computation on gathers from its operands, which may be in memory."""

from tickpack.vliw.ir.graph import ELEMENTWISE, Graph, Node, Strided
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.algebra import Algebra

_MOST_NODES = 256
_SELECTS_FOR_A_LOAD = 4


def gather_from_sources(graph: Graph, machine: Machine) -> Graph:
    """Where that is cheaper than selecting, and than computing the whole table and storing it."""
    algebra, slots = Algebra(graph.builder), machine.slots
    operation, load = 1 / (slots["alu"] + slots["valu"] * machine.lanes), 1 / slots["load"]

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "gather" and args[0].op != "memory":
            table, deriver = args[0], _Deriver(algebra)
            derived, work = deriver.gather(*args), len(deriver.done) * operation
            beats_selects = deriver.loads * _SELECTS_FOR_A_LOAD + len(deriver.done) / 6 < table.length
            storing = table.length * (work + (deriver.loads + 1) * load / machine.lanes) + node.length * load
            if deriver.is_complete and beats_selects and node.length * (work + deriver.loads * load) <= storing:
                return derived
        return graph.builder.like(node, args)

    return graph.rewrite(change)


class _Deriver:
    def __init__(self, algebra: Algebra) -> None:
        self.algebra, self.builder = algebra, algebra.builder
        self.done: dict[tuple[Node, Node], Node] = {}
        self.loads = self.visits = 0
        self.is_complete = True

    def gather(self, table: Node, index: Node) -> Node:
        if table.length == 1 or table.op == "arange":
            return table if table.length == 1 else index
        if (table, index) not in self.done:
            self.visits += 1
            self.done[table, index] = self._derive(table, index)
        return self.done[table, index]

    def _derive(self, table: Node, index: Node) -> Node:
        if table.op == "memory":
            self.loads += 1
            return self.builder.gather(table, index)
        if self.visits <= _MOST_NODES:
            if table.op in ELEMENTWISE:
                return self.algebra.make(table.op, *(self.gather(arg, index) for arg in table.args))
            if table.op == "bounded":
                return self.builder.node("bounded", self.gather(table.args[0], index), data=table.data)
            if table.op == "view":
                return self.gather(table.args[0], self._position(table.data, index))
            if table.op == "gather":
                return self.gather(table.args[0], self.gather(table.args[1], index))
            if table.op == "concat":
                return self._from_parts(table, index)
        self.is_complete = False
        return index

    def _make(self, op: str, value: Node, word: int) -> Node:
        return self.algebra.make(op, value, self.builder.const(word))

    def _position(self, where: Strided, index: Node) -> Node:
        position = self.builder.const(where.start)
        for axis in reversed(range(len(where.shape))):
            digit = self._make("%", index, where.shape[axis]) if axis else index
            position = self.algebra.make("+", position, self._make("*", digit, where.strides[axis]))
            index = self._make("//", index, where.shape[axis])
        return position

    def _from_parts(self, joined: Node, index: Node) -> Node:
        """Every part is gathered from, at 0 if the index lies in another."""
        words, start = self.builder.const(0), 0
        for part in joined.args:
            own = self._make("-", index, start)
            is_inside = self._make("<", own, part.length)
            words = self.algebra.make(
                "select", is_inside, self.gather(part, self.algebra.make("*", own, is_inside)), words
            )
            start += part.length
        return words
