"""Memory whose words and addresses may be hashes, in a form that a legal reordering of accesses leaves equal.

Memory is cut into segments, so that an access at an unknown address covers whole ones. A segment lists the words stored
at known addresses since its last store at an unknown one; a hash stands for all before that. Spills lie on top, apart:
they must be seen by whatever reads their words, yet leave no trace once those are overwritten.
"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field

from tickpack.vliw.ir.depend import merge_spans


@dataclass(slots=True)
class _Segment:
    start: int
    history: int = 0
    words: dict[int, int] = field(default_factory=dict)
    digest: int = 0
    """Of `words`, in any order."""
    spills: dict[int, int] = field(default_factory=dict)

    def overwrite(self, cause: int) -> None:
        self.history, self.digest = hash((self.history, self.digest, cause)), 0
        self.words.clear()
        self.spills.clear()


class SymbolicMemory:
    def __init__(self, spans: Iterable[tuple[int, int]]) -> None:
        """`spans` are the first and last words of every range that will be named."""
        self._starts = sorted({0, *(edge for low, high in spans for edge in (low, high + 1))})
        self._segments = [_Segment(start) for start in self._starts]
        self._states: dict[tuple[tuple[int, int], ...], int] = {}

    def _at(self, address: int) -> _Segment:
        return self._segments[bisect_right(self._starts, address) - 1]

    def _between(self, low: int, high: int) -> list[_Segment]:
        return self._segments[bisect_right(self._starts, low) - 1 : bisect_right(self._starts, high)]

    def load(self, address: int) -> int:
        segment = self._at(address)
        word = segment.spills.get(address, segment.words.get(address))
        return hash(("memory", address, segment.history)) if word is None else word

    def store(self, address: int, words: list[int], is_spill: bool) -> None:
        self._states.clear()
        for at, word in enumerate(words, address):
            segment = self._at(at)
            if is_spill:
                segment.spills[at] = word
                continue
            segment.spills.pop(at, None)
            if at in segment.words:
                segment.digest ^= hash((at, segment.words[at]))
            segment.digest ^= hash((at, word))
            segment.words[at] = word

    def gather(self, address: int, count: int, spans: tuple[tuple[int, int], ...]) -> list[int]:
        """Words from an unknown address, which depend on all that lie in these ranges."""
        if (state := self._states.get(spans)) is None:
            states = [(each.history, each.digest, len(each.spills)) for span in spans for each in self._between(*span)]
            state = self._states[spans] = hash(tuple(states))
        return [hash((state, address, lane)) for lane in range(count)]

    def scatter(self, address: int, words: list[int], low: int, high: int) -> None:
        self._states.clear()
        for segment in self._between(low, high):
            segment.overwrite(hash((address, *words)))

    def skip(self, spans: Iterable[tuple[int, int]]) -> None:
        """Account for the stores to these ranges by iterations that are not executed."""
        self._states.clear()
        for start in {segment.start for span in merge_spans(spans) for segment in self._between(*span)}:
            self._at(start).overwrite(0)

    def first_difference(self, other: "SymbolicMemory", low: int, high: int) -> int | None:
        """An address in the first segment of this range in which the two differ."""
        for ours, theirs in zip(self._between(low, high), other._between(low, high), strict=True):
            if different := (ours.words | ours.spills).items() ^ (theirs.words | theirs.spills).items():
                return min(different)[0]
            if ours.history != theirs.history:
                return ours.start
        return None
