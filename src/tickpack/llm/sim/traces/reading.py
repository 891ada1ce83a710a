"""Reading a trace: a log of requests, each with an arrival time and two lengths."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.table_formats import read_content
from tickpack.common.tables import Table
from tickpack.llm.scheduler.settings import MAX_TOKENS, check_count
from tickpack.llm.sim.traces import reuse, totals
from tickpack.llm.sim.traces.clients import closed_loop
from tickpack.llm.sim.traces.columns import NEEDED, Column, Log, words
from tickpack.llm.sim.traces.documents import as_table
from tickpack.llm.sim.traces.times import Clock, measured_latencies
from tickpack.llm.sim.workload import MAX_REQUESTS, Ints, Prefixes, Workload, shared_prefixes

DEMO = Path(__file__).parent.with_name("demo") / "azure_conversation.csv"
FAILURE = (
    r"[45]\d\d(\W.*)?|false|no|queued|in.progress"
    r"|(?!no\b|no_).*(fail|error|cancel|abort|reject|time[d_ ]*out|expired|rate.?limit|too many).*"
)
NO_ERROR = r"false|0(\.0)?|no|none|null|nan?|n/a|-|ok|\{\}|\[\]"


def read_trace(
    path: str | Path,
    block_size: int = 512,
    time_unit: str | None = None,
    columns: Sequence[str] | None = None,
    where: Mapping[str, str] | None = None,
) -> Workload:
    """`columns` names the arrival time and the two lengths, where their names do not tell. `where` picks rows."""
    return workload_of(open_log(path), block_size, time_unit, columns, where)


def open_log(path: str | Path) -> Log:
    path = DEMO if str(path) == "demo" and not Path(path).is_file() else Path(path)
    table = Table(path, as_table(path, read_content(path)))
    if len(table) > MAX_REQUESTS:
        raise TickpackError(f"{path} has more than the limit of {MAX_REQUESTS:,} requests")
    return Log(table)


def workload_of(
    log: Log,
    block_size: int = 512,
    time_unit: str | None = None,
    columns: Sequence[str] | None = None,
    where: Mapping[str, str] | None = None,
) -> Workload:
    if columns is not None and len(columns) != len(NEEDED):
        raise TickpackError(f"name three columns, in this order: {', '.join(NEEDED)}")
    time, inputs, outputs = [[log.named(name)] for name in columns] if columns else map(log.needed, NEEDED)
    _pick_rows(log, where or {})
    failed = _leave_out_failures(log, outputs)
    hashes, table = log.find("hashes"), log.table
    is_mooncake = time[0].name == table.find("timestamp") and (hashes or inputs[0].name == table.find("input_length"))
    clock = Clock(log, time, time_unit, bool(is_mooncake))
    if intervals := totals.request_counts(log, clock, outputs):
        workload = _from_totals(log, clock, *intervals, inputs, outputs)
    else:
        workload = _from_requests(log, clock, inputs, outputs, block_size)
    return replace(workload, failed=failed, notes=tuple(log.notes))


def _pick_rows(log: Log, where: Mapping[str, str]) -> None:
    for name, wanted in where.items():
        labels = log.labels(log.named(name))
        if not (is_wanted := _fits(labels, re.escape(str(wanted).strip()) + r"(\.0+)?")).any():
            raise TickpackError(f"no row of {log.path} has {wanted!r} as its {name!r}; some have {_sample(labels)}")
        log.rows = log.rows[is_wanted]
    if (kinds := log.find("object")) and (ids := log.find("id")):  # only the last chunk of a stream has its whole usage
        is_chunk, names = _fits(log.labels(kinds[0]), r".*\.chunk"), log.labels(ids[0])
        if is_chunk.any():
            last = {name: place for place, name in enumerate(names)}
            log.rows = log.rows[~is_chunk | np.isin(np.arange(len(names)), list(last.values()))]
    for column in log.find("series"):
        if len(series := set(labels := log.labels(column)) - {None}) > 1:
            log.notes.append(
                f"the log mixes {len(series):,} values of {column.name!r} ({_sample(labels)}), which are all replayed "
                "on this server; --where COLUMN=VALUE picks one"
            )


def _leave_out_failures(log: Log, outputs: list[Column]) -> int:
    """Those marked as failed, those with no output, and an API's replies that have no usage."""
    produced = log.merged(outputs, Column.counts)
    failed = produced == 0
    is_idle = np.zeros_like(failed)  # an interval in which nothing was asked
    for column in log.find("request count")[:1]:
        is_idle = _fits(log.labels(column), r"0(\.0+)?", empty=True) & ~(produced > 0)
    for column in log.find("status"):
        is_flag = words(column.name)[-1] in ("success", "successful", "ok")
        failed |= _fits(log.labels(column), FAILURE + "|0" * is_flag)
    for column in log.find("error"):
        failed |= ~_fits(log.labels(column), NO_ERROR, empty=True)
    if log.find("usage") or all("usage" in words(column.name) for column in outputs):
        failed |= np.isnan(produced)
    if (failed | is_idle).all():
        raise TickpackError(f"every request in {log.path} failed, or has no output")
    log.rows = log.rows[~(failed | is_idle)]
    return int((failed & ~is_idle).sum())


def _from_requests(log: Log, clock: Clock, inputs: list[Column], outputs: list[Column], block_size: int) -> Workload:
    arrivals, output_tokens = clock.arrivals, log.whole_numbers(outputs, 1)
    measured = measured_latencies(log, clock, output_tokens)
    input_tokens = _prompt_tokens(log, inputs, least=0 if measured else 1)  # an empty prompt that was served
    input_tokens, previous = np.maximum(input_tokens, 1), _previous_turns(log, arrivals)
    if not (arrivals % 1).any() and len(arrivals) >= 10 * len(np.unique(arrivals)) > 10:
        log.notes.append("times are whole seconds, so each second's requests arrive at once, which delays first tokens")
    workload = Workload(
        arrivals,
        input_tokens,
        output_tokens,
        priorities=log.whole_numbers(found, -MAX_TOKENS) if (found := log.find("priority")) else None,
        turns=measured and closed_loop(arrivals, measured.e2e, previous),
        measured=measured,
    )
    if hashes := log.find("hashes"):
        return replace(workload, prefixes=_hashed_prefixes(log, hashes[0], input_tokens, block_size))
    if (cached := _cached_tokens(log, input_tokens)) is None:
        cached = reuse.repeated_history(input_tokens, output_tokens, previous)
        if cached.any():
            log.notes.append("no cached tokens are logged, so each turn is assumed to repeat its session's history")
    return _with_hits(log, workload, cached, previous)


def _from_totals(
    log: Log, clock: Clock, counts: Ints, widths: NDArray[np.float64], inputs: list[Column], outputs: list[Column]
) -> Workload:
    prompts, answers = (
        _prompt_tokens(log, inputs, 1, totals.MOST_IN_A_TOTAL),
        log.whole_numbers(outputs, 1, totals.MOST_IN_A_TOTAL),
    )
    log.require(counts > 0, "an interval with tokens needs at least one request")
    log.require(np.maximum(prompts, answers) <= counts * MAX_TOKENS, f"a request has over {MAX_TOKENS:,} tokens")
    cached = _cached_tokens(log, prompts)
    sums = [prompts, answers, 0 * prompts if cached is None else cached]
    arrivals, (*lengths, cached) = totals.spread(clock.arrivals, widths, counts, sums)
    log.notes.append(
        f"the log holds totals for {len(counts):,} intervals, whose requests are spread over them at random with equal "
        "lengths; real bursts and long prompts make the tails worse"
    )
    if cached.any():
        log.notes.append("its cached tokens are taken to hit on every replica, whatever the routing")
    return replace(Workload.of(arrivals, *np.maximum(lengths, 1)), supplied=cached if cached.any() else None)


def _prompt_tokens(log: Log, columns: list[Column], least: int, most: int = MAX_TOKENS) -> Ints:
    """Anthropic's `input_tokens` leave out those that were read from the cache or written to it."""
    besides = log.find("tokens beside the input") if "input" in words(columns[0].name) else []
    tokens = log.whole_numbers(columns, 0 if besides else least, most)
    return sum((log.whole_numbers([column], 0, most, empty=0) for column in besides), tokens)


def _cached_tokens(log: Log, inputs: Ints) -> Ints | None:
    if (columns := log.find("cached tokens")) and np.isfinite(log.merged(columns, Column.counts)).any():
        cached = log.whole_numbers(columns, 0, totals.MOST_IN_A_TOTAL, empty=0)
    elif columns := log.find("cached percent"):
        cached = np.round(np.nan_to_num(log.merged(columns, Column.numbers)).clip(-1, 1e3) / 100 * inputs).astype(int)
    else:
        return None
    log.require((cached >= 0) & (cached <= inputs), f"{columns[0].name!r} must be a part of the prompt")
    return cached


def _previous_turns(log: Log, arrivals: NDArray[np.float64]) -> Ints:
    """By a session column, or by the Responses API's link to the reply before."""
    sessions = log.find("session")[:1]
    previous = reuse.previous_turns(arrivals, log.labels(sessions[0])) if sessions else np.full(len(arrivals), -1)
    if (links := log.find("previous id")) and (ids := log.find("id")):
        places = {name: place for column in ids for place, name in enumerate(log.labels(column)) if name}
        linked = np.array([places.get(name or "", -1) for name in log.labels(links[0])])
        rank = np.argsort(arrivals, kind="stable").argsort()
        previous = np.where((linked >= 0) & (rank[linked] < rank), linked, previous)
    return previous


def _with_hits(log: Log, workload: Workload, cached: Ints, previous: Ints) -> Workload:
    if not cached.any():
        return workload
    lengths = workload.input_tokens + workload.output_tokens
    prefixes, supplied = reuse.prefixes_for(workload.arrivals, lengths, cached, previous)
    if count := np.count_nonzero(supplied):
        log.notes.append(
            f"{count:,} of the logged cache hits come from no earlier turn of a session, so they are taken to hit on "
            "every replica, whatever the routing"
        )
    return replace(workload, prefixes=prefixes, supplied=supplied if count else None)


def _hashed_prefixes(log: Log, column: Column, inputs: Ints, block_size: int) -> Prefixes:
    check_count("the trace's block size", block_size, 1, MAX_TOKENS)
    hashes, starts = column.table.lists(column.field)
    is_kept = np.repeat(np.isin(np.arange(len(starts) - 1), log.rows), np.diff(starts))
    counts = np.diff(starts)[log.rows]
    log.require(
        counts <= -(-inputs // block_size),
        f"there are more hashes than one for every {block_size} input tokens; give the right --trace-block-size",
    )
    return shared_prefixes(hashes[is_kept], np.concatenate([[0], counts.cumsum()]), inputs, block_size)


def _fits(labels: list[str | None], pattern: str, empty: bool = False) -> NDArray[np.bool_]:
    """Which labels match, in any letter case."""
    verdicts = {each: bool(re.fullmatch(pattern, each, re.I | re.S)) if each else empty for each in set(labels)}
    return np.array([verdicts[label] for label in labels])


def _sample(labels: list[str | None]) -> str:
    kinds = [label for label in dict.fromkeys(labels) if label]
    return ", ".join(repr(label[:40]) for label in kinds[:4]) + ", ..." * (len(kinds) > 4)
