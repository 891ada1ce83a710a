"""Join alike nodes into packs, from the writes down, so that a pack's operands are packs in the same order."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from tickpack.vliw.ir.cost import critical_path
from tickpack.vliw.ir.graph import Builder, Graph, Node, Write, run, substitute
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.opt.algebra import Algebra
from tickpack.vliw.opt.joining.arrays import end_to_end
from tickpack.vliw.opt.joining.batches import merge_writes
from tickpack.vliw.opt.joining.likeness import Likeness
from tickpack.vliw.opt.strides import as_grid
from tickpack.vliw.options import Options

Pack = list[Node]

_LONGEST_MERGED = 64  # words in a write
_PATH_MARGIN = 0.8  # packing lengthens chains, so it waits until the alu is about as slow as the longest


def join_scalars(graph: Graph, machine: Machine, options: Options) -> Graph:
    nodes, lanes = graph.nodes(), machine.lanes
    if not options.on("vectorise") or sum(node.length < lanes for node in nodes) < 2 * lanes:
        return graph
    likeness = Likeness(nodes, longest=lanes - 1)
    work = [node for node in nodes if likeness.is_work(node)]
    flow_or_alu = max(
        sum(node.length for node in work) / machine.slots["alu"],
        sum(node.op == "select" for node in work) / machine.slots["flow"],
    )
    if flow_or_alu < _PATH_MARGIN * critical_path(work, machine):
        return graph
    if not (packs := _packs(work, likeness, fewest_words=lanes)):
        return graph
    return merge_writes(_packed(graph, nodes, packs, likeness), _source, partial(_as_one, graph.builder))


def _packs(work: list[Node], likeness: Likeness, fewest_words: int) -> list[Pack]:
    """The work is in the order of the source, which is usually that of memory."""
    packs: list[Pack] = []
    taken: set[Node] = set()
    kinds: dict[int, Pack] = defaultdict(list)
    for node in work:
        kinds[likeness.kind[node]].append(node)
    for kind in sorted(kinds, reverse=True):
        pending = [kinds[kind]]
        while pending:
            pack = [node for node in dict.fromkeys(pending.pop()) if node not in taken and likeness.is_work(node)]
            if len(pack) > 1 and len(pack) * pack[0].length >= fewest_words:
                packs.append(pack)
                taken.update(pack)
                pending += map(list, zip(*(node.args for node in pack), strict=True))
    return packs


def _packed(graph: Graph, nodes: list[Node], packs: list[Pack], likeness: Likeness) -> Graph:
    """Each node of a pack becomes a view of the pack's array."""
    builder, algebra = graph.builder, Algebra(graph.builder)
    pack_of = {node: pack for pack in packs for node in pack}
    new: dict[Node, Node] = {}

    def operand(column: tuple[Node, ...], length: int) -> Node:
        counts = [counted for node in column if (counted := likeness.count(node))]
        if not counts:
            return end_to_end(builder, [new[node] for node in column], length)
        counter, pace, _ = counts[0]
        starts = end_to_end(builder, [builder.const(start) for *_, start in counts], length)
        return algebra.make("+", algebra.make("*", counter, builder.const(pace)), starts)

    for node in sorted(nodes, key=lambda node: (likeness.kind[node], node.id)):
        builder.line = node.line
        if likeness.count(node):
            new[node] = node
        elif node.op == "view":
            new[node] = builder.stretch(views.view(builder, new[node.args[0]], node.data), node.length)
        elif node not in pack_of:
            new[node] = builder.like(node, (new[arg] for arg in node.args))
        elif node not in new:
            pack, length, is_gather = pack_of[node], node.length, node.op == "gather"
            columns = list(zip(*(member.args for member in pack), strict=True))[is_gather:]
            args = [operand(column, length) for column in columns]
            array = (
                builder.gather(new[node.args[0]], *args) if is_gather else builder.node(node.op, *args, data=node.data)
            )
            array = builder.stretch(array, len(pack) * length)
            new |= {member: builder.view(array, run(k * length, length)) for k, member in enumerate(pack)}
    return replace(graph, statements=tuple(substitute(each, new.__getitem__) for each in graph.statements))


def _source(write: Write) -> Hashable:
    is_part = write.value.op == "view" and write.where.length <= _LONGEST_MERGED
    return (write.where.length, write.value.args[0]) if is_part else write


def _as_one(builder: Builder, writes: list[Write]) -> Write | None:
    length = writes[0].where.length
    where = as_grid(np.array([write.where.at(element) for write in writes for element in range(length)]))
    return where and replace(writes[0], where=where, value=end_to_end(builder, [w.value for w in writes], length))
