"""The hand-laid-out kernels' copy of the tree: records of a node and its two children, nested in dead memory.

A record at depth 3 has its four records at depth 5 around it, and each of those its four at depth 7. They lie one and
two pitches to either side, so a step down is one `multiply_add`: the first branch selects the signed pitch, and the
second, taken as -1 or -2 by an `|`, multiplies it. No index is kept. A record at depth 7 holds a pointer to its
grandchildren in the original tree, and one at depth 3 the index of its own.

The pointers are 6, 10, 14 and so on, since the select that adds two branches to one can add any constant too. Every
second pointer is thus the address of a vector of the tree, and doubles as that.
"""

from functools import cache
from itertools import product

from tickpack.vliw.expert import Assembler, Table, Words

SALT = 0xB55A4F09
"""The hash's last constant. The records hold each node xored with it."""
BEFORE_ROOT = 6
"""Node n, counted from 1, is at this address plus n. Every vector that is loaded or stored starts whole vectors on."""
SPARE = 0
"""The header and the root make one vector of dead memory that no gather reaches."""

WIDTH = 4
LEFT, RIGHT, ONWARD, PARENT = range(WIDTH)
PITCHES = {3: 100, 5: 20, 7: WIDTH}
LOWER, UPPER = CENTRES = (262, 2302)
"""Of the two halves: over depths 2 to 8, and over the indices and values. No record lies at either."""
_HALF_WIDTH = 256

DISPLACEMENT = 3
"""Depth 9 is loaded from this far below its node, so that twice that address, plus the branch, is the child's."""
TO_DEPTH_9 = 512 - DISPLACEMENT
"""From a pointer to where the first of its four nodes is loaded from."""

LOADED_EVERY = 16  # pointers: as often as the load engine has time to make one in place of the alu


@cache
def records(depth: int) -> dict[int, int]:
    """The address of each node's record. The second branch picks the half."""
    if depth == 3:
        return {
            8 + 4 * first + 2 * half + third: CENTRES[half] + _offset(PITCHES[3], first, third)
            for first, half, third in product((0, 1), repeat=3)
        }
    return {
        4 * node + branches: address + _offset(PITCHES[depth], *divmod(branches, 2))
        for node, address in records(depth - 2).items()
        for branches in range(4)
    }


def reach(depth: int) -> list[range]:
    return [range(address, address + WIDTH) for address in records(depth).values()]


def rows(lanes: int) -> list[int]:
    """The address of each vector of memory that holds a record."""
    addresses = (address for depth in PITCHES for address in records(depth).values())
    return sorted({address - (address - BEFORE_ROOT) % lanes for address in addresses})


def _offset(pitch: int, first: int, second: int) -> int:
    """Where two branches lead, each 0 for left and 1 for right."""
    return (-pitch if first else pitch) * (-1 - second)


class Tree:
    """Loads the tree down to depth 8, through pointers that are made where their records will need them."""

    def __init__(self, code: Assembler, with_indices: bool) -> None:
        self.code, self.with_indices = code, with_indices
        self.table = Table(code, BEFORE_ROOT)
        self.pointers = {node: self.table[address + ONWARD] for node, address in records(7).items()}
        vectors = list(self.pointers.values())[::2]
        code.share(code.constant(BEFORE_ROOT, into=vectors[0]))
        for number in range(1, len(vectors)):
            distance = number & -number  # the lowest bit, so that no chain is longer than six
            code.share(code.apply("+", vectors[number - distance], code.lanes * distance, into=vectors[number]))
        self.nodes = Words.join(code.vload(address) for address in vectors)
        self.salted = {node: self.nodes[node] ^ SALT for node in range(1, 8)}

    def store_half(self, centre: int) -> None:
        """The memory that it covers must have been loaded."""
        everything = [(address, depth, node) for depth in PITCHES for node, address in records(depth).items()]
        for address, depth, node in sorted(everything):
            if abs(address - centre) < _HALF_WIDTH:
                self._fill(address, depth, node)
                self.table.store(below=address + WIDTH)
        self.table.store(below=centre + _HALF_WIDTH)

    def _fill(self, address: int, depth: int, node: int) -> None:
        code, table = self.code, self.table
        for field, source in ((LEFT, 2 * node), (RIGHT, 2 * node + 1), (PARENT, node)):
            self.salted[source] = code.apply("^", self.nodes[source], SALT, into=table[address + field])
        if depth == 3 and self.with_indices:
            code.constant(4 * node + 1, into=table[address + ONWARD])
        elif depth == 7 and node % LOADED_EVERY == 1:
            code.constant(BEFORE_ROOT + 4 * (node - 2**7), into=self.pointers[node])
        elif depth == 7 and node % 2:
            code.apply("+", self.pointers[node - 1], 4, into=self.pointers[node])
