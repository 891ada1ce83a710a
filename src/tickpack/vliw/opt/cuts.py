"""Cut long writes into pieces that loops can do, where no loop could do the whole."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tickpack.vliw.ir.graph import Builder, Graph, Node, Repeat, Statement, Strided, Write, reachable, run
from tickpack.vliw.ir.timeline import overlaps, reach
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.opt.accesses import SHORT_READ, read, stores
from tickpack.vliw.opt.copies import drop_copies
from tickpack.vliw.opt.seams import seams
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.opt.strides import compose
from tickpack.vliw.opt.write_order import in_safe_order
from tickpack.vliw.options import Options

_FEW_ROWS = 32
_LONG_ROW = 256  # vectors
_MOST_TOGETHER = 16


def cut_writes(graph: Graph, machine: Machine, options: Options) -> Graph:
    seen = {node.data[1] for node in graph.nodes() if node.op == "memory"}

    def cut(statements: Sequence[Statement]) -> Iterator[Statement]:
        for group in _alike(statements, seen):
            if isinstance(group, Repeat):
                yield replace(group, body=tuple(cut(group.body)))
            elif isinstance(group, list):
                yield from _pieces(graph.builder, group, _cuts(group, machine)) or group
            else:
                yield group

    after = replace(graph, statements=tuple(cut(graph.statements)))
    is_cut = len(stores(after.statements)) > len(stores(graph.statements))
    return in_safe_order(drop_copies(simplify(after))) if is_cut else graph


def _alike(statements: Sequence[Statement], seen: set[int]) -> Iterator[Statement | list[Write]]:
    """Writes in a row that are as good as simultaneous: one length, apart in memory, and no snapshot between them."""
    group: list[Write] = []
    sharing = Counter(each.point for each in statements)
    for each in statements:
        # A write may move to a later point only if it need keep no order with others there.
        is_free = group and (each.point == group[0].point or sharing[each.point] == 1)
        if group and not (is_free and isinstance(each, Write) and _joins(each, group, seen)):
            yield group
            group = []
        if isinstance(each, Write):
            group.append(each)
        else:
            yield each
    if group:
        yield group


def _joins(write: Write, group: list[Write], seen: set[int]) -> bool:
    last = group[-1]
    is_alike = len(group) < _MOST_TOGETHER and write.where.length == last.where.length and last.point not in seen
    return is_alike and not any(overlaps(reach(write), reach(other)) for other in group)


def _cuts(writes: list[Write], machine: Machine) -> list[Strided]:
    """Which of their elements each piece takes."""
    length, lanes = writes[0].where.length, machine.lanes
    if length < lanes * lanes:
        return []
    values = [write.value for write in writes]
    upstream = reachable(values)
    nodes = [node for node in upstream if node.length == length]
    layouts = [*(write.where for write in writes), *(node.data for node in nodes if node.op == "view")]
    grids = [where for where in layouts if len(where.shape) > 1]
    widths = {where.shape[-1] for where in grids}
    if len(widths) == 1 and (width := min(widths)) <= lanes // 2 + 1:  # a vector would span many such rows
        return [run(column, length // width, width) for column in range(width)]
    if length <= machine.scratch:
        return []

    own = [found[1] for node in nodes if (found := read(node)) and found[0].data[0] in [w.buffer for w in writes]]
    # A tile of whole rows would be too long; or rows share words that they overwrite, so they must go abreast.
    go_abreast = own and any(where.strides[0] == 0 for where in grids)
    width = math.gcd(*widths, length, *(seams(values, 1) if go_abreast else ()))
    if 1 < length // width <= _FEW_ROWS and (width >= _LONG_ROW * lanes or go_abreast):
        return [run(start, width) for start in range(0, length, width)]
    edges = [0, *seams(values, _row(grids, upstream, length)), length]
    long = [piece for piece in pairwise(edges) if piece[1] - piece[0] > SHORT_READ]
    if len(edges) > 2 and 0 < len(long) <= _FEW_ROWS:
        edges = sorted({0, length, *(edge for piece in long for edge in piece)})
        return [run(start, end - start) for start, end in pairwise(edges)]
    if any(where.strides == (-writes[0].where.strides[-1],) for where in own):  # mirrored in place: go from both ends
        half = length // 2
        return [run(0, half), run(length - 1, half, -1), *[run(half, 1)] * (length % 2)]
    return []


def _row(grids: list[Strided], upstream: list[Node], length: int) -> int:
    """The words in a row of the whole or, if that is only joined from blocks of rows, of the largest block."""
    blocks = [node.data for node in upstream if node.op == "view" and node.data.shape[1:] and node.length < length]
    largest = sorted(blocks, key=lambda where: where.length)[-1:]
    row = math.lcm(*(where.length // where.shape[0] for where in grids or largest))
    return row if length % row == 0 else 1


def _pieces(builder: Builder, writes: list[Write], cuts: list[Strided]) -> list[Write]:
    """Piece by piece, so that the writes can still share each loop."""
    pieces = []
    for cut in cuts:
        for write in writes:
            builder.line = write.line
            if (where := compose(write.where, cut)) is None:
                return []
            value = views.view(builder, builder.stretch(write.value, write.where.length), cut)
            pieces.append(Write(writes[-1].point, write.buffer, where, value, write.line))
    return pieces
