import pytest
from vliw_support.builds import checked, overheads

from tickpack.vliw import Consumed, In, InOut, Out, concatenate, kernel, minimum, repeat
from tickpack.vliw.machine import Machine

SMALL = Machine(scratch=160)


def normalised(words):
    """Every mixed word waits for the sum of them all, and its source is gone by then."""
    for _ in range(30):
        words = (words ^ (words >> 7)) * 77
    return words - words.sum()


@kernel
def with_room(x: InOut, room: Consumed):
    x[:] = normalised(x[:])


@kernel
def matrix_product(a: In, b: In, c: Out, *, n: int):
    for i in range(n):
        c[i * n : (i + 1) * n] = sum(a[i * n + k] * b[k * n : (k + 1) * n] for k in range(n))


def test_words_spill_to_memory_that_the_kernel_gives_up():
    assert "spill" in overheads(checked(with_room, SMALL, ["roll"], x=256, room=256))


def test_words_are_loaded_again_when_memory_still_has_them():
    found = overheads(checked(matrix_product, SMALL, a=256, b=256, c=256, n=16))
    assert "recompute" in found


def test_with_no_dead_memory_words_spill_to_the_workspace():
    @kernel
    def permute(x: InOut, index: In):
        x[:] = x[index[:]]

    build = checked(permute, SMALL, ["roll"], x=159, index=159)
    assert "spill" in overheads(build)
    assert 0 < build.program.workspace <= 160


def test_words_that_live_across_a_loop_are_spilled():
    @kernel
    def many(x: InOut):
        parts = [part * 3 for part in x.reshape(-1, 8)]
        x[:] = concatenate(
            repeat(200, lambda parts: [a * a ^ b for a, b in zip(parts, parts[1:] + parts[:1], strict=True)], parts)
        )

    assert "spill" in overheads(checked(many, SMALL, x=8 * 30))


@pytest.mark.parametrize("scratch", [48, 96, 400])
def test_less_scratch_only_interleaves_less(scratch):
    @kernel
    def mix(x: InOut):
        x[:] = (x[:] ^ (x[:] << 13)) + (x[:] >> 7)

    checked(mix, Machine(scratch=scratch), x=203)


def test_groups_advance_together_to_share_what_they_reload():
    n, machine = 32, Machine(scratch=512)
    build = checked(matrix_product, machine, a=n * n, b=n * n, c=n * n, n=n)
    assert build.cycles < 2 * n**3 / 60  # reloading b for every row would take twice as long


def test_a_spill_never_lands_on_words_that_will_be_loaded_again():
    @kernel
    def product(a: In, b: Consumed, out: Out):
        out[:] = a.reshape(4, -1) @ b.reshape(3, -1)

    checked(product, Machine(scratch=400), a=12, b=3 * 331, out=4 * 331)


def test_a_few_gathers_go_first_so_that_results_need_not_wait_for_them():
    @kernel
    def shortest_paths(distance: InOut):
        table = distance.reshape(20, 20)

        def step(k):
            table[:] = minimum(table, table[:, k, None] + table[k])

        repeat(20, step)

    checked(shortest_paths, Machine(scratch=256), distance=400)
