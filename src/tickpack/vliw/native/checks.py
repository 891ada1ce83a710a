"""Turn a kernel's promises into checks, before the algebra can come to rely on them.

    table[i]      becomes      table[check(i, len(table))]

A `check` has the range that it enforces, so what is derived from it holds on every input, and a check that ranges
already prove is left out. Divisors and moving slices are checked where they are used, when the code is written.
"""

from dataclasses import replace

from tickpack.vliw.ir.graph import (
    ELEMENTWISE,
    Buffer,
    Graph,
    Node,
    Repeat,
    Role,
    Scatter,
    Statement,
    Write,
    run,
    stores,
)
from tickpack.vliw.ir.timeline import Timeline

ALARM = "an alarm"
"""The name of a buffer that has no memory. To write it a word other than 0 stops the program."""


def insert_checks(graph: Graph) -> Graph:
    builder, in_indices = graph.builder, _parts_of_indices(graph)
    limits: dict[Node, list[Node]] = {}
    assumptions = []
    for condition in graph.assumptions:
        if condition.op == "<" and condition.args[0] in in_indices and _is_limit(condition.args[1]):
            limits.setdefault(condition.args[0], []).append(condition)  # as each index of a matrix has
        elif not condition.facts.low:
            assumptions.append(condition)

    def below(word: Node, limit: int) -> Node:
        if word.facts.high < limit:
            return word
        if limit == 1:  # the algebra would take the only word, and drop the index
            assumptions.append(builder.node("==", word, builder.const(0)))
        return builder.node("check", word, builder.const(limit))

    def limited(old: Node, new: Node) -> Node:
        line = builder.line
        for condition in limits.get(old, ()):
            builder.line = condition.line
            new = below(new, condition.args[1].data)
        builder.line = line
        return new

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "gather":
            return builder.gather(args[0], below(limited(node.args[1], args[1]), args[0].length))
        return builder.like(node, map(limited, node.args, args) if node in in_indices else args)

    def checked(old: Statement, new: Statement) -> Statement:
        if isinstance(old, Repeat) and isinstance(new, Repeat):
            return replace(new, body=tuple(map(checked, old.body, new.body)))
        if isinstance(old, Scatter) and isinstance(new, Scatter):
            builder.line = new.line
            return replace(new, index=below(limited(old.index, new.index), new.buffer.length))
        return new

    given = len(assumptions)
    rewritten = replace(graph, assumptions=tuple(assumptions)).rewrite(change)
    statements = tuple(map(checked, graph.statements, rewritten.statements))
    return _with_alarms(replace(graph, statements=statements), [*rewritten.assumptions, *assumptions[given:]])


def _is_limit(node: Node) -> bool:
    return node.op == "const" and node.data > 0


def _parts_of_indices(graph: Graph) -> set[Node]:
    """The nodes of which each word goes into an index."""
    parts = {store.index for store in stores(graph.statements) if isinstance(store, Scatter)}
    for node in reversed(graph.nodes()):
        if node.op == "gather":
            parts.add(node.args[1])
        elif node in parts and (node.op in ELEMENTWISE or (node.op == "view" and node.length >= node.args[0].length)):
            parts.update(node.args)
    return parts


def _with_alarms(graph: Graph, conditions: list[Node]) -> Graph:
    """Test each condition as soon as it can be computed."""
    builder, alarms = graph.builder, list[Write]()
    for condition in dict.fromkeys(conditions):
        builder.line = condition.line
        is_broken = builder.node("reduce", builder.node("==", condition, builder.const(0)), data="|", length=1)
        buffer = Buffer(ALARM, Role.INOUT, graph.memory_size + len(alarms), 1)
        alarms.append(Write(builder.point(), buffer, run(0, 1), is_broken, condition.line))
    timeline = Timeline(graph, [alarm.value for alarm in alarms])
    by_time: dict[int, list[Statement]] = {}
    for alarm in alarms:
        by_time.setdefault(timeline.ready[alarm.value], []).append(alarm)
    buffers = (*graph.buffers, *(alarm.buffer for alarm in alarms))
    return replace(timeline.with_inserted(graph, by_time), buffers=buffers, assumptions=())
