"""Make a run fit in scratch: drop the block that is wanted latest, and recompute or reload it then."""

from bisect import bisect_left
from dataclasses import dataclass, field

from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.backend.spill_slots import Saved, SpillSlots
from tickpack.vliw.ir.depend import overlaps
from tickpack.vliw.ir.words import Access, Block, Op, Run, Word

_SPILL_COST = 4  # operations a vector: a store, a load, and their addresses
_DEARER_THAN_A_SPILL = 3  # times its operations, since it takes load and store slots, which are few
_NEVER = 1 << 30


@dataclass(eq=False)
class _Value:
    """A block of the original run."""

    uses: list[int] = field(default_factory=list)
    writers: list[Op] = field(default_factory=list)  # so far
    last_write: int = 0
    recipe_cost: int | None = 0  # None if it cannot be made again
    source: Block | None = None  # for a broadcast of a word that cannot be made again: that word, which is kept
    stored: dict[int, int] = field(default_factory=dict)  # the address of each vector that the run stores for good
    now: Block | None = None  # where it is, if it is in scratch
    saved: Saved | None = None  # where it is, if it is in memory


def spill(region: Region, slots: SpillSlots, room: int, dearest: int) -> Run:
    """The run, changed to keep at most `room` words live wherever that can be done.

    A block is recomputed only if that takes at most `dearest` operations.
    """
    return _Spiller(region, slots, room, dearest).rewrite()


class _Spiller:
    def __init__(self, region: Region, slots: SpillSlots, room: int, dearest: int) -> None:
        self.region, self.slots, self.lanes, self.dearest = region, slots, slots.lanes, dearest
        fixed = region.live_in | region.live_out
        # Every reload needs its base, so a few stay.
        bases = {op.sources[0].block: None for op in region.run if op.stream and op.sources}
        fixed |= bases if sum(block.size for block in bases) <= room // 8 else {}
        self.room = room - sum(block.size for block in fixed)
        self.values: dict[Block, _Value] = {}
        self.rewritten = {op.dest.block: at for at, op in enumerate(region.run) if op.dest and op.dest.block in fixed}
        stores = [(op.access, position) for position, op in enumerate(region.run) if op.access and not op.dest]
        self.spans = {access.span: position for access, position in stores}  # when each is last stored to
        self.scattered = {access.span: position for access, position in stores if access.dynamic}
        self.stored = {
            word: position
            for access, position in stores
            if not access.dynamic
            for word in range(access.low, access.high + 1)
        }
        for position, op in enumerate(region.run):
            for block in op.blocks():
                if block not in fixed:
                    self.values.setdefault(block, _Value()).uses.append(position)
            if op.dest and op.dest.block not in fixed:
                self.values[op.dest.block].last_write = position
        self.resident: dict[Block, _Value] = {}
        self.held: list[Block] = []  # operands of the operations under way
        self.words = 0
        self.run: Run = []
        self.position = 0

    def rewrite(self) -> Run:
        threshold = self.room
        for position, op in enumerate(self.region.run):
            self.position = position
            if op.name == "vbroadcast":
                self._keep_source(op)
            self._do(op, op)
            if op.dest and (value := self.values.get(op.dest.block)):
                self._note_write(value, op)
            elif op.name in ("store", "vstore"):
                self._note_store(op)
            if self.words > threshold:
                self._make_room()
                # If that was not enough, wait for more to choose from, rather than look again at every operation.
                threshold = max(self.room, self.words + max(self.lanes, (self.words - self.room) // 4))
            elif self.words < self.room // 2:
                threshold = self.room
        return self.run

    def _do(self, op: Op, cause: Op) -> None:
        """Append `op`, bringing back whatever it needs, and release what is then dead."""
        blocks = [block for block in dict.fromkeys(op.blocks()) if block in self.values]
        held = self.held
        for block in blocks:
            if self.values[block].now is None:
                self._restore(block, cause)
            held.append(block)
        dest = op.dest and self._moved(op.dest)
        sources = tuple(map(self._moved, op.sources))
        line = op.line if op is cause else op.line._replace(overhead="recompute")
        self.run.append(
            Op(op.engine, op.name, dest, sources, op.lanes, line, op.constant, op.access, cause.group, op.stream)
        )
        del held[len(held) - len(blocks) :]
        for block in (*blocks, *filter(None, (self.values[block].source for block in blocks))):
            is_dead = self.values[block].uses[-1] < self.position + (op is cause)
            if is_dead and block not in held and block in self.resident:
                self._release(block)

    def _moved(self, word: Word) -> Word:
        value = self.values.get(word.block)
        return Word(value.now, word.offset) if value and value.now else word

    def _restore(self, block: Block, cause: Op) -> None:
        value = self.resident[block] = self.values[block]
        value.now = Block(block.size)
        self.words += block.size
        # Past its own last use it is wanted only by a recipe, and its place in memory may have been let again.
        if value.saved is not None and self.position <= value.uses[-1]:
            self.run += self.slots.transfer("load", value.now, value.saved, cause)
        else:
            self.held.append(block)
            for writer in value.writers:
                self._do(writer, cause)
            self.held.pop()

    def _release(self, block: Block) -> None:
        self.resident.pop(block).now = None
        self.words -= block.size

    def _keep_source(self, broadcast: Op) -> None:
        """A word is cheaper to keep than a vector of it."""
        assert broadcast.dest is not None
        block = broadcast.sources[0].block
        source, value = self.values.get(block), self.values.get(broadcast.dest.block)
        if source and value and source.recipe_cost is None and source.saved is None and block.size <= self.lanes:
            is_only_write = not value.writers and value.last_write == self.position
            if is_only_write and source.last_write < self.position and source.source is None:
                value.source, source.uses = block, sorted({*source.uses, *value.uses})

    def _note_store(self, store: Op) -> None:
        """A block that the kernel stores for good need not be spilled."""
        (block, offset), access = store.sources[1], store.access
        assert access is not None
        value = self.values.get(block)
        if not value or not value.now or access.dynamic or access.bounds or store.lanes < min(block.size, self.lanes):
            return
        if not self._is_stored_later(access):
            value.stored[offset] = access.low
            if value.last_write < self.position and value.stored.keys() >= set(self.slots.parts(block)):
                value.saved = [(part, value.stored[part]) for part in self.slots.parts(block)]

    def _note_write(self, value: _Value, op: Op) -> None:
        sources = [self.values.get(word.block) for word in op.sources]
        costs = [value.recipe_cost, *(source.recipe_cost for source in sources if source)]
        is_repeatable = (
            None not in costs
            and all(source.last_write < self.position for source in sources if source)
            and not any(overlaps(self._written(writer), self._written(op)) for writer in value.writers)
            and all(self.rewritten.get(word.block, -1) < self.position for word in op.sources)
            and (op.access is None or not self._is_stored_later(op.access))
        )
        total = 1 + sum(cost or 0 for cost in costs)
        value.recipe_cost = total if is_repeatable and total <= self.dearest else None
        value.writers.append(op)
        value.saved = None
        value.stored = {
            at: to for at, to in value.stored.items() if not overlaps((at, at + self.lanes - 1), self._written(op))
        }

    def _written(self, op: Op) -> tuple[int, int]:
        assert op.dest is not None
        return op.dest.offset, op.dest.offset + op.width(self.lanes) - 1

    def _is_stored_later(self, load: Access) -> bool:
        wide = self.spans if load.dynamic else self.scattered
        words = () if load.dynamic else range(load.low, load.high + 1)
        times = [at for span, at in wide.items() if overlaps(span, load.span)]
        return max([0, *times, *(self.stored.get(word, 0) for word in words)]) > self.position

    def _make_room(self) -> None:
        def worth(block: Block) -> float:
            value = self.resident[block]
            wait = value.uses[bisect_left(value.uses, self.position + 1)] - self.position
            saving = _SPILL_COST * len(self.slots.parts(block)) / (2 if value.saved else 1)
            return (
                wait
                * block.size
                / (1 if value.source else min(value.recipe_cost or saving, saving * _DEARER_THAN_A_SPILL))
            )

        can_save = True
        for block in sorted(self.resident, key=worth, reverse=True):
            value = self.resident[block]
            is_cheap = (value.recipe_cost or _NEVER) <= _DEARER_THAN_A_SPILL * _SPILL_COST * len(
                self.slots.parts(block)
            )
            if (
                value.saved is not None
                or value.source
                or is_cheap
                or (can_save := can_save and self._save(block, value))
                or value.recipe_cost is not None
            ):
                self._release(block)
            if self.words <= self.room * 0.94:  # a little further, so that this runs less often
                return

    def _save(self, block: Block, value: _Value) -> bool:
        assert value.now is not None
        value.saved = self.slots.take(block, (self.region, self.position), (self.region, value.uses[-1]))
        self.run += self.slots.transfer("store", value.now, value.saved or [], self.region.run[self.position])
        return value.saved is not None
