"""Write the words between those of a strided write back as they are, so that whole vectors can be stored."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from tickpack.vliw.ir.bodies import bodies
from tickpack.vliw.ir.cost import estimate
from tickpack.vliw.ir.graph import Builder, Graph, Repeat, Statement, Write, run
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.options import Options

_FEWEST_ROWS = 32
_WORTH_IT = 0.8  # of the cycles that single stores take


def fill_gaps(graph: Graph, machine: Machine, options: Options) -> Graph:
    slots, costs = machine.slots, ((body, estimate(body.nodes, body.stores, machine)) for body in bodies(graph))
    held_up = {store for body, cost in costs if cost.stores / slots["store"] >= cost.cycles for store in body.stores}
    if not options.on("vectorise") or not held_up:
        return graph
    word_cycles = max(1 / slots["alu"], 1 / machine.lanes / min(slots["load"], slots["store"]))

    def filled(statements: Sequence[Statement], before: int) -> Iterator[Statement]:
        for table, same in groupby(statements, key=_narrow_table):
            group = list(same)
            first = group[0]
            if isinstance(first, Repeat):
                yield replace(first, body=tuple(filled(first.body, first.entry)))
            elif table is not first and first in held_up and first.point != before:
                columns = [each for each in group if isinstance(each, Write)]
                pays = columns[0].where.strides[0] * word_cycles <= _WORTH_IT * len(columns) / slots["store"]
                yield from _with_gaps(graph.builder, columns, before) if pays else group
            else:
                yield from group
            before = group[-1].point

    return replace(graph, statements=tuple(filled(graph.statements, 0)))


def _narrow_table(statement: Statement) -> Hashable:
    """Equal for writes to what may be columns of one table. Any other statement is its own."""
    if not isinstance(statement, Write) or statement.where.shape[1:] or statement.where.length < _FEWEST_ROWS:
        return statement
    return (statement.buffer, statement.offset, statement.where[1:]) if statement.where.strides[0] > 1 else statement


def _with_gaps(builder: Builder, columns: list[Write], before: int) -> list[Write]:
    """`before` is the point that the writes follow."""
    first = columns[0]
    buffer, (start, (rows,), (width,)), builder.line = first.buffer, first.where, first.line
    starts = {write.where.start for write in columns}
    down, up = first.offset.data[:2] if first.offset else (0, 0)
    corner = max(max(starts) - width + 1, -min(down, 0))
    if min(starts) < corner:
        return columns
    gaps = sorted(set(range(corner, corner + width)) - starts)
    if gaps and gaps[-1] + (rows - 1) * width + max(up, 0) >= buffer.length:  # the buffer ends within the last row
        if columns[1:]:
            return columns
        rows, value = rows - 1, builder.stretch(first.value, rows)
        columns = [
            replace(
                first, where=run(start + row * width, count, width), value=views.view(builder, value, run(row, count))
            )
            for row, count in ((0, rows), (rows, 1))
        ]
    point, places = builder.point(), (run(gap, rows, width) for gap in gaps)
    memory = builder.window(builder.memory(buffer, before), first.offset)
    return [
        *(Write(point, buffer, where, builder.view(memory, where), first.line, first.offset) for where in places),
        *columns,
    ]
