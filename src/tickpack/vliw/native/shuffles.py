"""Bring words that lie anywhere in registers into vectors, by two-input shuffles.

A value is a list of lanes, so a view costs nothing until its words are needed. Vectors that draw on the same sources
share a network of shuffles: a transpose of n vectors takes n log n.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from tickpack.vliw.native.writer import Vector, Writer, constant, type_of

Lane = tuple[Vector, int]
Words = list[Lane]
_Wanted = tuple[Lane, ...]


def lanes_of(vectors: Iterable[Vector]) -> Words:
    return [(vector, lane) for vector in vectors for lane in range(vector.lanes)]


def constant_words(words: Iterable[int]) -> Words:
    return [(Vector(str(word), 1), 0) for word in words]


class Shuffler:
    def __init__(self, writer: Writer, width: int) -> None:
        self.writer, self.width = writer, width
        self._made: ChainMap[_Wanted, Vector] = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run: its vectors are not used again after it."""
        self._made = self._made.new_child()
        yield
        self._made = self._made.parents

    def cut(self, words: Words) -> list[Words]:
        return [words[start : start + self.width] for start in range(0, len(words), self.width)]

    def vectors(self, words: Words) -> list[Vector]:
        """All are full but the last."""
        return self.arrange(self.cut(words))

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
        variables = [scalar for scalar in dict.fromkeys(scalars) if scalar.text.startswith("%")]
        vector = constant("poison" if scalar in variables else scalar.text for scalar in scalars)
        for scalar in variables:
            vector = self.writer.vector(f"insertelement {vector}, {scalar}, i32 {scalars.index(scalar)}", len(piece))
        return self._shuffled([vector], tuple((vector, scalars.index(scalar)) for scalar in scalars))

    def _shuffled(self, sources: Sequence[Vector], piece: _Wanted) -> Vector:
        first, length = sources[0], max(source.lanes for source in sources)
        order = [lane + length * (vector != first) for vector, lane in piece]
        if order == list(range(first.lanes)):
            return first
        if len(order) == 1:
            return self.writer.vector(f"extractelement {first}, i32 {order[0]}", 1)
        left, *right = (self.padded(source, length) for source in sources)
        other = right[0] if right else f"{type_of(length)} poison"
        return self.writer.vector(f"shufflevector {left}, {other}, {constant(order)}", len(order))

    def padded(self, vector: Vector, length: int) -> Vector:
        """With more lanes, which must not be used."""
        if vector.lanes == length:
            return vector
        if vector.lanes == 1:
            return self._inserted(((vector, 0),) * length)
        order = constant([*range(vector.lanes), *["poison"] * (length - vector.lanes)])
        return self.writer.vector(f"shufflevector {vector}, {vector.type()} poison, {order}", length)
