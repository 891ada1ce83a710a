"""Turn a Python loop over the rows of a table into operations on the whole table, which can become a loop again."""

import math
from dataclasses import replace
from functools import reduce

from tickpack.vliw.ir.graph import BINARY, ELEMENTWISE, Builder, Graph, Node, Strided, Write, reachable, run
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.opt.joining.arrays import end_to_end
from tickpack.vliw.opt.joining.batches import merge_writes
from tickpack.vliw.opt.joining.bodies import Bodies, Column, is_fixed, together
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.options import Options

_FEWEST_ROWS = 8
_LONGEST_ROW = 32  # times the number of rows; a few long rows are better done abreast
_WORTH_A_LOOP = 128  # times the scratch, in words; fewer are faster as they were written
_MOST_TERMS = 256
_REPEATED_WORK = 1.1  # neighbouring rows may share work that whole tables would do again


def join_rows(graph: Graph, machine: Machine, options: Options) -> Graph:
    if len(graph.statements) < _FEWEST_ROWS or not options.on("vectorise"):
        return graph
    bodies = Bodies(graph.nodes())

    def merged(writes: list[Write]) -> Write | None:
        where, values = together([write.where for write in writes]), tuple(write.value for write in writes)
        if len(writes) < _FEWEST_ROWS or not where or not (body := bodies.body(values)):
            return None
        if not machine.lanes <= max(column[0].length for column in body) <= _LONGEST_ROW * len(writes):
            return None
        words = where.length + sum(len(column) * column[0].length for column in body)
        if words < _WORTH_A_LOOP * machine.scratch and all(column[0].op != "reduce" for column in body):
            return None
        tables = _Tables(graph.builder, machine, body)
        return replace(writes[0], where=where, value=tables.rows(values, writes[0].where.length))

    joined = merge_writes(graph, lambda write: (write.where[1:], bodies.form[write.value]), merged)
    if len(joined.statements) == len(graph.statements) or _work(joined) > _REPEATED_WORK * _work(graph):
        return graph
    return simplify(joined, keep_joined=True)


def _work(graph: Graph) -> int:
    work = (node for node in graph.nodes() if node.op in ELEMENTWISE or node.op in ("gather", "reduce", "totals"))
    return sum(node.args[0].length if node.op in ("reduce", "totals") else node.length for node in work)


class _Tables:
    """Each column of a body as one value."""

    def __init__(self, builder: Builder, machine: Machine, body: dict[Column, list[Column]]) -> None:
        self.builder, self.machine = builder, machine
        self.tables: dict[Column, Node] = {}
        for column, operands in body.items():
            builder.line = column[0].line
            self.tables[column] = builder.stretch(self._table(column, operands), len(column) * column[0].length)

    def rows(self, column: Column, length: int) -> Node:
        """The nodes end to end, each filling `length` words; or the one word that they all are."""
        own = column[0].length
        where = Strided(0, (len(column), length), (0 if is_fixed(column) else own, int(own > 1)))
        return views.view(self.builder, self.tables.get(column, column[0]), where)

    def _table(self, column: Column, operands: list[Column]) -> Node:
        builder, first = self.builder, column[0]
        if first.op in ("const", "literal"):
            return end_to_end(builder, column, first.length)
        if first.op == "view":
            (source,) = operands
            where = together([node.data for node in column], pitch=0 if is_fixed(source) else source[0].length)
            assert where is not None
            return views.view(builder, self.tables.get(source, source[0]), where)
        if first.op == "reduce":
            return self._totals(first.data, self.rows(operands[0], first.args[0].length), len(column))
        if first.op == "gather":
            return builder.gather(first.args[0], self.rows(operands[1], first.length))
        return builder.node(first.op, *(self.rows(operand, first.length) for operand in operands), data=first.data)

    def _totals(self, op: str, table: Node, count: int) -> Node:
        """Row by row, or column after column if that leaves fewer words to move from lane to lane."""
        builder, width = self.builder, table.length // count
        sources = [node for node in reachable([table]) if node.length == table.length and node.op not in ELEMENTWISE]
        reads = [node.data if node.op == "view" else run(0, node.length) for node in sources]

        def moved(distance: int) -> int:
            apart = [where for where in reads if where.at(distance) - where.start not in (0, 1)]
            words = [math.prod(size for size, stride in zip(*where[1:], strict=True) if stride) for where in apart]
            return sum(own if own <= self.machine.scratch // 2 else table.length for own in words)

        if op in BINARY and width <= _MOST_TERMS and moved(width) < moved(1) + count * self.machine.lanes:
            terms = (views.view(builder, table, run(k, count, width)) for k in range(width))
            return reduce(lambda total, term: builder.node(op, total, term), terms)
        return builder.node("totals", table, data=op, length=count)
