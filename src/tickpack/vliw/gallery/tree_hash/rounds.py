"""The sixteen rounds of the hand-laid-out kernels, for one vector of values at a time.

Between rounds a value lacks the hash's last constant, `SALT`, which the nodes carry in its place. `SALT` is odd, so the
low bit of such a value is 1 where the walk goes left.
"""

from typing import NamedTuple

from tickpack.vliw.expert import Assembler, Reach, Records, Words
from tickpack.vliw.gallery.tree_hash import by_stores, nested
from tickpack.vliw.gallery.tree_hash.by_stores import StoreLookup, Waiting
from tickpack.vliw.gallery.tree_hash.nested import BEFORE_ROOT, LEFT, ONWARD, PARENT, PITCHES, RIGHT, SALT, SPARE

_HOST_DISTANCE = 2  # groups: by then a guest's branch at depth 3 is known


class _Pair(NamedTuple):
    """What two rounds on one record leave."""

    value: Words
    left: Words  # the branch between them
    records: Records


class Rounds:
    def __init__(self, code: Assembler, salted: dict[int, Words]) -> None:
        """`salted[n]` is node n xored with `SALT`."""
        self.code, self.salted = code, salted

    def to_the_leaves(self, mixed: Words) -> Words:
        """Rounds 0 to 10, from a value that is already xored with the root."""
        code = self.code
        value, address = self._top_three(mixed)
        for depth in (3, 5):
            value, left, _ = self._pair(value, address, depth)
            address = self._step(value, left, PITCHES[depth + 2], address)
        # The original tree has no salt, so from here on the value must have it.
        value, left, records = self._pair(value, address, 7, keep=3, salted=True)
        right, first = value & 1, nested.TO_DEPTH_9
        address = records[ONWARD] + code.select(left, *(code.select(right, at + 1, at) for at in (first, first + 2)))
        mixed, _ = self._land(value, address, _addresses(depth=9), nested.DISPLACEMENT)
        value = self._hash(mixed, salted=True)
        return self._hash(value ^ code.load(code.madd(address, 2, value & 1), _addresses(depth=10)))

    def last_five(self, value: Words) -> Words:
        return self._pair(*self._top_three(self._with_root(value)), 3, salted=True).value

    def last_five_by_stores(self, lookup: StoreLookup, values: list[Words]) -> list[Words]:
        """For the groups from 0 on, each of which finds the child of one before it."""
        code = self.code
        waiting: dict[int, Waiting] = {}
        results = []
        for group, leaf in enumerate(values):
            with code.group(group):
                value, first, second = self._three_rounds(self._with_root(leaf))
                guest = waiting.pop(group - _HOST_DISTANCE, None)
                mixed, records, guest_mixed = lookup.look_up(value, [first, second, value & 1], guest)
                value = self._hash(mixed)
                waiting[group] = Waiting(value, value & 1, records)
            if guest:
                with code.group(group - _HOST_DISTANCE):
                    results.append(self._hash(guest_mixed, salted=True))
        for group, (value, left, records) in waiting.items():
            with code.group(group):
                results.append(self._hash(value ^ records.select(left, by_stores.LEFT, by_stores.RIGHT), salted=True))
        return results

    def last_five_with_index(self, value: Words, *, park: bool) -> tuple[Words, Words]:
        """The value and its node's index. `park` packs the records' indices through memory: a load for a select."""
        code = self.code
        value, address = self._top_three(self._with_root(value))
        value, left, records = self._pair(value, address, 3, keep=2 if park else 3, salted=True, park=park)
        right = value & 1
        if park:
            return value, code.madd(left, -2, code.vload(SPARE)) + right
        return value, records[ONWARD] + code.madd(left, -2, right)

    def _with_root(self, value: Words) -> Words:
        return self.code.apply("^", value, self.salted[1], scalar=True)

    def _three_rounds(self, mixed: Words) -> tuple[Words, Words, Words]:
        """By selects: the value, and the first two branches."""
        select, top = self.code.select, self.salted
        value = self._hash(mixed)
        first = value & 1
        value = self._hash(value ^ select(first, top[2], top[3]))
        second = value & 1
        node = select(second, select(first, top[4], top[6]), select(first, top[5], top[7]))
        return self._hash(value ^ node), first, second

    def _top_three(self, mixed: Words) -> tuple[Words, Words]:
        """The value after three rounds, and the address of its record at depth 3."""
        value, first, second = self._three_rounds(mixed)
        return value, self._step(value, first, PITCHES[3], self.code.select(second, *nested.CENTRES))

    def _step(self, value: Words, left: Words, pitch: int, centre: Words) -> Words:
        code = self.code
        return code.madd(code.apply("|", value, -2, scalar=True), code.select(left, pitch, -pitch), centre)

    def _pair(
        self, value: Words, address: Words, depth: int, keep: int = 2, salted: bool = False, park: bool = False
    ) -> _Pair:
        mixed, records = self._land(value, address, nested.reach(depth), PARENT, keep, park)
        value = self._hash(mixed)
        left = value & 1
        return _Pair(self._hash(value ^ records.select(left, LEFT, RIGHT), salted), left, records)

    def _land(
        self, value: Words, address: Words, reach: Reach, field: int, keep: int = 2, park: bool = False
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
