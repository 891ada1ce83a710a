"""How often each node and statement of a graph is executed."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.evaluate import BrokenGraph, evaluate
from tickpack.vliw.ir.graph import Graph, Node, Repeat, Statement

_Loops = frozenset[Repeat]
Iterations = Mapping[Repeat, float]
"""Of each loop, in a whole run."""

_MOST_ITERATIONS, _MOST_WORDS = 20_000, 10**9  # to evaluate; each statement of an iteration may copy the memory


def frequencies(graph: Graph, iterations: Iterations | None = None) -> dict[Node | Statement, float]:
    """A node counts once for each iteration of the loops that can change it, as if invariants were hoisted.

    Without `iterations`, a loop that the data steer is taken to have its typical count.
    """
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

    def times(loops: _Loops) -> float:
        if iterations is None or not loops:
            return math.prod(loop.typical_count for loop in loops)
        return iterations.get(max(loops, key=lambda loop: len(outside[loop.entry])), 0)

    return {each: times(loops) for each, loops in around.items()}


def count_iterations(graph: Graph, memory: ArrayLike) -> Iterations | None:
    """On one input, unless that takes long. Where elements finish one by one, those still going count as a share."""
    iterations: dict[Repeat, float] = defaultdict(float)
    effort = 0.0

    def watch(loop: Repeat, state: list[Rows]) -> None:
        nonlocal effort
        effort += max(1 / _MOST_ITERATIONS, (1 + len(loop.body)) * graph.memory_size / _MOST_WORDS)
        if effort > 1:
            raise TimeoutError
        iterations[loop] += float(np.mean(state[-1] != 0)) if loop.again and loop.again.length > 1 else 1

    try:
        evaluate(graph, np.asarray(memory)[: graph.memory_size], watch)
    except (TimeoutError, BrokenGraph):
        return None
    return iterations
