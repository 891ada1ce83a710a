"""The hand-laid-out kernels' copy of the tree: records of a node and its two children, nested in dead memory.

A record at depth 3 has its four records at depth 5 around it, and each of those its four at depth 7. They lie one and
two pitches to either side, so a step down is one `multiply_add`: the first branch selects the signed pitch, and the
second, taken as -1 or -2 by an `|`, multiplies it. No index is kept. A record at depth 7 holds the address of its
grandchildren in the original tree, and one at depth 3 the index of its own.
"""

from collections.abc import Iterator

from tickpack.vliw.expert import Assembler, Table, Words

BEFORE_ROOT = 6
"""Node n, counted from 1, is at this address plus n. Every vector that is loaded or stored starts whole vectors on."""
SPARE = 0
"""The header and the root make one vector of dead memory that no gather reaches."""

LEFT, RIGHT, ONWARD, PARENT = range(4)
PITCHES = {3: 100, 5: 20, 7: 4}
CENTRES = (262, 2302)
"""Of the two halves: over depths 2 to 8, and over the indices and values. The second branch picks the half."""
REACH = range(CENTRES[0] - 248, CENTRES[1] + 252)

DISPLACEMENT = 3
"""Depth 9 is loaded from this far below its node, so that twice that address, plus the branch, is the child's."""


def store_records(code: Assembler, nodes: Words, salt: int, with_indices: bool) -> None:
    """`nodes[n]` is node n, down to depth 8. The records hold each node xored with `salt`."""
    table = Table(code, BEFORE_ROOT)

    def fill(node: int, address: int) -> None:
        for field, source in ((LEFT, 2 * node), (RIGHT, 2 * node + 1), (PARENT, node)):
            code.apply("^", nodes[source], salt, into=table[address + field])

    # The upper half goes first: the lower must wait until the whole tree has been loaded.
    for half in (1, 0):
        for top, top_address in sorted(_tops(half), key=lambda record: record[1]):
            fill(top, top_address)
            if with_indices:
                code.constant(4 * top + 1, into=table[top_address + ONWARD])
            for middle, middle_address in _below(top, top_address, PITCHES[5]):
                fill(middle, middle_address)
                bottoms = list(_below(middle, middle_address, PITCHES[7]))
                for bottom, address in bottoms:
                    fill(bottom, address)
                first, *others = (table[address + ONWARD] for _, address in bottoms)
                code.constant(BEFORE_ROOT + 16 * middle - DISPLACEMENT, into=first)
                for number, onward in enumerate(others, 1):
                    code.apply("+", first, 4 * number, into=onward)
            table.store(below=top_address + PITCHES[3] // 2)
        table.store()


def _offset(pitch: int, first: int, second: int) -> int:
    """Where two branches lead, each 0 for left and 1 for right."""
    return (-pitch if first else pitch) * (-1 - second)


def _tops(half: int) -> Iterator[tuple[int, int]]:
    for first in (0, 1):
        for third in (0, 1):
            yield 8 + 4 * first + 2 * half + third, CENTRES[half] + _offset(PITCHES[3], first, third)


def _below(node: int, address: int, pitch: int) -> Iterator[tuple[int, int]]:
    for branches in range(4):
        yield 4 * node + branches, address + _offset(pitch, *divmod(branches, 2))
