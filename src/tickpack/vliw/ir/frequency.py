"""How often each node and statement of a graph is executed."""

import math
from collections.abc import Sequence

from tickpack.vliw.ir.graph import Graph, Node, Repeat, Statement

_Loops = frozenset[Repeat]


def frequencies(graph: Graph) -> dict[Node | Statement, int]:
    """A node counts once for each iteration of the loops that can change it, as if invariants were hoisted."""
    around: dict[Node | Statement, _Loops] = {}
    at_point: dict[int, _Loops] = {}
    outside: dict[int, _Loops] = {}

    def walk(statements: Sequence[Statement], loops: _Loops) -> None:
        for statement in statements:
            around[statement] = at_point[statement.point] = loops
            if isinstance(statement, Repeat):
                outside[statement.entry], at_point[statement.entry] = loops, loops | {statement}
                walk(statement.body, at_point[statement.entry])

    walk(graph.statements, frozenset())
    for node in graph.nodes():
        if node.op == "memory":
            around[node] = at_point.get(node.data[1], frozenset())
        elif node.op in ("counter", "carried", "result", "inside"):
            around[node] = (outside if node.op == "result" else at_point)[node.data[0]]
        else:
            around[node] = frozenset().union(*(around[arg] for arg in node.args))
    return {each: math.prod(loop.typical_count for loop in loops) for each, loops in around.items()}
