"""What the tables hold that a program builds for itself."""

from dataclasses import dataclass
from typing import NamedTuple

from tickpack.vliw.ir.graph import Node
from tickpack.vliw.opt.lookups.sites import Finish, Site, branch_bit

RECORD_WORDS = 3  # two children, then its own word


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
    def rows(self) -> int:
        return len(self.columns[0].positions)

    @property
    def length(self) -> int:
        return len(self.columns) * self.rows

    @property
    def source_address(self) -> int | None:
        """Of the first word that is copied, if it comes from memory."""
        source, _, positions = self.columns[-1]
        return source.data[0].address + min(positions) if source.op == "memory" else None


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
