"""`.view` between types of different widths: the same bytes in other elements."""

from collections.abc import Mapping
from functools import reduce

from tickpack.vliw.ir.graph import Builder, Graph, Node, Role, Strided, reachable, run
from tickpack.vliw.opt import views
from tickpack.vliw.opt.strides import tidy

AS_BITS = " as i"
"""An `In` buffer's memory in wider elements is a buffer of its own, with a name like `message as i32`."""


def lower_regrouping(graph: Graph, bits: Mapping[str, int]) -> Graph:
    """`bits` has the size of each buffer's elements."""
    builder = graph.builder

    def change(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op == "view":
            return views.view(builder, args[0], node.data, keep_joined=True)
        if node.op != "regroup":
            return builder.like(node, args)
        old, new = node.data
        return _wider_load(builder, args[0], old, new, bits) or _by_shifts(builder, args[0], old, new)

    if all(node.op != "regroup" for node in reachable([*graph.roots(), *graph.assumptions])):
        return graph
    return graph.rewrite(change)


def _wider_load(builder: Builder, words: Node, old: int, new: int, bits: Mapping[str, int]) -> Node | None:
    """Only of memory that never changes, as no pass knows that the two buffers are one."""
    memory, where = (words.args[0], tidy(words.data)) if words.op == "view" else (words, run(0, words.length))
    if memory.op != "memory" or memory.data[0].role is not Role.IN or old > new:
        return None
    (buffer, point), ratio = memory.data, new // old
    *sizes, row = where.shape
    *strides, step = where.strides
    if bits.get(buffer.name) != old or step != 1 or any(each % ratio for each in (where.start, row, *strides)):
        return None
    wider = buffer._replace(name=f"{buffer.name}{AS_BITS}{new}", length=buffer.length // ratio)
    picked = Strided(where.start // ratio, (*sizes, row // ratio), (*(stride // ratio for stride in strides), 1))
    return builder.view(builder.memory(wider, point), picked)


def _by_shifts(builder: Builder, words: Node, old: int, new: int) -> Node:
    if old < new:
        ratio = new // old
        parts = (builder.view(words, run(k, words.length // ratio, ratio)) for k in range(ratio))
        shifted = (builder.node("<<", part, builder.const(k * old)) for k, part in enumerate(parts))
        return reduce(lambda low, high: builder.node("|", low, high), shifted)
    mask, ratio = builder.const((1 << new) - 1), old // new
    planes = (builder.node("&", builder.node(">>", words, builder.const(k * new)), mask) for k in range(ratio))
    joined = builder.node("concat", *planes, length=ratio * words.length)
    return builder.view(joined, Strided(0, (words.length, ratio), (1, words.length)))
