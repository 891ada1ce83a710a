"""Turn the author's promises into ranges that the other passes can read."""

from collections.abc import Iterator
from dataclasses import replace

from tickpack.vliw.ir.facts import MASK, known, meet
from tickpack.vliw.ir.graph import Builder, Graph, Node, Scatter, flatten

Promise = tuple[Node, int, int]
"""Every word of the node lies from the first number to the second."""


def apply_assumptions(graph: Graph) -> Graph:
    """Wrap in `bounded` each value that an assumption, or its use as an index, says something new about."""
    pending: list[Promise] = [(condition, 1, MASK) for condition in graph.assumptions]
    pending += [(node.args[1], 0, node.args[0].length - 1) for node in graph.nodes() if node.op == "gather"]
    pending += [(s.index, 0, s.buffer.length - 1) for s in flatten(graph.statements) if isinstance(s, Scatter)]
    ranges: dict[Node, tuple[int, int]] = {}
    while pending:
        node, low, high = pending.pop()
        before = ranges.get(node, (node.facts.low, node.facts.high))
        low, high = max(low, before[0]), min(high, before[1])
        if low <= high and (low, high) != before:
            ranges[node] = low, high
            pending.extend(_consequences(node, low, high))

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        new = graph.builder.like(node, args)
        return bound(graph.builder, new, *ranges[node]) if node in ranges else new

    return replace(graph, assumptions=()).rewrite(change)


def bound(builder: Builder, node: Node, low: int, high: int) -> Node:
    """`node`, promised to lie in this range; itself if that is no news."""
    if meet(node.facts, known(low, high)) == node.facts:
        return node
    return builder.node("bounded", node, data=(low, high))


def _consequences(node: Node, low: int, high: int) -> Iterator[Promise]:
    """What a range of `node` says about its operands."""
    if node.op == "view" and node.args[0].length == 1:
        yield node.args[0], low, high
    if len(node.args) != 2:
        return
    if node.op == "<":
        a, b = node.args if low else node.args[::-1]
        yield a, 0, b.facts.high - low
        yield b, a.facts.low + low, MASK
    for a, b in (node.args, node.args[::-1]):
        if node.op == "==" and low:
            yield a, b.facts.low, b.facts.high
        elif node.op == "==" and b.facts.is_constant:
            yield a, a.facts.low + (a.facts.low == b.facts.low), a.facts.high - (a.facts.high == b.facts.low)
        elif node.op == "&":
            yield a, low, MASK
        elif node.op == "|":
            yield a, 0, high
        elif node.op == "^" and low == high and b.facts.is_constant:
            yield a, low ^ b.facts.low, low ^ b.facts.low
