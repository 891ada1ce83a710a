"""Loads and stores. An element has 8, 16 or 32 bits in memory, and is a word in a register."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.facts import Facts
from tickpack.vliw.native.arithmetic import Arithmetic
from tickpack.vliw.native.shuffles import Lane, Words, lanes_of
from tickpack.vliw.native.writer import Vector, constant, splat, type_of

Positions = NDArray[np.int64]

_FEWEST_IN_A_VECTOR = 3  # words, for a vector load or store to beat scalar ones


class Place(NamedTuple):
    """Where position 0 is."""

    pointer: str
    element: str


class Permute(NamedTuple):
    """An instruction that looks each lane up in a table of some registers."""

    intrinsic: str
    registers: int
    most_words: int
    """In a table for which several of them, and selects, still beat a gather."""


_PERMUTES = {
    "avx512f": Permute("llvm.x86.avx512.vpermi2var.d.512", 2, 256),
    "avx2": Permute("llvm.x86.avx2.permd", 1, 32),
}


class Memory:
    def __init__(self, arithmetic: Arithmetic, features: frozenset[str]) -> None:
        self.arithmetic, self.shuffler, self.writer = arithmetic, arithmetic.shuffler, arithmetic.writer
        self.width = self.shuffler.width
        self.permute = next((each for feature, each in _PERMUTES.items() if feature in features), None)

    def moved(self, place: Place, distance: object) -> Place:
        """`distance` is a constant position, or a vector of signed ones."""
        distance = distance if isinstance(distance, Vector) else f"i64 {distance}"
        pointer = self.writer.value(f"getelementptr {place.element}, ptr {place.pointer}, {distance}")
        return place._replace(pointer=pointer)

    def load(self, place: Place, reads: Sequence[Positions]) -> list[Words]:
        """Nothing is touched beyond the lowest and the highest of these positions."""
        cuts = [np.split(positions, range(self.width, len(positions), self.width)) for positions in reads]
        scattered = [piece for pieces in cuts for piece in pieces if not _is_run(piece)]
        covered = self._cover(place, np.unique(np.concatenate(scattered))) if scattered else {}
        arranged = iter(
            self.shuffler.arrange([covered[position] for position in piece.tolist()] for piece in scattered)
        )
        return [
            lanes_of([self._run(place, piece[0], len(piece)) if _is_run(piece) else next(arranged) for piece in pieces])
            for pieces in cuts
        ]

    def _cover(self, place: Place, positions: Positions) -> dict[int, Lane]:
        """Load these rising positions, in whole vectors where they lie close enough."""
        lanes: dict[int, Lane] = {}
        length = min(self.width, positions[-1] - positions[0] + 1)
        for group in self._groups(positions):
            if len(group) < min(_FEWEST_IN_A_VECTOR, self.width // 2):
                lanes |= {position: (self._run(place, position, 1), 0) for position in group}
            else:
                start = int(min(group[0], positions[-1] + 1 - length))
                vector = self._run(place, start, int(length))
                lanes |= {position: (vector, position - start) for position in group}
        return lanes

    def _groups(self, positions: Positions) -> Iterator[list[int]]:
        """Of rising positions, so that one vector spans each."""
        while len(positions):
            count = np.searchsorted(positions, positions[0] + self.width)
            yield positions[:count].tolist()
            positions = positions[count:]

    def _run(self, place: Place, start: int, length: int) -> Vector:
        pointer = self.moved(place, start).pointer
        loaded = self.writer.vector(f"load {type_of(length, place.element)}, ptr {pointer}, align 1", length)
        return self._widened(loaded, place)

    def _widened(self, loaded: Vector, place: Place) -> Vector:
        return loaded if place.element == "i32" else self.arithmetic.cast("zext", loaded, place.element, "i32")

    def _narrowed(self, words: Vector, place: Place) -> str:
        narrow = words if place.element == "i32" else self.arithmetic.cast("trunc", words, "i32", place.element)
        return f"{words.type(place.element)} {narrow.text}"

    def store(self, place: Place, positions: Positions, words: Words) -> None:
        """No position repeats. The words between them are not touched."""
        at = dict(zip(positions.tolist(), words, strict=True))
        spans = [span for group in self._groups(np.sort(positions)) for span in _spans(group)]
        pieces = ([at.get(position, at[span[0]]) for position in range(span[0], span[-1] + 1)] for span in spans)
        for span, vector in zip(spans, self.shuffler.arrange(pieces), strict=True):
            value, pointer = self._narrowed(vector, place), self.moved(place, span[0]).pointer
            if len(span) == vector.lanes:
                self.writer.do(f"store {value}, ptr {pointer}, align 1")
            else:
                mask = constant((int(span[0] + lane in at) for lane in range(vector.lanes)), "i1")
                self.writer.do(
                    f"call void @llvm.masked.store({value}, ptr {pointer}, i32 1, {mask.type('i1')} {mask.text})"
                )

    def gather(self, place: Place, length: int, indices: Sequence[Vector], facts: Facts) -> list[Vector]:
        """The indices are in range."""
        low, high = min(facts.low, length - 1), min(facts.high, length - 1)
        if self.permute and high - low < self.permute.most_words and indices[0].lanes >= self.width // 2:
            (table,) = self.load(place, [np.arange(low, high + 1)])
            registers = [self.shuffler.padded(each, self.width) for each in self.shuffler.vectors(table)]
            return [self._permuted(self.permute, registers, index, low) for index in indices]
        return [self._widened(self._gathered(place, index), place) for index in indices]

    def _gathered(self, place: Place, index: Vector) -> Vector:
        pointers, elements = self.moved(place, index).pointer, index.type(place.element)
        if index.lanes == 1:
            return self.writer.vector(f"load {elements}, ptr {pointers}, align 1", 1)
        operands = f"{index.type('ptr')} {pointers}, i32 1, {index.type('i1')} splat (i1 1), {elements} poison"
        return self.writer.vector(f"call {elements} @llvm.masked.gather({operands})", index.lanes)

    def _permuted(self, permute: Permute, registers: list[Vector], index: Vector, low: int) -> Vector:
        """Look the low bits up in each part of the table, and let the others choose among the parts."""
        arithmetic, width, wanted = self.arithmetic, self.width, index.lanes
        (index,) = self.shuffler.arrange([(lanes_of([index]) * width)[:width]])
        index, found = arithmetic.combine("-", index, splat(low, width)), []
        for start in range(0, len(registers), permute.registers):
            first, second = registers[start], registers[min(start + 1, len(registers) - 1)]
            operands = ", ".join(map(str, (first, index, second)[: permute.registers + 1]))
            found.append(self.writer.vector(f"call {index.type()} @{permute.intrinsic}({operands})", width))
        bit = permute.registers * width
        while len(found) > 1:
            is_set = arithmetic.compare("ne", arithmetic.combine("&", index, splat(bit, width)), splat(0, width))
            pairs = (found[start : start + 2] for start in range(0, len(found), 2))
            found, bit = [arithmetic.select(is_set, pair[-1], pair[0]) for pair in pairs], 2 * bit
        return self.shuffler.arrange([lanes_of(found)[:wanted]])[0]

    def scatter(self, place: Place, indices: Words, words: Words) -> None:
        for pair in zip(indices, words, strict=True):
            index, word = self.shuffler.arrange([lane] for lane in pair)
            self.writer.do(f"store {self._narrowed(word, place)}, ptr {self.moved(place, index).pointer}, align 1")


def _is_run(positions: Positions) -> bool:
    return bool((np.diff(positions) == 1).all())


def _spans(group: list[int]) -> list[list[int]]:
    """A group is stored under a mask, unless it is a few runs of neighbours."""
    runs = [each.tolist() for each in np.split(group, np.flatnonzero(np.diff(group) > 1) + 1)]
    return runs if len(runs) <= _FEWEST_IN_A_VECTOR else [group]
