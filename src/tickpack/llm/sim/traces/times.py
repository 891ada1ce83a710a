"""A log's times: when each request arrived, and how long it took."""

import re
from contextlib import suppress

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.sim.traces.columns import UNIT_WORDS, Column, Log, words
from tickpack.llm.sim.workload import MAX_SECONDS, Ints, Latencies
from tickpack.llm.timing.correction import Floats

UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2099


class Clock:
    """Reads moments as seconds since the first arrival."""

    def __init__(self, log: Log, arrival: list[Column], unit: str | None, is_mooncake: bool) -> None:
        if unit is not None and unit not in UNITS:
            raise TickpackError(f"the time unit must be one of {', '.join(UNITS)}, not {unit!r}")
        self._log, self._unit = log, 1e-6
        ticks, name = log.merged(arrival, self._ticks), arrival[0].name
        log.require(np.isfinite(ticks), f"{name!r} must be a time")
        if arrival[0].kind() == "number":
            self._unit = UNITS[unit or _named_unit(name) or _evident_unit(arrival[0], ticks, is_mooncake)]
        self._first = ticks.min()
        self.arrivals: Floats = (ticks - self._first) * self._unit
        is_near = np.abs(self.arrivals - np.median(self.arrivals)) <= MAX_SECONDS / 2
        log.require(is_near, f"{name!r} is decades from the other times")

    def since_arrival(self, role: str) -> Floats | None:
        """Until the moment in a column that is written like the arrivals, if the log has one."""
        with suppress(TickpackError):
            if columns := self._log.find(role):
                return np.asarray((self._log.merged(columns, self._ticks) - self._first) * self._unit - self.arrivals)
        return None

    @staticmethod
    def _ticks(column: Column) -> Floats:
        if column.kind() == "number":
            return column.numbers()
        return np.asarray((column.table.times(column.field) - np.datetime64(0, "us")) / np.timedelta64(1, "us"))


def measured_latencies(log: Log, clock: Clock, outputs: Ints) -> Latencies | None:
    """Any two of the three give the third. A column that cannot be read costs only the comparison."""
    unknown, gaps = np.full(len(outputs), np.nan), np.where(outputs > 1, outputs - 1, np.nan)
    found, unitless = {}, {}
    for role in Latencies._fields:
        for column in log.find(role)[:1]:
            try:
                values = column.numbers()[log.rows]
            except TickpackError as error:
                log.notes.append(f"a latency is not compared: {error}")
                continue
            if unit := _named_unit(column.name):
                found[role] = values * UNITS[unit]
            else:
                unitless[role] = column.name, values
    if unitless:
        names = ", ".join(repr(name) for name, _ in unitless.values())
        paces = [unitless[role][1] / (outputs if role == "e2e" else 1) for role in ("tpot", "e2e") if role in unitless]
        if paces and len(pace := paces[0][paces[0] > 0]):
            unit = "s" if np.median(pace) < 1 else "ms"  # a token takes from a millisecond to a second
            found |= {role: values * UNITS[unit] for role, (_, values) in unitless.items()}
            log.notes.append(f"no unit is named in {names}; the time for a token shows that it is {unit}")
        else:
            log.notes.append(f"no unit is named in {names}, so it is not compared; end the name in _ms or _s")
    for role, moment in [("ttft", "first token time"), ("e2e", "end time")]:
        if role not in found and (seconds := clock.since_arrival(moment)) is not None:
            found[role] = seconds
    ttft, tpot, e2e = (found.get(role, unknown) for role in Latencies._fields)
    ttft, tpot, e2e = (np.where((each > 0) & (each < MAX_SECONDS), each, np.nan) for each in (ttft, tpot, e2e))
    e2e = np.where(np.isnan(e2e), ttft + np.where(outputs > 1, tpot * gaps, 0), e2e)
    ttft = np.where(np.isnan(ttft), e2e - tpot * gaps, ttft)
    # Tools define TPOT in different ways, so ours is worked out wherever it can be.
    tpot = np.where(e2e > ttft, (e2e - ttft) / gaps, tpot)
    measured = Latencies(np.where(ttft > 0, ttft, np.nan), tpot, e2e)
    return measured if np.isfinite(measured).any() else None


def _named_unit(name: str) -> str | None:
    named = (unit for unit, spellings in UNIT_WORDS.items() for word in words(name) if re.fullmatch(spellings, word))
    return next(named, None)


def _evident_unit(column: Column, values: Floats, is_mooncake: bool) -> str:
    """The unit of numeric times, where their size leaves no doubt."""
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
    advice = "give --time-unit, or write times like 2024-01-31 13:05:09"
    raise TickpackError(f"{column.name!r} in {column.table.path} {doubt}: {advice}")
