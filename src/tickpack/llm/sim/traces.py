"""Reading a trace: any table with an arrival time and two lengths."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.tables import Table, read_table
from tickpack.llm.scheduler.settings import MAX_TOKENS, check_count
from tickpack.llm.sim.workload import MAX_REQUESTS, MAX_SECONDS, Ints, Prefixes, Workload, shared_prefixes

DEMO = Path(__file__).with_name("demo") / "azure_conversation.csv"
INPUT, OUTPUT = "(input|prompt|prefill|in)", "(output|generated|gen|completion|decode|response|out)"
TOKENS = "(num|n|total)?(tokens?|toks?)(count|len|length)?"
LENGTH = f"({TOKENS}|lens?|lengths?|size|count)"
WHEN = "(at|(date)?time(stamp)?|ts|date|offset)"
# For each column, patterns of its whole name in lower case without punctuation, the surest first. A name that merely
# contains one, such as inter_arrival_time or output_tokens_per_s, holds something else.
PATTERNS = {
    "arrival time": [
        f"(request)?arriv(als?|ed?){WHEN}?",
        "timestamp",
        f"(request|req|start(ed)?|created?|sent|send|submit(ted)?|received|relative|rel)+{WHEN}|created",
        "(date)?time|t|ts|date",
    ],
    "input length": [
        f"(num|n)?({INPUT}{LENGTH}|(context|request){TOKENS})|tokens{INPUT}|isl",
        "input|prompt",
        "(context|request)(len|length)",
    ],
    "output length": [f"(num|n)?{OUTPUT}{LENGTH}|tokens{OUTPUT}|osl", "output|completion", "max(new)?tokens"],
}
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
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
SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2099


def read_trace(
    path: str | Path, block_size: int = 512, time_unit: str | None = None, columns: Sequence[str] | None = None
) -> Workload:
    """`columns` names the arrival time and the two lengths, where their names do not tell."""
    table = read_table(DEMO if str(path) == "demo" and not Path(path).is_file() else path)
    if len(table) > MAX_REQUESTS:
        raise TickpackError(f"{table.path} has more than the limit of {MAX_REQUESTS:,} requests")
    if columns is not None and len(columns) != len(PATTERNS):
        raise TickpackError(f"name three columns, in this order: {', '.join(PATTERNS)}")
    time, *lengths = [table.column(name) for name in columns] if columns else [_guess(table, role) for role in PATTERNS]
    inputs, outputs = (_whole_numbers(table, name, least=1) for name in lengths)
    priority, hashes = table.find("priority"), table.find("hash_ids")
    is_mooncake = time == table.find("timestamp") and bool(hashes or lengths[0] == table.find("input_length"))
    return Workload(
        _arrivals(table, time, time_unit, is_mooncake),
        inputs,
        outputs,
        priorities=_whole_numbers(table, priority, least=-MAX_TOKENS) if priority else None,
        prefixes=_prefixes(table, hashes, inputs, block_size) if hashes else None,
    )


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _guess(table: Table, role: str) -> str:
    def letters(name: str) -> str:
        return "".join(word for word in _words(name) if role != "arrival time" or not re.fullmatch(ASIDES, word))

    advice = "name the three with --columns ARRIVAL,INPUT,OUTPUT"
    for pattern in PATTERNS[role]:
        matches = [name for name in table.names if re.fullmatch(pattern, letters(name))]
        if len(matches) > 1:
            raise TickpackError(f"{table.path} has several columns that could be the {role}, {matches}: {advice}")
        if matches:
            return matches[0]
    raise TickpackError(f"{table.path} has no column for the {role} among {table.names[:20]}: {advice}")


def _whole_numbers(table: Table, name: str, least: int) -> Ints:
    values = table.numbers(name, whole=True)
    is_good = (values >= least) & (values <= MAX_TOKENS) & (values == np.floor(values))
    if not is_good.all():
        cell = table.text(name)[row := int(is_good.argmin())] or ""
        table.fail(row, f"{name!r} must be a whole number from {least:,} to {MAX_TOKENS:,}, not {cell[:60]!r}")
    return values.astype(np.int64)


def _unit(table: Table, name: str, values: NDArray[np.float64], is_mooncake: bool) -> str:
    """The unit of numeric times, where their column's name or their size leaves no doubt."""
    for unit, spellings in UNIT_WORDS.items():
        if any(re.fullmatch(spellings, word) for word in _words(name)):
            return unit
    first, span = values.min(), np.ptp(values)
    for unit in ("s", "ms", "us", "ns"):
        if 1e9 < first * UNITS[unit] < 5e9:  # a Unix time
            return unit
    has_fractions = (values % 1).any()
    if first >= 5e9:
        doubt = "is too large for seconds, and is no Unix time"
    elif has_fractions and SPREADSHEET_DAYS[0] <= first < SPREADSHEET_DAYS[1] and 0 < span < 366 and not is_mooncake:
        doubt = "may be a spreadsheet's dates, which count days"
    elif has_fractions and is_mooncake and 0 < span < max(1000, len(values)):
        doubt = "may be in seconds or milliseconds"  # the latter would mean under a second, or 1,000 requests in one
    else:
        return "ms" if is_mooncake else "s"
    raise TickpackError(f"{name!r} in {table.path} {doubt}: give --time-unit, or write times like 2024-01-31 13:05:09")


def _arrivals(table: Table, name: str, unit: str | None, is_mooncake: bool) -> NDArray[np.float64]:
    if unit is not None and unit not in UNITS:
        raise TickpackError(f"the time unit must be one of {', '.join(UNITS)}, not {unit!r}")
    if table.kind(name) == "number":
        values = table.numbers(name)
        table.require(np.isfinite(values), f"{name!r} must be a time")
        seconds = (values - values.min()) * UNITS[unit or _unit(table, name, values, is_mooncake)]
    else:
        times = table.times(name)
        table.require(~np.isnat(times), f"{name!r} must be a time")
        seconds = (times - times.min()) / np.timedelta64(1, "s")
    table.require(np.abs(seconds - np.median(seconds)) <= MAX_SECONDS / 2, f"{name!r} is decades from the other times")
    return np.asarray(seconds)


def _prefixes(table: Table, name: str, inputs: Ints, block_size: int) -> Prefixes:
    check_count("the trace's block size", block_size, 1, MAX_TOKENS)
    hashes, starts = table.lists(name)
    table.require(
        np.diff(starts) <= -(-inputs // block_size),
        f"there are more hashes than one for every {block_size} input tokens; give the right --trace-block-size",
    )
    return shared_prefixes(hashes, starts, inputs, block_size)
