"""Memory that the kernel lets the compiler use for a while: words that are dead and will be overwritten or dropped."""

from collections.abc import Iterable

import numpy as np

from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.ir.graph import Buffer, Role
from tickpack.vliw.ir.words import Access

_NEVER = 1 << 60
_MOST_SLOTS = 1 << 14


class SpareMemory:
    """Vector-sized slots. Time counts operations from the start of the program; a whole loop nest is one moment."""

    def __init__(self, buffers: tuple[Buffer, ...], regions: list[Region], lanes: int) -> None:
        size = sum(buffer.length for buffer in buffers)
        last_read, first_write = np.full(size, -1), np.full(size, _NEVER)
        self.start: dict[Region, int] = {}
        now = 0
        for region in regions:
            self.start[region] = now
            for position, op in enumerate(region.run):
                if op.access is not None:
                    low, high = op.access.hull(region.loops[-1].count if region.loops else 1)
                    words, time = slice(low, high + 1), self.time(region, position)
                    is_overwrite = op.engine == "store" and not op.access.dynamic and not region.loops
                    if is_overwrite:
                        np.minimum(first_write[words], time, out=first_write[words])
                    else:
                        last_read[words] = np.where(first_write[words] == _NEVER, time, last_read[words])
            now += 0 if region.loops else len(region.run) + 1
        for buffer in buffers:
            if buffer.role is not Role.CONSUMED:  # its words must survive unless something replaces them
                kept = first_write[buffer.address : buffer.address + buffer.length]
                kept[kept == _NEVER] = -1
        self.free_from = last_read[: size // lanes * lanes].reshape(-1, lanes).max(axis=1)
        self.free_until = first_write[: size // lanes * lanes].reshape(-1, lanes).min(axis=1)
        best = np.argsort(self.free_from - self.free_until, kind="stable")[:_MOST_SLOTS]
        self.addresses, self.free_from, self.free_until = best * lanes, self.free_from[best], self.free_until[best]
        self.taken_by = np.full(len(best), -1)
        self._slots = {int(address) // lanes: slot for slot, address in enumerate(self.addresses)}
        self._spoiled = np.zeros(len(best), bool)
        self._lanes = lanes
        self._numbers = {region: number for number, region in enumerate(regions)}

    def time(self, region: Region, position: int) -> int:
        return self.start[region] + (0 if region.loops else position + 1)

    def preserve(self, region: Region, loads: Iterable[Access]) -> bool:
        """Keep spills off these words for the rest of a run, so that they can be loaded again. False if too late."""
        slots = [slot for low, high, *_ in loads for slot in self._slots_between(low, high)]
        if self._spoiled[slots].any():
            return False
        self.taken_by[slots] = (self._numbers[region] << 32) + len(region.run)
        return True

    def _slots_between(self, low: int, high: int) -> Iterable[int]:
        first, last = low // self._lanes, high // self._lanes
        if last - first > 2:
            return np.flatnonzero((self.addresses >= first * self._lanes) & (self.addresses <= high)).tolist()
        return [self._slots[number] for number in range(first, last + 1) if number in self._slots]

    def take(self, count: int, region: Region, first: int, last: int) -> list[int] | None:
        """The addresses of `count` slots that are free from one position of a run to another."""
        stamp = self._numbers[region] << 32
        is_free = (self.free_from < self.time(region, first)) & (self.free_until > self.time(region, last))
        slots = np.flatnonzero(is_free & (self.taken_by < stamp + first))
        if len(slots) < count:
            return None
        # Words that were once read may be worth loading again; of the rest, the longest unused hold up the least.
        slots = slots[np.lexsort((self.taken_by[slots], (self.free_from[slots] >= 0) & ~self._spoiled[slots]))[:count]]
        self.taken_by[slots], self._spoiled[slots] = stamp + last, True
        return [int(address) for address in self.addresses[slots]]
