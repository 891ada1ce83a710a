import pytest
from vliw_support.builds import checked

from tickpack.common.errors import TickpackError
from tickpack.vliw import In, InOut, Out, arange, kernel, repeat
from tickpack.vliw.machine import Machine

# One slot an engine keeps loop bodies short, and so these tests quick.
SLIM = Machine(slots={"alu": 1, "valu": 1, "load": 1, "store": 1}, latencies={"load": 3, "valu.*": 2})


@kernel
def scale_add(x: In, y: InOut):
    y[:] = x[:] * 3 + y[:]


@kernel
def smooth(x: InOut):
    for _ in range(2):
        x[1:-1] = (x[:-2] + 2 * x[1:-1] + x[2:]) >> 2


@kernel
def shift_up(x: InOut):
    x[700:] = x[700:] + x[:-700]


@kernel
def mirror(x: InOut):
    x[:] = x[::-1] + 1


@kernel
def centre(x: InOut):
    x[:] = x[:] * x[:]
    x[:] = x[:] - x[:].sum() + x[0]


@kernel
def churn(x: InOut):
    x[:] = repeat(100, lambda i, state: (state * 5 + i) ^ (state >> 3), x[:])


@kernel
def count_up(x: InOut):
    x[:] = x[:] ^ arange(len(x))


@pytest.mark.parametrize("length", [16_000, 16_003])
@pytest.mark.parametrize("function", [smooth, shift_up, mirror, centre, churn, count_up], ids=repr)
def test_updates_in_place_roll_and_are_right(function, length):
    build = checked(function, SLIM, x=length)
    assert len(build.program) < build.cycles * 0.7


def test_code_stops_growing_with_the_data():
    build = scale_add.build({"x": 1_000_003, "y": 1_000_003})
    assert len(build.program) < 2000
    assert build.cycles < 1.01 * 1_000_003 / 8  # two loads a vector, two a cycle


def test_iterations_overlap():
    overlapped, apart = (checked(scale_add, SLIM, off, x=16_000, y=16_000) for off in ([], ["overlap"]))
    assert overlapped.cycles < apart.cycles


def test_an_index_that_follows_the_counter_needs_no_wait_for_memory():
    @kernel
    def running_total(x: InOut):
        def step(i, total):
            x[i] = total + x[i]
            return x[i]

        repeat(len(x), step, 0)

    assert checked(running_total, x=2000).cycles < 2400 < checked(running_total, off=["steps"], x=2000).cycles


def test_a_long_gather_in_place_reads_a_copy():
    @kernel
    def permute(x: InOut, index: In):
        x[:] = x[index[:]]

    assert 0 < checked(permute, x=100_000, index=100_000).program.workspace <= 100_000


def test_hundreds_of_uneven_rows_share_a_loop():
    @kernel
    def rows(x: In, out: Out):
        for row in range(len(out) // 5000):
            out[row * 5000 : row * 5000 + 4999] = x[row * row % 7 :][:4999] * row ^ row
            out[row * 5000 + 4999] = row

    build = checked(rows, x=5010, out=2_000_000)
    assert len(build.program) < build.cycles / 10


def test_a_kernel_that_unrolls_too_far_is_refused():
    @kernel
    def rows(x: In, out: Out):
        out[:] = x * 3

    with pytest.raises(TickpackError, match="past the limit"):
        checked(rows, off=["roll"], x=2_100_000, out=2_100_000)


def test_a_value_from_before_a_loop_is_not_computed_again_after_it():
    @kernel
    def around(x: In, out: Out):
        word = x[:]
        for _ in range(300):
            word = word * word + 1
        out[:] = word ^ repeat(200, lambda state: state * state, word)

    assert checked(around, x=8, out=8).cycles < 300 + 200 + 50
