"""The passes know no kernel, so relatives of the benchmark and other shapes of it must gain as much."""

import pytest
from vliw_support.builds import checked

from tickpack.vliw import Consumed, InOut, kernel, zeros
from tickpack.vliw.gallery.tree_hash.plain import tree_hash_values


@kernel
def cousin(pad: Consumed, nodes: Consumed, spare: Consumed, words: InOut):
    a, at = words[:], zeros(len(words))
    for _ in range(16):
        a = nodes[at] ^ a
        a = (a - 0x12345679) - (a << 11)
        a = (a >> 17) ^ (0x9E3779B9 ^ a)
        a = (a << 6) + (0x7F4A7C15 + a)
        a = (a << 7) ^ (a + 0x85EBCA6B)
        a = (a + 0xC2B2AE35) + (a << 4)
        a = (a ^ 0xA7D4EB2F) ^ (a >> 13)
        at = (at << 1) + 2 - ((a >> 5) & 1)
        at = at * (at < len(nodes))
    words[:] = a


def test_a_cousin_that_branches_on_a_middle_bit_comes_within_900():
    assert checked(cousin, effort=1.0, pad=7, nodes=2047, spare=256, words=256).cycles <= 900


@pytest.mark.parametrize(("height", "rounds", "batch", "best_public"), [(10, 16, 128, 587), (3, 6, 16, 75)])
def test_other_shapes_beat_the_public_programs(height, rounds, batch, best_public):
    assert checked(tree_hash_values, height=height, rounds=rounds, batch=batch).cycles < best_public
