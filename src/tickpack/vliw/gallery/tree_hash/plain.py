"""The tree-hash task as it is defined, under its three contracts."""

from typing import Any

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.vliw.kernel import Baseline, kernel
from tickpack.vliw.lang import Consumed, In, InOut, Out, Value, where, zeros

HEADER_WORDS = 7
MAX_HEIGHT = 22
STARTER = Baseline({"height": 10, "rounds": 16, "batch": 256}, 147_734)


def hash_words(a: Value) -> Value:
    a = (a + 0x7ED55D16) + (a << 12)
    a = (a ^ 0xC761C23C) ^ (a >> 19)
    a = (a + 0x165667B1) + (a << 5)
    a = (a + 0xD3A2646C) ^ (a << 9)
    a = (a + 0xFD7046C5) + (a << 3)
    return (a ^ 0xB55A4F09) ^ (a >> 16)


def walk(tree: Value, value: Value, rounds: int) -> tuple[Value, Value]:
    """Send each value down from the root, and return the values and the nodes that they reach."""
    node = zeros(len(value))
    for _ in range(rounds):
        value = hash_words(value ^ tree[node])
        node = where(value % 2 == 0, 2 * node + 1, 2 * node + 2)
        node = where(node >= len(tree), 0, node)
    return value, node


def sizes(height: int = 10, rounds: int = 16, batch: int = 256) -> dict[str, int]:
    if not 0 <= height <= MAX_HEIGHT or rounds < 0 or batch < 1:
        raise TickpackError(f"height must be from 0 to {MAX_HEIGHT}, rounds 0 or more, and batch 1 or more")
    return {"header": HEADER_WORDS, "tree": 2 ** (height + 1) - 1, "indices": batch, "values": batch}


def inputs(rng: np.random.Generator, height: int, rounds: int, batch: int) -> dict[str, Any]:
    """These kernels read neither the header nor the indices, but other people's programs may."""
    nodes = 2 ** (height + 1) - 1
    addresses = [HEADER_WORDS, HEADER_WORDS + nodes, HEADER_WORDS + nodes + batch]
    return {"header": [rounds, nodes, batch, height, *addresses], "indices": np.zeros(batch, dtype=np.uint32)}


@kernel(sizes=sizes, inputs=inputs, workspace=0)
def tree_hash(header: In, tree: In, indices: Out, values: InOut, *, rounds: int) -> None:
    """Hash values down a tree: values and indices, with nothing else overwritten."""
    values[:], indices[:] = walk(tree, values[:], rounds)


@kernel(sizes=sizes, inputs=inputs, workspace=0)
def tree_hash_indices(header: Consumed, tree: Consumed, indices: Out, values: InOut, *, rounds: int) -> None:
    """Hash values down a tree: values and indices."""
    values[:], indices[:] = walk(tree, values[:], rounds)


@kernel(sizes=sizes, inputs=inputs, workspace=0)
def tree_hash_values(header: Consumed, tree: Consumed, indices: Consumed, values: InOut, *, rounds: int) -> None:
    """Hash values down a tree: values only, as the original harness scores it."""
    values[:], _ = walk(tree, values[:], rounds)


tree_hash.baseline = tree_hash_indices.baseline = tree_hash_values.baseline = STARTER
