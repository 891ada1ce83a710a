"""Rebuild every node and statement in its simplest form."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tickpack.vliw.ir.graph import ELEMENTWISE, Graph, Node, Repeat, Scatter, Statement, Write, run
from tickpack.vliw.opt import views
from tickpack.vliw.opt.algebra import Algebra, unstretched
from tickpack.vliw.opt.assume import bound
from tickpack.vliw.opt.narrow import narrow_to_views
from tickpack.vliw.opt.strides import compose, tidy


def simplify(graph: Graph, *, keep_joined: bool = False) -> Graph:
    graph = _rebuild(graph, keep_joined)
    narrowed = narrow_to_views(graph)
    return graph if narrowed is graph else _rebuild(narrowed, keep_joined)


def simplest(algebra: Algebra, node: Node, args: tuple[Node, ...], keep_joined: bool = True) -> Node:
    """`node` on these simplified operands, or the single word that it repeats."""
    builder = algebra.builder
    if node.facts.is_constant:
        return builder.const(node.facts.low)
    if node.op in ELEMENTWISE:
        return algebra.make(node.op, *args)
    match node.op:
        case "view":
            new = views.view(builder, args[0], node.data, keep_joined=keep_joined)
        case "take":
            new = views.take(builder, args[0], node.data)
        case "gather":
            new = views.gather(algebra, *args)
        case "bounded":
            new = bound(builder, unstretched(args[0]), *node.data)
        case "concat" if len(args) == 1:
            new = args[0]
        case "reduce" if args[0].length == 1:
            new = args[0]
        case _:
            new = builder.like(node, args)
    return builder.const(new.facts.low) if new.facts.is_constant else new


def _rebuild(graph: Graph, keep_joined: bool) -> Graph:
    algebra = Algebra(graph.builder)
    graph = graph.rewrite(lambda node, args: simplest(algebra, node, args, keep_joined))
    return replace(graph, statements=tuple(_statements(algebra, graph.statements)))


def _statements(algebra: Algebra, statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        if isinstance(statement, Repeat):
            yield replace(statement, body=tuple(_statements(algebra, statement.body)))
        elif isinstance(statement, Write):
            yield from _split(statement)
        else:
            yield from _scatter(algebra, statement)


def _scatter(algebra: Algebra, scatter: Scatter) -> Iterator[Statement]:
    """A scatter to evenly spaced positions is a write."""
    where = views.fixed_positions(algebra, scatter.index, scatter.buffer.length)
    if where and len(where.shape) == 1 and (where.strides[0] or where.length == 1):
        yield from _split(Write(scatter.point, scatter.buffer, where, scatter.value, scatter.line))
    else:
        yield replace(scatter, value=unstretched(scatter.value))


def _split(whole: Write) -> Iterator[Write]:
    """One write for each piece of a `concat`. They share the point, which follows them all."""
    pending = [whole]
    while pending:
        write = pending.pop()
        pieces, start = [], 0
        for piece in write.value.args if write.value.op == "concat" else ():
            if where := compose(write.where, run(start, piece.length)):
                pieces.append(replace(write, where=where, value=piece))
            start += piece.length
        if len(pieces) == len(write.value.args) > 1:
            pending += reversed(pieces)
        else:
            yield replace(write, where=tidy(write.where), value=unstretched(write.value))
