"""The requests to replay, as columns."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler import Prompt
from tickpack.llm.scheduler.settings import MAX_TOKENS, check_count

Ints = NDArray[np.int64]
Length = int | tuple[int, int]  # tokens: exactly so many, or drawn uniformly from the first to the second
MAX_REQUESTS = 50_000_000
MAX_SECONDS = 1e9  # beyond this a float's rounding nears a microsecond


class Prefixes(NamedTuple):
    """The keys and ends of every `Prompt`; those of request i are at `starts[i] : starts[i + 1]`."""

    keys: Ints
    ends: Ints
    starts: Ints


class Turns(NamedTuple):
    """A closed loop, as logged: request i is sent `pauses[i]` seconds after request `after[i]` ends."""

    after: Ints  # -1 for a client's first request, which keeps its arrival time
    pauses: NDArray[np.float64]


class Latencies(NamedTuple):
    """Seconds, one for each request: NaN where it has none."""

    ttft: NDArray[np.float64]
    tpot: NDArray[np.float64]
    e2e: NDArray[np.float64]


@dataclass(frozen=True)
class Workload:
    """Requests in any order. Results keep that order."""

    arrivals: NDArray[np.float64]  # seconds
    input_tokens: Ints
    output_tokens: Ints
    priorities: Ints | None = None
    prefixes: Prefixes | None = None
    concurrency: int | None = None  # a closed loop: so many clients, each sending when its last request ends
    supplied: Ints | None = None  # leading tokens that hit a cache, though no request in the workload put them there
    turns: Turns | None = None
    measured: Latencies | None = None  # on the server that the log came from
    failed: int = 0  # requests of the log that are left out
    notes: tuple[str, ...] = ()  # what was assumed in reading it

    @classmethod
    def of(cls, arrivals: ArrayLike, input_tokens: ArrayLike, output_tokens: ArrayLike) -> "Workload":
        return cls(np.asarray(arrivals, float), np.asarray(input_tokens, np.int64), np.asarray(output_tokens, np.int64))

    def __post_init__(self) -> None:
        if not 0 < len(self.arrivals) == len(self.input_tokens) == len(self.output_tokens) <= MAX_REQUESTS:
            raise TickpackError(f"a workload has 1 to {MAX_REQUESTS:,} requests, each with an arrival and two lengths")
        if min(self.input_tokens.min(), self.output_tokens.min()) < 1:
            raise TickpackError("every request needs at least one input token and one output token")
        if not 0 <= self.arrivals.min() <= self.arrivals.max() <= MAX_SECONDS:
            raise TickpackError(f"arrivals must lie between 0 and {MAX_SECONDS:,.0f} seconds")

    def __len__(self) -> int:
        return len(self.arrivals)

    @property
    def is_closed_loop(self) -> bool:
        return bool(self.concurrency or self.turns)

    @property
    def shows_reuse(self) -> bool:
        return self.supplied is not None or (self.prefixes is not None and len(self.prefixes.keys) > 0)

    def remarks(self) -> list[str]:
        """What whoever reads an answer about this workload should know of it."""
        remarks = list(self.notes)
        if self.turns:
            remarks.append(
                f"the log is a closed loop of {int((self.turns.after < 0).sum()):,}: each client sends when its last "
                "request ends, here too. --rate-scale 1 keeps the logged times instead"
            )
        if not self.shows_reuse:
            remarks.append("nothing in the traffic shows a shared prefix, so no reuse of the prefix cache is assumed")
        return remarks

    def prompt(self, index: int) -> Prompt:
        length = self.input_tokens.item(index)
        supplied = 0 if self.supplied is None else self.supplied.item(index)
        if self.prefixes is None:
            return Prompt(length, (), (), supplied)
        keys, ends, starts = self.prefixes
        own = slice(starts.item(index), starts.item(index + 1))
        return Prompt(length, keys[own].tolist(), ends[own].tolist(), supplied)

    def subset(self, rows: Ints) -> "Workload":
        """These requests, in this order, at their logged times."""
        priorities, supplied = (None if each is None else each[rows] for each in (self.priorities, self.supplied))
        prefixes = None
        if self.prefixes is not None:
            keys, ends, starts = self.prefixes
            counts = starts[rows + 1] - starts[rows]
            own_starts = np.concatenate([[0], counts.cumsum()])
            kept = np.arange(own_starts[-1]) + np.repeat(starts[rows] - own_starts[:-1], counts)
            prefixes = Prefixes(keys[kept], ends[kept], own_starts)
        lengths = self.input_tokens[rows], self.output_tokens[rows]
        measured = self.measured and Latencies(*(column[rows] for column in self.measured))
        return Workload(self.arrivals[rows], *lengths, priorities, prefixes, self.concurrency, supplied, None, measured)

    def faster(self, factor: float) -> "Workload":
        if not 0 < factor < np.inf:
            raise TickpackError(f"the rate scale must be positive, not {factor}")
        return self if factor == 1 else replace(self, arrivals=self.arrivals / factor, turns=None, measured=None)


def synthetic(
    input_len: Length,
    output_len: Length,
    num_prompts: int,
    request_rate: float | None = None,
    concurrency: int | None = None,
    seed: int = 0,
    output_spread: int = 0,
) -> Workload:
    """Requests with no shared prefix: Poisson arrivals at `request_rate` a second, or a closed loop.

    Outputs of one length differ from it by up to `output_spread` tokens, and keep it as their exact mean.
    """
    inputs, outputs = length_range("the input length", input_len), length_range("the output length", output_len)
    check_count("the number of prompts", num_prompts, 1, MAX_REQUESTS)
    check_count("the seed", seed, 0, 1 << 64)
    check_count("the output spread", output_spread, 0, outputs[0] - 1)
    if output_spread and outputs[0] < outputs[1]:
        raise TickpackError("give either a range of output lengths or an output spread")
    if (request_rate is None) == (concurrency is None):
        raise TickpackError("give either a request rate or a concurrency")
    random, arrivals = np.random.default_rng(seed), np.zeros(num_prompts)
    if request_rate is None:
        check_count("the concurrency", concurrency, 1, MAX_REQUESTS)
    elif request_rate > 0:
        arrivals[1:] = random.exponential(1 / request_rate, num_prompts - 1).cumsum()
    else:
        raise TickpackError(f"the request rate must be positive, not {request_rate}")
    offsets = random.integers(0, output_spread + 1, num_prompts // 2)
    offsets = random.permutation(np.concatenate([offsets, -offsets, np.zeros(num_prompts % 2, int)]))
    input_tokens, output_tokens = (random.integers(low, high + 1, num_prompts) for low, high in (inputs, outputs))
    return Workload(arrivals, input_tokens, output_tokens + offsets, concurrency=concurrency)


def length_range(name: str, length: Length) -> tuple[int, int]:
    """The least and the most tokens."""
    low, high = length if isinstance(length, tuple) else (length, length)
    check_count(name, low, 1, MAX_TOKENS)
    check_count(f"the high end of {name}", high, low, MAX_TOKENS)
    return low, high


def closed_loop_spread(output_len: int) -> int:
    """Exactly equal outputs keep clients in lock-step, so that all their prompts collide. Real runs drift apart."""
    return output_len // 50


def shared_prefixes(hashes: Ints, starts: Ints, input_tokens: Ints, tokens_per_hash: int) -> Prefixes:
    """Turn a hash for every few tokens into as few keys as tell the same story.

    A stretch of hashes that the same requests share needs one key, and one that nobody shares needs none.
    """
    owner = np.repeat(np.arange(len(input_tokens)), np.diff(starts))
    position = np.arange(len(hashes)) - starts[owner]
    # Summing along a prompt makes each key stand for its whole prefix, even where the trace's hashes do not.
    sums = np.concatenate([[0], _scramble(_scramble(hashes) + position).cumsum()])
    keys = sums[1:] - sums[starts[owner]]
    _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    sharers = sizes[group]
    is_last = (np.diff(sharers, append=0) != 0) | (np.diff(owner, append=-1) != 0)
    kept = is_last & (sharers > 1)
    ends = np.minimum((position[kept] + 1) * tokens_per_hash, input_tokens[owner[kept]])
    return Prefixes(keys[kept], ends, np.searchsorted(owner[kept], np.arange(len(starts))))


def _scramble(values: Ints) -> Ints:
    """The SplitMix64 mixer."""
    mixed = values.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed.view(np.int64)
