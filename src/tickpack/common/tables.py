"""The one reader of users' tables, and the one writer of CSV.

    table = read_table("trace.csv")
    column = table.find("input_tokens", "ContextTokens")  # None if the table has neither
    tokens = table.numbers(column)
    table.require(tokens > 0, "a prompt needs at least one token")  # names the first line where it is false

A column is converted only when it is asked for, so one that nobody uses cannot make a file fail.
"""

import csv
import re
import shutil
import tempfile
import unicodedata
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn, TextIO

import numpy as np
from numpy.typing import NDArray

from tickpack.common import table_cells, table_formats
from tickpack.common.errors import TickpackError
from tickpack.common.files import replacing
from tickpack.common.table_cells import COMMA, POINT, Kind

GROUP_WIDTH = 32  # a query costs time for every column of its table, so a wide one is read in groups
CAST = "CASE WHEN cell IS NULL OR cell::VARCHAR = 'NA' THEN 'nan' ELSE try_cast(cell AS DOUBLE) END"
AS_POINT = {POINT: "cell", COMMA: "replace(replace(cell, '.', '!'), ',', '.')"}
# What cells that can be cast tell of their column. 1.500 may be thousands, and 007 or 1E3 a code, but 1.5 is plain.
NOTHING, DOUBT, SHOWS_MARK = range(3)
EVIDENCE = f"""max(CASE WHEN contains(cell, '.') THEN {SHOWS_MARK} - (cell LIKE '%.___' AND cell NOT LIKE '0.%'
    OR cell LIKE '% ')::INT WHEN cell LIKE '0_%' OR cell GLOB '*[Ee_ ]*' THEN {DOUBT} ELSE {NOTHING} END)"""


def read_table(path: str | Path, keep_empty_rows: bool = False) -> "Table":
    """Open CSV (comma, semicolon, tab or bar), JSON or Parquet, gzipped or not. It must have a row."""
    return Table(Path(path), table_formats.read_content(Path(path)), keep_empty_rows)


class Table:
    def __init__(self, path: Path, content: bytes, keep_empty_rows: bool = False) -> None:
        import duckdb

        self.path, scratch = path, Path(tempfile.mkdtemp(prefix="tickpack-"))
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": str(scratch)}
        self._database = duckdb.connect(config=settings).execute("SET enable_progress_bar = false")
        with self._querying(duckdb.Error, csv.Error):
            self._layout = table_formats.load(self._database, path, content, scratch / "table", keep_empty_rows)
            places = range(len(self._layout.names))
            self._groups = [places[first : first + GROUP_WIDTH] for first in places[::GROUP_WIDTH]]
            for n, group in enumerate(self._groups if len(self._groups) > 1 else ()):
                self._database.execute(f"CREATE TABLE cells_{n} AS SELECT c{', c'.join(map(str, group))} FROM cells")
        self.names = [unicodedata.normalize("NFC", name.strip()) for name in self._layout.names]
        self._types = [str(type_) for type_ in self._database.table("cells").types]
        self._rows: int = len(self._database.table("cells"))
        self._counts, self._places = Counter(self.names), {name: index for index, name in enumerate(self.names)}
        self._plain: dict[int, tuple[NDArray[np.float64] | None, int]] = {}
        self._shown: dict[Kind, set[str | None]] = {}
        self._text: tuple[str | None, NDArray[np.object_]] = None, np.empty(0, object)
        if self._rows == 0:
            raise TickpackError(f"{path} has a header but no rows")
        (self._first_row,) = self._database.sql("SELECT trim(COLUMNS(*)::VARCHAR) FROM cells LIMIT 1").fetchall()

    def __len__(self) -> int:
        return self._rows

    def find(self, *spellings: str) -> str | None:
        """The name of the first of these columns that exists, whatever its letter case, spaces and punctuation."""
        for spelling in spellings:
            similar = (name for name in self.names if _simplified(name) == _simplified(spelling))
            matches = [spelling] if spelling in self._places else list(similar)
            if len(matches) > 1:
                raise TickpackError(f"{self.path} has several columns that could be {spelling!r}: {matches}")
            if matches:
                return matches[0]
        return None

    def column(self, *spellings: str) -> str:
        """Like `find`, for a column that must exist."""
        if (name := self.find(*spellings)) is None:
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

    def is_plain(self, name: str) -> bool:
        """Whether the column holds only numbers as programs write them, so that its text has no more to tell."""
        return self._plain_numbers(name)[0] is not None

    def kind(self, name: str) -> Kind:
        """What a column is meant to hold. Its stray cells, if any, are named when it is converted."""
        if self._types[self._index(name)].startswith(("TIMESTAMP", "DATE")):
            return "time"
        return "number" if self.is_plain(name) else table_cells.kind_of(self.text(name).tolist())

    def own_notation(self, name: str, kind: Kind) -> str | None:
        if self.is_plain(name) or not self._layout.is_text[self._index(name)]:
            return self._layout.notation if self._plain_numbers(name)[1] == SHOWS_MARK and kind == "number" else None
        return table_cells.shown_notation(self.text(name).tolist(), kind)

    def notation(self, name: str, kind: Kind) -> str | None:
        """The notation that the column shows or, failing that, the one that all the others show."""
        if shown := self.own_notation(name, kind):
            return shown
        if kind not in self._shown:
            others = (other for other in self.names if self._counts[other] == 1 and self.kind(other) == kind)
            self._shown[kind] = {self.own_notation(other, kind) for other in others} - {None}
        if len(self._shown[kind]) == 1:
            return next(iter(self._shown[kind]))
        may_default = kind == "number" and self._layout.separator != ";" and not self.is_plain(name)
        return table_cells.default_notation(self.text(name).tolist()) if may_default else None

    def text(self, name: str) -> NDArray[np.object_]:
        """A column as trimmed strings, with None for an empty cell."""
        if self._text[0] != name:  # its kind, notation and values are asked for in turn
            cell = "to_json(cell)" if self._types[self._index(name)].startswith("STRUCT") else "cell"
            (cells,) = self._fetch(f"nfc_normalize(nullif(trim({cell}::VARCHAR), ''))", self._index(name))
            self._text = name, np.where(np.ma.getmaskarray(cells), np.array(None), np.ma.getdata(cells))
        return self._text[1].copy()

    def values(self, name: str, kind: Kind, notation: str | None = None) -> NDArray[np.float64]:
        """A column as numbers or seconds, with NaN for an empty cell or a word such as NA."""
        if kind == "time" and self._types[self._index(name)].startswith(("TIMESTAMP", "DATE")):
            return np.asarray(self._fetch("coalesce(epoch_us(cell) / 1e6, 'nan')", self._index(name))[0])
        plain, evidence = self._plain_numbers(name)
        is_as_cast = evidence == NOTHING or notation in (None, self._layout.notation)
        if kind == "number" and plain is not None and is_as_cast:
            return plain.copy()

        def fail(row: int, fault: str) -> NoReturn:
            self.fail(row, f"{self.text(name)[row][:60]!r} in column {name!r} {fault}")

        return np.array(table_cells.read(self.text(name).tolist(), kind, notation or self.notation(name, kind), fail))

    def numbers(self, name: str, whole: bool = False) -> NDArray[np.float64]:
        """A column as floats. If `whole`, the mark in 1,234 or 1.234 parts thousands."""
        if whole and not self.is_plain(name) and not self.notation(name, "number"):
            return self.values(name, "number", POINT if "," in "".join(filter(None, self.text(name))) else COMMA)
        return self.values(name, "number")

    def times(self, name: str) -> NDArray[np.datetime64]:
        """A column as UTC microseconds, with NaT for an empty cell. A time without a zone is taken as UTC."""
        return np.asarray((self.values(name, "time") * 1e6).round().astype("datetime64[us]"))

    def lists(self, name: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Lists of whole numbers, wrapped to 64 bits: row i holds `values[starts[i] : starts[i + 1]]`, maybe none."""
        index, items = self._index(name), "try_cast(cell::VARCHAR AS HUGEINT[])"
        is_good = f"list_count({items}) = len({items}) AND NOT contains(cell::VARCHAR, '.')"
        is_empty = f"trim(coalesce(cell::VARCHAR, '')) IN {tuple(table_cells.NO_VALUE - {None})}"
        good, lengths = self._fetch(f"coalesce({is_good}, {is_empty}), coalesce(len({items}), 0)", index)
        self.require(np.asarray(good), f"{name!r} is not a list of whole numbers, like [1, 2]")
        (values,) = self._fetch(f"(unnest({items}) & {2**64 - 1})::UBIGINT", index)
        return np.asarray(values).view(np.int64), np.concatenate([[0], np.cumsum(lengths)])

    def _index(self, name: str) -> int:
        if self._counts[name := self.column(name)] > 1:
            raise TickpackError(f"{self.path} has {self._counts[name]} columns named {name!r}")
        return self._places[name]

    def _plain_numbers(self, name: str) -> tuple[NDArray[np.float64] | None, int]:
        """The column, if SQL can be trusted to cast it, and what its cells tell. Its group is converted with it."""
        if (index := self._index(name)) not in self._plain:
            group = self._groups[index // GROUP_WIDTH]
            convert, tell = (sql.replace("cell", AS_POINT[self._layout.notation]) for sql in (CAST, EVIDENCE))
            hopeful = [each for each in group if table_cells.kind_of([self._first_row[each]]) == "number"]
            texts = [each for each in hopeful if self._layout.is_text[each]]
            unsure = [each for each in texts if not table_cells.shown_notation([self._first_row[each]], "number")]
            evidence = dict.fromkeys(texts, SHOWS_MARK)
            evidence |= zip(unsure, chain(*self._fetch(tell, *unsure)), strict=True)
            self._plain |= dict.fromkeys(group, (None, DOUBT))
            for member, column in zip(hopeful, self._fetch(convert, *hopeful), strict=True):
                if evidence.get(member) != DOUBT and not np.ma.is_masked(column):
                    self._plain[member] = np.asarray(column), evidence.get(member, NOTHING)
        return self._plain[index]

    def _fetch(self, select: str, *indices: int) -> list[Any]:
        """Select with each of these columns, all of one group, in the place of `cell`. NULL comes back masked."""
        selected = ", ".join(select.replace("cell", f"c{index}") for index in indices)
        source = f"cells_{max(indices, default=0) // GROUP_WIDTH}" if len(self._groups) > 1 else "cells"
        with self._querying():
            return list(self._database.sql(f"SELECT {selected} FROM {source}").fetchnumpy().values()) if indices else []

    @contextmanager
    def _querying(self, *faults: type[Exception]) -> Iterator[None]:
        """DuckDB turns Ctrl-C into a RuntimeError, and leaves its other threads running."""
        try:
            yield
        except faults as error:
            cause = re.sub(r"[^'\"]*tickpack-\w+.table", lambda _: str(self.path), str(error).splitlines()[0])
            raise TickpackError(f"cannot read {self.path}: {cause}") from None
        except RuntimeError as error:
            self._database.interrupt()
            raise KeyboardInterrupt if str(error) == "Query interrupted" else error from None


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
