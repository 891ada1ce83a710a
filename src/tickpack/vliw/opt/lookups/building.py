"""The writes that build a layout's tables in memory."""

from collections.abc import Iterator, Mapping

from tickpack.vliw.ir.graph import Buffer, Builder, Node, Role, Write, run
from tickpack.vliw.opt import views
from tickpack.vliw.opt.lookups.layouts import Layout
from tickpack.vliw.opt.lookups.selects import finished
from tickpack.vliw.opt.lookups.sites import Finish
from tickpack.vliw.opt.lookups.tables import Column

_Cells = dict[tuple[Node, Finish], dict[int, int]]
"""By source and finish: for each address, the position in the source of the word that goes there."""


def table_buffer(name: str, place: list[range]) -> Buffer:
    """One buffer for the whole layout, which spans what lies between its halves."""
    start = min(words.start for words in place)
    return Buffer(name, Role.TABLE, start, max(words.stop for words in place) - start)


def build(
    builder: Builder, layout: Layout, place: list[range], memory: Node, pointers: Mapping[int, Node]
) -> Iterator[Write]:
    """Write `memory`, the layout's buffer at a point of its own. `pointers` has those of each level that has any."""
    buffer, point = memory.data
    cells: _Cells = {}
    for number, (table, _) in enumerate(layout.levels):
        columns = list(table.columns)
        if number in pointers:
            columns.insert(-1, Column(pointers[number], None, tuple(range(table.rows))))
        rows = layout.row_addresses(number, [words.start for words in place])
        # A record's own word is last even if it has no pointer.
        for offset, (source, finish, positions) in zip(
            [*range(len(columns) - 1), layout.width - 1], columns, strict=True
        ):
            cells.setdefault((source, finish), {}).update(zip((rows + offset).tolist(), positions, strict=True))
    builder.line = builder.line._replace(overhead="table")
    for words in place:
        where = run(words.start - buffer.address, len(words))
        yield Write(point, buffer, where, _contents(builder, cells, words), builder.line)


def _contents(builder: Builder, cells: _Cells, words: range) -> Node:
    """Words are finished in the table's order, so that one scalar operation both finishes and shuffles each."""
    parts: list[Node] = []
    order: dict[int, int] = {}
    for (source, finish), positions in cells.items():
        if addresses := sorted(address for address in positions if address in words):
            picked = views.take(builder, source, [positions[address] for address in addresses])
            parts.append(builder.stretch(finished(builder, picked, finish), len(addresses)))
            order |= {address: number for number, address in enumerate(addresses, len(order))}
    if len(order) < len(words):
        parts.append(builder.node("junk", length=1))
    if len(parts) == 1:
        return parts[0]
    joined = builder.node("concat", *parts, length=sum(part.length for part in parts))
    return views.take(builder, joined, [order.get(address, len(order)) for address in words])
