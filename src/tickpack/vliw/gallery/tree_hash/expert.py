"""The tree-hash task at its scored shape, laid out by hand. docs/vliw-expert.md counts where every slot goes.

Between rounds a value lacks the hash's last constant, `SALT`, which the nodes carry in its place. `SALT` is odd, so the
low bit of such a value is 1 where the walk goes left.
"""

from tickpack.common.errors import TickpackError
from tickpack.vliw.expert import Assembler, Buffer, Records, Words, lays_out
from tickpack.vliw.gallery.tree_hash import nested, plain
from tickpack.vliw.gallery.tree_hash.nested import BEFORE_ROOT, LEFT, ONWARD, PARENT, PITCHES, RIGHT

ROUNDS, LANES = 16, 8
SALT = 0xB55A4F09
SPLAT_AREA = 0  # the header and the root


@lays_out(plain.tree_hash_values)
def tree_hash_values_expert(
    code: Assembler, header: Buffer, tree: Buffer, indices: Buffer, values: Buffer, *, rounds: int
) -> None:
    """Hash values down a tree: values only, at the scored shape."""
    _lay_out(code, tree, values, None, rounds)


@lays_out(plain.tree_hash_indices)
def tree_hash_indices_expert(
    code: Assembler, header: Buffer, tree: Buffer, indices: Buffer, values: Buffer, *, rounds: int
) -> None:
    """Hash values down a tree: values and indices, at the scored shape."""
    _lay_out(code, tree, values, indices, rounds)


def _lay_out(code: Assembler, tree: Buffer, values: Buffer, indices: Buffer | None, rounds: int) -> None:
    if (tree.length, rounds, values.length, code.lanes) != (2 ** (nested.HEIGHT + 1) - 1, ROUNDS, nested.BATCH, LANES):
        raise TickpackError(
            f"this kernel is laid out by hand for height={nested.HEIGHT} rounds={ROUNDS} batch={nested.BATCH} "
            f"and {LANES} lanes: the one without -expert takes any shape and machine"
        )
    _make_numbers(code, values)
    offsets = range(0, values.length, LANES)
    vectors = [code.vload(values.address + offset) for offset in offsets]
    nodes = Words.join(code.vload(BEFORE_ROOT + node) for node in range(0, 512, LANES))
    root, walk = nodes[1], _Walk(code, {node: nodes[node] ^ SALT for node in range(1, 8)})
    nested.store_records(code, nodes, SALT, with_indices=indices is not None)
    for number in (PITCHES[5], -PITCHES[5], PITCHES[7], -PITCHES[7]):  # not wanted until the records are stored
        code.splat(number, through=SPLAT_AREA)

    results = []
    for group, vector in enumerate(vectors):
        with code.group(group):
            results.append(walk.last_five_rounds(walk.to_the_leaves(vector ^ root), indices is not None))
    # The records lie where the results go, so these stores follow every gather.
    for group, (offset, result) in enumerate(zip(offsets, results, strict=True)):
        with code.group(group):
            for buffer, words in zip((values, indices), result, strict=True):
                if buffer and words is not None:
                    code.store(buffer.address + offset, words)


def _make_numbers(code: Assembler, values: Buffer) -> None:
    """Small numbers and every fixed address, by arithmetic: it is idle at first, and load slots never are."""
    ones = code.splat(1)
    twos = ones + ones
    threes = twos + ones
    numbers = {1: ones[0], 2: twos[0], 3: threes[0], 8: code.constant(8)}
    for a, b in ((2, 2), (4, 1), (4, 3), (8, 8), (16, 16), (32, 32), (8, 1), (16, 3), (32, 1)):
        numbers[a + b] = numbers[a] + numbers[b]
    code.apply("<<", 33, 9)
    code.constant(BEFORE_ROOT)

    first = code.series(values.address, LANES)
    for addresses, op, count in ((first, "+", 3), (first - (values.address - BEFORE_ROOT), "+", 7), (first, "-", 4)):
        for _ in range(count):
            addresses = code.apply(op, addresses, LANES * LANES)


class _Walk:
    """The rounds, for one vector of values at a time."""

    def __init__(self, code: Assembler, top: dict[int, Words]) -> None:
        self.code, self.top = code, top

    def to_the_leaves(self, mixed: Words) -> Words:
        """Rounds 0 to 10, from a value that is already xored with the root."""
        code = self.code
        value, address = self._top_three(mixed)
        for depth in (5, 7):
            value, left, _ = self._two_rounds(value, address, keep=2)
            address = self._step(value, left, PITCHES[depth], address)
        # The original tree has no salt, so from here on the value must have it.
        value, left, records = self._two_rounds(value, address, keep=3, salted=True)
        right = value & 1
        address = records[ONWARD] + code.select(left, right, code.select(right, 3, 2))
        mixed, _ = self._mix(value, address, _depth(9), keep=2, field=nested.DISPLACEMENT)
        value = self._hash(mixed, salted=True)
        return self._hash(value ^ code.load(code.madd(address, 2, value & 1), _depth(10)))

    def last_five_rounds(self, value: Words, with_indices: bool) -> tuple[Words, Words | None]:
        value, address = self._top_three(self.code.apply("^", value, self.top[1], scalar=True))
        value, left, records = self._two_rounds(value, address, keep=3 if with_indices else 2, salted=True)
        return value, records[ONWARD] + self.code.madd(left, -2, value & 1) if with_indices else None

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
        return self.code.madd(value | -2, self.code.select(left, pitch, -pitch), centre)

    def _two_rounds(
        self, value: Words, address: Words, keep: int, salted: bool = False
    ) -> tuple[Words, Words, Records]:
        """Both from one record a lane: the value, the branch between them, and the records."""
        mixed, records = self._mix(value, address, nested.REACH, keep, PARENT)
        value = self._hash(mixed)
        left = value & 1
        return self._hash(value ^ records.select(left, LEFT, RIGHT), salted), left, records

    def _mix(self, value: Words, address: Words, reach: range, keep: int, field: int) -> tuple[Words, Records]:
        """Xor each lane with a word of its record as that lands, which also packs the results."""
        mixed = self.code.window(LANES)

        def visit(lane: int, record: Words) -> None:
            self.code.apply("^", value[lane], record[field], into=mixed[lane])

        return mixed, Records(address, reach, keep, visit)

    def _hash(self, a: Words, salted: bool = False) -> Words:
        madd = self.code.madd
        a = madd(a, 1 + (1 << 12), 0x7ED55D16)
        a = (a ^ 0xC761C23C) ^ (a >> 19)
        a = madd(a, 33, 0x165667B1 + 0xD3A2646C) ^ madd(a, 33 << 9, 0x165667B1 << 9)
        a = madd(a, 9, 0xFD7046C5)
        return (a ^ SALT if salted else a) ^ (a >> 16)


def _depth(depth: int) -> range:
    """The addresses of the original tree's nodes at this depth."""
    return range(BEFORE_ROOT + 2**depth, BEFORE_ROOT + 2 ** (depth + 1))
