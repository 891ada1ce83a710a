"""Cut a long write into pieces that loops can do, where no loop could do the whole."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

from tickpack.vliw.ir.graph import Builder, Graph, Repeat, Statement, Strided, Write, reachable, run
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.opt.strides import compose
from tickpack.vliw.options import Options

_FEW_ROWS = 32
_LONG_ROW = 256  # vectors


def cut_writes(graph: Graph, machine: Machine, options: Options) -> Graph:
    def cut(statements: Iterable[Statement]) -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, Repeat):
                yield replace(statement, body=tuple(cut(statement.body)))
            elif isinstance(statement, Write) and statement.where.length > machine.scratch:
                yield from _parts(graph.builder, statement, _cuts(statement, machine.lanes))
            else:
                yield statement

    return replace(graph, statements=tuple(cut(graph.statements)))


def _cuts(write: Write, lanes: int) -> list[Strided]:
    """Which of its elements each piece takes."""
    length = write.where.length
    nodes = [node for node in reachable([write.value]) if node.length == length]
    seams = {seam for node in nodes if node.op == "concat" for seam in accumulate(arg.length for arg in node.args)}
    if 0 < len(seams) <= _FEW_ROWS:
        return [run(start, end - start) for start, end in pairwise([0, *sorted(seams)])]
    seen = [node for node in nodes if node.op == "view"]
    rows = max(where.shape[0] * (len(where.shape) > 1) for where in (write.where, *(node.data for node in seen)))
    if 1 < rows <= _FEW_ROWS and length // rows >= _LONG_ROW * lanes:  # a tile of whole rows would be too long
        return [run(start, length // rows) for start in range(0, length, length // rows)]
    own = [node.data for node in seen if node.args[0].op == "memory" and node.args[0].data[0] == write.buffer]
    if any(where.strides == (-write.where.strides[-1],) for where in own):  # in place and mirrored: go from both ends
        half = length // 2
        return [run(0, half), run(length - 1, half, -1), *[run(half, 1)] * (length % 2)]
    return []


def _parts(builder: Builder, write: Write, cuts: list[Strided]) -> list[Write]:
    builder.line = write.line
    value = builder.stretch(write.value, write.where.length)
    parts = [
        replace(write, where=where, value=views.view(builder, value, cut))
        for cut in cuts
        if (where := compose(write.where, cut))
    ]
    return parts if cuts and len(parts) == len(cuts) else [write]
