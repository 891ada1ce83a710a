"""From logged cached tokens and sessions to the prefixes that requests share."""

from itertools import chain

import numpy as np

from tickpack.llm.sim.workload import Ints, Prefixes

Spans = tuple[tuple[int, int], ...]  # keys and ends; a common prefix's key is negative
COMMON_SHARE = 0.1  # a cached length that this share of unexplained hits have is one prefix, such as a system prompt


def previous_turns(arrivals: np.ndarray, sessions: list[str | None]) -> Ints:
    """The request before each in its session, or -1."""
    previous, latest = np.full(len(arrivals), -1), dict[str | None, int]()
    for index in np.argsort(arrivals, kind="stable").tolist():
        if (session := sessions[index]) is not None:
            previous[index], latest[session] = latest.get(session, -1), index
    return previous


def repeated_history(inputs: Ints, outputs: Ints, previous: Ints) -> Ints:
    """The tokens that a turn repeats, if it begins with as much of the last prompt and output as it has room for."""
    prompt, whole = inputs[previous], (inputs + outputs)[previous]
    return np.select([previous < 0, inputs > whole, inputs > prompt], [0, whole, prompt], 0)


def prefixes_for(arrivals: np.ndarray, lengths: Ints, cached: Ints, previous: Ints) -> tuple[Prefixes, Ints]:
    """Keys by which each turn finds its `cached` tokens in the turn before, and the tokens that must be supplied.

    `lengths` include the outputs. A session that only grows has one key, which reaches further with each turn. A turn
    that keeps less starts a new key where it departs. A hit with no turn before it has no source, so it is supplied.
    """
    is_turn = previous >= 0
    supplied, inherited = np.where(is_turn, 0, cached), np.where(is_turn, np.minimum(cached, lengths[previous]), 0)
    values, counts = np.unique(supplied[supplied > 0], return_counts=True)
    common = np.where(np.isin(supplied, values[(counts > 1) & (counts >= COMMON_SHARE * counts.sum())]), supplied, 0)
    kept = inherited + common
    reach = kept.copy()
    np.maximum.at(reach, previous[is_turn], inherited[is_turn])
    order = np.argsort(arrivals, kind="stable")
    order = order[reach[order] > 0]
    spans: list[Spans] = [()] * len(lengths)
    tips: dict[int, int] = {}  # how far each session's key has reached
    for index, before, start, end in np.column_stack([order, previous[order], kept[order], reach[order]]).tolist():
        own: Spans = ()
        if start:
            source = spans[before] if before >= 0 else ((-start, start),)
            whole = [span for span in source if span[1] < start]
            own = (*whole, (source[len(whole)][0], start))
        if end > start:
            extends = own and tips.get(own[-1][0]) == start
            key, own = (own[-1][0], own[:-1]) if extends else (index, own)
            own, tips[key] = (*own, (key, end)), end
        spans[index] = own
    keys, ends = np.fromiter(chain.from_iterable(chain.from_iterable(spans)), np.int64).reshape(-1, 2).T.copy()
    return Prefixes(keys, ends, np.cumsum([0, *map(len, spans)])), supplied
