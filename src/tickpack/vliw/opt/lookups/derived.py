"""A gather from a computed value is that computation on gathers from its operands, which may be in memory."""

from tickpack.vliw.ir.graph import ELEMENTWISE, Graph, Node, reachable
from tickpack.vliw.opt.algebra import Algebra

_MOST_NODES = 64
_SELECTS_FOR_A_LOAD = 4


def gather_from_sources(graph: Graph) -> Graph:
    algebra = Algebra(graph.builder)

    def gather(table: Node, index: Node, done: dict[tuple[Node, Node], Node]) -> Node:
        builder = algebra.builder
        if table.length == 1 or table.op == "arange":
            return table if table.length == 1 else index
        if table.op == "memory":
            return builder.gather(table, index)
        if (table, index) not in done:
            if table.op == "view":
                scaled = algebra.make("*", index, builder.const(table.data.strides[0]))
                new = gather(table.args[0], algebra.make("+", scaled, builder.const(table.data.start)), done)
            else:
                new = algebra.make(table.op, *(gather(arg, index, done) for arg in table.args))
            done[table, index] = new
        return done[table, index]

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        is_derived = node.op == "gather" and args[0].op != "memory" and _is_cheaper_than_selects(args[0])
        return gather(args[0], args[1], {}) if is_derived else graph.builder.like(node, args)

    return graph.rewrite(change)


def _is_cheaper_than_selects(table: Node) -> bool:
    nodes = [node for node in reachable([table]) if node.length > 1]
    is_plain = all(
        node.op in ELEMENTWISE or node.op in ("memory", "arange") or (node.op == "view" and len(node.data.shape) == 1)
        for node in nodes
    )
    loads = sum(node.op in ("memory", "view") for node in nodes)
    return is_plain and len(nodes) <= _MOST_NODES and loads * _SELECTS_FOR_A_LOAD + len(nodes) / 6 < table.length
