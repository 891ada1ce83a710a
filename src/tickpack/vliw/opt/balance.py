"""Move work between engines until they fill together.

A function of one bit is one select, and of two bits three. A select on a bit is a multiply-add, and on any other word
a comparison too. A multiply-add is two operations that the alu can do.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tickpack.vliw.ir.bodies import LoopBody, bodies
from tickpack.vliw.ir.cost import critical_path, estimate
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import BINARY, ELEMENTWISE, Graph, Node, operands
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.uses import Depths, find_users
from tickpack.vliw.options import Options

_PATTERN = 32  # vectors, over which a trade that is made in part repeats
_FOLDING_DEPTH = 3  # operations between a select's condition and its arm
_PATH_MARGIN = 0.8  # trades lengthen chains, so none is made once the engines are this near the critical path


class _Trade(NamedTuple):
    """Another way to compute `node`, and what it adds for each vector."""

    node: Node
    rebuild: Callable[[Algebra, Node], Node]
    operations: float
    selects: int = 0
    fused: int = 0


_Chosen = dict[Node, tuple[_Trade, int, int]]
"""Each trade is made for so many vectors out of so many."""


def balance(graph: Graph, machine: Machine, options: Options) -> Graph:
    """Each loop's body is balanced by itself."""
    flow_share = options.tuning.flow_share

    def between_flow_and_arithmetic(body: LoopBody) -> Iterator[_Trade]:
        cost = estimate(body.nodes, body.stores, machine)
        is_flow_idle = cost.flow_cycles < flow_share * cost.arithmetic_cycles
        return (
            _select_trades(graph, body.nodes)
            if is_flow_idle
            else _arithmetic_trades(Algebra(graph.builder), body.nodes)
        )

    def unfusings(body: LoopBody) -> Iterator[_Trade]:
        return (_Trade(node, _unfused, 1, fused=-1) for node in body.nodes if _may_unfuse(node))

    for offers in (between_flow_and_arithmetic, unfusings):
        chosen = (_choose(body, offers(body), machine, flow_share) for body in bodies(graph))
        graph = _traded(graph, {node: trade for each in chosen for node, trade in each.items()}, machine)
    return graph


def _choose(body: LoopBody, offers: Iterable[_Trade], machine: Machine, flow_share: float) -> _Chosen:
    """Make the best trades first, for as long as they help. The last may be made for only some vectors."""
    cost = estimate(body.nodes, body.stores, machine)
    floor = critical_path(body.nodes, machine) * _PATH_MARGIN

    def cycles() -> float:
        return max(cost.arithmetic_cycles, cost.flow_cycles / flow_share, cost.load_cycles * 0.9, floor)

    def helps(trade: _Trade, vectors: float) -> bool:
        before = cycles()
        cost.arithmetic += trade.operations * vectors * machine.lanes
        cost.fused += trade.fused * vectors * machine.lanes
        cost.selects += trade.selects * vectors
        return cycles() < before

    # Flow has least time to spare near the start and the end, where every group does the same thing at once.
    depth = Depths()
    middle = max((depth(node) for store in body.stores for node in operands(store)), default=0) / 2
    made: _Chosen = {}
    for trade in sorted(offers, key=lambda t: (abs(t.operations * t.selects), abs(depth(t.node) - middle))):
        vectors = -(-trade.node.length // machine.lanes)
        steps = min(vectors, _PATTERN)
        taken = next((step for step in range(steps) if not helps(trade, vectors / steps)), steps)
        if taken:
            made[trade.node] = trade, taken, steps
        if taken < steps:
            break
    return made


def _traded(graph: Graph, made: _Chosen, machine: Machine) -> Graph:
    algebra = Algebra(graph.builder)

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        same = graph.builder.like(node, args)
        if node not in made:
            return same
        trade, taken, steps = made[node]
        traded = trade.rebuild(algebra, same)
        if taken == steps:
            return traded
        choices = tuple((step + 1) * taken // steps - step * taken // steps for step in range(steps))
        return graph.builder.node("either", same, traded, data=(choices, machine.lanes))

    return graph.rewrite(change) if made else graph


def _is_bit(node: Node) -> bool:
    return node.length > 1 and node.facts.high <= 1


def _is_flag(node: Node) -> bool:
    """Whether it is 0 or one other word, a power of two."""
    return node.length > 1 and (MASK ^ node.facts.zeros).bit_count() == 1


def _varying(node: Node) -> list[Node]:
    return [arg for arg in dict.fromkeys(node.args) if arg.length > 1]


def _select_trades(graph: Graph, nodes: list[Node]) -> Iterator[_Trade]:
    users = find_users(graph, nodes)
    of_one_bit = set()
    for node in nodes:
        if (node.op in BINARY - {"//", "%"} or node.op == "madd") and not _is_flag(node):
            bits = [arg for arg in _varying(node) if _is_flag(arg)]
            others = [arg for arg in _varying(node) if not _is_flag(arg)]
            if len(bits) == 1 and not others:
                of_one_bit.add(node)
                yield _Trade(node, _as_selects, -1, 1, -(node.op == "madd"))
            elif len(bits) == len(others) == 1 and others[0] in of_one_bit and len(users[others[0]]) == 1:
                yield _Trade(node, _as_selects, -1, 2, -(node.op == "madd"))
            elif len(bits) == 2 and not others and node.op == "madd" and node.args[2] is bits[1]:
                yield _Trade(node, _as_selects, -1, 2, -1)  # where the first bit is 0, it is the second as it stands


def _arithmetic_trades(algebra: Algebra, nodes: list[Node]) -> Iterator[_Trade]:
    selects = [node for node in nodes if node.op == "select" and node.args[0].length > 1]
    sharers = Counter(node.args[0] for node in selects)
    for node in selects:
        condition, chosen, other = node.args
        test = 0 if _is_bit(condition) else 1 / sharers[condition]
        at_zero = _if_zero(algebra, chosen, condition) if test else None
        if at_zero is other:
            yield _Trade(node, _as_arithmetic, 0, -1)
        else:
            subtracted = at_zero or other
            is_free = max(other.length, (at_zero or chosen).length) == 1 or subtracted.facts.high == 0
            yield _Trade(node, _as_arithmetic, test + (1 if is_free else 2), -1, 1)


def _if_zero(algebra: Algebra, node: Node, condition: Node) -> Node | None:
    """The constant that `node` is wherever `condition` is 0, if folding a few operations shows one."""

    def folded(value: Node, depth: int) -> Node:
        if value is condition:
            return algebra.builder.const(0)
        if value.op not in ELEMENTWISE or not depth:
            return value
        args = tuple(folded(arg, depth - 1) for arg in value.args)
        divides_by_zero = value.op in ("//", "%") and args[1].facts.high == 0
        return value if args == value.args or divides_by_zero else algebra.make(value.op, *args)

    result = folded(node, _FOLDING_DEPTH)
    return result if result.op == "const" else None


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
    results = [_as_selects(algebra, arm) for arm in arms]
    return varying if results == values else builder.node("select", condition, *results)


def _as_arithmetic(algebra: Algebra, select: Node) -> Node:
    builder, (bit, chosen, other) = algebra.builder, select.args
    if not _is_bit(bit):
        if at_zero := _if_zero(algebra, chosen, bit):
            step = algebra.make("-", other, at_zero)
            is_zero = builder.node("==", bit, builder.const(0))
            return chosen if step.facts.high == 0 else builder.node("madd", is_zero, step, chosen)
        bit = builder.node("<", builder.const(0), bit)
    if other.op == "const" and other.data == 0:
        return builder.node("*", bit, chosen)
    return builder.node("madd", bit, algebra.make("-", chosen, other), other)


def _may_unfuse(node: Node) -> bool:
    """Not with a word for each row: the alu has those to broadcast, and the loose products would crowd scratch."""
    return node.op == "madd" and not any(arg.op == "view" and arg.data.strides[-1] == 0 for arg in node.args)


def _unfused(algebra: Algebra, madd: Node) -> Node:
    return algebra.builder.node("+", algebra.builder.node("*", *madd.args[:2]), madd.args[2])
