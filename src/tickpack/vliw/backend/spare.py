"""Memory that the kernel lets the compiler use for a while: words that are dead and will be overwritten or dropped."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.ir.graph import Buffer, Role
from tickpack.vliw.ir.words import Access

_LIVE, _NEVER = -1, 1 << 60
_MOST_LEASES = 1 << 14


class SpareMemory:
    """Leases: a vector-sized slot, and a stretch of time for which it is dead.

    Time counts operations from the start of the program; a whole loop nest is one moment.
    """

    def __init__(self, buffers: tuple[Buffer, ...], regions: list[Region], lanes: int) -> None:
        self._lanes = lanes
        self._numbers = {region: number for number, region in enumerate(regions)}
        self._starts: dict[Region, int] = {}
        now = 0
        for region in regions:
            self._starts[region] = now
            now += 0 if region.loops else len(region.run) + 1
        leases = np.concatenate(list(self._leases(buffers, regions)), axis=1)
        longest = np.argsort(leases[1] - leases[2], kind="stable")[:_MOST_LEASES]
        self._slots, self._free_from, self._free_until = leases[:, longest]
        self._taken_by = np.full(len(longest), -1)
        self._spoiled = np.zeros(len(longest), bool)
        self._by_slot: dict[int, list[int]] = {}
        for lease, slot in enumerate(self._slots.tolist()):
            self._by_slot.setdefault(slot, []).append(lease)

    def _leases(self, buffers: tuple[Buffer, ...], regions: list[Region]) -> Iterator[NDArray[np.int64]]:
        """Rows of slots, starts and ends, found by walking back from the end of the program."""
        lanes = self._lanes
        ends = [np.full(b.length, _NEVER if b.role is Role.CONSUMED else _LIVE) for b in buffers]
        overwritten = np.concatenate([*ends, np.full(-sum(map(len, ends)) % lanes, _LIVE)])  # when each word next is
        by_slot = overwritten.reshape(-1, lanes)

        def starting(time: int, first: int, last: int) -> NDArray[np.int64]:
            until = by_slot[first : last + 1].min(axis=1)
            free = np.flatnonzero(until > time)
            return np.stack([first + free, np.full(len(free), time), until[free]])

        for region in reversed(regions):
            for position, op in reversed(list(enumerate(region.run))):
                if op.access is not None:
                    low, high = op.access.hull(region.loops[-1].count if region.loops else 1)
                    time = self._time(region, position)
                    if len(dying := np.flatnonzero(overwritten[low : high + 1] > time)):
                        yield starting(time, (low + dying[0]) // lanes, (low + dying[-1]) // lanes)
                    is_overwrite = op.engine == "store" and not op.access.dynamic and not region.loops
                    overwritten[low : high + 1] = time if is_overwrite else _LIVE
        yield starting(-1, 0, len(by_slot))

    def _time(self, region: Region, position: int) -> int:
        return self._starts[region] + (0 if region.loops else position + 1)

    def preserve(self, region: Region, loads: Iterable[Access]) -> bool:
        """Keep spills off these words for the rest of a run, so that they can be loaded again. False if too late."""
        leases = [lease for low, high, *_ in loads for lease in self._between(low // self._lanes, high // self._lanes)]
        if self._spoiled[leases].any():
            return False
        self._taken_by[leases] = (self._numbers[region] << 32) + len(region.run)
        return True

    def _between(self, first: int, last: int) -> Iterable[int]:
        if last - first > 2:
            return np.flatnonzero((self._slots >= first) & (self._slots <= last)).tolist()
        return [lease for slot in range(first, last + 1) for lease in self._by_slot.get(slot, ())]

    def take(self, count: int, region: Region, first: int, last: int) -> list[int] | None:
        """The addresses of `count` slots that are free from one position of a run to another."""
        stamp = self._numbers[region] << 32
        is_free = (self._free_from < self._time(region, first)) & (self._free_until > self._time(region, last))
        leases = np.flatnonzero(is_free & (self._taken_by < stamp + first))
        if len(leases) < count:
            return None
        # Words that were once read may be worth loading again; of the rest, the longest unused hold up the least.
        may_be_wanted = (self._free_from[leases] >= 0) & ~self._spoiled[leases]
        leases = leases[np.lexsort((self._taken_by[leases], may_be_wanted))[:count]]
        self._taken_by[leases], self._spoiled[leases] = stamp + last, True
        return [int(slot) * self._lanes for slot in self._slots[leases]]
