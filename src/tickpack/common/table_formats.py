"""Loads a CSV, JSON or Parquet file into DuckDB as `cells(c0, c1, ...)`.

DuckDB reads a private copy, so a user's path is never a glob, a URL or a piece of SQL. It is told the layout rather
than left to guess, because its guesser takes a ragged row for the end of a title and skips all that stands above it.
"""

import csv
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, dropwhile, islice
from operator import not_
from pathlib import Path
from typing import Any, NamedTuple

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE
from tickpack.common.table_cells import COMMA, POINT

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 4096 * MEGABYTE, 20_000, 1_000_000_000
SEPARATORS, ENCODINGS = ",;\t|", ["utf-8", "cp1252"]  # a byte-order mark can also name UTF-16
SAMPLE_ROWS, TOTAL = 100, re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


class Layout(NamedTuple):
    names: list[str]
    locate: Callable[[int], str]  # from a row's index to where the user finds it, such as "line 12"
    is_text: list[bool]  # false for a column that the file itself types, so that its numbers need no notation
    separator: str | None = None
    notation: str = POINT  # the likeliest, whose plain numbers are read at SQL's speed


def read_content(path: Path) -> bytes:
    """Parquet, or UTF-8 text with one kind of line end and no fences."""
    with path.open("rb") as file:
        source = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        size = path.stat().st_size
        chunks = islice(iter(lambda: source.read(size + MEGABYTE), b""), MAX_BYTES // (size + MEGABYTE) + 1)
        try:
            if size > MAX_BYTES or len(content := b"".join(chunks)) > MAX_BYTES:
                raise TickpackError(f"{path} is larger than the limit of {MAX_BYTES // MEGABYTE:,} MB for a table")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise TickpackError(f"{path} is a damaged gzip file: {error}") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise TickpackError(f"{path} is a workbook or a zip file: save the table as CSV")
    if content.startswith(b"PAR1"):
        return content
    if not content.isascii():
        from bs4.dammit import UnicodeDammit

        content = (UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup or "").encode()
    content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content
    is_json = re.match(rb"\s*((//|#|```).*+\s++)*(\[\s*)?\{", content)
    if re.match(rb"\s*(//|#|```)" if is_json else rb"\s*```", content):  # emptied, so that lines keep their numbers
        content = re.sub(rb"(?m)^ *(//|#|```).*" if is_json else rb"(?m)^ *```.*", b"", content)
    return content


def load(database: Any, path: Path, content: bytes, copy: Path, keep_empty_rows: bool) -> Layout:
    """Fill `cells` from the content of `path`, which decides the format, using `copy` as scratch space."""
    if content.startswith(b"PAR1"):
        copy.write_bytes(content)
        file = database.read_parquet(str(copy), hive_partitioning=False)
        file.query("file", f"CREATE TABLE cells AS FROM file AS renamed({_columns(path, len(file), file.columns)})")
        return Layout(file.columns, lambda row: f"row {row + 1}", [str(type_) == "VARCHAR" for type_ in file.types])
    if re.match(rb"\s*(\[\s*)?\{", content):
        return _load_json(database, path, copy, content, keep_empty_rows)
    copy.write_bytes(content.rstrip(b" \n") if content[-2:].isspace() else content)
    return _load_csv(database, path, copy, content.count(b"\n") if len(content) > MAX_CELLS else 0, keep_empty_rows)


def _columns(path: Path, n_rows: int, names: list[str]) -> str:
    if not names:
        raise TickpackError(f"{path} is empty")
    if len(names) > MAX_COLUMNS or n_rows * len(names) > MAX_CELLS:
        raise TickpackError(f"{path} is over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells")
    return ", ".join(f"c{index}" for index in range(len(names)))


def _rows_of_object(frame: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of one object that holds a whole table, as pandas' `to_json` writes it. It raises for any other."""
    if frame.keys() - {"index"} == {"columns", "data"}:
        return [dict(zip(frame["columns"], row, strict=True)) for row in frame["data"]]
    columns = {name: dict(enumerate(cells)) if isinstance(cells, list) else cells for name, cells in frame.items()}
    labels = dict.fromkeys(chain.from_iterable(map(dict.keys, columns.values())))
    if all(map(str.isdigit, frame)) and not all(str(label).isdigit() for label in labels):  # it lists rows
        return list(frame.values())
    return [{name: cells.get(label) for name, cells in columns.items()} for label in labels]


def _load_json(database: Any, path: Path, copy: Path, content: bytes, keep_empty_rows: bool) -> Layout:
    if re.match(rb"\s*\{", content) and not re.search(rb"\}\s*\n\s*\{", content):  # a single object
        with suppress(ValueError, TypeError, AttributeError, RecursionError):
            content = json.dumps(_rows_of_object(json.loads(content))).encode()
    is_array = bool(re.match(rb"\s*\[", content))
    copy.write_bytes(content)

    def locate(row: int) -> str:
        with copy.open("rb") as text:
            lines = (number for number, line in enumerate(text, 1) if line.strip())
            return f"item {row + 1}" if is_array else f"line {next(islice(lines, row, None))}"

    database.execute(
        "CREATE TABLE objects AS FROM read_json_objects(?, format = ?, ignore_errors = ?, hive_partitioning = false)",
        [str(copy), "array" if is_array else "newline_delimited", not is_array],
    )
    shapes = database.sql("SELECT json_keys(json), min(rowid), count(*) FROM objects GROUP BY 1 ORDER BY 2").fetchall()
    for keys, first_row, _ in shapes:
        if keys is None or not (keys or keep_empty_rows):
            raise TickpackError(f"{path}, {locate(first_row)}: not a JSON object with fields")
    names = list(dict.fromkeys(key for keys, _, _ in shapes for key in keys))
    _columns(path, sum(count for _, _, count in shapes), names)
    pointers = [["/" + name.replace("~", "~0").replace("/", "~1") for name in names]]
    fields = ", ".join(f"fields[{index + 1}] AS c{index}" for index in range(len(names)))
    database.execute(f"CREATE TABLE cells AS SELECT {fields} FROM (SELECT json ->> ? AS fields FROM objects)", pointers)
    types = database.execute(f"SELECT json_type(json, ?) FROM objects LIMIT {SAMPLE_ROWS}", pointers).fetchall()
    database.execute("DROP TABLE objects")
    return Layout(names, locate, ["VARCHAR" in column for column in zip(*(row for (row,) in types), strict=True)])


def _records(copy: Path, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the line that it ends on."""
    with copy.open(encoding="utf-8") as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
        yield from ((reader.line_num, [cell.strip() for cell in record] or [""]) for record in reader)


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+(e[-+]?\d+)?", cell, re.IGNORECASE) is not None


def _find_header(sample: list[list[str]]) -> int:
    """The first record that is as full as most, unless it is data: then the header is narrower, or looks a comment."""

    def is_data(index: int) -> bool:
        pairs = chain.from_iterable(zip(sample[index], below, strict=False) for below in sample[index + 1 :])
        return any(map(_is_number, sample[index])) or any(name == cell != "" for name, cell in pairs)

    # Empty cells at the start count as filled, because the index columns of pandas and R have no names.
    fullness = [len(record) - list(dropwhile(not_, record)).count("") for record in sample]
    usual = sorted(fullness)[len(sample) // 2]
    first = next((i for i, record in enumerate(sample) if fullness[i] >= usual and record[0][:2] != "# "), 0)
    above = [index for index in range(first) if fullness[index] >= min(2, usual) and not is_data(index)]
    return above[-1] if above and is_data(first) else first


def _load_csv(database: Any, path: Path, copy: Path, n_lines: int, keep_empty_rows: bool) -> Layout:
    from duckdb import InvalidInputException

    def header(separator: str) -> tuple[tuple[int, ...], str, int, list[str]]:
        """With how well it fits: whether it has words, has several, and how many records are as wide."""
        sample = list(islice((each for each in _records(copy, separator) if any(each[1])), SAMPLE_ROWS))
        line, names = sample[_find_header([record for _, record in sample])] if sample else (0, [])
        agreeing = sum(len(record) == len(names) for _, record in sample)
        fit = not all(_is_number(name) or not name for name in names), len(names) > 1, agreeing, len(names)
        return fit, separator, line, names

    (has_words, has_several, *_), separator, header_line, names = max(
        map(header, SEPARATORS), key=lambda found: found[0]
    )
    names = list(dropwhile(not_, names[::-1]))[::-1]
    columns, width = _columns(path, n_lines, names), len(names)

    def rows(strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        for line, record in _records(copy, separator, strict):
            if line > header_line and (any(record) or (keep_empty_rows and len(record) >= width)):
                yield line, record

    def locate(row: int) -> str:
        return f"line {next(islice(rows(), row, None))[0]}"

    read = f"""CREATE TABLE cells AS FROM read_csv(?, delim = ?, skip = ?, columns = ?, auto_detect = false,
        header = false, quote = '"', escape = '"', new_line = '\\n', hive_partitioning = false)
        WHERE {keep_empty_rows} OR trim(concat({columns}), ' \t') <> ''"""
    types = dict.fromkeys(columns.split(", "), "VARCHAR")
    try:
        database.execute(read, [str(copy), separator, header_line, types])
    except InvalidInputException:
        _rewrite_rows(path, rows(strict=True), copy.with_suffix(".tidy"), width, header_line)
        database.execute(read, [str(copy.with_suffix(".tidy")), ",", 0, types])

    def rows_where(condition: str, *cells: str) -> list[int]:
        return list(chain(*database.execute(f"SELECT rowid FROM cells WHERE {condition} LIMIT 2", cells).fetchall()))

    for row in rows_where(f"concat(trim(c0), '|', trim(c{width - 1})) = ?", f"{names[0]}|{names[-1]}"):
        if has_words and has_several:
            raise TickpackError(f"{path}, {locate(row)}: this repeats the header; delete it")
    last = len(database.table("cells")) - 1
    for index, cell in enumerate(chain(*database.sql(f"FROM cells WHERE rowid = {last}").fetchall())):
        if TOTAL.fullmatch(cell or "") and rows_where(f"c{index} = ?", cell) == [last]:
            raise TickpackError(f"{path}, {locate(last)}: this looks like a row of totals; delete it")
    has_commas = any(re.fullmatch(r"-?\d+,\d+", cell) for _, record in islice(rows(), SAMPLE_ROWS) for cell in record)
    return Layout(names, locate, [True] * width, separator, COMMA if has_commas and separator != "," else POINT)


def _rewrite_rows(path: Path, rows: Iterator[tuple[int, list[str]]], tidy: Path, width: int, header_line: int) -> None:
    """Write the rows again without stray spaces and empty cells at their ends, or name the row that does not fit."""
    with tidy.open("w", encoding="utf-8", newline="") as text:
        line, writer = header_line, csv.writer(text, lineterminator="\n")
        try:
            for line, record in rows:
                if len(record) < width or any(record[width:]):
                    problem = f"{len(record)} cells, but the header on line {header_line} has {width}"
                    raise TickpackError(f"{path}, line {line}: {problem}")
                writer.writerow(record[:width])
        except csv.Error as error:
            raise TickpackError(f"{path}, after line {line}: a quotation mark is out of place ({error})") from None
