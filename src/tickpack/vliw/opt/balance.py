"""Trade arithmetic for selects, or selects for arithmetic, until the flow engine and the others fill together.

A function of one bit is one select, and of two bits three. A select on a bit is a multiply-add.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tickpack.vliw.ir.cost import Cost, estimate_graph
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import BINARY, Graph, Node
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.uses import Depths, find_users
from tickpack.vliw.options import Options

_PATTERN = 32  # vectors, over which a trade that is made in part repeats


class _Trade(NamedTuple):
    """What changing `node` adds for each vector."""

    node: Node
    operations: int
    selects: int


def balance(graph: Graph, machine: Machine, options: Options) -> Graph:
    flow_share = options.tuning.flow_share
    cost = estimate_graph(graph, machine)
    to_selects = cost.flow_cycles < flow_share * cost.arithmetic_cycles
    trades = list(_select_trades(graph) if to_selects else _arithmetic_trades(graph))
    # Flow has least time to spare near the start and the end, where every group does the same thing at once.
    depth = Depths()
    middle = max(map(depth, graph.roots()), default=0) / 2
    trades.sort(key=lambda trade: (abs(trade.operations * trade.selects), abs(depth(trade.node) - middle)))

    shares: dict[Node, tuple[int, int]] = {}
    for trade in trades:
        vectors = -(-trade.node.length // machine.lanes)
        steps = min(vectors, _PATTERN)
        taken = 0
        while taken < steps and _make_if_better(cost, trade, vectors / steps, flow_share):
            taken += 1
        if taken:
            shares[trade.node] = taken, steps
        if taken < steps:
            break
    if not shares:
        return graph

    algebra = Algebra(graph.builder)

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        same = graph.builder.like(node, args)
        if node not in shares:
            return same
        traded = _as_selects(algebra, same) if to_selects else _as_arithmetic(algebra, *args)
        taken, steps = shares[node]
        if taken == steps:
            return traded
        choices = tuple((step + 1) * taken // steps - step * taken // steps for step in range(steps))
        return graph.builder.node("either", same, traded, data=(choices, machine.lanes))

    return graph.rewrite(change)


def _make_if_better(cost: Cost, trade: _Trade, vectors: float, flow_share: float) -> bool:
    def cycles() -> float:
        return max(cost.arithmetic_cycles, cost.flow_cycles / flow_share, cost.load_cycles * 0.9)

    before = cycles()
    cost.arithmetic += trade.operations * vectors * cost.machine.lanes
    cost.selects += trade.selects * vectors
    return cycles() < before


def _is_bit(node: Node) -> bool:
    return node.length > 1 and node.facts.high <= 1


def _is_flag(node: Node) -> bool:
    """Whether it is 0 or one other word, a power of two."""
    return node.length > 1 and (MASK ^ node.facts.zeros).bit_count() == 1


def _varying(node: Node) -> list[Node]:
    return [arg for arg in dict.fromkeys(node.args) if arg.length > 1]


def _select_trades(graph: Graph) -> Iterator[_Trade]:
    nodes = graph.nodes()
    users = find_users(graph, nodes)
    of_one_bit = set()
    for node in nodes:
        if (node.op in BINARY - {"//", "%"} or node.op == "madd") and not _is_flag(node):
            bits = [arg for arg in _varying(node) if _is_flag(arg)]
            others = [arg for arg in _varying(node) if not _is_flag(arg)]
            if len(bits) == 1 and not others:
                of_one_bit.add(node)
                yield _Trade(node, -1, 1)
            elif len(bits) == len(others) == 1 and others[0] in of_one_bit and len(users[others[0]]) == 1:
                yield _Trade(node, -1, 2)


def _arithmetic_trades(graph: Graph) -> Iterator[_Trade]:
    for node in graph.nodes():
        if node.op == "select" and _is_bit(node.args[0]):
            _, chosen, other = node.args
            is_free = chosen.length == other.length == 1 or (other.op == "const" and other.data == 0)
            yield _Trade(node, 1 if is_free else 2, -1)


def _as_selects(algebra: Algebra, node: Node) -> Node:
    """Select among the values that `node` takes. Its operands are single words, bits and selects of single words."""
    builder = algebra.builder
    if not _varying(node):
        return algebra.make(node.op, *node.args)
    varying = min(_varying(node), key=lambda arg: not _is_flag(arg))
    is_chosen = varying.op == "select" and all(arm.length == 1 for arm in varying.args[1:])
    condition, *values = (
        varying.args if is_chosen else (varying, builder.const(MASK ^ varying.facts.zeros), builder.const(0))
    )
    arms = [builder.node(node.op, *(value if arg is varying else arg for arg in node.args)) for value in values]
    return builder.node("select", condition, *(_as_selects(algebra, arm) for arm in arms))


def _as_arithmetic(algebra: Algebra, bit: Node, chosen: Node, other: Node) -> Node:
    if other.op == "const" and other.data == 0:
        return algebra.builder.node("*", bit, chosen)
    return algebra.builder.node("madd", bit, algebra.make("-", chosen, other), other)
