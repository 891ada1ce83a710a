"""Dependence testing: which words an access may touch, and whether two accesses can meet.

Every pass asks here. An answer errs only towards "they may meet".
"""

import math
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import GATHERS, IN_MEMORY, Buffer, Node, Scatter, Store, Strided, Write, run

Span = tuple[int, int]
"""A lowest and a highest address."""

_FAR = 1 << 30
_LONGEST_SEARCH = 256  # stores that a moving access is compared with, before it is taken to meet the next


class Footprint(NamedTuple):
    """Positions in a buffer: those of `where`, moved by each of `shifts`, and by `offset` when the program runs."""

    buffer: Buffer
    where: Strided
    offset: Node | None = None
    is_exact: bool = True
    """False if the data choose among these positions."""
    shifts: tuple[int, ...] = (0,)

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest and highest position, without the offset."""
        low, high = self.where.extent
        return low + min(self.shifts), high + max(self.shifts)

    @property
    def span(self) -> Span:
        """Over every value of the offset."""
        low, high = self.extent
        if self.offset:
            low, high = low + self.offset.data.low, high + self.offset.data.high
        address, last = self.buffer.address, self.buffer.length - 1
        return address + min(max(low, 0), last), address + min(max(high, 0), last)

    def in_any_iteration(self) -> "Footprint":
        """What it may touch whatever its offset is."""
        return _somewhere(self.buffer, self.span) if self.offset else self

    def entries(self, array: NDArray[Any], origin: int = 0) -> list[NDArray[Any]]:
        """Of an array that has an entry for each position from `origin` on: writable views, one for each shift."""
        start, shape, strides = self.where
        steps = [stride * array.itemsize for stride in strides]
        return [as_strided(array[start + shift - origin :], shape, steps) for shift in self.shifts]


def _somewhere(buffer: Buffer, span: Span) -> Footprint:
    return Footprint(buffer, run(span[0] - buffer.address, span[1] - span[0] + 1), is_exact=False)


def snapshot(node: Node) -> Node | None:
    """The `memory` node that `node` is, or loads words from."""
    if node.op in ("view", "take", *GATHERS):
        node = node.args[0]
    if node.op == "window":
        node = node.args[0]
    return node if node.op == "memory" else None


def computed_from(node: Node) -> tuple[Node, ...]:
    """The operands, less any snapshot that it loads from."""
    if not snapshot(node):
        return node.args
    return (*node.args[0].args[1:], *node.args[1:]) if node.args else ()


def loads(roots: Iterable[Node]) -> list[Node]:
    """The nodes that bring these values their words from memory."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        fresh = set(computed_from(pending.pop())) - seen
        seen |= fresh
        pending += fresh
    return sorted(filter(snapshot, seen), key=lambda node: node.id)


def footprint(access: Node | Store) -> Footprint:
    """Of a store, or of a node that has a `snapshot`."""
    if isinstance(access, Write):
        return Footprint(access.buffer, access.where, access.offset)
    if isinstance(access, Scatter):
        return _indexed(access.buffer, access.index)
    memory = snapshot(access)
    assert memory is not None
    buffer = memory.data[0]
    if access.op in GATHERS:
        return _indexed(buffer, access.args[1]) if access.op == "gather" else _somewhere(buffer, access.data[:2])
    source = access if access.op in IN_MEMORY else access.args[0]
    offset = source.args[1] if source.op == "window" else None
    if access.op == "take":
        return Footprint(buffer, run(min(access.data), max(access.data) - min(access.data) + 1), offset, False)
    return Footprint(buffer, access.data if access.op == "view" else run(0, access.length), offset)


def _indexed(buffer: Buffer, index: Node) -> Footprint:
    low, high = (buffer.address + min(end, buffer.length - 1) for end in (index.facts.low, index.facts.high))
    return _somewhere(buffer, (low, high))


def reach(access: Node | Store) -> Span:
    return footprint(access).span


def overlaps(one: Span, other: Span) -> bool:
    return one[0] <= other[1] and other[0] <= one[1]


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Sorted, with those that overlap joined."""
    merged: list[Span] = []
    for low, high in sorted(set(spans)):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        else:
            merged.append((low, high))
    return merged


def meets_any(span: Span, merged: list[Span]) -> bool:
    place = bisect_left(merged, span[0], key=lambda each: each[1])
    return place < len(merged) and merged[place][0] <= span[1]


def may_meet(one: Footprint, other: Footprint) -> bool:
    """Whether they can share a word, at a time when an offset that both have has one value."""
    if not overlaps(one.span, other.span):
        return False
    if one.offset is not other.offset or one.buffer != other.buffer:
        return True
    if not overlaps(one.extent, other.extent):
        return False
    step = math.gcd(*one.where.strides, *other.where.strides, *one.shifts, *other.shifts)
    if step and (one.where.start - other.where.start) % step:
        return False
    low = min(one.extent[0], other.extent[0])
    is_touched = np.zeros(max(one.extent[1], other.extent[1]) - low + 1, bool)
    for entries in one.entries(is_touched, low):
        entries[...] = True
    return any(entries.any() for entries in other.entries(is_touched, low))


class WriteLog:
    """Stores in the order in which they happen, each under a number above 0 that never falls."""

    def __init__(self, longest_search: float = _LONGEST_SEARCH) -> None:
        self._longest_search = longest_search
        self._last: dict[Buffer, NDArray[np.int32]] = {}
        self._stores: dict[Buffer, list[tuple[Footprint, int]]] = {}

    def add(self, store: Footprint, number: int) -> None:
        if store.buffer not in self._last:
            self._last[store.buffer], self._stores[store.buffer] = np.zeros(store.buffer.length, np.int32), []
        for entries in store.in_any_iteration().entries(self._last[store.buffer]):
            entries[...] = number
        self._stores[store.buffer].append((store, number))

    def last(self, access: Footprint) -> int:
        """The number of the latest store that may meet it, or 0."""
        if access.buffer not in self._last:
            return 0
        if not access.offset:
            return max(int(entries.max()) for entries in access.entries(self._last[access.buffer]))
        for age, (store, number) in enumerate(reversed(self._stores[access.buffer])):
            if age == self._longest_search or may_meet(store, access):
                return number
        return 0


def distances(read: Footprint, writes: list[Footprint], iteration: NDArray[np.int32]) -> list[NDArray[np.int32]] | None:
    """By how many iterations of a loop the writes get to each word before the read does; 0 if they never do.

    All are laid over the loop's own elements, and `iteration` says which iteration does each. There is an array of
    that shape for each of the read's shifts. If only their sign is known, one large distance stands for all; and if
    not even that, the answer is None.
    """
    if not all(write.is_exact and write.buffer == read.buffer for write in writes):
        return None
    if any(write.offset is not read.offset for write in writes):
        signs = {_direction(read, write) for write in writes}
        return [np.full(1, _FAR * sign, np.int32) for sign in signs] if signs in ({1}, {-1}) else None
    low = min(each.extent[0] for each in (read, *writes))
    written_in = np.full(max(each.extent[1] for each in (read, *writes)) - low + 1, -1, np.int32)
    for write in writes:
        for entries in write.entries(written_in, low):
            entries[...] = iteration
    return [np.where(entries < 0, 0, iteration - entries) for entries in read.entries(written_in, low)]


def _direction(read: Footprint, write: Footprint) -> int:
    """Along one axis: 1 if a word is never read at an earlier element than it is written, -1 if never at a later."""
    if read.where.strides != write.where.strides or len(read.where.strides) != 1 or read.where.strides[0] <= 0:
        return 0
    (least_read, most_read), (least_written, most_written) = (
        (each.where.start + min(each.shifts) + low, each.where.start + max(each.shifts) + high)
        for each in (read, write)
        for low, high in [each.offset.data[:2] if each.offset else (0, 0)]
    )
    return 1 if most_read <= least_written else -1 if least_read >= most_written else 0
