"""Finding a log's columns by what they hold, under the names that people and tools give them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.tables import Table
from tickpack.llm.scheduler.settings import MAX_TOKENS
from tickpack.llm.sim.workload import Ints
from tickpack.llm.timing.correction import Floats

UNIT_WORDS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis(econds?)?",
    "us": "[uμ]s|[uμ]secs?|micros(econds?)?",
    "ns": "ns|nsecs?|nanos?|nanoseconds?",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
    "d": "days?",
}
ASIDES = "|".join([*UNIT_WORDS.values(), "in|utc|unix|epoch"])  # words that do not change what a time column is
INPUT, OUTPUT = "(input|prompt|prefill|in)", "(output|generated|gen|completion|decode|response|out)"
TOKENS = "(num|n|total)?(tokens?|toks?)(count|len|length)?"
LENGTH = f"({TOKENS}|lens?|lengths?|size|count)"
WHEN = "(at|(date)?time(stamp)?|ts|date|offset)"
REPLY = "(response)?(body)?"  # what a client or a batch job wraps an API's reply in
USAGE = f"({REPLY}usage)?"
# For each role, patterns of a column's whole name in lower case without punctuation, the surest first. A name that
# merely contains one, such as inter_arrival_time or output_tokens_per_s, holds something else.
TIMES = {
    "arrival time": [
        f"(request)?arriv(als?|ed?){WHEN}?",
        "timestamp",
        f"(request|req|start(ed)?|created?|sent|send|submit(ted)?|received|relative|rel)+{WHEN}|{REPLY}created(at)?",
        "(date)?time|t|ts|date",
        "(time)?(bucket|window|interval|period)(start)?|minute|hour|day",
    ],
    "first token time": ["firsttoken(at|timestamp|ts)|completionstart(time|at)"],
    "end time": [f"(request)?(end(ed)?|finish(ed)?|completed?){WHEN}"],
    "ttft": ["ttft|timetofirsttoken|firsttokenlatency"],
    "tpot": ["(mean|avg)?(itl|intertokenlatency)", "tpot|timeperoutputtoken"],
    "e2e": [
        "(e2el?|endtoend)(latency|time)?",
        "(request|total)?(latency|duration)|elapsed(time)?|(response|total)time",
    ],
}
PATTERNS = TIMES | {
    "input length": [
        f"{USAGE}(num|n)?({INPUT}{LENGTH}|(context|request){TOKENS})|tokens{INPUT}|isl",
        "input|prompt",
        "(context|request)(len|length)",
        f"(total|sum){INPUT}{TOKENS}",
    ],
    "output length": [
        f"{USAGE}(num|n)?{OUTPUT}{LENGTH}|tokens{OUTPUT}|osl",
        "output|completion",
        "max(new)?tokens",
        f"(total|sum){OUTPUT}{TOKENS}",
    ],
    "cached tokens": [
        f"{USAGE}({INPUT}tokensdetails)?(num)?{INPUT}?(cached|cacheread|cachehit){INPUT}?{TOKENS}",
    ],
    "cached percent": ["cached(percent(age)?|pct)"],
    "tokens beside the input": [f"{USAGE}cache(read|creation)inputtokens"],
    "session": [f"{REPLY}(metadata)?{name}(id|key)" for name in ("conv(ersation)?", "session", "(thread|chat)")]
    + ["conversation|session"],
    "id": [f"{REPLY}id"],
    "previous id": [f"{REPLY}previousresponseid"],
    "status": [f"{REPLY}(http|request)?status(code)?|success(ful)?|ok|finishreason"],
    "error": [f"{REPLY}(errors?|exception)(message|msg|code|type)?|failed"],
    "usage": [f"{REPLY}usage"],
    "request count": ["(num|n|total)?(model|api)?requests|requestcount|(num|n)calls"],
    "count": ["count|calls"],
    "object": [f"{REPLY}object"],
    "series": ["model(name|id)?|run(id)?|stage|benchmark"],
    "priority": ["priority"],
    "hashes": ["hashids"],
}
NEEDED = ("arrival time", "input length", "output length")
NESTING = "usage|response|body|(prompt|input)tokensdetails|metadata|conversation"  # the objects that are looked into
COLUMNS_ADVICE = "name the three with --columns ARRIVAL,INPUT,OUTPUT"


class Column(NamedTuple):
    name: str  # with a dot for each level of nesting
    table: Table
    field: str

    def kind(self) -> str:
        return self.table.kind(self.field)

    def text(self) -> NDArray[np.object_]:
        return self.table.text(self.field)

    def numbers(self) -> Floats:
        return self.table.numbers(self.field)

    def counts(self) -> Floats:
        return self.table.numbers(self.field, whole=True)


class Log:
    """A table with its nested fields. Columns are read for the `rows` that are still wanted."""

    def __init__(self, table: Table) -> None:
        self.table, self.path = table, table.path
        self.columns = list(_columns(table, ""))
        self._counts = Counter(column.name for column in self.columns)
        self.rows = np.arange(len(table))
        self.notes: list[str] = []

    def named(self, name: str) -> Column:
        nested = (column for column in self.columns if column.table is not self.table and column.name == name)
        return next(nested, None) or Column(field := self.table.column(name), self.table, field)

    def find(self, role: str) -> list[Column]:
        """The columns whose names fit the role best."""
        usable = (column for column in self.columns if role in NEEDED or self._counts[column.name] == 1)
        names = {column: _letters(column.name, is_time=role in TIMES) for column in usable}
        for pattern in PATTERNS[role]:
            if found := [column for column, name in names.items() if re.fullmatch(pattern, name)]:
                return found
        return []

    def needed(self, role: str) -> list[Column]:
        if found := self.find(role):
            return found
        if self.table.find("conversations", "conversation", "messages") and not self.find("output length"):
            raise TickpackError(
                f"{self.path} holds the text of conversations, as ShareGPT does. It lacks arrival times and token "
                "counts. Replay it with `vllm bench serve --save-result --save-detailed` and give that result, or "
                "give --request-rate, --input-len and --output-len in place of a trace"
            )
        names = [column.name for column in self.columns[:20]]
        raise TickpackError(f"{self.path} has no column for the {role} among {names}: {COLUMNS_ADVICE}")

    def merged(self, columns: list[Column], read: Callable[[Column], Floats]) -> Floats:
        """One column out of several, which may fill different rows, as chat and responses records do in one log."""
        values = read(columns[0])[self.rows]
        for column in columns[1:]:
            others = read(column)[self.rows]
            if (np.abs(others - values) > 0).any():
                names = [each.name for each in columns]
                raise TickpackError(
                    f"{self.path} has several columns that could be the same, {names}: {COLUMNS_ADVICE}"
                )
            values = np.where(np.isnan(values), others, values)
        return values

    def whole_numbers(self, columns: list[Column], least: int, most: int = MAX_TOKENS, empty: float = np.nan) -> Ints:
        values = self.merged(columns, Column.counts)
        values[np.isnan(values)] = empty
        is_good = (values >= least) & (values <= most) & (values == np.floor(values))
        if not is_good.all():
            name, cell = columns[0].name, columns[0].text()[self.rows[is_good.argmin()]] or ""
            self.require(is_good, f"{name!r} must be a whole number from {least:,} to {most:,}, not {cell[:60]!r}")
        return values.astype(np.int64)

    def labels(self, column: Column) -> list[str | None]:
        return list(column.text()[self.rows])

    def require(self, is_good: NDArray[np.bool_], problem: str) -> None:
        if not is_good.all():
            self.table.fail(int(self.rows[is_good.argmin()]), problem)


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _letters(name: str, is_time: bool) -> str:
    return "".join(word for word in words(name) if not (is_time and re.fullmatch(ASIDES, word))) or name.casefold()


def _columns(table: Table, prefix: str) -> Iterator[Column]:
    """A column of JSON objects is a table of its own, with the same rows."""
    for field in table.names:
        yield Column(prefix + field, table, field)
        if re.fullmatch(NESTING, "".join(words(field))) and prefix.count(".") < 4:
            with suppress(TickpackError):  # then it is only text
                cells = table.text(field)
                if any(cell and cell[0] == "{" for cell in cells):
                    objects = (cell.replace("\n", " ") if cell and cell[0] == "{" else "{}" for cell in cells)
                    nested = Table(table.path, "\n".join([*objects, "{}"]).encode(), keep_empty_rows=True)
                    yield from _columns(nested, f"{prefix}{field}.")
