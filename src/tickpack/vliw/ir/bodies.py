"""The straight-line parts of a graph that run equally often: each loop's body, and all that is outside loops."""

import math
from typing import NamedTuple

from tickpack.vliw.ir.graph import Graph, Node, Repeat, Store, stores
from tickpack.vliw.ir.timeline import Timeline


class LoopBody(NamedTuple):
    """It leaves out the bodies of inner loops, and the values that its loop does not change."""

    loops: tuple[Repeat, ...]
    nodes: list[Node]
    stores: list[Store]

    @property
    def executions(self) -> int:
        return math.prod(loop.typical_count for loop in self.loops)


def bodies(graph: Graph) -> list[LoopBody]:
    if not any(isinstance(statement, Repeat) for statement in graph.statements):
        return [LoopBody((), graph.nodes(), stores(graph.statements))]
    timeline = Timeline(graph)
    found = {loops: LoopBody(loops, [], []) for loops in timeline.loops}
    for node, ready in timeline.ready.items():
        found[timeline.loops[ready]].nodes.append(node)
    for store in timeline.stores:
        found[timeline.loops[timeline.time[store.point]]].stores.append(store)
    return list(found.values())
