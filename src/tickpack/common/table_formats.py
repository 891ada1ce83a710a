"""Loads a CSV, JSON Lines or Parquet file into DuckDB as `cells(c0, c1, ...)`, with every row kept.

DuckDB reads a private copy, so a user's path is never a glob, a URL or a piece of SQL. It is told the layout rather
than left to guess, because its guesser takes a ragged row for the end of a title and skips all that stands above it.
"""

from __future__ import annotations

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE, replacing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_BYTES = 4096 * MEGABYTE
MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
SEPARATORS = ",;\t|"
SAMPLE_ROWS = 100
TOTAL = "(grand )?(totals?|sum):?"
FENCE = "```"  # around a table copied from Markdown
COMMENT, JSON_START = f"(//|#|{FENCE})", r"(\[\s*)?\{"


@dataclass(frozen=True)
class Layout:
    names: list[str]
    locate: Callable[[int], str]  # from a row's index to where the user finds it, such as "line 12"
    separator: str | None = None


def load(database: DuckDBPyConnection, path: Path, copy: Path) -> Layout:
    """Fill `cells` from the file at `path`, using `copy` as scratch space. The contents decide the format."""
    if _unpack(path, copy):
        return _load_parquet(database, path, copy)
    start = _start(copy)
    is_commented_json = re.match(rf"({COMMENT}.*+\s++)+{JSON_START}", start)
    if is_commented_json or start.startswith(FENCE):
        _blank_lines(copy, COMMENT if is_commented_json else FENCE)
        start = _start(copy)
    if re.match(JSON_START, start):
        return _load_json(database, path, copy, is_array=start[0] == "[")
    try:
        return _load_csv(database, path, copy)
    except csv.Error as error:
        raise TickpackError(f"{path} is not a table: {error}") from None


def _start(copy: Path) -> str:
    with copy.open(encoding="utf-8") as text:
        return text.read(4096).lstrip()


def _count_lines(copy: Path) -> int:
    with copy.open("rb") as file:
        return sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(MEGABYTE), b""))


def _blank_lines(copy: Path, pattern: str) -> None:
    """Empty the lines that start like this, so that the others keep their numbers."""
    with (
        replacing(copy) as new,
        copy.open(encoding="utf-8") as text,
        new.open("w", encoding="utf-8", newline="") as out,
    ):
        out.writelines("\n" if re.match(pattern, line.lstrip()) else line for line in text)


def _unpack(path: Path, copy: Path) -> bool:
    """Copy the file, unzipped and with one kind of line end, and say whether it is Parquet."""
    too_large = TickpackError(f"{path} is larger than the limit of {MAX_BYTES // MEGABYTE:,} MB for a table")
    if path.stat().st_size > MAX_BYTES:
        raise too_large
    with path.open("rb") as file, copy.open("wb") as target:
        source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        try:
            is_parquet = source.peek(4).startswith(b"PAR1")
            text = io.TextIOWrapper(source, encoding="utf-8-sig")
            while chunk := source.read(MEGABYTE) if is_parquet else text.read(MEGABYTE).encode():
                target.write(chunk)
                if target.tell() > MAX_BYTES:
                    raise too_large
        except UnicodeDecodeError:
            raise TickpackError(f"{path} is not UTF-8 text or Parquet: save it as 'CSV UTF-8'") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TickpackError(f"{path} is a damaged gzip file: {error}") from None
    return is_parquet


def _check_shape(path: Path, rows: int, columns: int) -> None:
    if columns == 0:
        raise TickpackError(f"{path} is empty")
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise TickpackError(f"{path} is over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells")


def _columns(count: int) -> list[str]:
    return [f"c{index}" for index in range(count)]


def _load_parquet(database: DuckDBPyConnection, path: Path, copy: Path) -> Layout:
    file = database.read_parquet(str(copy), hive_partitioning=False)
    _check_shape(path, len(file), len(file.columns))
    file.query("file", f"CREATE TABLE cells AS FROM file AS renamed({', '.join(_columns(len(file.columns)))})")
    return Layout(file.columns, lambda row: f"row {row + 1}")


def _load_json(database: DuckDBPyConnection, path: Path, copy: Path, is_array: bool) -> Layout:
    def locate(row: int) -> str:
        if is_array:
            return f"item {row + 1}"
        with copy.open(encoding="utf-8") as text:
            return f"line {next(islice((number for number, line in enumerate(text, 1) if line.strip()), row, None))}"

    database.execute(
        "CREATE TABLE objects AS FROM read_json_objects(?, format = ?, ignore_errors = ?, hive_partitioning = false)",
        [str(copy), "array" if is_array else "newline_delimited", not is_array],
    )
    shapes = database.sql("SELECT json_keys(json), min(rowid), count(*) FROM objects GROUP BY 1 ORDER BY 2").fetchall()
    for keys, first_row, _ in shapes:
        if not keys:
            raise TickpackError(f"{path}, {locate(first_row)}: not a JSON object with fields")
    names = list(dict.fromkeys(key for keys, _, _ in shapes for key in keys))
    _check_shape(path, sum(count for _, _, count in shapes), len(names))
    pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
    fields = ", ".join(f"fields[{index + 1}] AS c{index}" for index in range(len(names)))
    database.execute(
        f"CREATE TABLE cells AS SELECT {fields} FROM (SELECT json_extract_string(json, ?) AS fields FROM objects)",
        [pointers],
    )
    database.execute("DROP TABLE objects")
    return Layout(names, locate)


def _records(copy: Path, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record that is not blank, with the line that it ends on."""
    with copy.open(encoding="utf-8") as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        for record in reader:
            if any(cell.strip() for cell in record):
                yield reader.line_num, [cell.strip() for cell in record]


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cell, re.IGNORECASE) is not None


def _find_header(sample: list[list[str]]) -> tuple[int, int]:
    """The header's index in the sample, and how many records have its width. Titles above it are narrower."""
    widths = Counter(map(len, sample))
    usual_width = max(widths, key=lambda width: (widths[width], width))
    most_filled = max(sum(map(bool, record)) for record in sample)
    # Lines that start with # are comments, but the last is the header if numbers follow it, as NumPy saves it.
    first = next((index for index, record in enumerate(sample) if not record[0].startswith("# ")), 0)
    first = max(0, first - any(map(_is_number, sample[first])))
    for index, record in enumerate(sample[first:], first):
        filled = sum(map(bool, record))
        # A spreadsheet pads a title with empty cells. In a header, only an index column may lack a name.
        is_padded_title = filled < most_filled - 1 or (filled == 1 < most_filled and bool(record[0]))
        is_short_title = len(record) < usual_width and filled <= 2
        if not (is_padded_title or is_short_title):
            return index, widths[len(record)] if len(record) > 1 else 0
    return 0, 0


def _load_csv(database: DuckDBPyConnection, path: Path, copy: Path) -> Layout:
    samples = {separator: list(islice(_records(copy, separator), SAMPLE_ROWS)) for separator in SEPARATORS}
    headers = {mark: _find_header([record for _, record in sample]) for mark, sample in samples.items() if sample}
    if len(headers) < len(SEPARATORS):
        raise TickpackError(f"{path} is empty")

    def fitness(mark: str) -> tuple[bool, int]:
        index, agreeing = headers[mark]
        return agreeing > 0 and not all(map(_is_number, samples[mark][index][1][1:])), agreeing

    separator = max(SEPARATORS, key=fitness)
    header_index = headers[separator][0]
    header_line, names = samples[separator][header_index]
    while not names[-1]:
        names.pop()
    _check_shape(path, _count_lines(copy) if copy.stat().st_size > MAX_CELLS else 0, len(names))
    for line, record in samples[separator][:header_index]:
        if all(_is_number(cell) for cell in record if cell):
            raise TickpackError(f"{path}, line {line}: numbers stand above what seems to be the header")

    def rows(strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        return islice(_records(copy, separator, strict), header_index + 1, None)

    def locate(row: int) -> str:
        return f"line {next(islice(rows(), row, None))[0]}"

    if not _read_rows(database, copy, separator, header_line, len(names)):
        _rewrite_rows(path, rows(strict=True), copy.with_suffix(".tidy"), len(names), header_line)
        if not _read_rows(database, copy.with_suffix(".tidy"), ",", 0, len(names)):
            raise TickpackError(f"{path} is not a table: it has a line too long to read, or control characters")
    totals = database.execute("SELECT min(rowid), count(*) FROM cells WHERE lower(trim(c0)) SIMILAR TO ?", [TOTAL])
    row, count = totals.fetchall()[0]
    if count == 1 and row == len(database.table("cells")) - 1:
        _refuse(path, locate(row), "this looks like a row of totals; delete it")
    return Layout(names, locate, separator)


def _read_rows(database: DuckDBPyConnection, file: Path, separator: str, skip: int, width: int) -> bool:
    """Load a well-formed file at full speed, or say that it is not one."""
    import duckdb

    columns = _columns(width)
    try:
        database.execute(
            f"""CREATE TABLE cells AS FROM read_csv(?, delim = ?, skip = ?, columns = ?, auto_detect = false,
                    header = false, quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false)
                WHERE trim(concat({", ".join(columns)}), ' \t') <> ''""",
            [str(file), separator, skip, dict.fromkeys(columns, "VARCHAR")],
        )
    except duckdb.InvalidInputException:
        return False
    return True


def _rewrite_rows(path: Path, rows: Iterator[tuple[int, list[str]]], tidy: Path, width: int, header_line: int) -> None:
    """Write the rows again without stray spaces and empty cells at their ends, or name the row that does not fit."""
    line = header_line
    with tidy.open("w", encoding="utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        try:
            for line, record in rows:
                if len(record) < width or any(record[width:]):
                    problem = f"{len(record)} cells, but the header on line {header_line} has {width}"
                    _refuse(path, f"line {line}", problem)
                writer.writerow(record[:width])
        except csv.Error as error:
            _refuse(path, f"after line {line}", f"a quotation mark is out of place ({error})")


def _refuse(path: Path, place: str, problem: str) -> NoReturn:
    raise TickpackError(f"{path}, {place}: {problem}")
