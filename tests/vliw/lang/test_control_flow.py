"""Loops and conditionals that the data steer. Each result is held to plain Python, in eager mode and as a program."""

import math

import numpy as np
import pytest

from tickpack.vliw import (
    In,
    InOut,
    KernelError,
    Out,
    arange,
    assume,
    cond,
    kernel,
    load_machine,
    repeat,
    simulate,
    where,
    while_loop,
    zeros,
)
from tickpack.vliw.check.differential import compare
from tickpack.vliw.lang import eager_loops
from tickpack.vliw.options import Options, Tuning
from tickpack.vliw.sim import Fault

QUICK = Options(tuning=Tuning(effort=0.1))
RNG = np.random.default_rng(0)


def words(count, high=2**32, low=0):
    return RNG.integers(low, high, count, dtype=np.uint32)


def runner(function, machine="default", **lengths):
    """Compiles once. Each call runs eager mode, the program and native code. It gives their buffers, and cycles."""
    program = function.build(lengths, load_machine(machine), QUICK).program

    def run(*arrays):
        arrays = [np.array(each, np.uint32, ndmin=1) for each in arrays]
        simulated = simulate(program, np.concatenate(arrays))
        native = [each.copy() for each in arrays]
        function.native()(*native)
        function(*arrays)
        assert (np.concatenate(native) == np.concatenate(arrays)).all()
        assert (simulated.memory == np.concatenate(arrays)).all()
        return *arrays, simulated.cycles

    return run


@kernel
def saxpy(n: In, x: In, y: InOut):
    def step(i):
        y[i] += 3 * x[i]

    repeat(n[0], step)


@pytest.mark.parametrize("machine", ["default", "dsp"])
def test_a_count_may_be_any_word(machine):
    run, x, y = runner(saxpy, machine, n=1, x=200, y=200), words(200), words(200)
    for n in (0, 1, 2, 7, 31, 32, 33, 63, 64, 65, 96, 127, 199, 200):
        assert (run(n, x, y)[2] == y + 3 * x * (np.arange(200) < n)).all()


def test_a_loop_takes_the_time_of_its_count_and_is_vectorised():
    *_, cycles = runner(saxpy, n=1, x=100_000, y=100_000)(1000, words(100_000), words(100_000))
    assert cycles < 2 * 1000 / 8  # two vector loads for eight elements, two a cycle


def test_a_count_that_is_data_carries_state():
    @kernel
    def power(x: In, n: In, out: Out):
        out[:] = repeat(n[0], lambda product: product * x, 1)

    run, x = runner(power, x=20, n=1, out=20), words(20)
    for n in (0, 1, 5, 64, 101):
        assert run(x, n, x)[2].tolist() == [pow(int(word), n, 2**32) for word in x]


def test_a_negative_count_is_none():
    @kernel
    def count(n: In[np.int32], out: Out):
        out[0] = repeat(n[0], lambda total: total + 2, 0)

    program = count.compile(n=1, out=1)
    assert [simulate(program, [n % 2**32, 9]).memory[1] for n in (-5, 0, 3)] == [0, 0, 6]


def test_rows_of_a_sparse_matrix_have_their_own_lengths():
    @kernel
    def product(starts: In, columns: In, values: In, x: In, y: Out):
        def row(r):
            first = starts[r]
            y[r] = repeat(starts[r + 1] - first, lambda k, total: total + values[first + k] * x[columns[first + k]], 0)

        repeat(len(y), row)

    starts = np.cumsum([0, 0, 1, 70, 5, 0, 33, 12, 2])
    columns, values, x = words(starts[-1], 50), words(starts[-1]), words(50)
    run = runner(product, starts=9, columns=starts[-1], values=starts[-1], x=50, y=8)
    rows = np.split(values * x[columns], starts[1:-1])
    assert run(starts, columns, values, x, x[:8])[4].tolist() == [row.sum(dtype=np.uint32) for row in rows]


@kernel
def gcd(a: In, b: In, out: Out):
    out[:], _ = while_loop(lambda pair: pair[1] != 0, lambda pair: (pair[1], pair[0] % pair[1]), (a, b))


@pytest.mark.parametrize("length", [1, 5, 100, 1003])
def test_each_element_loops_until_it_is_done_and_then_never_faults(length):
    a, b = words(length), words(length) * (np.arange(length) % 7 != 3)
    assert (runner(gcd, a=length, b=length, out=length)(a, b, a)[2] == np.gcd(a, b)).all()


def test_a_group_leaves_as_soon_as_it_is_done():
    run, ones = runner(gcd, a=2000, b=2000, out=2000), np.ones(2000)
    one_slow = [np.append(ones[1:], word) for word in (2971215073, 1836311903)]  # neighbours among Fibonacci's numbers
    assert run(*one_slow, ones)[-1] < 1.6 * run(ones, ones, ones)[-1]


def test_a_finished_element_may_point_outside_its_table():
    @kernel
    def chase(following: In, start: In, hops: Out):
        _, hops[:] = while_loop(lambda s: s[0] < len(following), lambda s: (following[s[0]], s[1] + 1), (start, 0))

    start = words(300, 60)
    hops = runner(chase, following=50, start=300, hops=300)(np.arange(50) + 7, start, start)[2]
    assert hops.tolist() == [max(math.ceil((50 - int(word)) / 7), 0) for word in start]


def test_a_loop_on_one_condition_may_write():
    @kernel
    def insertion_sort(x: InOut):
        def insert(i):
            word = x[i]

            def shift(j):
                x[j] = x[j - 1]
                return j - 1

            x[while_loop(lambda j: (j > 0) & (x.get(j - 1, 0) > word), shift, i)] = word

        repeat(len(x), insert)

    x = words(40)
    assert (runner(insertion_sort, x=40)(x)[0] == np.sort(x)).all()


def test_a_long_state_may_loop_until_it_settles():
    @kernel
    def roots(parent: In, out: Out):
        out[:] = while_loop(lambda p: (p[p] != p).any(), lambda p: p[p], parent[:])

    parent = np.maximum(np.arange(3000) - 1, 0) // 2 * (np.arange(3000) > 0)
    assert not runner(roots, parent=3000, out=3000)(parent, parent)[1].any()


@pytest.mark.parametrize("length", [3, 5000])
def test_the_branch_that_is_not_taken_costs_nothing_and_cannot_fault(length):
    @kernel
    def divide(d: In, x: InOut):
        def slowly(words):
            for _ in range(40):
                words = words * words + x[d[0] - 1]
            return words // d[0]

        x[:] = cond(d[0], slowly, lambda words: words + 1, x)

    run, x = runner(divide, d=1, x=length), words(length)
    *_, plain, quick = run(0, x)
    assert (plain == x + 1).all()
    assert quick < run(2, x)[-1] / 3


def test_branches_may_write_and_give_other_shapes():
    @kernel
    def choose(flag: In, x: InOut, out: Out):
        def clear():
            x[:] = 0
            return 5, x[:4]

        out[:4], out[4:] = cond(flag[0] > 1, clear, lambda: (arange(4), zeros(4) + 1))

    run = runner(choose, flag=1, x=4, out=8)
    assert [each.tolist() for each in run(2, [1, 2, 3, 4], [0] * 8)[1:3]] == [[0] * 4, [5] * 4 + [0] * 4]
    assert [each.tolist() for each in run(1, [1, 2, 3, 4], [0] * 8)[1:3]] == [[1, 2, 3, 4], [0, 1, 2, 3] + [1] * 4]


def test_a_promise_in_a_branch_holds_only_there():
    @kernel
    def guarded(x: In, table: In, out: Out):
        def small():
            assume(x[0] < 4)
            return table[x[0]]

        out[0], out[1] = cond(x[0] < 4, small, lambda: 0), where(x[0] < 4, 1, 2)

    run = runner(guarded, x=1, table=4, out=2)
    assert [run(word, [5, 6, 7, 8], [0, 0])[2].tolist() for word in (2, 4000)] == [[7, 1], [0, 2]]


@pytest.mark.parametrize(
    ("function", "shape"), [(saxpy, {"n": 1, "x": 90, "y": 90}), (gcd, dict.fromkeys(["a", "b", "out"], 50))]
)
def test_random_inputs_take_different_paths_side_by_side(function, shape):
    verdict = compare(function.bind(shape), function.build(shape, options=QUICK).program, cases=32)
    assert (verdict.passed, verdict.cases) == (True, 32)


def test_a_loop_that_never_ends_is_stopped_with_its_line(monkeypatch):
    @kernel
    def forever(x: InOut, *, step: int):
        x[0] = while_loop(lambda word: word != 1, lambda word: word + step, x[0])

    monkeypatch.setattr(eager_loops, "MAX_EAGER_ITERATIONS", 50)
    with pytest.raises(KernelError, match=r"test_control_flow.py:\d+: .*limit of 50 iterations"):
        forever([2], step=2)
    with pytest.raises(KernelError, match="never ends"):
        forever([2], step=2**30)
    with pytest.raises(Fault, match="cycle limit"):
        simulate(forever.build({"x": 1, "step": 2}, compare=False).program, [2], max_cycles=1000)


def scatters(x: InOut):
    def body(words):
        x[0] = 1
        return words - 1

    while_loop(lambda words: words, body, x[:])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (scatters, "cannot write buffers"),
        (lambda x: cond(x[:], lambda: 1, lambda: 2), "flag must be one element"),
        (lambda x: cond(x[0], lambda: (1, 2), lambda: 2), "as many values"),
        (lambda x: repeat(x[:], lambda: None), "count must be one integer"),
        (lambda x: while_loop(lambda s: s[0], lambda s: s[1], (x[0], x[1])), "a tuple of 2 values"),
    ],
)
def test_a_mistake_names_its_line(function, message):
    def mistaken(x: InOut):
        function(x)

    with pytest.raises(KernelError, match=rf"test_control_flow.py:\d+: .*{message}"):
        kernel(mistaken).compile(x=4)


def test_a_conditional_may_loop_over_a_long_value_from_outside_it():
    @kernel
    def add_again(n: In, x: InOut):
        old = x[::-1] * 3
        x[:] = cond(n[0], lambda: old + x[:], lambda: old)

    run, x = runner(add_again, n=1, x=3000), words(3000)
    for n in (0, 1):
        assert (run(n, x)[1] == x[::-1] * 3 + n * x).all()


def test_a_loop_may_have_room_for_fewer_iterations_than_it_is_unrolled_by():
    @kernel
    def last_window(n: In, x: In, out: Out):
        out[:] = repeat(n[0], lambda i, window: window + x[i * 5 + arange(64)], zeros(64))

    x = words(69)
    assert (runner(last_window, n=1, x=69, out=64)(2, x, x[:64])[2] == x[:64] + x[5:]).all()


def test_an_inner_loop_leaves_out_the_elements_that_have_finished():
    @kernel
    def ones(a: In, out: Out):
        def drop_lowest(state):
            odd = while_loop(lambda n: n % 2 == 0, lambda n: n // 2, state[0])  # never ends on 0
            return odd - 1, state[1] + 1

        out[:] = while_loop(lambda state: state[0] != 0, drop_lowest, (a[:], 0))[1]

    a = np.append(words(19, 1000), 0)
    assert runner(ones, a=20, out=20)(a, a)[1].tolist() == np.bitwise_count(a).tolist()


def test_the_body_may_read_a_buffer_that_starts_the_state():
    @kernel
    def multiple(a: In, out: Out):
        out[:] = while_loop(lambda x: x < 1000, lambda x: x + a + 1, a)

    a = words(30, 200)
    expected = [next(x for x in range(each, 2000, each + 1) if x >= 1000) for each in a.tolist()]
    assert runner(multiple, a=30, out=30)(a, a)[1].tolist() == expected


def test_elements_that_meet_see_the_state_that_a_finished_one_kept():
    @kernel
    def chase(a: In, out: Out):
        out[:] = while_loop(lambda s: s[0] < 50, lambda s: (s[0] + 3, s[1] + s[0][::-1]), (a[:], 0))[1]

    a = words(24, 50)
    x, total = a.copy(), np.zeros_like(a)
    while (going := x < 50).any():
        x, total = x + 3 * going, total + x[::-1] * going
    assert runner(chase, a=24, out=24)(a, a)[1].tolist() == total.tolist()
