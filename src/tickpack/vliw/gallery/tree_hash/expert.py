"""The tree-hash task at its scored shape, laid out by hand. expert.md counts where the slots go."""

from collections.abc import Callable, Sequence

from tickpack.common.errors import TickpackError
from tickpack.vliw.expert import Assembler, Buffer, Words, lays_out
from tickpack.vliw.gallery.tree_hash import nested, plain
from tickpack.vliw.gallery.tree_hash.nested import BEFORE_ROOT, PITCHES, SPARE
from tickpack.vliw.gallery.tree_hash.rounds import SALT, Rounds

HEIGHT, ROUNDS, BATCH, LANES = 10, 16, 256, 8

# How many groups, from the first, find their index in each way: as many as the load and flow engines have room for.
PARKED, BY_SELECTS = 26, 16


@lays_out(plain.tree_hash_values)
def tree_hash_values_expert(
    code: Assembler, header: Buffer, tree: Buffer, indices: Buffer, values: Buffer, *, rounds: int
) -> None:
    """Hash values down a tree: values only, at the scored shape."""
    walk, leaves = _down_to_the_leaves(code, tree, values, rounds, with_indices=False)
    _finish(code, [values], lambda group: [walk.last_five(leaves[group])])


@lays_out(plain.tree_hash_indices)
def tree_hash_indices_expert(
    code: Assembler, header: Buffer, tree: Buffer, indices: Buffer, values: Buffer, *, rounds: int
) -> None:
    """Hash values down a tree: values and indices, at the scored shape."""
    walk, leaves = _down_to_the_leaves(code, tree, values, rounds, with_indices=True)

    def last_five(group: int) -> tuple[Words, Words]:
        return walk.last_five_with_index(leaves[group], park=group < PARKED, by_selects=group < BY_SELECTS)

    _finish(code, [values, indices], last_five)


def _down_to_the_leaves(
    code: Assembler, tree: Buffer, values: Buffer, rounds: int, with_indices: bool
) -> tuple[Rounds, list[Words]]:
    if (tree.length, rounds, values.length, code.lanes) != (2 ** (HEIGHT + 1) - 1, ROUNDS, BATCH, LANES):
        raise TickpackError(
            f"this kernel is laid out by hand for height={HEIGHT} rounds={ROUNDS} batch={BATCH} "
            f"and {LANES} lanes: the one without -expert takes any shape and machine"
        )
    _make_numbers(code, values)
    vectors = [code.vload(values.address + offset) for offset in range(0, BATCH, LANES)]
    nodes = Words.join(code.vload(BEFORE_ROOT + node) for node in range(0, 512, LANES))
    walk = Rounds(code, {node: nodes[node] ^ SALT for node in range(1, 8)})
    # The store engine makes the vectors that are wanted last, before and after it stores the records.
    for centre in nested.CENTRES:
        code.splat(centre, through=SPARE)
    nested.store_records(code, nodes, SALT, with_indices)
    for depth in (5, 7):
        code.splat(PITCHES[depth], through=SPARE)
        code.splat(-PITCHES[depth], through=SPARE)

    leaves = []
    for group, vector in enumerate(vectors):
        with code.group(group):
            leaves.append(walk.to_the_leaves(vector ^ nodes[1]))
    return walk, leaves


def _make_numbers(code: Assembler, values: Buffer) -> None:
    """Small numbers and every fixed address, by arithmetic: it is idle at first, and load slots never are."""
    ones = code.splat(1)
    code.apply("+", ones + ones, ones)
    for a, b in ((2, 2), (4, 1), (4, 3), (8, 4), (8, 8), (16, 16), (32, 32), (8, 1), (16, 3), (32, 1)):
        code.apply("+", a, b)
    code.apply("<<", 33, 9)
    code.constant(BEFORE_ROOT)

    first = code.series(values.address, LANES)
    for addresses, op, count in ((first, "+", 3), (first - (values.address - BEFORE_ROOT), "+", 7), (first, "-", 4)):
        for _ in range(count):
            addresses = code.apply(op, addresses, LANES * LANES)


def _finish(code: Assembler, buffers: list[Buffer], compute: Callable[[int], Sequence[Words]]) -> None:
    """Compute each group's vector for each buffer. The records lie there, so no store comes before the last gather."""
    results = []
    for group in range(BATCH // LANES):
        with code.group(group):
            results.append(compute(group))
    for group, vectors in enumerate(results):
        with code.group(group):
            for buffer, vector in zip(buffers, vectors, strict=True):
                code.store(buffer.address + LANES * group, vector)
