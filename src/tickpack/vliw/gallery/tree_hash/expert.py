"""The tree-hash task at its scored shape, laid out by hand. expert.md counts where the slots go."""

from tickpack.common.errors import TickpackError
from tickpack.vliw.expert import Assembler, Buffer, Words, lays_out
from tickpack.vliw.gallery.tree_hash import plain
from tickpack.vliw.gallery.tree_hash.by_stores import StoreLookup
from tickpack.vliw.gallery.tree_hash.nested import CENTRES, LOWER, PITCHES, SALT, SPARE, TO_DEPTH_9, UPPER, Tree, rows
from tickpack.vliw.gallery.tree_hash.rounds import Rounds

HEIGHT, ROUNDS, BATCH, LANES = 10, 16, 256, 8
GROUPS = BATCH // LANES
_OVER_TREE = 2048  # from a vector of the tree to one of the indices

# How many groups, from the first, use the store engine in their second descent: as many as it has time for.
BY_STORES, PARKED = 24, 26


@lays_out(plain.tree_hash_values)
def tree_hash_values_expert(
    code: Assembler, header: Buffer, tree: Buffer, indices: Buffer, values: Buffer, *, rounds: int
) -> None:
    """Hash values down a tree: values only, at the scored shape."""
    walk, leaves = _down_to_the_leaves(code, tree, values, rounds, with_indices=False)
    results = walk.last_five_by_stores(StoreLookup(code, walk.salted), leaves[:BY_STORES])
    for group in range(BY_STORES, GROUPS):
        with code.group(group):
            results.append(walk.last_five(leaves[group]))
    _store(code, values, results)


@lays_out(plain.tree_hash_indices)
def tree_hash_indices_expert(
    code: Assembler, header: Buffer, tree: Buffer, indices: Buffer, values: Buffer, *, rounds: int
) -> None:
    """Hash values down a tree: values and indices, at the scored shape."""
    walk, leaves = _down_to_the_leaves(code, tree, values, rounds, with_indices=True)
    results = []
    for group, leaf in enumerate(leaves):
        with code.group(group):
            results.append(walk.last_five_with_index(leaf, park=group < PARKED))
    _store(code, values, [value for value, _ in results])
    _store(code, indices, [index for _, index in results])


def _down_to_the_leaves(
    code: Assembler, buffer: Buffer, values: Buffer, rounds: int, with_indices: bool
) -> tuple[Rounds, list[Words]]:
    if (buffer.length, rounds, values.length, code.lanes) != (2 ** (HEIGHT + 1) - 1, ROUNDS, BATCH, LANES):
        raise TickpackError(
            f"this kernel is laid out by hand for height={HEIGHT} rounds={ROUNDS} batch={BATCH} "
            f"and {LANES} lanes: the one without -expert takes any shape and machine"
        )
    _make_numbers(code, values)
    tree = Tree(code, with_indices)
    tree.store_half(LOWER)
    vectors = [code.vload(values.address + offset) for offset in range(0, BATCH, LANES)]
    for row in rows(LANES):
        if _OVER_TREE <= row < values.address:
            code.apply("+", row - _OVER_TREE, _OVER_TREE)
    tree.store_half(UPPER)
    # The store engine makes every vector that the first two rounds do not need, in the order in which they are wanted.
    depth_2 = [tree.salted[node] for node in range(4, 8)]
    pitches = [sign * pitch for pitch in PITCHES.values() for sign in (1, -1)]
    late: list[Words | int] = [*depth_2, *CENTRES, *pitches, SALT, *range(TO_DEPTH_9, TO_DEPTH_9 + 4)]
    for word in late:
        code.splat(word, through=SPARE)

    walk, leaves = Rounds(code, tree.salted), []
    for group, vector in enumerate(vectors):
        with code.group(group):
            leaves.append(walk.to_the_leaves(vector ^ tree.nodes[1]))
    return walk, leaves


def _make_numbers(code: Assembler, values: Buffer) -> None:
    """Small numbers and the values' addresses, by arithmetic: it is idle at first, and load slots never are."""
    ones = code.splat(1)
    code.apply("+", ones, ones)
    for in_one_cycle in (
        [(1, "-", 1), (8, "+", 8), (8, "*", 8), (8, "+", 1), (8, "-", 1)],
        [(2, "+", 1), (2, "+", 2), (7, "-", 2), (16, "+", 16), (64, "+", 64), (16, "*", 16)],
        [(16, "+", 3), (32, "+", 1), (32, "*", 64)],
        [(33, "<<", 9)],
    ):
        for a, op, b in in_one_cycle:
            code.apply(op, a, b)

    # Two in every eight vectors, so that the hash's vector of 16s gives all the others.
    addresses = code.window(LANES)
    code.constant(values.address, into=addresses[0])
    for lane, (earlier, distance) in enumerate([(0, 8), (0, 64), (1, 64), (0, 128), (1, 128), (2, 128), (3, 128)], 1):
        code.apply("+", addresses[earlier], distance, into=addresses[lane])
    code.share(addresses)
    for _ in range(3):
        addresses += 16


def _store(code: Assembler, buffer: Buffer, vectors: list[Words]) -> None:
    """The records lie there, so this comes after the last gather."""
    for group, vector in enumerate(vectors):
        with code.group(group):
            code.store(buffer.address + LANES * group, vector)
