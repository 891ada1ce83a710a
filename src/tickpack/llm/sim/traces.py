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
COUNT = "(token|tok|len|length|size|count)s?"
# For each column, patterns of its name in lower case without punctuation, the surest first.
PATTERNS = {
    "arrival time": ["arriv", "timestamp", "^(start|request|created|sent|submit)?(date)?time|^(t|ts|date|createdat)$"],
    "input length": [f"^(num|n)?(input|prompt|context|prefill|request|in){COUNT}", "^(isl|input|prompt|tokensin)$"],
    "output length": [
        f"^(num|n)?(output|generated|gen|completion|decode|response|out){COUNT}",
        "^(osl|output|completion|maxtokens|tokensout)$",
    ],
}
UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
UNIT_WORDS = {"s": "s|secs?|seconds", "ms": "ms|millis|milliseconds", "us": "us|microseconds", "ns": "ns|nanoseconds"}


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
    is_mooncake = time == table.find("timestamp") and (hashes or lengths[0] == table.find("input_length"))
    return Workload(
        _arrivals(table, time, time_unit or _unit_by_name(time), usual_unit="ms" if is_mooncake else "s"),
        inputs,
        outputs,
        priorities=_whole_numbers(table, priority, least=-MAX_TOKENS) if priority else None,
        prefixes=_prefixes(table, hashes, inputs, block_size) if hashes else None,
    )


def _guess(table: Table, role: str) -> str:
    advice = "name the three with --columns ARRIVAL,INPUT,OUTPUT"
    for pattern in PATTERNS[role]:
        matches = [name for name in table.names if re.search(pattern, re.sub(r"[\W_]", "", name.lower()))]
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


def _unit_by_name(time: str) -> str | None:
    last_word = re.findall("[A-Z]?[a-z]+|[A-Z]+", "x " + time)[-1]
    return next((unit for unit, words in UNIT_WORDS.items() if re.fullmatch(words, last_word.lower())), None)


def _arrivals(table: Table, name: str, unit: str | None, usual_unit: str) -> NDArray[np.float64]:
    if unit is not None and unit not in UNITS:
        raise TickpackError(f"the time unit must be one of {', '.join(UNITS)}, not {unit!r}")
    if table.kind(name) == "number":
        values = table.numbers(name)
        table.require(np.isfinite(values), f"{name!r} must be a time")
        as_unix_time = (known for known, scale in UNITS.items() if 1e9 < values.min() * scale < 5e9)
        if not (unit := unit or next(as_unix_time, None)):
            unit = usual_unit
            # Mooncake counts whole milliseconds. Fractions at over a thousand requests a second look like seconds.
            if unit == "ms" and (values % 1).any() and np.ptp(values) < len(values) - 1:
                raise TickpackError(f"{name!r} in {table.path} may be in seconds or milliseconds: give --time-unit")
        seconds = (values - values.min()) * UNITS[unit]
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
