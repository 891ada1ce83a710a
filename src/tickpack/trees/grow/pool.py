"""Chooses a node's candidate features from the pool, which holds first those that are known to be constant in it."""

import numpy as np

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import count_bits, first_bit, lane_numbers, store, uniform
from tickpack.trees.grow.state import Workspace

# A draft's count of constant features, while every feature is a candidate and is read in order, without the pool.
IN_ORDER = -1


@inner
def draw_features(work: Workspace, first: int, count: int, size: int) -> None:
    """The next steps of a Fisher-Yates shuffle."""
    store(work.left_sums, 0, uniform(work.random) * (size - first - lane_numbers()))
    for lane in range(count):
        here = np.uint32(first + lane)
        there = np.uint32(here + np.uint32(work.left_sums[0, lane]))
        work.pool[here], work.pool[there] = work.pool[there], work.pool[here]


@inner
def retire_features(pool: Array, first: int, lanes: int, constants: int) -> int:
    """Move features that cannot split this node, nor therefore any below it, to the front of the pool."""
    while lanes:
        here = first + first_bit(lanes)
        pool[constants], pool[here] = pool[here], pool[constants]
        constants, lanes = constants + 1, lanes & (lanes - 1)
    return constants


@inner
def lowest_bits(bits: int, count: int) -> int:
    rest = bits
    if count_bits(bits) <= count:
        return bits
    for _ in range(count):
        rest &= rest - 1
    return bits ^ rest
