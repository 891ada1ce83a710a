"""Reads a column of trimmed text, with None for an empty cell, as numbers or times.

`1.500` and `03/04/2024` mean nothing until their column's *notation* is known. A notation is named by an example, such
as `1.234,5`. A cell that only one notation can read *shows* it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import compress, filterfalse
from math import isnan, nan
from random import Random
from typing import Any, Literal, NoReturn

Kind = Literal["number", "time", "clock", "text"]
Cells = Sequence[str | None]

POINT, COMMA, CLOCK = "1,234.5", "1.234,5", "23:59"
_WORDS = ("", "NA", "N/A", "#N/A", "NaN", "NaT", "null", "None", "?", "-")
NO_VALUE = {case(word) for word in _WORDS for case in (str, str.lower, str.upper, str.title)} | {None}
SAMPLED_CELLS = 500
STRAY_SHARE = 0.02  # a column with no more text than this among its numbers is taken for numbers with mistakes
MANY_NUMBERS, FEW_WORDS = 20, 3  # so is one with this many different numbers, if it has few different words

_NUMBER = r"[-+]?((\d+|[1-9]\d{0,2}(G\d\d)*([G '\u2019]\d{3})+|(?=M\d))(M\d*)?([eE][-+]?\d+)?|[Ii]nf(inity)?)"
_CURRENCY = re.compile(r" ?([$£¥¢฿\u20a0-\u20c0]) ?")
_DATE = re.compile(r"(\d{1,4}|[A-Za-z]+)([-/. ]+)(\d\d?|(?:19|20)\d\d|[A-Za-z]+)(?:[-/., ]+(\d+))?")
_BEFORE_CLOCK = re.compile(r"[,:T ] ?(?=\d\d?:\d\d)")
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::(\d\d(?:\.\d+)?))? ?([AaPp][Mm])? ?(?:([-+]\d\d):?(\d\d)?)? ?(?:Z|UTC|GMT)?")
_DATELIKE = re.compile(r"\d\d?(/\d\d?/|-[A-Za-z]{3}-)\d\d\b|\d+[-/.]\w+[-/.]\d+[ T]\d+:").match  # even if unreadable
_EPOCHS = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)  # for a time without a zone, and for one with
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, None)}
# All notations of a kind agree on a cell that does not start like this.
_MAY_DIFFER = {"number": re.compile(".*[.,]"), "time": re.compile(r"\d\d?[-/ ]\d\d?[-/ ]"), "clock": re.compile("$")}
_WANTED = {"number": "a number", "time": "a date and time like 2024-01-31 13:05", "clock": "a time like 13:05"}
DOUBTS = {
    "number": "has a mark that may part decimals or thousands; save numbers without thousands separators",
    "time": "may have its day or its month first; write dates like 2024-01-31",
}


def _number_reader(group: str, mark: str) -> Callable[[str], float]:
    is_number = re.compile(_NUMBER.replace("G", re.escape(group)).replace("M", re.escape(mark))).fullmatch
    plain = str.maketrans(mark, ".", f"{group} '\u2019")

    def bare(cell: str) -> str:
        cell = re.sub(" ?%", "e-2", _CURRENCY.sub("", unicodedata.normalize("NFKC", cell), count=1))
        return re.sub(r"^(?:\u2212(.*)|\((.*)\)|(.*)-)$", r"-\1\2\3", cell)

    return lambda cell: float(cell.translate(plain)) if is_number(cell) or is_number(cell := bare(cell)) else nan


@lru_cache(1 << 17)
def _clock(cell: str) -> float:
    if not (match := _CLOCK.fullmatch(cell)):
        return nan
    hour, minute, second, half, zone_hours, zone_minutes = match.groups("")
    hours = (int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)) - int(zone_hours or 0)
    return 3600 * hours + 60 * (int(minute) - int(zone_hours[:1] + (zone_minutes or "0"))) + float(second or 0)


def _time(is_day_first: bool, cell: str) -> float:
    if cell[4:5] == cell[7:8] == "-":
        with suppress(ValueError):
            return ((time := datetime.fromisoformat(cell)) - _EPOCHS[time.tzinfo is not None]).total_seconds()
    day, *clock = _BEFORE_CLOCK.split(cell, 1)
    return _midnight(is_day_first, day) + (_clock(*clock) if clock else 0)


@lru_cache(1 << 17)
def _midnight(is_day_first: bool, cell: str) -> float:
    first, mark, second, third = match.groups("") if (match := _DATE.fullmatch(cell)) else [""] * 4
    if len(first) == 4 and first.isdigit() and (third or first[:2] in ("19", "20")):
        year, month, day = first, second, third or "1"
    elif third and (second.isalpha() or (first.isdigit() and (is_day_first or mark == "."))):
        day, month, year = first, second, third
    else:
        month, day, year = (first, second, third) if third else (first, "1", second)
    with suppress(ValueError, OverflowError):
        if len(year) == 4:  # one of two digits could be in either century
            return datetime(int(year), int(_MONTH_NUMBERS.get(month.lower(), month)), int(day), tzinfo=UTC).timestamp()
    return nan


# For each kind, its notations' readers. They give NaN for a cell that they cannot read.
NOTATIONS: dict[Kind, dict[str, Callable[[str], float]]] = {
    "number": {POINT: _number_reader(",", "."), COMMA: _number_reader(".", ",")},
    "time": {"31/12/2024": partial(_time, True), "12/31/2024": partial(_time, False)},
    "clock": {CLOCK: _clock},
}


def _readings(cell: str, kind: Kind) -> dict[str, float]:
    return {notation: value for notation, reader in NOTATIONS[kind].items() if not isnan(value := reader(cell))}


def filled_cells(cells: Iterable[Any]) -> list[str]:
    return list(filterfalse(NO_VALUE.__contains__, cells))


def kind_of(cells: Cells) -> Kind:
    """What a column is meant to hold. Its stray cells, if any, are named when it is read."""
    counts = Counter(Random(0).sample(filled := filled_cells(cells), min(len(filled), SAMPLED_CELLS)))
    most = min(max(1, STRAY_SHARE * counts.total()), max(0, counts.total() - 1) // 2)
    for kind in NOTATIONS:
        strays = [cell for cell in counts if not (_readings(cell, kind) or (kind == "time" and _DATELIKE(cell)))]
        words = [re.sub(r"^[-+]?\d[\d.,]*\s*(?=[^\d.,]+$)", "0 ", cell) for cell in strays]  # 12 kg is like 13 kg
        numbers = len(counts) - sum(not word.startswith("0 ") for word in words)
        if sum(map(counts.__getitem__, strays)) <= most or (numbers >= MANY_NUMBERS and len(set(words)) <= FEW_WORDS):
            return kind
    return "text"


def shown_notation(cells: Cells, kind: Kind) -> str | None:
    readings = (_readings(cell, kind) for cell in filter(_MAY_DIFFER[kind].match, filter(None, cells)))
    return next((next(iter(found)) for found in readings if len(found) == 1), None)


def default_notation(cells: Cells) -> str | None:
    """Programs write 1.234 with a point. But one that wrote 1.500 would write 900.000, so beside 900 it is in doubt."""
    pointed = [cell for cell in cells if cell and "." in cell]
    has_whole = any(cell.isdigit() and cell != "0" for cell in cells if cell)
    return POINT if pointed and not (has_whole and any(cell.endswith("0") for cell in pointed)) else None


def read(cells: Cells, kind: Kind, notation: str | None, fail: Callable[[int, str], NoReturn]) -> list[float]:
    """Numbers, or seconds since 1970 or midnight, with NaN for no value. `fail` gets a bad cell's row and its fault.

    A column may show another notation than the one given, if that changes the meaning of no cell.
    """
    filled = filled_cells(dict.fromkeys(cells))
    shown = shown_notation(filled, kind)
    if len({shown, notation} - {None}) != 1:  # neither is known, or they differ
        varying = filter(_MAY_DIFFER[kind].match, filled)
        if cell := next((cell for cell in varying if len(set(_readings(cell, kind).values())) > 1), ""):
            shown = notation or fail(cells.index(cell), DOUBTS[kind])
    notation = shown or notation or next(iter(NOTATIONS[kind]))
    values: dict[str | None, float] = dict(zip(filled, map(NOTATIONS[kind][notation], filled), strict=True))
    for cell in compress(filled, map(isnan, values.values())):
        fail(cells.index(cell), f"is not {f'in the notation {notation}' if _readings(cell, kind) else _WANTED[kind]}")
    for other in _CURRENCY.findall("".join(dict.fromkeys("".join(filled))))[1:]:
        fail(cells.index(next(cell for cell in filled if other in cell)), "is in a second currency")
    return [values.get(cell, nan) for cell in cells]
