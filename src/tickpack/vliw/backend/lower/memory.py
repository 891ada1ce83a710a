"""Loads and stores of one run. Stores wait as long as they can, to be joined, forwarded or dropped."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from tickpack.vliw.backend.lower.writer import Words, Writer
from tickpack.vliw.ir.depend import Footprint, Span, meets_any, merge_spans, overlaps
from tickpack.vliw.ir.graph import Buffer, Graph, Line, Node, Repeat, Role, run
from tickpack.vliw.ir.timeline import Timeline
from tickpack.vliw.ir.words import Access, Op, Word


class Array(NamedTuple):
    """A buffer, seen from an offset if there is one. `base` is the word that holds the offset."""

    buffer: Buffer
    offset: Node | None = None
    base: Word | None = None


class _Pending(NamedTuple):
    word: Word
    line: Line
    group: int


class Memory:
    def __init__(
        self, writer: Writer, timeline: Timeline, loops: tuple[Repeat, ...], nest: Graph, *, forward: bool
    ) -> None:
        self.writer, self.timeline, self.loops, self.forward = writer, timeline, loops, forward
        self.size = nest.memory_size + nest.workspace
        self.known: dict[Array, dict[int, Word]] = {}
        self.pending: dict[Array, dict[int, _Pending]] = {}
        self.by_offset: dict[Node | None, list[Op]] = {}

    def read(self, array: Array, positions: Sequence[int], row_starts: Container[int]) -> list[Word]:
        """The words now at these rising positions. Each is loaded once, with its neighbours in the row."""
        self.flush(array.buffer, but=array)
        known = self.known.setdefault(array, {})
        batch: list[int] = []
        for position in positions:
            if position not in known:
                if batch and (position >= batch[0] + self.writer.lanes or position in row_starts):
                    known.update(self._load(array, batch))
                    batch = []
                batch.append(position)
        known.update(self._load(array, batch))
        return [known[position] for position in positions]

    def _load(self, array: Array, positions: list[int]) -> Iterable[tuple[int, Word]]:
        writer = self.writer
        if len(positions) > 1:
            # Near the end of memory the load starts early, since even its junk lanes must be in range.
            access, junk = (
                self._access(array, positions[0], positions[-1]),
                writer.lanes - (positions[-1] - positions[0] + 1),
            )
            early = max(access.span[1] + junk + 1 - self.size, 0)
            if early <= access.span[0]:
                vector = writer.make("load", "vload", self._address(array, positions[0] - early), lanes=writer.lanes)
                self._label(array, access)
                return [(position, vector.shifted(position - positions[0] + early)) for position in positions]
        loaded = []
        for position in positions:
            loaded.append((position, writer.make("load", "load", self._address(array, position))))
            self._label(array, self._access(array, position, position))
        return loaded

    def _address(self, array: Array, position: int) -> Word:
        return self.writer.constant(array.buffer.address + position, array.buffer.name, array.base)

    def _access(self, array: Array, first: int, last: int) -> Access:
        buffer, offset, _ = array
        if offset is None:
            return Access(buffer.address + first, buffer.address + last)
        span = Footprint(buffer, run(first, last - first + 1), offset).span
        moves_here = self.loops and self.timeline.loops[self.timeline.ready[offset]] == self.loops
        if (advance := offset.data.stride if moves_here else 0) is None:
            return Access(*span, dynamic=True)
        return Access(buffer.address + first, buffer.address + last, advance, bounds=span)

    def _label(self, array: Array, access: Access) -> None:
        self.writer.run[-1].access = access
        if not access.dynamic:
            self.by_offset.setdefault(array.offset, []).append(self.writer.run[-1])

    def write(self, array: Array, positions: Iterable[int], words: Words) -> None:
        self.forget(array.buffer, but=array)
        known, pending = self.known.setdefault(array, {}), self.pending.setdefault(array, {})
        for index, (position, word) in enumerate(zip(positions, words, strict=True)):
            pending[position] = _Pending(word, self.writer.line, index // self.writer.lanes)
            known[position] = word
        if not self.forward or array.buffer.role is Role.TABLE:
            for position in pending:
                del known[position]
            self.flush(array.buffer)

    def forget(self, buffer: Buffer, but: Array | None = None) -> None:
        """Before a store that may land on any word of the buffer."""
        self.flush(buffer, but)
        for array in _sharing(buffer, self.known, but):
            del self.known[array]

    def flush(self, buffer: Buffer, but: Array | None = None) -> None:
        line = self.writer.line
        for array in _sharing(buffer, self.pending, but):
            pending = self.pending.pop(array)
            for stretch in stretches(sorted(pending)):
                self._store_stretch(array, stretch[0], [pending[position] for position in stretch])
        self.writer.line = line

    def finish(self) -> None:
        """Positions with different offsets cannot be compared, so those that may meet count as computed addresses."""
        while self.pending:
            self.flush(next(iter(self.pending)).buffer)
        stored: list[Span] = []
        touched: list[Span] = []
        for ops in sorted(self.by_offset.values(), key=len, reverse=True) if len(self.by_offset) > 1 else ():
            exact = []
            for op in ops:
                assert op.access is not None
                if meets_any(op.access.span, stored if op.dest else touched):
                    op.access = Access(*op.access.span, dynamic=True)
                else:
                    exact.append((op.access.span, op.dest is None))
            stored = merge_spans([*stored, *(span for span, is_store in exact if is_store)])
            touched = merge_spans([*touched, *(span for span, _ in exact)])

    def _store_stretch(self, array: Array, first: int, stores: list[_Pending]) -> None:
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
            pointer = self._address(array, first + start)
            if count:
                op = writer.emit("store", "vstore", None, pointer, writer.vector(words[start : start + count]))
                op.lanes = count
            else:
                op = writer.emit("store", "store", None, pointer, words[start])
            self._label(array, self._access(array, first + start, first + start + (lanes - 1 if count else 0)))
            if array.buffer.role is not Role.TABLE:
                op.group = max(store.group for store in stores[start:index])

    def _before_next_vector(self, words: Words) -> int:
        """How many words to store now. A short vector goes with its junk if the next store will cover that."""
        lanes = self.writer.lanes
        (_, first), *rest = self.writer.pieces(words)
        is_aligned_after = bool(rest) and rest[0][1] >= lanes and rest[0][0].offset % lanes == 0
        return first if first < lanes and is_aligned_after else lanes


def _sharing(buffer: Buffer, arrays: Iterable[Array], but: Array | None) -> list[Array]:
    """Those that may have words in common with the buffer. Tables and temporaries lie on top of other buffers."""
    own = buffer.address, buffer.address + buffer.length - 1
    others = (each for each in arrays if each != but)
    return [
        each for each in others if overlaps(own, (each.buffer.address, each.buffer.address + each.buffer.length - 1))
    ]


def stretches(positions: Sequence[int], row: int = 0) -> list[Sequence[int]]:
    """Rising positions, cut wherever they skip, and where a row of this length starts."""
    cuts = [
        index
        for index in range(1, len(positions))
        if positions[index] != positions[index - 1] + 1 or (row and positions[index] % row == 0)
    ]
    return [positions[start:end] for start, end in zip([0, *cuts], [*cuts, len(positions)], strict=True) if start < end]
