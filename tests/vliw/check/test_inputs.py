import numpy as np
import pytest

from tickpack.common.errors import TickpackError
from tickpack.vliw import In, InOut, Out, assume, kernel, minimum, repeat, signed_less, while_loop
from tickpack.vliw.check.differential import compare_on
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.check.shapes import other_shapes
from tickpack.vliw.lang import eager_loops

N = 200


def draw(body, cases=40):
    """The columns of `x` and of `y` in cases for a kernel that returns `body(table, x, y)`."""

    @kernel
    def wrapped(x: In, y: In, table: In, out: Out):
        result = body(table, x, y)
        out[:] = 0 if result is None else result

    instance = wrapped.bind({"x": N, "y": N, "table": 1000, "out": N})
    starts, ends = Sampler(instance).draw(cases)
    assert len(starts) == cases
    assert (instance.run(starts) == ends).all()
    return starts[:, :N].astype(np.int64), starts[:, N : 2 * N].astype(np.int64)


def test_free_inputs_use_all_bits_and_the_extremes():
    x, _ = draw(lambda table, x, y: x + y)
    assert len(set(x[0])) == N
    assert np.bitwise_or.reduce(x[0]) == 2**32 - 1
    assert {0, 1, 2**31, 2**32 - 1} <= set(x[1:5].ravel())


@pytest.mark.parametrize(
    ("body", "low", "high"),
    [
        (lambda table, x, y: table[x], 0, 999),
        (lambda table, x, y: table[x - 10], 10, 1009),
        (lambda table, x, y: table[2 * x + 1], 0, 499),
        (lambda table, x, y: table[x >> 4], 0, 15999),
        (lambda table, x, y: table[x + y], 0, 499),
        (lambda table, x, y: table[table[table[x]]], 0, 999),
        (lambda table, x, y: table.reshape(10, 100)[x, y], 0, 9),
        (lambda table, x, y: repeat(200, lambda node: table[node], x), 0, 999),
        (lambda table, x, y: y // x, 1, 2**32 - 1),
        (lambda table, x, y: assume(x < 100), 0, 99),
        (lambda table, x, y: assume((x >= 5) & (x <= 77)), 5, 77),
        (lambda table, x, y: assume((x > 2**31).all()), 2**31 + 1, 2**32 - 1),
        (lambda table, x, y: assume(x != 0), 1, 2**32 - 1),
        (lambda table, x, y: assume(x % 4 == 1), 1, 2**32 - 3),
        (lambda table, x, y: assume(x >> 12 == 0), 0, 4095),
        (lambda table, x, y: assume(x.sum() < 2001), 0, 10),
        (lambda table, x, y: assume(signed_less(x, 50)), 0, 49),
        (lambda table, x, y: table.get(x) + table[minimum(x, 999)], 0, 2**32 - 1),
    ],
)
def test_inputs_fill_the_range_that_the_kernel_allows(body, low, high):
    x, y = draw(body)
    assert (x.min(), x.max()) == (low, high)
    assert np.ptp(x[0]) > (high - low) * 0.9
    assert np.ptp(y[0]) > 0


@pytest.mark.parametrize(
    "body",
    [
        lambda table, x, y: assume(x[:-1] <= x[1:]),
        lambda table, x, y: assume(x[:-1] > x[1:]),
        lambda table, x, y: assume((x[1:] > x[:-1]) & (x[1:] < 300)),
        lambda table, x, y: assume(x < y),
        lambda table, x, y: assume(x < y[0]),
        lambda table, x, y: assume(x * x + y * y < 10**6),
        lambda table, x, y: table[x * x * x // (y + 1)],
    ],
)
def test_inputs_are_varied_under_requirements_that_join_words(body):
    x, _ = draw(body)
    assert len(set(x[0])) > 5


def test_a_scatter_that_must_fill_its_output_gets_a_permutation():
    @kernel
    def unshuffle(order: In, values: In, out: Out):
        out[order] = values

    starts, _ = Sampler(unshuffle.bind({"order": N, "values": N, "out": N})).draw(10)
    assert (np.sort(starts[:, :N]) == np.arange(N)).all()


def test_the_authors_generator_serves_where_drawing_cannot():
    def squares(x: InOut, y: In):
        assume(x * x + 12345 == y)

    def inputs(rng, x, y):
        words = rng.integers(0, 2**32, x, dtype=np.uint32)
        return {"x": words, "y": words * words + 12345}

    shape = {"x": N, "y": N}
    with pytest.raises(TickpackError, match=r"test_inputs.py:\d+: the assumption.*inputs=generator"):
        Sampler(kernel(squares).bind(shape)).draw(1)
    starts, _ = Sampler(kernel(inputs=inputs)(squares).bind(shape)).draw(5)
    assert len(np.unique(starts, axis=0)) == 5


def test_other_shapes_keep_to_what_the_kernel_accepts():
    @kernel
    def differences(x: In, out: Out):
        out[:] = x[1:] - x[:-1]

    shapes = [other.shape for other in other_shapes(differences.bind({"x": 101, "out": 100}), 3)]
    assert len({shape["x"] for shape in shapes} - {101}) == 3
    assert all(shape["x"] - 1 in (shape["out"], 1) for shape in shapes)  # one difference broadcasts


@pytest.mark.parametrize(
    ("body", "hostile"),
    [
        (lambda table, x: 1000 // table[x], 0),
        (lambda table, x: 1000 % (table[:] + 0)[x >> 2], 0),
        (lambda table, x: table[table[x]], 2**32 - 1),
    ],
)
def test_entries_that_no_index_picks_may_break_the_promise_and_the_optimiser_adds_no_fault(body, hostile):
    @kernel
    def lookup(table: In, x: In, out: Out):
        out[:] = body(table, x)

    for shape in ({"table": entries, "x": count, "out": count} for entries, count in [(4, 64), (16, 512)]):
        instance = lookup.bind(shape)
        cases = Sampler(instance).draw(8)
        assert (cases.starts[:, : shape["table"]] == hostile).any()
        assert compare_on(instance, lookup.compile(**shape), [cases]).mismatch is None


def test_the_offsets_of_sparse_rows_rise_and_vary():
    @kernel
    def row_sums(starts: In, values: In, sums: Out):
        def row(r):
            sums[r] = repeat(starts[r + 1] - starts[r], lambda k, total: total + values[starts[r] + k], 0)

        repeat(len(sums), row)

    starts = Sampler(row_sums.bind({"starts": 6, "values": 200, "sums": 5})).draw(1).starts[0, :6]
    assert sorted(set(starts.tolist())) == starts.tolist()


def test_a_loop_that_random_words_keep_going_gets_small_ones(monkeypatch):
    @kernel
    def count_down(x: InOut):
        x[0] = while_loop(lambda x: x > 5, lambda x: x - 16 * (x > 21) - 1, x[0])

    instance = count_down.bind({"x": 1})
    assert list(Sampler(instance).batches(1, deadline=-1)) == []
    monkeypatch.setattr(eager_loops, "MAX_EAGER_ITERATIONS", 300)
    assert 5 < Sampler(instance).draw(1).starts[0, 0] < 2**12
