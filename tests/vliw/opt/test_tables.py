"""Python loops over rows, sweeps in place and strided writes are as fast as the array code that they spell."""

import pytest
from vliw_support.builds import checked, overheads

from tickpack.vliw import In, InOut, Out, kernel
from tickpack.vliw.machine import Machine

SMALL = Machine(scratch=384)


def row(buffer, number, width):
    return buffer[number * width : (number + 1) * width]


@kernel
def at_once(a: In, b: In, c: Out, *, n: int):
    c[:] = (a.reshape(n, n)[:] @ b.reshape(n, n)[:]).ravel()


@kernel
def rows_by_columns(a: In, b: In, c: Out, *, n: int):
    for i in range(n):
        for j in range(n):
            c[i * n + j] = (row(a, i, n) * b[j::n]).sum()


@kernel
def rows_by_rows(a: In, b: In, c: Out, *, n: int):
    for i in range(n):
        for j in range(n):
            c[i * n + j] = (row(a, i, n) * row(b, j, n)).sum()


@pytest.mark.parametrize("function", [rows_by_columns, rows_by_rows], ids=repr)
def test_dot_products_become_a_matrix_product(function):
    shape = {"a": 21 * 21, "b": 21 * 21, "c": 21 * 21, "n": 21}
    assert checked(function, **shape).cycles < 1.15 * checked(at_once, **shape).cycles


def test_many_rows_become_a_loop():
    @kernel
    def edges(image: In, out: Out, *, width: int):
        for i in range(len(out) // width):
            out[i * width : (i + 1) * width] = row(image, i + 1, width) - row(image, i, width) ^ i

    build = checked(edges, SMALL, image=1501 * 40, out=1500 * 40, width=40)
    assert len(build.program) < build.cycles / 2


@pytest.mark.parametrize("off", [[], ["rows"]])
def test_a_row_leaves_scratch_once_its_total_is_known(off):
    @kernel
    def centre(table: InOut):
        for i in range(64):
            table[i * 64 : (i + 1) * 64] = row(table, i, 64) - row(table, i, 64).sum() // 64

    assert checked(centre, off=off, table=64 * 64).cycles < 1.15 * 64 * 64 / 16


def test_rows_that_are_no_multiple_of_the_lanes_are_loaded_once():
    @kernel
    def weighted(table: In, weights: In, out: Out):
        out[:] = sum(row(table, i, 75) * weights[i] for i in range(75))

    assert "recompute" not in overheads(checked(weighted, table=75 * 75, weights=75, out=75))


def test_the_products_of_a_sum_are_multiply_adds():
    @kernel
    def correlate(x: In, out: Out):
        for lag in range(16):
            out[lag] = (x[lag:] * x[: len(x) - lag]).sum()

    assert checked(correlate, x=512, out=16).cycles < 0.75 * 2 * 16 * 512 / 60


@kernel
def smooth(u: InOut, *, sweeps: int):
    for _ in range(sweeps):
        u[1:-1] = u[:-2] + u[2:]


@kernel
def leapfrog(u: InOut, v: InOut, *, sweeps: int):
    for _ in range(sweeps // 2):
        v[:-1] += u[1:]
        u[1:] ^= v[:-1] + v[1:]


@pytest.mark.parametrize(
    ("function", "buffers", "sweeps"), [(smooth, "u", 4), (smooth, "u", 30), (leapfrog, "uv", 6)], ids=repr
)
def test_sweeps_share_a_loop(function, buffers, sweeps):
    shape = dict.fromkeys(buffers, 8001) | {"sweeps": sweeps}
    assert checked(function, **shape).cycles < 0.8 * sweeps * 8001 / 16  # the loads of a loop for each


@pytest.mark.parametrize("length", [4000, 4001])
def test_strided_words_are_stored_in_vectors(length):
    @kernel
    def flip_evens(words: InOut):
        words[::2] ^= 5

    assert checked(flip_evens, words=length).cycles < 0.5 * length / 2 / 2


def test_a_long_transpose_loads_vectors():
    @kernel
    def transpose(table: In, out: Out):
        out[:] = table.reshape(-1, 160)[:].T.ravel()

    build = checked(transpose, SMALL, table=160 * 150, out=160 * 150)
    assert build.cycles < 1.3 * 160 * 150 / 12
