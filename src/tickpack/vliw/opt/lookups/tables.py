"""Tables that the program builds for itself, and the dead memory that holds them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from tickpack.vliw.ir.graph import Buffer, Builder, Graph, Node, Repeat, Role, Write, flatten, run
from tickpack.vliw.ir.timeline import reach
from tickpack.vliw.machine import Machine
from tickpack.vliw.opt import views
from tickpack.vliw.opt.lookups.selects import finished
from tickpack.vliw.opt.lookups.sites import Finish, Site

# What it costs to put a table on a word. A source must be loaded first; an input or a result waits in scratch.
_UNUSED, _SOURCE, _RESULT, _INPUT, _BUSY = 0, 2, 3, 16, 1 << 30


class Column(NamedTuple):
    source: Node
    finish: Finish
    positions: tuple[int, ...]


@dataclass(frozen=True)
class Table:
    """A row for each setting of a site's bits. Sites that need the same rows share one table."""

    columns: tuple[Column, ...]

    def __hash__(self) -> int:
        return hash((self.columns[0].source, self.length, self.columns[0].positions[0]))

    @property
    def length(self) -> int:
        return len(self.columns) * len(self.columns[0].positions)

    def contents(self, builder: Builder) -> Node:
        source, finish, positions = self.columns[0]
        if all(column[:2] == (source, finish) for column in self.columns):
            # Finishing after the shuffle lets one scalar operation do both.
            rows = zip(*(column.positions for column in self.columns), strict=True)
            return finished(builder, views.take(builder, source, tuple(at for row in rows for at in row)), finish)
        parts = [finished(builder, views.take(builder, *column[::2]), column.finish) for column in self.columns]
        joined = builder.node("concat", *(builder.stretch(part, len(positions)) for part in parts), length=self.length)
        order = np.arange(self.length).reshape(len(parts), -1).T.ravel()
        return views.take(builder, joined, tuple(order.tolist()))


def row_weights(site: Site) -> dict[Node, int]:
    """What each bit adds to the row's number. Rows keep the order of the words that they come from."""
    by_size = sorted(site.bits, key=lambda bit: abs(bit.weight))
    return {bit.atom: (1 if bit.weight > 0 else -1) << place for place, bit in enumerate(by_size)}


def table_for(site: Site, child: Site | None) -> Table:
    """A finished copy of the site's words, each after the two that `child` can reach from it, if there is one."""
    if not site.atoms:
        return Table((Column(site.table, site.finish, tuple(range(site.table.length))),))
    rows: list[set[Node]] = [set()]
    for atom, weight in row_weights(site).items():
        with_bit = [row | {atom} for row in rows]
        rows = rows + with_bit if weight > 0 else with_bit + rows
    columns = [Column(site.table, site.finish, tuple(site.position(row) for row in rows))]
    if child is not None:
        for extra in ({branch_bit(site, child)}, set()):
            columns.insert(0, Column(child.table, child.finish, tuple(child.position(row | extra) for row in rows)))
    return Table(tuple(columns))


def branch_bit(site: Site, child: Site) -> Node:
    assert site.atoms is not None and child.atoms is not None
    (bit,) = child.atoms - site.atoms
    return bit


class DeadMemory:
    """Consumed buffers and the words that the kernel overwrites only after all its reads.

    A loop writes results while it still gathers, so if the kernel `may_roll` only the last of them can hold a table.
    """

    def __init__(self, graph: Graph, machine: Machine, *, may_roll: bool) -> None:
        lanes = self.lanes = machine.lanes
        self.most_held, self.may_roll = machine.scratch // 3, may_roll
        nodes = graph.nodes()
        reads_first = all(node.data[1] == 0 for node in nodes if node.op == "memory")
        writes = dropwhile(lambda each: isinstance(each, Repeat) and not each.body, graph.statements)
        use_results = reads_first and not any(isinstance(each, Repeat) for each in writes)
        self.price = np.full(graph.memory_size, _BUSY, np.int64)
        changed = {node.data[0] for node in nodes if node.op == "memory" and node.data[1]}
        changed |= {write.buffer for write in flatten(graph.statements) if not isinstance(write, Repeat)}
        for buffer in graph.buffers:
            if buffer.role is Role.CONSUMED and buffer not in changed:
                self.price[buffer.address : buffer.address + buffer.length] = _UNUSED
        for write in graph.statements if use_results else ():
            if isinstance(write, Write) and write.where.strides == (1,):
                low, high = reach(write)
                self.price[max(low, high - self.most_held) if may_roll else low : high + 1] = _RESULT
        readers = [(node, arg) for node in nodes if node.op != "gather" for arg in node.args]
        readers += [(node, node.args[1]) for node in nodes if node.op == "gather"]
        for reader, memory in [*readers, *((root, root) for root in graph.roots())]:
            if memory.op == "memory":
                low, high = reader.data.extent if reader.op == "view" else (0, memory.length - 1)
                words = self.price[memory.data[0].address + low : memory.data[0].address + high + 1]
                is_held = (use_results and not may_roll) or high - low < lanes
                np.maximum(words, np.where(is_held | (words == _RESULT) | (words == _INPUT), _INPUT, _BUSY), out=words)

    def place(self, tables: Iterable[Table], sites: Iterable[Site], loaded: set[Site]) -> dict[Table, Buffer] | Table:
        """A buffer for each table, or a table that finds no room. The `loaded` sites still gather from memory."""
        price = self.price.copy()
        for site in sites:
            if site.table.op == "memory":
                low, high = reach(site.gather)
                price[low : high + 1] = np.maximum(price[low : high + 1], _BUSY if site in loaded else _SOURCE)
        placed: dict[Table, Buffer] = {}
        held = 0
        for table in sorted(tables, key=lambda table: -table.length):
            width = len(table.columns)
            overrun = self.lanes - width if width > 1 else 0  # a vload of the last record must stay in memory
            totals = np.concatenate([[0], np.cumsum(price[: max(len(price) - overrun, 0)])])
            costs = totals[table.length :] - totals[: -table.length]
            if len(costs) == 0 or costs.min() >= _BUSY:
                return table
            address = len(costs) - 1 - int(costs[::-1].argmin()) if self.may_roll else int(costs.argmin())
            held += int((price[address : address + table.length] >= _RESULT).sum())
            if held > self.most_held:
                return table
            price[address : address + table.length] = _BUSY
            placed[table] = Buffer(f"table {len(placed)}", Role.TABLE, address, table.length)
        return placed


def build(builder: Builder, table: Table, buffer: Buffer) -> Write:
    line, builder.line = builder.line, builder.line._replace(overhead="table")
    write = Write(builder.point(), buffer, run(0, buffer.length), table.contents(builder), builder.line)
    builder.line = line
    return write
