"""The one reader of users' tables, and the one writer of CSV.

    table = read_table("trace.csv")
    column = table.find("input_tokens", "ContextTokens")  # None if the table has neither
    tokens = table.numbers(column)
    table.require(tokens > 0, "a prompt needs at least one token")  # names the first line where it is false

A column is converted only when it is asked for, so one that nobody uses cannot make a file fail.
"""

from __future__ import annotations

import csv
import re
import shutil
import tempfile
import unicodedata
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Literal, NoReturn, TextIO, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from tickpack.common import table_cells, table_formats
from tickpack.common.errors import TickpackError
from tickpack.common.files import replacing

GROUP_WIDTH = 32  # a query costs time for every column of its table, so a wide one is read in groups
STRAY_SHARE = 0.02  # a column with no more text than this among its numbers is taken for numbers with mistakes
MANY_NUMBERS, FEW_WORDS = 20, 3  # so is one with this many different numbers, if it has few different words

Kind = Literal["number", "time", "text"]
Method = TypeVar("Method", bound=Callable[..., Any])


def read_table(path: str | Path) -> Table:
    """Open CSV (comma, semicolon, tab or bar), JSON Lines or Parquet, gzipped or not. It must have a row."""
    return Table(Path(path))


def _interruptible(method: Method) -> Method:
    """DuckDB turns Ctrl-C into a RuntimeError, and leaves its other threads running."""

    @wraps(method)
    def run(table: Table, *arguments: Any, **options: Any) -> Any:
        try:
            return method(table, *arguments, **options)
        except RuntimeError as error:
            if str(error) != "Query interrupted":
                raise
            table._database.interrupt()
            raise KeyboardInterrupt from None

    return cast(Method, run)


class Table:
    @_interruptible
    def __init__(self, path: Path) -> None:
        import duckdb

        self.path = path
        scratch = Path(tempfile.mkdtemp(prefix="tickpack-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": str(scratch)})
        self._database.execute("SET enable_progress_bar = false")
        try:
            self._layout = table_formats.load(self._database, path, scratch / "table")
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].replace(str(scratch / "table"), str(path))
            raise TickpackError(f"cannot read {path}: {cause}") from None
        self.names = [unicodedata.normalize("NFC", name.strip()) for name in self._layout.names]
        self._types = [str(type_) for type_ in self._database.table("cells").types]
        self._rows: int = len(self._database.table("cells"))
        self._counts, self._places = Counter(self.names), {name: index for index, name in enumerate(self.names)}
        self._groups: set[int] = set()
        self._plain: dict[int, NDArray[np.float64] | None] = {}
        if self._rows == 0:
            raise TickpackError(f"{path} has a header but no rows")

    def __len__(self) -> int:
        return self._rows

    def find(self, *spellings: str) -> str | None:
        """The name of the first of these columns that exists, whatever its letter case, spaces and punctuation."""
        for spelling in spellings:
            if spelling in self._places:
                return spelling
            matches = [name for name in self.names if _simplified(name) == _simplified(spelling)]
            if len(matches) > 1:
                raise TickpackError(f"{self.path} has several columns that could be {spelling!r}: {matches}")
            if matches:
                return matches[0]
        return None

    def column(self, *spellings: str) -> str:
        """Like `find`, for a column that must exist."""
        name = self.find(*spellings)
        if name is None:
            shown = ", ".join(map(repr, self.names[:50])) + ", ..." * (len(self.names) > 50)
            raise TickpackError(f"{self.path} has no column {' or '.join(map(repr, spellings))}; it has {shown}")
        return name

    def fail(self, row: int, problem: str) -> NoReturn:
        """Raise an error that names the line of the file that holds this row, counted from 0."""
        raise TickpackError(f"{self.path}, {self._layout.locate(row)}: {problem}")

    def require(self, is_good: NDArray[np.bool_], problem: str) -> None:
        """Fail at the first row that is not good."""
        if not is_good.all():
            self.fail(int(is_good.argmin()), problem)

    @_interruptible
    def kind(self, name: str) -> Kind:
        """What a column is meant to hold. Its stray cells, if any, are named when it is converted."""
        index = self._index(name)
        if self._types[index].startswith(("TIMESTAMP", "DATE")):
            return "time"
        if self._types[index] != "BOOLEAN" and self._plain_numbers(index) is not None:
            return "number"
        counted = f"(SELECT cell, count(*) AS n FROM {self._cells(index)} WHERE cell IS NOT NULL GROUP BY cell)"
        filled, numbers, times, different_numbers, words = self._one(
            f"""SELECT sum(n), sum(n * is_number::INT), sum(n * is_time::INT), count_if(is_number OR unit > ''),
                    count(DISTINCT CASE WHEN unit > '' THEN unit ELSE cell END) FILTER (NOT is_number)
                FROM (SELECT *, {table_cells.IS_NUMBER} AS is_number, {table_cells.IS_TIME} AS is_time,
                    {table_cells.UNIT} AS unit FROM {table_cells.bare(counted)})"""
        )
        if not filled or (different_numbers >= MANY_NUMBERS and words <= FEW_WORDS):
            return "number"
        least = filled - min(max(1, STRAY_SHARE * filled), (filled - 1) // 2)
        return "number" if numbers >= least else "time" if times >= least else "text"

    @_interruptible
    def text(self, name: str) -> NDArray[np.object_]:
        """A column as trimmed strings, with None for an empty cell."""
        index = self._index(name)
        values = self._fetch(f"nfc_normalize(nullif(trim(c{index}::VARCHAR), ''))", self._source(index))
        return np.where(np.ma.getmaskarray(values), np.array(None), np.ma.getdata(values))

    @_interruptible
    def numbers(self, name: str, whole: bool = False) -> NDArray[np.float64]:
        """A column as floats, with NaN for an empty cell or a word such as NA. If `whole`, 1,234 is not ambiguous."""
        index = self._index(name)
        plain = self._plain_numbers(index)
        if plain is not None and (self._layout.separator in (None, ",") or self._decimal_marks != {","}):
            return plain.copy()
        cells = self._cells(index)
        currency, has_comma = self._one(
            f"SELECT {table_cells.USUAL_CURRENCY}, bool_or(contains(cell, ',')) FROM {cells}"
        )
        bare = table_cells.bare(cells, f"[{currency or '$'}]")  # an amount in a second currency is a stray cell
        marks = self._decimal_marks or (".," if has_comma and not whole else ".")
        readings = [self._fetch(table_cells.number(mark), bare) for mark in marks]
        hint = "has a comma that may mark decimals or thousands; save numbers without thousands separators"
        return np.asarray(np.ma.filled(self._choose(name, readings, "a number", hint), np.nan))

    @_interruptible
    def times(self, name: str) -> NDArray[np.datetime64]:
        """A column as UTC microseconds, with NaT for an empty cell. A time without a zone is taken as UTC."""
        index = self._index(name)
        self._database.execute("SET TimeZone = 'UTC'")
        cells = self._cells(index)
        readings = [self._fetch(table_cells.YEAR_FIRST_TIME, cells)]
        if np.ma.is_masked(readings[0]):
            for parsed in map(table_cells.time, table_cells.DATES):
                if self._one(f"SELECT count({parsed}) FROM (FROM {cells} WHERE cell IS NOT NULL LIMIT 100)")[0]:
                    readings.append(self._fetch(parsed, cells))
        hint = "may have its day or its month first; write dates like 2024-01-31"
        microseconds = self._choose(name, readings, "a date and time like 2024-01-31 13:05", hint)
        return np.asarray(np.ma.filled(microseconds, np.iinfo(np.int64).min)).view("datetime64[us]")

    @_interruptible
    def lists(self, name: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """A column of lists of whole numbers, as `(values, starts)`: row i holds `values[starts[i] : starts[i + 1]]`.

        An empty cell is an empty list. Numbers from 2**63 up, such as hashes, wrap around.
        """
        self._database.execute(
            f"""CREATE OR REPLACE TABLE lists AS SELECT try_cast(cell AS HUGEINT[]) AS items,
                cell IS NULL OR coalesce(list_count(items) = len(items) AND NOT contains(cell, '.'), false) AS good
                FROM {self._cells(self._index(name))}"""
        )
        rows = self._database.sql("SELECT good, coalesce(len(items), 0) AS length FROM lists").fetchnumpy()
        self.require(np.asarray(rows["good"]), f"{name!r} is not a list of whole numbers, like [1, 2]")
        values = self._database.sql(f"SELECT (unnest(items) & {2**64 - 1})::UBIGINT AS v FROM lists").fetchnumpy()["v"]
        return np.asarray(values).view(np.int64), np.concatenate([[0], np.cumsum(rows["length"])])

    def _index(self, name: str) -> int:
        name = self.column(name)
        if self._counts[name] > 1:
            raise TickpackError(f"{self.path} has {self._counts[name]} columns named {name!r}")
        return self._places[name]

    def _group(self, index: int) -> range:
        first = index - index % GROUP_WIDTH
        return range(first, min(first + GROUP_WIDTH, len(self.names)))

    def _source(self, index: int) -> str:
        """The name of a narrow table that has this column."""
        if len(self.names) <= GROUP_WIDTH:
            return "cells"
        group = self._group(index)
        if group.start not in self._groups:
            columns = ", ".join(f"c{member}" for member in group)
            self._database.execute(f"CREATE TABLE cells_{group.start} AS SELECT {columns} FROM cells")
            self._groups.add(group.start)
        return f"cells_{group.start}"

    def _plain_numbers(self, index: int) -> NDArray[np.float64] | None:
        """The column, if each cell is missing or a number as a program writes it. One query converts its group."""
        if index not in self._plain:
            group, source = self._group(index), self._source(index)
            casts = [table_cells.plain_number(f"c{member}") for member in group]
            first_row = self._one(f"SELECT {', '.join(casts)} FROM {source} LIMIT 1")
            hopeful = [sql if value is not None else "NULL" for sql, value in zip(casts, first_row, strict=True)]
            named = ", ".join(f"{sql} AS v{member}" for member, sql in zip(group, hopeful, strict=True))
            columns = self._database.sql(f"SELECT {named} FROM {source}").fetchnumpy().values()
            for member, column in zip(group, columns, strict=True):
                self._plain[member] = None if np.ma.is_masked(column) else np.asarray(column)
        return self._plain[index]

    def _one(self, query: str) -> tuple[Any, ...]:
        return self._database.sql(query).fetchall()[0]

    def _cells(self, index: int) -> str:
        return table_cells.cells_of(f"c{index}", self._source(index))

    def _fetch(self, expression: str, source: str) -> Any:
        """A value for each row; a masked array if any is NULL."""
        return self._database.sql(f"SELECT {expression} AS value FROM {source}").fetchnumpy()["value"]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The decimal marks of the columns whose first rows can be read in only one way."""
        point, comma = (f"bool_and(cell SIMILAR TO '{table_cells.NUMBERS[mark]}')" for mark in ".,")
        cells = "(UNPIVOT (SELECT trim(COLUMNS(*)::VARCHAR) FROM cells LIMIT 2000) ON * INTO NAME name VALUE cell)"
        filled = f"(FROM {cells} WHERE NOT list_contains({table_cells.NO_VALUE}, lower(cell)))"
        fits = self._database.sql(
            f"SELECT DISTINCT {point}, {comma} FROM {table_cells.bare(filled)} GROUP BY name"
        ).fetchall()
        marks = {"." if as_point else "," for as_point, as_comma in fits if as_point != as_comma}
        return marks if len(marks) == 1 else set()

    def _choose(self, name: str, readings: list[Any], wanted: str, ambiguity: str) -> Any:
        """The one way to read every filled cell of a column."""
        is_filled = self._fetch("cell IS NOT NULL", self._cells(self._index(name)))
        unread = [is_filled & np.ma.getmaskarray(reading) for reading in readings]
        complete = [reading for reading, rows in zip(readings, unread, strict=True) if not rows.any()]
        if not complete:
            row = int(min(unread, key=np.count_nonzero).argmax())
            self.fail(row, f"{self.text(name)[row][:60]!r} in column {name!r} is not {wanted}")
        for other in complete[1:]:
            for row in np.flatnonzero(np.ma.filled(other != complete[0], False))[:1]:
                self.fail(int(row), f"{self.text(name)[row]!r} in column {name!r} {ambiguity}")
        return complete[0]


def _simplified(name: str) -> str:
    return re.sub(r"^# |[\s_.-]+", "", unicodedata.normalize("NFC", name)).casefold()


def write_csv(target: str | Path | TextIO, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a file whole, or to a stream. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    if isinstance(target, str | Path):
        with replacing(target) as temporary, temporary.open("w", encoding="utf-8", newline="") as stream:
            write_csv(stream, header, rows)
        return
    writer = csv.writer(target, lineterminator="\n")
    writer.writerow(map(_as_text, header))
    writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _as_text(cell: str) -> str:
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[-+]\d+(\.\d+)?", cell)
    return "'" * is_formula + cell.replace("\r\n", "\n").replace("\r", "\n")
