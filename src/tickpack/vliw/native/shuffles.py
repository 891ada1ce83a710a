"""Bring words that lie anywhere in registers into vectors, by two-input shuffles.

A value is a list of lanes, so a view costs nothing until its words are needed. Vectors that draw on the same sources
share a network of shuffles: a transpose of n vectors takes n log n.
"""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from tickpack.vliw.native.writer import Vector, Writer, constant

Lane = tuple[Vector, int]
Words = list[Lane]
_Wanted = tuple[Lane, ...]

_MOST_EXTRACTIONS = 2  # from one vector


def lanes_of(vectors: Iterable[Vector]) -> Words:
    return [(vector, lane) for vector in vectors for lane in range(vector.lanes)]


def constant_words(words: Iterable[int]) -> Words:
    return [(Vector(str(word)), 0) for word in words]


class Shuffler:
    def __init__(self, writer: Writer, width: int) -> None:
        self.writer, self.width = writer, width
        self._made: ChainMap[_Wanted, Vector] = ChainMap()
        self._copies: ChainMap[Vector, Vector] = ChainMap()
        self._extractions: Counter[Vector] = Counter()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run: its vectors are not used again after it."""
        self._made, self._copies = self._made.new_child(), self._copies.new_child()
        yield
        self._made, self._copies = self._made.parents, self._copies.parents

    def cut(self, words: Words, width: int = 0) -> list[Words]:
        return [words[start : start + (width or self.width)] for start in range(0, len(words), width or self.width)]

    def vectors(self, words: Words, width: int = 0) -> list[Vector]:
        """All are full but the last."""
        return self.arrange(self.cut(words, width))

    def arrange(self, pieces: Iterable[Words]) -> list[Vector]:
        """One vector for each piece."""
        wanted = list(map(tuple, pieces))
        by_sources: dict[frozenset[Vector], list[_Wanted]] = {}
        for piece in dict.fromkeys(wanted):
            if piece not in self._made:
                by_sources.setdefault(frozenset(vector for vector, _ in piece), []).append(piece)
        for group in by_sources.values():
            sources = list(dict.fromkeys(vector for vector, _ in group[0]))
            self._made.update(zip(group, self._from(sources, group), strict=True))
        return [self._made[piece] for piece in wanted]

    def _from(self, sources: list[Vector], pieces: list[_Wanted]) -> list[Vector]:
        scalars = {source for source in sources if source.lanes == 1}
        if len(scalars) == len(sources):
            return list(map(self._inserted, pieces))
        if scalars:
            parts = [scalars]
        elif len(sources) > 2:
            halves = sources[: len(sources) // 2], sources[len(sources) // 2 :]
            parts = [set(half) for half in halves if len(half) > 1]
        else:
            return [self._shuffled(sources, piece) for piece in pieces]
        for part in parts:
            pieces = self._merged(part, pieces)
        return self.arrange(map(list, pieces))

    def _merged(self, sources: set[Vector], pieces: list[_Wanted]) -> list[_Wanted]:
        """The pieces, after what each needs of these sources is moved to one vector, which others may share."""
        shared: list[dict[Lane, None]] = [{}]
        homes = []
        for piece in pieces:
            needed = dict.fromkeys(lane for lane in piece if lane[0] in sources)
            if len(shared[-1] | needed) > self.width:
                shared.append({})
            shared[-1] |= needed
            homes.append(len(shared) - 1)
        vectors = self.arrange([*lanes] * (1 + (len(lanes) == 1)) for lanes in shared)
        moved = [
            dict(zip(lanes, lanes_of([vector]), strict=False)) for lanes, vector in zip(shared, vectors, strict=True)
        ]
        return [tuple(moved[home].get(lane, lane) for lane in piece) for home, piece in zip(homes, pieces, strict=True)]

    def _inserted(self, piece: _Wanted) -> Vector:
        """Of scalars alone."""
        scalars = [scalar for scalar, _ in piece]
        if len(piece) == 1:
            return scalars[0]
        variables = [scalar for scalar in dict.fromkeys(scalars) if not scalar.is_constant]
        vector = constant((scalar.text if scalar.is_constant else "poison" for scalar in scalars), scalars[0].element)
        for scalar in variables:
            vector = self.writer.value(f"insertelement {vector}, {scalar}, i32 {scalars.index(scalar)}", vector)
        if not variables:
            return vector
        return self._shuffled([vector], tuple((vector, scalars.index(scalar)) for scalar in scalars))

    def _shuffled(self, sources: Sequence[Vector], piece: _Wanted) -> Vector:
        first, length = sources[0], max(source.lanes for source in sources)
        order = [lane + length * (vector != first) for vector, lane in piece]
        if order == list(range(first.lanes)):
            return first
        if len(order) == 1:
            return self._extracted(first, order[0])
        return self._shuffle([self.padded(source, length) for source in sources], order)

    def _extracted(self, vector: Vector, lane: int) -> Vector:
        """Many lanes are quicker to load from a copy on the stack than to extract. `volatile` makes LLVM keep it."""
        writer, scalar = self.writer, vector._replace(lanes=1)
        self._extractions[vector] += 1
        if self._extractions[vector] <= _MOST_EXTRACTIONS or vector.is_constant:
            return writer.value(f"extractelement {vector}, i32 {lane}", scalar)
        if vector not in self._copies:
            self._copies[vector] = writer.stack_slot(vector)
            writer.do(f"store volatile {vector}, {self._copies[vector]}")
        pointer = writer.value(
            f"getelementptr {vector.element}, {self._copies[vector]}, i32 {lane}", self._copies[vector]
        )
        return writer.value(f"load volatile {vector.element}, {pointer}", scalar)

    def padded(self, vector: Vector, length: int) -> Vector:
        """With more lanes, which must not be used."""
        if vector.lanes in (1, length):
            return vector if vector.lanes == length else self._inserted(((vector, 0),) * length)
        return self._shuffle([vector], [*range(vector.lanes), *["poison"] * (length - vector.lanes)])

    def _shuffle(self, sources: Sequence[Vector], order: Sequence[int | str]) -> Vector:
        first, second, *_ = *sources, sources[0]._replace(text="poison")
        return self.writer.value(
            f"shufflevector {first}, {second}, {constant(order)}", first._replace(lanes=len(order))
        )
