"""Loads and stores. An element has 8, 16 or 32 bits in memory, and while it is shuffled; else it is a word."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.native.host import Host
from tickpack.vliw.native.shuffles import Lane, Shuffler, Words, lanes_of
from tickpack.vliw.native.writer import Vector, constant

Positions = NDArray[np.int64]

MOST_PERMUTED = 256  # words in a table
_FEWEST_IN_A_VECTOR = 3  # elements, for a vector load or store to beat scalar ones


class Place(NamedTuple):
    """Where position 0 is."""

    pointer: Vector
    element: str


class Permute(NamedTuple):
    """An instruction that looks each lane up in a table of one or two registers."""

    intrinsic: str
    registers: int
    most_words: int
    """In a table for which several of them, and selects, still beat a gather."""


_PERMUTES = {
    "avx512f": Permute("x86.avx512.vpermi2var.d.512", 2, MOST_PERMUTED),
    "avx2": Permute("x86.avx2.permd", 1, 32),
}


class Memory:
    def __init__(self, shuffler: Shuffler, host: Host) -> None:
        self.shuffler, self.writer, self.width, self.register = shuffler, shuffler.writer, shuffler.width, host.lanes
        self.permute = next((each for feature, each in _PERMUTES.items() if feature in host.features), None)
        self.maskable = ["i32"] * ("avx" in host.features) + ["i16", "i8"] * ("avx512bw" in host.features)

    def moved(self, place: Place, distance: Vector | int) -> Place:
        """By a signed number of elements. A vector of distances gives a vector of pointers."""
        distance = distance if isinstance(distance, Vector) else constant([distance], "i64")
        instruction = f"getelementptr {place.element}, {place.pointer}, {distance}"
        return place._replace(pointer=self.writer.value(instruction, distance.of("ptr")))

    def load(self, place: Place, reads: Sequence[Positions]) -> list[Words]:
        """Nothing is touched beyond the lowest and the highest of these positions."""
        cuts = [np.split(positions, range(self.width, len(positions), self.width)) for positions in reads]
        scattered = [piece for pieces in cuts for piece in pieces if not _is_run(piece)]
        covered = self._cover(place, np.unique(np.concatenate(scattered))) if scattered else {}
        # Arranged together, they share shuffles. LLVM drops those that turn out unused.
        self.shuffler.arrange([covered[position] for position in piece.tolist()] for piece in scattered)

        def loaded(piece: Positions) -> Words:
            if _is_run(piece):
                return lanes_of([self._widened(self._run(place, int(piece[0]), len(piece)))])
            lanes = [covered[position] for position in piece.tolist()]
            return lanes if place.element == "i32" else lanes_of(map(self._widened, self.shuffler.vectors(lanes)))

        return [[lane for piece in pieces for lane in loaded(piece)] for pieces in cuts]

    def _cover(self, place: Place, positions: Positions) -> dict[int, Lane]:
        """Load these rising positions, in whole vectors where they lie close enough."""
        lanes: dict[int, Lane] = {}
        length = int(min(self.width, positions[-1] - positions[0] + 1))
        for group in self._groups(positions):
            if len(group) < min(_FEWEST_IN_A_VECTOR, self.width // 2):
                lanes |= {position: (self._run(place, position, 1), 0) for position in group}
            else:
                start = int(min(group[0], positions[-1] + 1 - length))
                vector = self._run(place, start, length)
                lanes |= {position: (vector, position - start) for position in group}
        return lanes

    def _groups(self, positions: Positions) -> Iterator[list[int]]:
        """Of rising positions, so that one vector spans each."""
        while len(positions):
            count = np.searchsorted(positions, positions[0] + self.width)
            yield positions[:count].tolist()
            positions = positions[count:]

    def _run(self, place: Place, start: Vector | int, length: int) -> Vector:
        pointer, whole = self.moved(place, start).pointer, 1 << (length - 1).bit_length()
        if whole > max(length, 4) and place.element in self.maskable:  # LLVM would load it piece by piece
            like, mask = Vector("poison", whole, place.element), constant([1] * length + [0] * (whole - length), "i1")
            loaded = self.writer.call("masked.load", like, pointer, "i32 1", mask, like)
            return self.shuffler.vectors(lanes_of([loaded])[:length])[0]
        like = Vector("poison", length, place.element)
        return self.writer.value(f"load {like.type}, {pointer}, align 1", like)

    def _widened(self, elements: Vector) -> Vector:
        return self.writer.cast("zext", elements, "i32")

    def _narrowed(self, words: Words, place: Place) -> Words:
        sources = dict.fromkeys(vector for vector, _ in words)
        narrow = {vector: self.writer.cast("trunc", vector, place.element) for vector in sources}
        return [(narrow[vector], lane) for vector, lane in words]

    def store(self, place: Place, positions: Positions, words: Words) -> None:
        """No position repeats. The elements between them are not touched."""
        at = dict(zip(positions.tolist(), self._narrowed(words, place), strict=True))
        spans = [span for group in self._groups(np.sort(positions)) for span in _spans(group)]
        pieces = ([at.get(position, at[span[0]]) for position in range(span[0], span[-1] + 1)] for span in spans)
        for span, vector in zip(spans, self.shuffler.arrange(pieces), strict=True):
            pointer = self.moved(place, span[0]).pointer
            if len(span) == vector.lanes:
                self.writer.store(vector, pointer)
            else:
                mask = constant((int(span[0] + lane in at) for lane in range(vector.lanes)), "i1")
                self.writer.do(f"call void @llvm.masked.store({vector}, {pointer}, i32 1, {mask})")

    def scatter(self, place: Place, indices: Words, words: Words, are_runs: Sequence[bool]) -> None:
        """`are_runs` says of each register of indices whether they are consecutive."""
        cuts = (self.shuffler.cut(each, self.register) for each in (indices, self._narrowed(words, place)))
        for where, elements, is_run in zip(*cuts, are_runs, strict=True):
            for start, piece in zip(where, [elements] if is_run else self.shuffler.cut(elements, 1), strict=False):
                index, vector = self.shuffler.arrange([[start], piece])
                self.writer.store(vector, self.moved(place, index).pointer)

    def gather(self, place: Place, span: range, indices: Words, are_runs: Sequence[bool]) -> Words:
        """Every index lies in `span`."""
        shuffler, lanes = self.shuffler, self.register
        if self.permute and len(span) <= self.permute.most_words and len(indices) >= lanes // 2 and not all(are_runs):
            (words,) = self.load(place, [np.array(span)])
            table = [shuffler.padded(each, lanes) for each in shuffler.vectors(words, lanes)]
            found = (self._permuted(self.permute, table, each, span[0]) for each in shuffler.vectors(indices, lanes))
            return lanes_of(found)[: len(indices)]
        pieces = zip(shuffler.cut(indices, lanes), are_runs, strict=True)
        return lanes_of([self._widened(self._gathered(place, piece, is_run)) for piece, is_run in pieces])

    def _gathered(self, place: Place, indices: Words, is_run: bool) -> Vector:
        (index,) = self.shuffler.arrange([indices[:1] if is_run else indices])
        if is_run:
            return self._run(place, index, len(indices))
        pointers, like = self.moved(place, index).pointer, index.of(place.element)
        return self.writer.call("masked.gather", like, pointers, "i32 1", index.of("i1").filled(1), like)

    def _permuted(self, permute: Permute, table: list[Vector], index: Vector, low: int) -> Vector:
        """Look the low bits up in each part of the table, and let the others choose among the parts."""
        writer, (registers, lanes) = self.writer, (permute.registers, self.register)
        index = writer.binary("sub", self.shuffler.arrange([(lanes_of([index]) * lanes)[:lanes]])[0], low)
        parts = (table[start : start + registers] for start in range(0, len(table), registers))
        found = [writer.call(permute.intrinsic, index, *(part[0], index, part[-1])[: registers + 1]) for part in parts]
        bit = registers * lanes
        while len(found) > 1:
            is_set = writer.binary("icmp ne", writer.binary("and", index, bit), 0)
            pairs = (found[start : start + 2] for start in range(0, len(found), 2))
            found, bit = [writer.select(is_set, pair[-1], pair[0]) for pair in pairs], 2 * bit
        return found[0]


def _is_run(positions: Positions) -> bool:
    return bool((np.diff(positions) == 1).all())


def _spans(group: list[int]) -> list[list[int]]:
    """A group is stored under a mask, unless it is a few runs of neighbours."""
    runs = [each.tolist() for each in np.split(group, np.flatnonzero(np.diff(group) > 1) + 1)]
    return runs if len(runs) <= _FEWEST_IN_A_VECTOR else [group]
