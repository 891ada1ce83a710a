import pytest
from vliw_support.builds import checked, final_ops

from tickpack.vliw import Consumed, In, InOut, Out, constant, kernel, where, zeros

BRANCHES = {
    "lowest bit": lambda word, key: word & 1,
    "flipped bit": lambda word, key: word % 2 == 0,
    "middle bit": lambda word, key: (word >> 9) & 1,
    "masked bit": lambda word, key: (word & 64) == 0,
    "high bit": lambda word, key: (word & 2**30) != 0,
    "comparison": lambda word, key: word < key,
}


def descent(branch):
    @kernel
    def descend(heap: Consumed, words: InOut, leaves: Out):
        word, node = words[:], zeros(len(words))
        for _ in range(len(heap).bit_length()):
            key = heap[node]
            word = (word + key) * 0x2545F491
            word ^= word >> 11
            node = 2 * node + where(branch(word, key), 2, 1)
        words[:], leaves[:] = word, node

    return descend


@pytest.mark.parametrize("branch", BRANCHES)
def test_dependent_gathers_are_joined_whatever_the_branch_rule(branch):
    shape = {"heap": 127, "words": 83, "leaves": 83}
    joined = checked(descent(BRANCHES[branch]), **shape)
    assert "record" in final_ops(joined)
    assert joined.cycles < checked(descent(BRANCHES[branch]), off=["tables"], **shape).cycles


def test_a_narrow_gather_needs_no_loads():
    @kernel
    def pick(table: In, x: InOut):
        x[:] = table[x[:] & 3]

    assert not {"gather", "fetch"} & {*final_ops(checked(pick, table=4, x=256))}


@pytest.mark.parametrize("length", [300, 9001])
def test_a_constant_table_is_built_in_memory_that_is_about_to_be_overwritten(length):
    @kernel
    def substitute(x: InOut):
        x[:] = constant([number * number ^ 0x5A for number in range(64)])[x[:] & 63]

    assert checked(substitute, x=length).cycles < 60 + 0.65 * length


def test_a_gather_from_a_computed_value_reads_its_source():
    @kernel
    def scaled(table: In, x: InOut):
        x[:] = (table[::2] * 3 + 1)[x[:] & 63]

    assert checked(scaled, table=128, x=128).cycles < 100


def test_a_gather_from_a_snapshot_sees_the_old_words():
    @kernel
    def late(table: InOut, x: InOut):
        old = table[:]
        table[x[:4] & 15] = 9
        x[:] = old[table[x[:] & 15] & 15]

    checked(late, table=16, x=20)


def test_selects_become_arithmetic_when_flow_binds():
    @kernel
    def clamp(x: InOut):
        word = x[:]
        for limit in range(1, 9):
            word = where(word < limit << 28, word, word >> 1)
        x[:] = word

    assert checked(clamp, x=512).cycles < 0.7 * checked(clamp, off=["balance"], x=512).cycles


def test_children_may_be_wanted_for_only_some_records():
    @kernel
    def walk(tree: In, x: In, first: Out, out: Out, room: Consumed):
        word, node = x[:], 0
        for depth in range(8):
            word = (word ^ tree[node]) * 0x9E3779B1
            word ^= word >> 15
            node = 2 * node + 1 + (word & 1)
            if depth == 6:
                first[:] = word
        out[:] = word[:100] + word[1:101]

    assert "child" in final_ops(checked(walk, tree=1023, x=256, first=256, out=100, room=4096))
