"""Memory for spills, and the loads and stores that use it."""

from collections.abc import Iterator

from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.ir.storage import Storage, Touch
from tickpack.vliw.ir.words import Access, Block, Code, Op, Run, Word

_RUN = 1 << 32  # time counts runs, and operations within them
_RESTED = 200  # operations

Saved = list[tuple[int, int]]
"""For each part of a block, its offset there and its address in memory."""


class SpillSlots:
    def __init__(self, code: Code, regions: list[Region], lanes: int, *, may_grow: bool) -> None:
        """Unless it `may_grow`, it takes no more of the workspace."""
        self.code, self.lanes, self.may_grow = code, lanes, may_grow
        self.starts = {region: number * _RUN for number, region in enumerate(regions)}
        self.storage = Storage(code.buffers, list(self._touches(regions)), code.workspace)

    def _touches(self, regions: list[Region]) -> Iterator[Touch]:
        """Words stay as they are to the end of a run, unless it overwrites them, so that it can load them again."""
        for region in regions:
            start, stored_later = self.starts[region], set[int]()
            nest = (
                [self.starts[other] for other in regions if other.loops[:1] == region.loops[:1]] if region.loops else []
            )
            for time, op in reversed(list(enumerate(region.run, start + 1))):
                if op.access and nest:
                    yield Touch(*op.access.span, nest[0], nest[-1] + _RUN - 1)
                elif op.access:
                    is_fixed = not (op.access.dynamic or op.access.bounds)
                    words = range(op.access.low, op.access.high + 1) if is_fixed else ()
                    end = time if words and stored_later.issuperset(words) else start + _RUN - 1
                    yield Touch(*op.access.span, time, end, is_fixed and not op.dest)
                    stored_later.update(() if op.dest else words)

    def parts(self, block: Block) -> list[int]:
        """The offsets of the vectors that cover a block, or of its words if it is shorter than one."""
        if block.size < self.lanes:
            return list(range(block.size))
        return [min(offset, block.size - self.lanes) for offset in range(0, block.size, self.lanes)]

    def take(self, block: Block, first: tuple[Region, int], last: tuple[Region, int]) -> Saved | None:
        """A place for the block, from one position of a run to another."""
        start, end = (self.starts[region] + 1 + min(position, _RUN - 2) for region, position in (first, last))
        if not (self.may_grow or self.storage.has_room(block.size, start, end)):
            return None
        address = self.storage.take(block.size, start, end, _RESTED)
        self.code.workspace = self.storage.workspace
        return [(offset, address + offset) for offset in self.parts(block)]

    def transfer(self, engine: str, block: Block, saved: Saved, cause: Op) -> Run:
        """The loads or the stores of a block."""
        count, run = self.lanes if block.size >= self.lanes else 1, Run()
        name, line = ("v" if count > 1 else "") + engine, cause.line._replace(overhead="spill")
        for offset, address in saved:
            pointer, word, access = Word(Block(1)), Word(block, offset), Access(address, address + count - 1)
            dest, sources = (word, (pointer,)) if engine == "load" else (None, (pointer, word))
            run.append(Op("load", "const", pointer, (), 1, line, address, group=cause.group, stream=engine))
            run.append(Op(engine, name, dest, sources, count, line, access=access, group=cause.group))
        return run
