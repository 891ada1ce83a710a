"""Tables of text, which the terminal and the HTML pages both show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import wrap

_PAGE_WIDTH = 120
_BAR_WIDTH = 32


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    """A heading that starts with `>` marks a column of numbers."""
    rows: Sequence[Sequence[str]]
    note: str = ""

    @property
    def headings(self) -> list[str]:
        return [column.removeprefix(">") for column in self.columns]

    @property
    def numeric(self) -> list[bool]:
        return [column.startswith(">") for column in self.columns]

    def text(self) -> str:
        """Aligned columns. A long last cell wraps."""
        rows = [self.headings, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        indent = 2 + sum(width + 2 for width in widths[:-1])
        lines = [self.title]
        for row in filter(any, rows):
            *cells, last = (
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(row, widths, self.numeric, strict=True)
            )
            wrapped = f"\n{' ' * indent}".join(wrap(last, max(_PAGE_WIDTH - indent, _PAGE_WIDTH // 2)))
            lines.append("  ".join(["", *cells, wrapped]).rstrip())
        return "\n".join([*lines, f"  {self.note}"]).rstrip()


def document(heading: str, tables: Iterable[Table]) -> str:
    """The heading, then each table that has rows."""
    return "\n\n".join([heading, *(table.text() for table in tables if table.rows)])


def bar(share: float) -> str:
    return "#" * round(share * _BAR_WIDTH)
