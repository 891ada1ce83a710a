"""The allocator of temporaries and spills: it hands out words while they are dead, and the workspace for the rest.

Free memory is a set of rectangles, each a range of addresses for a stretch of time. The caller's clock is used.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import Buffer, Role

_ALWAYS = 1 << 60
# A rectangle is free from `low` to before `end`, after `since` and before `until`.
_LOW, _END, _SINCE, _UNTIL = range(4)


class Touch(NamedTuple):
    """The program needs the words from `low` to `high` from one time to another."""

    low: int
    high: int
    start: int
    end: int
    overwrites: bool = False
    """Whether it replaces every one of them, so that they are dead before."""


class Storage:
    def __init__(self, buffers: Sequence[Buffer], touches: Sequence[Touch], workspace: int = 0) -> None:
        """The first `workspace` words after the buffers are in use already, as far as they are touched."""
        self._memory_size = sum(buffer.length for buffer in buffers)
        self.workspace = workspace
        """The words after the buffers that the program needs so far."""
        beyond = Buffer("", Role.CONSUMED, self._memory_size, _ALWAYS)
        free = np.concatenate(list(_dead_rectangles([*buffers, beyond], touches)))
        self._free = free[np.argsort(free[:, _LOW], kind="stable")]

    def has_room(self, length: int, start: int, end: int) -> bool:
        """Whether these words can be had without the workspace."""
        return self._first_fit(length, start, end) + length <= self._memory_size

    def take(self, length: int, start: int, end: int, rested: int = 0) -> int:
        """The address of words that nothing else uses from one time to another.

        Words that have `rested` that long are preferred, since a store to them waits for no recent load.
        """
        address = self._first_fit(length, start - rested, end)
        if rested and address + length > self._memory_size and self.has_room(length, start, end):
            address = self._first_fit(length, start, end)
        self._remove(address, address + length, start, end)
        self.workspace = max(self.workspace, address + length - self._memory_size)
        return address

    def _is_free(self, start: int, end: int) -> NDArray[np.bool_]:
        return (self._free[:, _SINCE] < start) & (self._free[:, _UNTIL] > end)

    def _first_fit(self, length: int, start: int, end: int) -> int:
        low, stop = self._free[self._is_free(start, end), :_SINCE].T
        begins = np.flatnonzero(np.append(True, low[1:] != stop[:-1]))
        lengths = stop[np.append(begins[1:], len(low)) - 1] - low[begins]
        return int(low[begins[np.argmax(lengths >= length)]])

    def _remove(self, low: int, stop: int, start: int, end: int) -> None:
        is_hit = self._is_free(start, end) & (self._free[:, _LOW] < stop) & (self._free[:, _END] > low)
        pieces = []
        for own_low, own_stop, since, until in self._free[is_hit].tolist():
            taken = max(own_low, low), min(own_stop, stop)
            pieces += [(own_low, low, since, until), (stop, own_stop, since, until)]
            pieces += [(*taken, since, start), (*taken, end, until)]
        left = [piece for piece in pieces if piece[_LOW] < piece[_END] and piece[_SINCE] + 1 < piece[_UNTIL]]
        kept, new = self._free[~is_hit], np.array(sorted(left), np.int64).reshape(-1, 4)
        self._free = np.insert(kept, np.searchsorted(kept[:, _LOW], new[:, _LOW]), new, axis=0)


def _dead_rectangles(buffers: Sequence[Buffer], touches: Sequence[Touch]) -> Iterator[NDArray[np.int64]]:
    """Walk back from the end of the program, knowing until when each segment of memory is dead."""
    ends = [edge for touch in touches for edge in (touch.low, touch.high + 1)]
    edges = np.unique([*ends, *(buffer.address for buffer in buffers), _ALWAYS])
    roles = np.array([buffer.role for buffer in buffers])
    role = roles[np.searchsorted([buffer.address for buffer in buffers], edges[:-1], side="right") - 1]
    is_dead, until = role == Role.CONSUMED, np.full(len(role), _ALWAYS)

    def rectangles(segments: NDArray[np.intp], since: int) -> NDArray[np.int64]:
        return np.stack([edges[segments], edges[segments + 1], np.full(len(segments), since), until[segments]], axis=1)

    number = {edge: index for index, edge in enumerate(edges.tolist())}
    for low, high, start, end, overwrites in sorted(set(touches), key=lambda touch: -touch.end):
        own = slice(number[low], number[high + 1])
        if len(freed := np.flatnonzero(is_dead[own] & (until[own] > end + 1))):
            yield rectangles(freed + own.start, end)
        is_dead[own] = overwrites & (is_dead[own] | (until[own] > end))
        until[own] = np.minimum(until[own], start)
    yield rectangles(np.flatnonzero(is_dead | (role == Role.OUT)), -_ALWAYS)
