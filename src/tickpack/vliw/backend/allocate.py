"""Give each block its place in scratch, first fit by live range, once everything is scheduled."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tickpack.common.jit import cached_njit
from tickpack.vliw.backend.placement import Ints
from tickpack.vliw.backend.schedule import Schedule
from tickpack.vliw.ir.words import Block


def allocate(schedules: list[Schedule], lanes: int, scratch: int) -> tuple[dict[Block, int], int]:
    """The addresses, and the words of scratch that they take: more than `scratch` if no way was found to fit."""
    blocks, ranges = _live_ranges(schedules)
    if not blocks:
        return {}, 0
    size = np.array([block.size for block in blocks], np.int32)
    start, end = ranges[:, 0], ranges[:, 1]
    age = end - start + ranges[:, 3] - ranges[:, 2]
    change = np.zeros(ranges.max() + 1, np.int64)
    for column, sign in enumerate((1, -1, 1, -1)):
        np.add.at(change, ranges[:, column], sign * size)
    reach = _reach(schedules, blocks, lanes)

    is_old = age > ranges.max() // 2
    best: tuple[int, Ints] | None = None
    for keys in ((start, -size, ~is_old), (start, -size), (-age, -size), (-end, -size, ~is_old), (start, size < lanes)):
        words = int(np.cumsum(change).max()) * 2 + int(size.max()) * 2
        order = np.lexsort(keys).astype(np.int32)
        while (addresses := _first_fit(order, size, ranges, lanes, words)).min() < 0:
            words *= 2
        top = int((addresses + reach).max())
        if best is None or top < best[0]:
            best = top, addresses
        if top <= scratch:
            break
    assert best is not None
    return dict(zip(blocks, best[1].tolist(), strict=True)), best[0]


def _live_ranges(schedules: list[Schedule]) -> tuple[list[Block], Ints]:
    """Two ranges of time for each block. The second is empty unless the block wraps round a pipelined loop."""
    ranges: dict[Block, list[int]] = {}
    now = 0
    for schedule in schedules:
        problem = schedule.problem
        starts, ends = problem.intervals(schedule.placement)
        span = schedule.period or int(max(schedule.cycles, ends.max(initial=0))) + 1
        starts[problem.live_in == 1], ends[problem.live_out == 1] = 0, span
        for block, start, end in zip(problem.blocks, starts.tolist(), ends.tolist(), strict=True):
            if start >= span:
                start, end = start - span, end - span
            wrapped = [now, now + end - span] if end > span else [0, 0]
            ranges[block] = [ranges[block][0] if block in ranges else now + start, now + min(end, span), *wrapped]
        now += span
    return list(ranges), np.array(list(ranges.values()), np.int32)


def _reach(schedules: list[Schedule], blocks: list[Block], lanes: int) -> Ints:
    """How far past its address each block is read: a short vector's junk lanes must still be in scratch."""
    reach = {block: block.size for block in blocks}
    for schedule in schedules:
        for op in schedule.problem.region.run:
            if op.lanes < lanes and (op.engine == "valu" or op.name in ("vselect", "vstore")):
                for block, offset in op.sources:
                    reach[block] = max(reach[block], offset + lanes)
    return np.array(list(reach.values()), np.int32)


@njit(inline="always")
def _cycles_mask(chunk: int, start: int, end: int) -> int:
    return (1 << min(end - 32 * chunk, 32)) - (1 << max(start - 32 * chunk, 0))


@cached_njit()
def _is_free(busy: NDArray[np.uint32], word: int, ranges: Ints) -> bool:
    for half in (0, 2):
        start, end = ranges[half], ranges[half + 1]
        for chunk in range(start // 32, (end + 31) // 32):
            if busy[chunk, word] & _cycles_mask(chunk, start, end):
                return False
    return True


@cached_njit(nogil=True)
def _first_fit(order: Ints, size: Ints, ranges: Ints, lanes: int, words: int) -> Ints:
    horizon = 0
    for block in order:
        horizon = max(horizon, ranges[block, 1])
    busy = np.zeros((horizon // 32 + 1, words), np.uint32)  # a bit for each cycle
    addresses = np.full(len(order), -1, np.int32)
    for block in order:
        alignment = lanes if size[block] >= lanes else 1
        own = ranges[block]
        address = word = 0
        while word < min(address + size[block], words):
            if _is_free(busy, word, own):
                word += 1
            else:
                address = word = (word // alignment + 1) * alignment
        if address + size[block] > words:
            break
        addresses[block] = address
        for half in (0, 2):
            for chunk in range(own[half] // 32, (own[half + 1] + 31) // 32):
                for word in range(address, address + size[block]):
                    busy[chunk, word] |= _cycles_mask(chunk, own[half], own[half + 1])
    return addresses
