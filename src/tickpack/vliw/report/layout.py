"""Tables of text, which the terminal and the HTML pages both show."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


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
        lines = [self.headings, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        aligned = (
            "  ".join(
                cell.rjust(width) if right else cell.ljust(width)
                for cell, width, right in zip(line, widths, self.numeric, strict=True)
            )
            for line in lines
        )
        return "\n".join([self.title, *(f"  {line}".rstrip() for line in [*aligned, self.note] if line)])


def document(heading: str, tables: Iterable[Table]) -> str:
    """The heading, then each table that has rows."""
    return "\n\n".join([heading, *(table.text() for table in tables if table.rows)])


def bar(share: float, width: int = 24) -> str:
    return "#" * round(share * width)
