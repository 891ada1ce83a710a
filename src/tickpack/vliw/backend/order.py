"""Put a run in an order that keeps few words live, and find the group of elements that each operation serves."""

import heapq
from collections import Counter, OrderedDict
from dataclasses import replace
from typing import NamedTuple

from tickpack.vliw.backend.dependences import Dependences, dependences
from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.ir.words import SHARED, Block, Run
from tickpack.vliw.machine import Machine

_LOCKSTEP_SHARE = 0.7  # of the room, for groups that advance together


def order_by_group(region: Region, machine: Machine, room: int, *, lockstep: bool, least_live: bool) -> Run:
    """Finish one group of elements across all statements before the next, unless another order reloads less.

    With `least_live`, the order with the fewest live words is taken instead, as not all words can be reloaded.
    Lowering gives a group only to the operations that end one: stores, and the steps of a reduction.
    """
    graph = dependences(region.run, machine)
    ends = {node: op.group for node, op in enumerate(graph.ops) if op and op.group != SHARED}
    walker = _Walker(graph, ends)
    latest: list[int] = []  # the last group that each node needs: a total is stored after all that it sums
    for node, before in enumerate(graph.before):
        latest.append(max([ends.get(node, 0), *(latest[earlier] for earlier in before if earlier not in graph.loose)]))
    orders = [walker.walk(dict(sorted(ends.items(), key=lambda end: latest[end[0]])))]
    if ends and region.peak(orders[0].run) > room:
        room -= sum(block.size for block in region.live_in)
        orders.append(walker.walk({node: index for index, node in enumerate(ends)}))
        for order in list(orders) if lockstep else ():
            waiting = _words_of_one_group(graph, order) - machine.lanes  # only the group at work holds a new result
            width = int(room * _LOCKSTEP_SHARE) // max(waiting, machine.lanes)
            orders += [walker.in_lockstep(order, width)] if width > 1 else []
        orders += [walker.freeing_first(orders[0]), walker.streaming()]
        if graph.loose:  # results may be piling up behind a few gathers
            orders.append(_Walker(graph, ends, gathers_first=True).walk(ends))
        orders.sort(key=lambda order: region.peak(order.run) if least_live else _words_reloaded(order.run, room))
    for op, group in zip(graph.ops, orders[0].groups, strict=True):
        if op:
            op.group = group
    return orders[0].run


class _Order(NamedTuple):
    run: Run
    nodes: list[int]
    groups: list[int]


class _Walker:
    def __init__(self, graph: Dependences, ends: dict[int, int], *, gathers_first: bool = False) -> None:
        self.graph, self.ends = graph, ends
        depths = graph.depths()
        # Following a loose edge drags every other group up to its last gather.
        skipped = set() if gathers_first else graph.loose
        self.waits = [
            sorted([earlier for earlier in reversed(before) if earlier not in skipped], key=depths.__getitem__)
            for before in graph.before
        ]

    def walk(self, roots: dict[int, int]) -> _Order:
        """Each root, which is given with its group, right after all that it needs, deepest operand first."""
        count = len(self.waits)
        rank, groups = [-1] * count, [SHARED] * count
        seen, ranked = bytearray(count), 0
        for root in (*roots, *reversed(range(count))):
            pending = [root]
            while pending:
                node = pending.pop()
                if node < 0:
                    rank[~node], groups[~node] = ranked, roots.get(~node, roots.get(root, SHARED))
                    ranked += 1
                elif not seen[node]:
                    seen[node] = True
                    pending.append(~node)
                    pending += self.waits[node]
        _mark_shared(self.graph, self.ends, groups)
        for join in self.graph.loose:
            rank[join] = -1  # it takes no slot, so it goes as soon as it can
        nodes = _valid_order(self.graph, rank)
        return _Order([op for node in nodes if (op := self.graph.ops[node])], nodes, groups)

    def freeing_first(self, order: _Order) -> _Order:
        """The same, but whatever frees as many words as it takes goes as soon as it can. Butterflies need that."""
        rank = [0] * len(order.nodes)
        for position, node in enumerate(order.nodes):
            rank[node] = position
        nodes = _valid_order(self.graph, rank, _Pressure(self.graph))
        return _Order([op for node in nodes if (op := self.graph.ops[node])], nodes, order.groups)

    def streaming(self) -> _Order:
        """Memory is loaded in the order in which the source first uses it, and all work goes as soon as it then can."""
        ops, before = self.graph.ops, self.graph.before
        is_load = [bool(op and op.dest and op.access and not op.access.dynamic) for op in ops]
        work = [node for node, op in enumerate(ops) if op and not op.line.overhead and not is_load[node]]
        wanted, works = [len(ops)] * len(ops), set(work)
        for node in work:  # a product of loaded words may have been written out long before its sum needs it
            if not works.isdisjoint(before[node]) or (op := ops[node]) is None or op.name != "*":
                wanted[node] = node
        for node in reversed(range(len(ops))):
            for earlier in before[node]:
                wanted[earlier] = min(wanted[earlier], wanted[node])
        due: list[int] = []
        for node in range(len(ops)):
            due.append(max([wanted[node] if is_load[node] else -1, *(due[earlier] for earlier in before[node])]))
        roots, group = {}, 0
        for node in sorted((node for node in work if due[node] >= 0), key=due.__getitem__):
            roots[node], group = group, group + (node in self.ends)
        return self.walk(roots)

    def in_lockstep(self, order: _Order, width: int) -> _Order:
        """Advance `width` groups together, so that what they share is used by all of them while it is in scratch."""
        steps: Counter[int] = Counter()
        keys = {}
        for node in order.nodes:
            if (group := order.groups[node]) != SHARED:
                steps[group] += 1
                keys[node] = group // width, steps[group]
        return self.walk({node: keys[node][0] for node in sorted(keys, key=keys.__getitem__)})


def _words_of_one_group(graph: Dependences, order: _Order) -> int:
    """The most words that a group keeps live, apart from what it shares."""
    own: dict[int, Run] = {}
    for node in order.nodes:
        if (op := graph.ops[node]) and order.groups[node] != SHARED:
            own.setdefault(order.groups[node], []).append(op)
    longest = max(own.values(), key=len, default=[])
    made = {op.dest.block for op in longest if op.dest}
    private = [replace(op, sources=tuple(word for word in op.sources if word.block in made)) for op in longest]
    return Region(private, ()).peak()


def _words_reloaded(run: Run, room: int) -> int:
    """How much would have to come back if the block that was used longest ago always made way."""
    last_use = {block: op for op in run for block in op.blocks()}
    resident: OrderedDict[Block, None] = OrderedDict()
    words = brought = 0
    for op in run:
        for block in dict.fromkeys(op.blocks()):
            if block in resident:
                resident.move_to_end(block)
            else:
                resident[block] = None
                words, brought = words + block.size, brought + block.size
            if last_use[block] is op:
                del resident[block]
                words -= block.size
        while words > room and resident:
            words -= resident.popitem(last=False)[0].size
    return brought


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


class _Pressure:
    """Follows which operations still use each block."""

    def __init__(self, graph: Dependences) -> None:
        self.blocks = [set(op.blocks()) if op else set() for op in graph.ops]
        self.users: dict[Block, set[int]] = {}
        self.begun: set[Block] = set()
        for node, blocks in enumerate(self.blocks):
            for block in blocks:
                self.users.setdefault(block, set()).add(node)

    def is_free(self, node: int) -> bool:
        taken = sum(block.size for block in self.blocks[node] - self.begun)
        return taken <= sum(block.size for block in self.blocks[node] if len(self.users[block]) == 1)

    def do(self, node: int) -> list[int]:
        """Returns the operations that are now the last to use a block."""
        self.begun |= self.blocks[node]
        for block in self.blocks[node]:
            self.users[block].remove(node)
        return sorted(last for block in self.blocks[node] if len(self.users[block]) == 1 for last in self.users[block])


def _valid_order(graph: Dependences, rank: list[int], pressure: _Pressure | None = None) -> list[int]:
    """By rank, but a node waits for those that must precede it."""
    waiting = [len(before) for before in graph.before]
    after: list[list[int]] = [[] for _ in rank]
    for node, before in enumerate(graph.before):
        for earlier in before:
            after[earlier].append(node)
    ready = sorted((rank[node], node) for node, count in enumerate(waiting) if not count)
    order: dict[int, None] = {}
    while ready:
        if (node := heapq.heappop(ready)[1]) in order:
            continue
        order[node] = None
        for later in after[node]:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, (rank[later], later))
        for other in (*pressure.do(node), *after[node]) if pressure else ():
            if pressure and not waiting[other] and pressure.is_free(other):
                heapq.heappush(ready, (-1, other))
    return list(order)
