import pytest
from vliw_support.builds import checked, final_ops

from tickpack.vliw import Consumed, In, InOut, Out, constant, gallery, kernel, maximum, repeat, where, zeros
from tickpack.vliw.machine import Machine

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


@kernel
def long_descent(heap: In, words: InOut, leaves: Out, room: Consumed, *, branch: str):
    word, node = words[:], zeros(len(words))
    for _ in range(len(heap).bit_length()):
        key = heap[node]
        word += key
        for shift in (11, 7, 13):
            word = (word ^ word >> shift) * 0x2545F491
        node = 2 * node + where(BRANCHES[branch](word, key), 2, 1)
    words[:], leaves[:] = word, node


@pytest.mark.parametrize("branch", ["lowest bit", "middle bit", "comparison"])
def test_nested_records_gain_whatever_the_branch_rule(branch):
    shape = {"heap": 511, "words": 256, "leaves": 256, "room": 1100, "branch": branch}
    nested = checked(long_descent, **shape)
    assert "field" in final_ops(nested)
    assert nested.cycles < checked(long_descent, off=["layouts"], **shape).cycles


def test_a_record_has_no_pointer_that_a_load_cannot_bring():
    build = checked(long_descent, Machine(lanes=3), heap=511, words=128, leaves=128, room=1100, branch="lowest bit")
    assert "child" in final_ops(build)


@pytest.mark.parametrize("entries", [64, 100, 1000])
def test_the_last_steps_of_a_search_come_with_one_load(entries):
    search, shape = gallery.kernels()["binary-search"], {"entries": entries, "batch": 128}
    joined = checked(search, **shape)
    assert "child" in final_ops(joined)
    assert joined.cycles < checked(search, off=["tables"], **shape).cycles


@pytest.mark.parametrize("row", [lambda turn: 6 * turn, lambda turn: 6 * (39 - turn), lambda turn: 5 * (turn + 3) - 15])
def test_a_counter_in_an_index_moves_the_words_that_are_selected_from(row):
    @kernel
    def by_rows(table: In, x: InOut):
        x[:] = repeat(40, lambda turn, word: word * 5 + table[row(turn) + (word >> 9 & 1) + (word & 2)], x[:])

    assert checked(by_rows, table=240, x=128).cycles < 40 * 128 / 2


@kernel
def interpolate(table: In, x: InOut):
    at, share = x[:] >> 24, x[:] >> 16 & 255
    x[:] = table[at + 1] * share + table[at] * (256 - share) >> 8


@kernel
def two_tables(x: InOut, scales: In, offsets: In):
    at = x[:] % 97
    x[:] = scales[at] * x[:] + (offsets[at + 3] ^ 5)


@pytest.mark.parametrize("length", [512, 5001])
@pytest.mark.parametrize(
    ("function", "tables"), [(interpolate, {"table": 257}), (two_tables, {"scales": 97, "offsets": 100})], ids=repr
)
def test_gathers_whose_indices_differ_by_constants_share_a_load(function, tables, length):
    assert checked(function, x=length, **tables).cycles < 0.7 * length


def test_a_record_is_not_loaded_from_past_the_end_of_memory():
    @kernel(workspace=0)
    def last(x: InOut, table: In):
        x[:] = table[x[:] >> 25] - table[(x[:] >> 25) + 1]

    checked(last, x=64, table=129)


def test_late_broadcasts_go_through_memory():
    @kernel
    def stir(x: InOut):
        word = x[:]
        for number in range(60):
            word = word * 5 ^ (word >> 3) + number * 0x9E3779B1 % 2**32
        x[:] = word

    assert checked(stir, x=96).cycles < checked(stir, off=["broadcasts"], x=96).cycles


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


def test_selects_on_any_word_become_arithmetic_too():
    @kernel
    def by_selects(a: InOut, b: In):
        def step(state):
            return where(state[1], state[1], state[0]), where(state[1], state[0] % maximum(state[1], 1), 0)

        a[:] = repeat(20, step, (a[:], b[:]))[0]

    @kernel
    def by_masks(a: InOut, b: In):
        def step(state):
            return state[1] + state[0] * (state[1] == 0), state[0] % (state[1] + (state[1] == 0))

        a[:] = repeat(20, step, (a[:], b[:]))[0]

    assert checked(by_selects, a=256, b=256).cycles < 1.1 * checked(by_masks, a=256, b=256).cycles


def test_tables_take_the_workspace_only_if_it_is_not_limited():
    shape = {"x": 2000, "scales": 997, "offsets": 1000}
    free, limited = (checked(kernel(two_tables.function, workspace=most), **shape) for most in (None, 0))
    assert (free.program.workspace > 0, limited.program.workspace) == (True, 0)
    assert free.cycles < limited.cycles


def test_the_workspace_is_not_taken_for_no_gain():
    shape = {"heap": 1023, "words": 256, "leaves": 256, "room": 1, "branch": "lowest bit"}
    free, limited = (checked(kernel(long_descent.function, workspace=most), **shape) for most in (None, 0))
    assert free.cycles < limited.cycles or free.program == limited.program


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
