"""The sixteen rounds of the hand-laid-out kernels, for one vector of values at a time.

Between rounds a value lacks the hash's last constant, `SALT`, which the nodes carry in its place. `SALT` is odd, so the
low bit of such a value is 1 where the walk goes left.
"""

from typing import NamedTuple

from tickpack.vliw.expert import Assembler, Records, Words
from tickpack.vliw.gallery.tree_hash import nested
from tickpack.vliw.gallery.tree_hash.nested import BEFORE_ROOT, LEFT, ONWARD, PARENT, PITCHES, RIGHT, SPARE

SALT = 0xB55A4F09


class _Pair(NamedTuple):
    """What two rounds on one record leave."""

    value: Words
    left: Words  # the branch between them
    records: Records


class Rounds:
    def __init__(self, code: Assembler, top: dict[int, Words]) -> None:
        """`top[n]` is node n xored with `SALT`, down to depth 2."""
        self.code, self.top = code, top

    def to_the_leaves(self, mixed: Words) -> Words:
        """Rounds 0 to 10, from a value that is already xored with the root."""
        code = self.code
        value, address = self._top_three(mixed)
        for depth in (5, 7):
            value, left, _ = self._pair(value, address)
            address = self._step(value, left, PITCHES[depth], address)
        # The original tree has no salt, so from here on the value must have it.
        value, left, records = self._pair(value, address, keep=3, salted=True)
        right = value & 1
        address = records[ONWARD] + code.select(left, right, code.select(right, 3, 2))
        mixed, _ = self._land(value, address, _addresses(depth=9), nested.DISPLACEMENT)
        value = self._hash(mixed, salted=True)
        return self._hash(value ^ code.load(code.madd(address, 2, value & 1), _addresses(depth=10)))

    def last_five(self, value: Words) -> Words:
        return self._pair(*self._from_the_root(value), salted=True).value

    def last_five_with_index(self, value: Words, *, park: bool, by_selects: bool) -> tuple[Words, Words]:
        """The value and its node's index. Each choice moves work between engines.

        `park` packs the records' indices through memory, for a load instead of a third select. `by_selects` adds the
        last two branches with two selects instead of a `multiply_add`.
        """
        code = self.code
        value, left, records = self._pair(*self._from_the_root(value), keep=2 if park else 3, salted=True, park=park)
        right = value & 1
        index = code.vload(SPARE) if park else records[ONWARD]
        if by_selects:
            return value, index + code.select(left, code.select(right, -1, -2), right)
        return value, code.madd(left, -2, index) + right if park else index + code.madd(left, -2, right)

    def _from_the_root(self, value: Words) -> tuple[Words, Words]:
        return self._top_three(self.code.apply("^", value, self.top[1], scalar=True))

    def _top_three(self, mixed: Words) -> tuple[Words, Words]:
        """Three rounds by selects: the value, and the address of its record at depth 3."""
        select, top = self.code.select, self.top
        value = self._hash(mixed)
        first = value & 1
        value = self._hash(value ^ select(first, top[2], top[3]))
        second = value & 1
        value = self._hash(value ^ select(second, select(first, top[4], top[6]), select(first, top[5], top[7])))
        return value, self._step(value, first, PITCHES[3], select(second, *nested.CENTRES))

    def _step(self, value: Words, left: Words, pitch: int, centre: Words) -> Words:
        code = self.code
        return code.madd(code.apply("|", value, -2, scalar=True), code.select(left, pitch, -pitch), centre)

    def _pair(self, value: Words, address: Words, keep: int = 2, salted: bool = False, park: bool = False) -> _Pair:
        mixed, records = self._land(value, address, nested.REACH, PARENT, keep, park)
        value = self._hash(mixed)
        left = value & 1
        return _Pair(self._hash(value ^ records.select(left, LEFT, RIGHT), salted), left, records)

    def _land(
        self, value: Words, address: Words, reach: range, field: int, keep: int = 2, park: bool = False
    ) -> tuple[Words, Records]:
        """Xor each lane with a word of its record as that lands, which also packs the results."""
        mixed = self.code.window(len(value))

        def visit(lane: int, record: Words) -> None:
            self.code.apply("^", value[lane], record[field], into=mixed[lane])
            if park:
                self.code.store(SPARE + lane, record[ONWARD])

        return mixed, Records(address, reach, keep, visit)

    def _hash(self, a: Words, salted: bool = False) -> Words:
        madd = self.code.madd
        a = madd(a, 1 + (1 << 12), 0x7ED55D16)
        a = (a ^ 0xC761C23C) ^ (a >> 19)
        a = madd(a, 33, 0x165667B1 + 0xD3A2646C) ^ madd(a, 33 << 9, 0x165667B1 << 9)
        a = madd(a, 9, 0xFD7046C5)
        return (a ^ SALT if salted else a) ^ (a >> 16)


def _addresses(depth: int) -> range:
    """Of the original tree's nodes at this depth."""
    return range(BEFORE_ROOT + 2**depth, BEFORE_ROOT + 2 ** (depth + 1))
