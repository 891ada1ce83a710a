"""Depths 3 and 4 looked up by the store engine, which is otherwise idle, so that no address has to be computed.

For each lane, four rows of nodes are stored at address 0 or 1, or else out of the way, as its first three branches say.
The last to land is the right row, shifted by the third branch, and one load from address 0 brings a record:

    word     1                       3           5            7
             another group's child   the node    left child   right child

Word 1 chooses the child of an earlier group's lane, the *guest*, in the same way: the right child is stored there, and
then the left at the address that is the branch. Selecting by stores is txdywy/aopt's idea.
"""

from typing import NamedTuple

from tickpack.vliw.expert import Assembler, Records, Words
from tickpack.vliw.gallery.tree_hash.nested import LOWER, SPARE

GUEST, NODE, LEFT, RIGHT = 1, 3, 5, 7
_ROW_WORDS = 6
_DUMP = LOWER  # nothing reads the centre of a half
_REACH = range(SPARE, SPARE + 9)


class Waiting(NamedTuple):
    """A group that has hashed its node at depth 3, and needs one of the children."""

    value: Words
    left: Words
    records: Records


class StoreLookup:
    def __init__(self, code: Assembler, salted: dict[int, Words]) -> None:
        """Copy the rows side by side, through memory. Each begins with two words that do not matter."""
        self.code = code
        nodes = [node for n in (14, 12, 10, 8) for node in (n, n + 1, 2 * n, 2 * n + 2, 2 * n + 1, 2 * n + 3)]
        window = code.window(2 + len(nodes))
        for start in range(0, len(nodes), code.lanes):
            for lane in range(code.lanes):
                code.store(SPARE + lane, salted[nodes[start + lane]])
            code.vload(SPARE, into=window[2 + start :][: code.lanes])
        self.rows = [window[_ROW_WORDS * row :][: code.lanes] for row in range(4)]

    def look_up(self, value: Words, lefts: list[Words], guest: Waiting | None) -> tuple[Words, Records, Words]:
        """`value` xored with its node, its records, and the guest's value xored with its child."""
        code, (first, second, third) = self.code, lefts
        if_second = code.select(second, third, _DUMP)
        addresses = [third, if_second, code.select(first, third, _DUMP), code.select(first, if_second, _DUMP)]
        mixed, guest_mixed = code.window(len(value)), code.window(len(value))

        def prepare(lane: int) -> None:
            for address, row in zip(addresses, self.rows, strict=True):
                code.store(address[lane], row, _REACH)
            if guest:
                code.store(GUEST, guest.records[RIGHT][lane])
                code.store(guest.left[lane], guest.records[LEFT][lane], _REACH)

        def visit(lane: int, record: Words) -> None:
            code.apply("^", value[lane], record[NODE], into=mixed[lane])
            if guest:
                code.apply("^", guest.value[lane], record[GUEST], into=guest_mixed[lane])

        spare = Words.join([code.constant(SPARE)] * len(value))
        return mixed, Records(spare, None, 3, visit, prepare=prepare, from_end=True), guest_mixed
