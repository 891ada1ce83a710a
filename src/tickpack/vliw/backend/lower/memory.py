"""Loads and stores of one run. Stores wait as long as they can, to be joined, forwarded or dropped."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.graph import Buffer, Line, Role
from tickpack.vliw.ir.words import Access, Word


class _Pending(NamedTuple):
    word: Word
    line: Line
    group: int


class Memory:
    """An address is that of the first iteration; it moves by `advance` with each of `iterations`."""

    def __init__(self, writer: Writer, size: int, iterations: int, *, forward: bool) -> None:
        self.writer, self.size, self.iterations, self.forward = writer, size, iterations, forward
        self.known: dict[int, dict[int, Word]] = {}
        self.pending: dict[Buffer, dict[int, dict[int, _Pending]]] = {}

    def read(self, buffer: Buffer, advance: int, positions: Sequence[int], row_starts: Container[int]) -> list[Word]:
        """The words now at these rising positions. Each is loaded once, with its neighbours in the row."""
        known = self.known.setdefault(advance, {})
        addresses = [buffer.address + position for position in positions]
        batch: list[int] = []
        for address in addresses:
            if address not in known:
                if batch and (address >= batch[0] + self.writer.lanes or address - buffer.address in row_starts):
                    known.update(self._load(buffer, advance, batch))
                    batch = []
                batch.append(address)
        known.update(self._load(buffer, advance, batch))
        return [known[address] for address in addresses]

    def _load(self, buffer: Buffer, advance: int, addresses: list[int]) -> Iterable[tuple[int, Word]]:
        writer = self.writer
        if len(addresses) > 1:
            # Near the end of memory the load starts early, since even its junk lanes must be in range.
            start = min(addresses[0], self.size - writer.lanes - max(advance, 0) * (self.iterations - 1))
            if Access(start, start, advance).hull(self.iterations)[0] >= 0:
                pointer = writer.constant(start, buffer.name, advance)
                access = Access(addresses[0], addresses[-1], advance)
                vector = writer.make("load", "vload", pointer, lanes=writer.lanes, access=access)
                return [(address, vector.shifted(address - start)) for address in addresses]
        pointers = {address: writer.constant(address, buffer.name, advance) for address in addresses}
        return [(at, writer.make("load", "load", pointers[at], access=Access(at, at, advance))) for at in addresses]

    def write(self, buffer: Buffer, advance: int, positions: Iterable[int], words: Words) -> None:
        known = self.known.setdefault(advance, {})
        pending = self.pending.setdefault(buffer, {}).setdefault(advance, {})
        for index, (position, word) in enumerate(zip(positions, words, strict=True)):
            address = buffer.address + position
            pending[address] = _Pending(word, self.writer.line, index // self.writer.lanes)
            known[address] = word
        if not self.forward or buffer.role is Role.TABLE:
            for address in pending:
                del known[address]
            self.flush(buffer)

    def forget(self, buffer: Buffer) -> None:
        """Before a scatter, after which no word of the buffer is known."""
        self.flush(buffer)
        for advance, known in self.known.items():
            end = buffer.address + buffer.length
            self.known[advance] = {at: word for at, word in known.items() if not buffer.address <= at < end}

    def flush_all(self) -> None:
        for buffer in list(self.pending):
            self.flush(buffer)

    def flush(self, buffer: Buffer) -> None:
        line = self.writer.line
        for advance, pending in self.pending.pop(buffer, {}).items():
            for stretch in stretches(sorted(pending)):
                self._store_stretch(buffer, advance, stretch[0], [pending[address] for address in stretch])
        self.writer.line = line

    def _store_stretch(self, buffer: Buffer, advance: int, address: int, stores: list[_Pending]) -> None:
        writer, lanes = self.writer, self.writer.lanes
        words = [store.word for store in stores]
        index = 0
        while index < len(words):
            writer.line = stores[index].line
            left = len(words) - index
            if lanes > 1 and left >= lanes:
                start, count = index, self._before_next_vector(words[index : index + 2 * lanes])
            elif len(words) >= lanes > left > 2 and len(writer.pieces(words[-lanes:])) <= 2:
                start, count = len(words) - lanes, lanes  # the last vector overlaps the one before
            else:
                start, count = index, 0
            index = start + max(count, 1)
            if all(word == writer.junk for word in words[start:index]):
                continue
            pointer = writer.constant(address + start, buffer.name, advance)
            if count:
                op = writer.emit("store", "vstore", None, pointer, writer.vector(words[start : start + count]))
                op.lanes = count
            else:
                op = writer.emit("store", "store", None, pointer, words[start])
            op.access = Access(address + start, address + start + (lanes - 1 if count else 0), advance)
            if buffer.role is not Role.TABLE:
                op.group = max(store.group for store in stores[start:index])

    def _before_next_vector(self, words: Words) -> int:
        """How many words to store now. A short vector goes with its junk if the next store will cover that."""
        lanes = self.writer.lanes
        (_, first), *rest = self.writer.pieces(words)
        is_aligned_after = bool(rest) and rest[0][1] >= lanes and rest[0][0].offset % lanes == 0
        return first if first < lanes and is_aligned_after else lanes


def stretches(positions: Sequence[int], row: int = 0) -> list[Sequence[int]]:
    """Rising positions, cut wherever they skip, and where a row of this length starts."""
    cuts = [
        index
        for index in range(1, len(positions))
        if positions[index] != positions[index - 1] + 1 or (row and positions[index] % row == 0)
    ]
    return [positions[start:end] for start, end in zip([0, *cuts], [*cuts, len(positions)], strict=True) if start < end]
