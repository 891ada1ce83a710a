"""Reading a user's table of timed steps."""

from pathlib import Path

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.common.tables import Table, read_table
from tickpack.llm.scheduler.settings import MAX_TOKENS
from tickpack.llm.timing.correction import Floats
from tickpack.llm.timing.step_model import Step

TIME_COLUMNS = {"time_ms": 1e-3, "time_us": 1e-6, "time_s": 1.0}
MOST_STEPS, MOST_PREFILLS = 200_000, 4096


def read_steps(path: str | Path) -> tuple[list[Step], list[float]]:
    table = read_table(path)
    if len(table) > MOST_STEPS:
        raise TickpackError(f"{path} has more than the limit of {MOST_STEPS:,} steps")
    time = table.column(*TIME_COLUMNS)
    seconds = table.numbers(time) * next(scale for name, scale in TIME_COLUMNS.items() if table.find(name) == time)
    table.require(np.isfinite(seconds) & (seconds > 0), f"{time!r} must be a positive time")
    tokens, decodes = (_counts(table, table.column(name)) for name in ("prefill_tokens", "decodes"))
    context = _amounts(table, table.column("decode_context"))
    has_context = ~np.isnan(table.numbers("decode_context"))
    table.require(has_context | (decodes == 0), "a step with decodes needs their 'decode_context'")
    cached = _amounts(table, name) if (name := table.find("prefill_context")) else 0 * tokens
    prefills = _counts(table, name) if (name := table.find("prefills")) else np.sign(tokens)
    table.require(tokens + decodes >= 1, "a step needs a prefill token or a decode")
    is_split = (np.sign(tokens) <= prefills) & (prefills <= np.minimum(tokens, MOST_PREFILLS))
    table.require(is_split, f"'prefills' must be from 1 to 'prefill_tokens', and at most {MOST_PREFILLS}")
    if prefills.sum() > 10_000_000:
        raise TickpackError(f"{path} has more than the limit of ten million prefills in all")
    steps = [
        Step(int(count), round(count * mean), round(mean), [(round(new / max(parts, 1)), round(old))] * int(parts))
        for count, mean, new, old, parts in zip(decodes, context, tokens, cached, prefills, strict=True)
    ]
    return steps, seconds.tolist()


def _counts(table: Table, name: str) -> Floats:
    values = _amounts(table, name, whole=True)
    table.require(values == np.floor(values), f"{name!r} must be a whole number")
    return values


def _amounts(table: Table, name: str, whole: bool = False) -> Floats:
    values = np.nan_to_num(table.numbers(name, whole))  # an empty cell is none of them
    table.require((values >= 0) & (values <= MAX_TOKENS / 2), f"{name!r} must be from 0 to {MAX_TOKENS // 2:,}")
    return values
