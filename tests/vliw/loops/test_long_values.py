"""Values and loop states that scratch cannot hold. A small scratch keeps them short, and these tests quick."""

import pytest
from vliw_support.builds import checked, final_ops

from tickpack.vliw import Consumed, In, InOut, Out, arange, concatenate, constant, full, kernel, repeat, zeros
from tickpack.vliw.machine import Machine

SMALL = Machine(slots={"alu": 2, "valu": 1, "load": 1, "store": 1}, scratch=400)
N = 3001


def mix(words):
    for factor in (0x85EBCA6B, 0xC2B2AE35):
        words = (words ^ words >> 15) * factor ^ words << 7
    return words


def rolled(words, distance):
    return concatenate([words[distance:], words[:distance]])


def test_a_value_that_two_loops_need_is_computed_once():
    @kernel
    def normalise(x: In, out: Out):
        mixed = mix(x[:])
        out[:] = mixed - mixed.sum()

    stored, recomputed = (checked(normalise, SMALL, off, x=N, out=N).cycles for off in ([], ["materialise"]))
    assert stored < 0.7 * recomputed


def test_a_temporary_leaves_alone_the_words_that_the_caller_keeps():
    @kernel
    def normalise_half(x: In, out: InOut):
        mixed = mix(x[:])
        out[::2] = mixed - mixed.sum()

    checked(normalise_half, SMALL, x=N, out=2 * N)


@kernel
def wave(u: InOut, v: InOut):
    def step(state):
        height, speed = state
        speed = speed + (rolled(height, 1) + rolled(height, -1) - 2 * height >> 2)
        return height + speed, speed

    u[:], v[:] = repeat(13, step, (u[:], v[:]))


@kernel
def pointer_jumping(u: Consumed, v: Out):
    v[:] = repeat(13, lambda parent: parent[parent], u % len(u))


@kernel
def power_method(u: In, v: Out):
    v[:] = repeat(13, lambda words: (words * u + 1) // (words.max() >> 8 | 1), u[:])


@kernel
def doubling_scan(u: In, v: Out):
    totals = u[:]
    for power in range((len(u) - 1).bit_length()):
        totals = totals + concatenate([zeros(2**power), totals[: -(2**power)]])
    v[:] = totals


@kernel
def permute(u: InOut, v: Consumed):
    u[:] = u[v[:]]


@pytest.mark.parametrize("function", [wave, pointer_jumping, power_method, doubling_scan, permute], ids=repr)
def test_elements_may_meet(function):
    checked(function, SMALL, u=N, v=N)


@pytest.mark.parametrize("by_columns", [False, True])
def test_a_wide_recurrence_goes_strip_by_strip(by_columns):
    @kernel
    def filters(x: InOut):
        grid = x.reshape(-1, 23) if by_columns else x.reshape(23, -1)

        def step(i, level):
            line = (slice(None), i) if by_columns else i
            grid[line] = level = (level * 7 + grid[line]) >> 3
            return level

        repeat(23, step, zeros(len(x) // 23))

    checked(filters, SMALL, x=23 * 451)


def test_strips_are_not_cut_where_rows_overlap():
    @kernel
    def skewed(x: InOut, room: Consumed, more_room: Consumed):
        def step(i, level):
            level = level * 3 + x[100 * i + arange(450)]
            x[100 * i + arange(450)] = level
            return level

        repeat(23, step, zeros(450))

    checked(skewed, SMALL, x=2650, room=450, more_room=450)


def test_a_wide_state_that_only_reads_rows_needs_little_code():
    @kernel
    def adler(x: In, out: Out):
        def step(i, state):
            low = (state[0] + x.reshape(23, -1)[i]) % 65521
            return low, (state[1] + low) % 65521

        low, high = repeat(23, step, (full(len(out), 1), zeros(len(out))))
        out[:] = high << 16 | low

    assert len(checked(adler, SMALL, x=23 * N, out=N).program) < 1500


def test_a_stencil_in_place_may_keep_a_row_in_most_of_scratch():
    @kernel
    def relax(x: InOut):
        grid = x.reshape(-1, 260)
        grid[1:-1, 1:-1] = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]

    assert len(checked(relax, SMALL, x=260 * 50).program) < 1000


@pytest.mark.parametrize(("read", "written", "pace"), [(0, 0, 1), (0, 1, 1), (2, 1, 1), (1, 0, -1)])
def test_a_loop_reads_a_snapshot_ahead_of_its_writes(read, written, pace):
    @kernel
    def smear(x: InOut):
        old, first = x[:], 0 if pace > 0 else 500

        def step(i, total):
            total = total * 3 + old[first + pace * i + read]
            x[first + pace * i + written] = total
            return total

        repeat(500, step, 0)

    assert "select" not in final_ops(checked(smear, x=510))


@pytest.mark.parametrize("room", [1, 300])
def test_a_gather_from_a_computed_table_does_not_select(room):
    @kernel
    def look_up(table: In, x: InOut, room: Consumed):
        x[:] = concatenate([table[150:], table[:150] * 3])[x % 300]

    assert checked(look_up, table=300, x=1000, room=room).cycles < 700


def test_rows_are_reduced_and_used_in_one_loop():
    @kernel
    def centre_rows(x: InOut):
        rows = x.reshape(-1, 40)
        rows[:] = rows - rows.max(axis=1)[:, None]

    build = checked(centre_rows, SMALL, x=40 * 500)
    assert sum(slot[0] == "cond_jump" for *_, slot in build.program.slots()) == 1


# A repeat of 90 has no iterations left over after unrolling, so all its gathers are inside the loop.
@kernel
def walk_a_fresh_table(x: In, y: InOut, out: Out):
    y[:] = x * 3 + 1
    out[:] = repeat(90, lambda at: y[at & 1023], x[:])


@kernel
def walk_beside_a_write(x: In, y: InOut, out: Out):
    y[64:] = x[64:] + 1
    out[64:], out[:64] = repeat(90, lambda word: word * 3 + y[word & 63], x[64:]), 0


@kernel
def keep_every_other_result(x: In, y: InOut, out: Out):
    out[::2] = out[1::2] = repeat(100, lambda word: word * 3 ^ word >> 2, x[:])[::2]


@kernel
def start_where_dead_words_say(x: In, y: Consumed, out: Out):
    out[:40] = (x[:64] * 7 + 1)[x[:40] & 63]
    y[0] = x[0]
    out[40:] = repeat(100, lambda word: word * 3 ^ 5, x[(y[:64].sum() & 31) + arange(len(out) - 40)])


@pytest.mark.parametrize(
    "function", [walk_a_fresh_table, walk_beside_a_write, keep_every_other_result, start_where_dead_words_say], ids=repr
)
def test_a_repeat_within_a_tile_keeps_its_place_among_the_writes(function):
    checked(function, x=2048, y=2048, out=2048)


@pytest.mark.parametrize("again", [1, 700])
def test_a_repeat_walks_a_constant_table_that_its_results_replace(again):
    @kernel
    def walk(x: In, out: Out, sample: Out):
        table = constant([k * k * 2654435761 >> 7 for k in range(64)])
        out[:] = words = repeat(90, lambda word: table[word & 63] ^ word >> 6, x[:])
        sample[:] = words[: len(sample)] + 1

    build = checked(walk, x=1000, out=1000, sample=again)
    assert again > 1 or build.cycles < 1.1 * 90 * 1000 / 2


def test_a_block_written_into_a_value_becomes_a_loop():
    @kernel
    def edges(x: In, out: Out):
        image = x.reshape(-1, 40)
        framed = zeros(image.shape)
        framed[1:-1, 1:-1] = image[1:-1, 2:] - image[:-2, 1:-1]
        out[:] = framed ^ framed >> 3

    build = checked(edges, SMALL, x=40 * 400, out=40 * 400)
    assert len(build.program) < build.cycles / 2


@kernel
def rotate(words: InOut, spare: Consumed):
    words[:] = rolled(words[:], len(words) // 3)


@kernel
def add_rotated(words: InOut, spare: Consumed):
    words[:] += rolled(words * 3, len(words) // 3)


@kernel
def sums_then_differences(words: InOut, spare: Consumed):
    words[:] = concatenate([words[::2] + words[1::2], words[::2] - words[1::2]])


@kernel
def riffle(words: InOut, spare: Consumed):
    words[::2], words[1::2] = words[: len(words) // 2], words[len(words) // 2 :]


@kernel
def scatter_itself(words: InOut, spare: Consumed):
    words[words % len(words)] = words[:]


@pytest.mark.parametrize("function", [rotate, add_rotated, sums_then_differences, riffle, scatter_itself], ids=repr)
def test_a_spare_buffer_lets_words_change_places_in_loops(function):
    build = checked(function, SMALL, words=40_000, spare=80_000)
    assert len(build.program) < build.cycles / 2


def test_a_long_rotation_in_place_is_a_loop_with_no_spare_buffer():
    build = checked(rotate, words=1_000_000, spare=1)
    assert len(build.program) < build.cycles / 10


def test_a_snapshot_that_a_repeat_overwrites_is_stored():
    @kernel
    def relax(words: InOut, spare: Consumed):
        first = words[:]

        def step():
            words[1:-1] = (words[:-2] + words[2:]) ^ first[1:-1]

        repeat(101, step)
        words[:] += first

    checked(relax, SMALL, words=N, spare=N)
