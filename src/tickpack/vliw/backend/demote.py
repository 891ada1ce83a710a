"""Spill across loops: a block that outlives its run can live in memory, with a copy in each run that uses it."""

import math
from collections import Counter

from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.backend.spill_slots import Saved, SpillSlots
from tickpack.vliw.ir.words import Block, Run, Word

_CROWDED, _IN_THE_WAY = (
    0.62,
    0.3,
)  # of the room: for all the blocks that outlive a run, and for those that it never uses
_ALL = 1 << 31  # a position after any in a run


def to_demote(regions: list[Region], room: int) -> list[Block]:
    """The blocks whose loads and stores would run least often go first. Loop counters stay."""
    weights = {region: math.prod(loop.count for loop in region.loops) for region in regions}
    used = {region: {block for op in region.run for block in op.blocks()} for region in regions}
    prices: Counter[Block] = Counter()
    for region in regions:
        prices.update(dict.fromkeys(used[region] & {*region.live_in, *region.live_out}, weights[region]))
    counters = {word.block for region in regions for loop in region.loops for op in loop.control for word in op.sources}
    chosen: dict[Block, None] = {}
    for region in sorted(regions, key=weights.__getitem__, reverse=True):
        lasting = [block for block in {**region.live_in, **region.live_out} if block not in chosen]
        words, idle = (sum(block.size for block in each) for each in (lasting, set(lasting) - used[region]))
        is_crowded = words > _CROWDED * room and region.peak() > room
        for block in sorted(lasting, key=lambda block: (block in used[region], prices[block], -block.size)):
            is_in_the_way = (
                block not in used[region] and idle > _IN_THE_WAY * room and 4 * prices[block] < weights[region]
            )
            if block not in counters and (is_in_the_way or (is_crowded and words > _CROWDED * room)):
                chosen[block] = None
                words, idle = words - block.size, idle - block.size * (block not in used[region])
    return list(chosen)


def demote(blocks: list[Block], regions: list[Region], slots: SpillSlots) -> None:
    places: dict[Block, Saved] = {}
    for block in blocks:
        own = [region for region in regions if block in region.live_in or block in region.live_out]
        if saved := slots.take(block, (own[0], 0), (own[-1], _ALL)):
            places[block] = saved
    for region in regions:
        region.run[:] = _with_copies(region, places, slots)


def _with_copies(region: Region, places: dict[Block, Saved], slots: SpillSlots) -> Run:
    last_write = {op.dest.block: op for op in region.run if op.dest and op.dest.block in places}
    copies: dict[Block, Block] = {}
    run: Run = []

    def moved(word: Word) -> Word:
        return Word(copies[word.block], word.offset) if word.block in copies else word

    for op in region.run:
        written = op.dest and op.dest.block
        for block in op.blocks():
            if block in places and block not in copies:
                copies[block] = Block(block.size)
                is_replaced = op.width(slots.lanes) == block.size and all(
                    word.block is not block for word in op.sources
                )
                if block in region.live_in and not is_replaced:
                    run += slots.transfer("load", copies[block], places[block], op)
        op.dest, op.sources = op.dest and moved(op.dest), tuple(map(moved, op.sources))
        run.append(op)
        if written and last_write.get(written) is op and written in region.live_out:
            run += slots.transfer("store", copies[written], places[written], op)
    return run
