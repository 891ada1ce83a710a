"""Bounds inference: which words of each value one tile needs."""

import heapq
from collections.abc import Iterable

import numpy as np

from tickpack.vliw.ir.graph import Node
from tickpack.vliw.loops.materialise import Plan
from tickpack.vliw.loops.stages import Stage
from tickpack.vliw.loops.sweeps import Positions, Sweep, sources

Demand = dict[Node, list[Sweep]]
"""Users come before operands. Of a value that the tile computes, sweeps with equal strides share no word."""


def demand(plan: Plan, stage: Stage | None, roots: Iterable[tuple[Node, Sweep]], root: Node | None = None) -> Demand:
    """`root` is computed here whatever the plan says."""
    wanted: dict[Node, dict[tuple[int, ...], dict[bytes, Positions]]] = {}
    heap: list[tuple[int, Node]] = []

    def want(node: Node, sweep: Sweep) -> None:
        if node not in wanted:
            heapq.heappush(heap, (-node.id, node))
        wanted.setdefault(node, {}).setdefault(sweep.strides, {})[sweep.positions.tobytes()] = sweep.positions

    for node, sweep in roots:
        want(node, sweep)
    found: Demand = {}
    while heap:
        node = heapq.heappop(heap)[1]
        requests = [(strides, list(each.values())) for strides, each in wanted.pop(node).items()]
        if node is root or plan.is_computed(node, stage):
            found[node] = [Sweep(positions, strides) for strides, each in requests for positions in _apart(each)]
            for operand, own, _ in (source for sweep in found[node] for source in sources(node, sweep)):
                if operand.length > 1:
                    want(operand, own)
        else:
            found[node] = [Sweep(positions, strides) for strides, each in requests for positions in each]
    return found


def _apart(requests: list[Positions]) -> list[Positions]:
    """The requests as they are if no word is in them twice, and else each word once, in the order of the longest."""
    longest = max(requests, key=len)
    words = np.unique(np.concatenate(requests))
    if len(words) == sum(map(len, requests)):
        return requests
    step = abs(int(longest[1] - longest[0])) or 1
    return [words[np.argsort(words % step, kind="stable")]]
