"""Work that is not written as whole, contiguous arrays still fills the vector engine."""

import pytest
from vliw_support.builds import checked, final_ops

from tickpack.vliw import In, InOut, Out, arange, concatenate, kernel, minimum, repeat


def mix(word):
    for factor in (0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F):
        word = (word ^ word >> 15) * factor ^ word << 7
    return word


@kernel
def whole(x: In, out: Out):
    out[:] = mix(x[:])


@kernel
def word_by_word(x: In, out: Out):
    for i in range(len(x)):
        out[i] = mix(x[i])


@kernel
def in_fours(x: In, out: Out):
    for i in range(0, len(x), 4):
        out[i : i + 4] = mix(x[i : i + 4])


@pytest.mark.parametrize("function", [word_by_word, in_fours], ids=repr)
def test_a_python_loop_is_as_fast_as_the_array_that_it_spells(function):
    assert checked(function, x=256, out=256).cycles <= checked(whole, x=256, out=256).cycles + 2


def test_a_scalar_matrix_product_is_joined():
    @kernel
    def product(a: In, b: In, c: Out):
        for i in range(16):
            for j in range(16):
                c[16 * i + j] = sum(a[16 * i + k] * b[16 * k + j] for k in range(16))

    assert checked(product, a=256, b=256, c=256).cycles < 1.5 * 16**3 / 48


def test_what_does_not_wait_for_the_state_is_joined_in_a_repeat():
    @kernel
    def digest(x: In, out: Out):
        out[0] = repeat(len(x), lambda i, total: total * 31 + mix(mix(x[i])), 0)

    assert checked(digest, x=1000, out=1).cycles < 1.1 * 2 * 1000  # a multiply and an add for each word


def test_a_loop_that_reads_what_it_wrote_keeps_its_order():
    @kernel
    def chain(x: InOut):
        for i in range(8, len(x)):
            x[i] = mix(x[i - 8]) + mix(x[i])

    checked(chain, x=100)


def test_interleaved_words_are_multiplied_where_they_lie():
    @kernel
    def complex_product(a: In, b: In, out: Out):
        out[::2] = a[::2] * b[::2] - a[1::2] * b[1::2]
        out[1::2] = a[::2] * b[1::2] + a[1::2] * b[::2]

    assert checked(complex_product, a=1000, b=1000, out=1000).cycles < 1.1 * 2000 / 16  # the loads


def test_a_decimating_filter_sorts_its_phases_once():
    @kernel
    def decimate(x: In, taps: In, out: Out):
        out[:] = sum(taps[k] * x[k : k + 2 * len(out) : 2] for k in range(16))

    assert checked(decimate, x=1015, taps=16, out=500).cycles < 0.6 * 16 * 500 / 12  # a copy for each tap and word


@pytest.mark.parametrize(
    "index", [lambda i: i ^ 4, lambda i: (i + 5) % 256, lambda i: minimum(i + 1, 255), lambda i: i * i % 256]
)
def test_indices_made_of_constants_are_no_gather(index):
    @kernel
    def shuffle(x: InOut):
        x[:] = (x * 3)[index(arange(256))] + x

    assert {"gather", "fetch", "select"}.isdisjoint(final_ops(checked(shuffle, x=256)))


def test_a_maximum_keeps_up_with_its_loads():
    @kernel
    def largest(x: In, out: Out):
        out[0] = x.max()

    assert checked(largest, x=2000, out=1).cycles < 30 + 2000 / 16


def test_a_short_write_stays_before_the_pieces_of_a_later_one():
    @kernel
    def patch(a: In, x: InOut, pairs: InOut):
        for i in range(64):
            x[200 + i] = a[i] * 3 ^ 5
        x[95:105] = a[:10]
        x[:100] = concatenate([a[20:24], a[30:126]])
        pairs.reshape(-1, 2)[:] += [1, 2]

    checked(patch, a=126, x=264, pairs=256)


@pytest.mark.parametrize("count", [5, 8])
def test_a_few_elements_do_not_wait_for_one_another_at_gathers(count):
    @kernel
    def chase(table: In, state: InOut):
        x = state[:]
        for _ in range(50):
            x = table[x % len(table)] ^ x >> 3
        state[:] = x

    assert checked(chase, table=1000, state=count).cycles < 50 * 4 + 15  # the loads of 8 elements take 4 cycles


def test_long_chains_of_loads_start_together():
    @kernel
    def digest(rows: In, state: InOut):
        x = state[:]
        for start in range(0, len(rows), len(x)):
            x = (x ^ rows[start : start + len(x)]) * 16777619
            x ^= x >> 13
        state[:] = x

    assert checked(digest, rows=100 * 40, state=40).cycles < 350
