"""Make a run fit in scratch: drop the block that is wanted latest, and recompute or reload it then."""

from bisect import bisect_left
from dataclasses import dataclass, field

from tickpack.vliw.backend.liveness import Region
from tickpack.vliw.backend.spare import SpareMemory
from tickpack.vliw.ir.timeline import overlaps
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
    loads: frozenset[Access] = frozenset()  # what making it again reads
    source: Block | None = None  # for a broadcast of a word that cannot be made again: that word, which is kept
    stored: dict[int, int] = field(default_factory=dict)  # the address of each vector that the run stores for good
    now: Block | None = None  # where it is, if it is in scratch
    saved: list[tuple[int, int]] | None = None  # (offset, address) of each part that is in memory


def spill(region: Region, spare: SpareMemory, room: int, lanes: int, dearest: int) -> Run:
    """The run, changed to keep at most `room` words live wherever that can be done.

    A block is recomputed only if that takes at most `dearest` operations.
    """
    return _Spiller(region, spare, room, lanes, dearest).rewrite()


class _Spiller:
    def __init__(self, region: Region, spare: SpareMemory, room: int, lanes: int, dearest: int) -> None:
        self.region, self.spare, self.lanes, self.dearest = region, spare, lanes, dearest
        fixed = region.live_in | region.live_out
        self.room = room - sum(block.size for block in fixed)
        self.values: dict[Block, _Value] = {}
        self.rewritten = {op.dest.block for op in region.run if op.dest and op.dest.block in fixed}
        stores = {op.access[:2]: at for at, op in enumerate(region.run) if op.access and not op.dest}
        self.stores = sorted(stores.items(), key=lambda store: store[1])  # each range, and when it is last stored
        self.stored = {
            word: at for (low, high), at in self.stores if high - low < lanes for word in range(low, high + 1)
        }
        self.scattered = [(span, at) for span, at in self.stores if span[1] - span[0] >= lanes]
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
            for offset, address in value.saved:
                self._transfer("load", Word(value.now, offset), address, cause)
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
        if not value or not value.now or access.dynamic or access.advance or store.lanes < min(block.size, self.lanes):
            return
        if not self._is_stored_later(access) and self.spare.preserve(self.region, [access]):
            value.stored[offset] = access.low
            if value.last_write < self.position and value.stored.keys() >= set(self._parts(block)):
                value.saved = [(part, value.stored[part]) for part in self._parts(block)]

    def _note_write(self, value: _Value, op: Op) -> None:
        sources = [self.values.get(word.block) for word in op.sources]
        costs = [value.recipe_cost, *(source.recipe_cost for source in sources if source)]
        is_repeatable = (
            None not in costs
            and all(source.last_write < self.position for source in sources if source)
            and not any(overlaps(self._written(writer), self._written(op)) for writer in value.writers)
            and not any(word.block in self.rewritten for word in op.sources)
            and (op.access is None or not self._is_stored_later(op.access))
        )
        total = 1 + sum(cost or 0 for cost in costs)
        value.recipe_cost = total if is_repeatable and total <= self.dearest else None
        if value.recipe_cost is not None:
            value.loads = value.loads.union([op.access] if op.access else [], *(s.loads for s in sources if s))
        value.writers.append(op)
        value.saved = None
        value.stored = {
            at: to for at, to in value.stored.items() if not overlaps((at, at + self.lanes - 1), self._written(op))
        }

    def _written(self, op: Op) -> tuple[int, int]:
        assert op.dest is not None
        return op.dest.offset, op.dest.offset + op.width(self.lanes) - 1

    def _is_stored_later(self, load: Access) -> bool:
        wide = self.stores if load.dynamic else self.scattered
        words = () if load.dynamic else range(load.low, load.high + 1)
        times = [*(at for span, at in wide if overlaps(span, load[:2])), *(self.stored.get(word, 0) for word in words)]
        return max(times, default=0) > self.position

    def _make_room(self) -> None:
        def worth(block: Block) -> float:
            value = self.resident[block]
            wait = value.uses[bisect_left(value.uses, self.position + 1)] - self.position
            saving = _SPILL_COST * len(self._parts(block)) / (2 if value.saved else 1)
            return (
                wait
                * block.size
                / (1 if value.source else min(value.recipe_cost or saving, saving * _DEARER_THAN_A_SPILL))
            )

        can_save = True
        for block in sorted(self.resident, key=worth, reverse=True):
            value = self.resident[block]
            is_cheap = (value.recipe_cost or _NEVER) <= _DEARER_THAN_A_SPILL * _SPILL_COST * len(self._parts(block))
            if (
                value.saved is not None
                or value.source
                or (is_cheap and self._can_recompute(value))
                or (can_save := can_save and self._save(block, value))
                or self._can_recompute(value)
            ):
                self._release(block)
            if self.words <= self.room * 0.94:  # a little further, so that this runs less often
                return

    def _can_recompute(self, value: _Value) -> bool:
        return value.recipe_cost is not None and self.spare.preserve(self.region, value.loads)

    def _parts(self, block: Block) -> list[int]:
        """The offsets of the vectors that cover a block, or of its words if it is shorter than one."""
        if block.size < self.lanes:
            return list(range(block.size))
        return [min(offset, block.size - self.lanes) for offset in range(0, block.size, self.lanes)]

    def _save(self, block: Block, value: _Value) -> bool:
        offsets = self._parts(block)
        addresses = self.spare.take(len(offsets), self.region, self.position, value.uses[-1])
        if addresses is None or value.now is None:
            return False
        value.saved = list(zip(offsets, addresses, strict=True))
        for offset, address in value.saved:
            self._transfer("store", Word(value.now, offset), address, self.region.run[self.position])
        return True

    def _transfer(self, engine: str, word: Word, address: int, cause: Op) -> None:
        count = self.lanes if word.block.size >= self.lanes else 1
        name, line = ("v" if count > 1 else "") + engine, cause.line._replace(overhead="spill")
        pointer, access = Word(Block(1)), Access(address, address + count - 1)
        dest, sources = (word, (pointer,)) if engine == "load" else (None, (pointer, word))
        self.run.append(Op("load", "const", pointer, (), 1, line, address, group=cause.group, stream=(engine, 0)))
        self.run.append(Op(engine, name, dest, sources, count, line, access=access, group=cause.group))
