"""Put a run in an order that keeps few words live, and find the group of elements that each operation serves."""

import heapq

from tickpack.vliw.backend.dependences import Dependences, dependences
from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.ir.words import SHARED, Run
from tickpack.vliw.machine import Machine


def order_by_group(region: Region, machine: Machine) -> Run:
    """Finish one group of elements across all statements before the next, unless statement by statement needs less.

    Lowering gives a group only to the operations that end one: stores, and the steps of a reduction.
    """
    graph = dependences(region.run, machine)
    ends = {node: op.group for node, op in enumerate(graph.ops) if op and op.group != SHARED}
    waited_for = {node for before in graph.before for node in before}
    rest = [node for node in range(len(graph.ops)) if node not in waited_for and node not in ends]
    depths = graph.depths()

    by_element = sorted(ends, key=ends.__getitem__)
    run, groups = _depth_first(graph, depths, {node: ends[node] for node in by_element}, rest)
    if by_element != list(ends) and region.peak(run) > machine.scratch // 2:
        other, other_groups = _depth_first(graph, depths, {node: index for index, node in enumerate(ends)}, rest)
        if region.peak(other) < region.peak(run):
            run, groups = other, other_groups
    for op, group in zip(graph.ops, groups, strict=True):
        if op:
            op.group = group
    return run


def _depth_first(graph: Dependences, depths: list[int], ends: dict[int, int], rest: list[int]) -> tuple[Run, list[int]]:
    """Each end right after all that it needs, deepest operand first. Also gives each node's group."""
    count = len(graph.ops)
    rank, groups = [-1] * count, [SHARED] * count
    seen, ranked = bytearray(count), 0
    for root in (*ends, *rest, *range(count)):
        pending = [root]
        while pending:
            node = pending.pop()
            if node < 0:
                rank[~node], groups[~node] = ranked, ends.get(~node, ends.get(root, SHARED))
                ranked += 1
            elif not seen[node]:
                seen[node] = True
                pending.append(~node)
                # Following a loose edge would drag every other group up to its last gather.
                waits = (earlier for earlier in reversed(graph.before[node]) if earlier not in graph.loose)
                pending += sorted(waits, key=depths.__getitem__)
    _mark_shared(graph, ends, groups)
    return [op for node in _valid_order(graph, rank) if (op := graph.ops[node])], groups


def _mark_shared(graph: Dependences, ends: dict[int, int], groups: list[int]) -> None:
    """What serves more than two neighbouring groups is set-up."""
    lowest, highest = list(groups), list(groups)
    for node in reversed(range(len(groups))):
        if highest[node] - lowest[node] > 1:
            groups[node] = SHARED
        for earlier, cycles in graph.before[node].items():
            feeds = cycles > 0 or (graph.ops[earlier] is None and earlier not in graph.loose)
            if feeds and earlier not in ends and highest[node] != SHARED:
                lowest[earlier] = min(lowest[earlier], lowest[node])
                highest[earlier] = max(highest[earlier], highest[node])


def _valid_order(graph: Dependences, rank: list[int]) -> list[int]:
    """By rank, but a node waits for those that must precede it."""
    waiting = [len(before) for before in graph.before]
    after: list[list[int]] = [[] for _ in rank]
    for node, before in enumerate(graph.before):
        for earlier in before:
            after[earlier].append(node)
    ready = sorted((rank[node], node) for node, count in enumerate(waiting) if not count)
    order = []
    while ready:
        order.append(heapq.heappop(ready)[1])
        for later in after[order[-1]]:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, (rank[later], later))
    return order
