import itertools

import numpy as np
import pytest

from tickpack.vliw import In, InOut, KernelError, arange, kernel, repeat
from tickpack.vliw.ir.evaluate import evaluate
from tickpack.vliw.ir.graph import Repeat, flatten


def loops(graph):
    return [statement for statement in flatten(graph.statements) if isinstance(statement, Repeat)]


@pytest.mark.parametrize("n", [0, 1, 2, 96, 97, 128, 1001])
def test_repeat_is_a_for_loop(compute, n):
    def step(i, state):
        a, b = state
        return b, (a * 3 + b + i) & 0xFFFFFFFF

    expected = (1, 5)
    for i in range(n):
        expected = step(i, expected)
    assert compute(lambda x: repeat(n, step, (1, x[0])), [5], size=2) == list(expected)


def test_a_single_word_of_state_may_widen(compute):
    assert compute(lambda x: repeat(200, lambda i, total: total + x * i, 0), [1, 2], size=2) == [19900, 39800]


def test_the_graph_does_not_grow_with_the_count():
    @kernel
    def iterate(x: InOut, *, n):
        x[:] = repeat(n, lambda value: value * value + 1, x[:])

    small, large = (iterate.trace({"x": 16, "n": n}) for n in (1024, 1 << 20))
    assert len(small.nodes()) == len(large.nodes())
    assert [loop.count for loop in loops(large)] == [(1 << 20) // 32]
    assert not loops(iterate.trace({"x": 16, "n": 96}))


def test_nested_loops_read_and_write_buffers():
    @kernel
    def smooth(weights: In, grid: InOut):
        before = grid[:]

        def row(i):
            def cell(j, carry):
                grid[j] += carry * weights[i] + before[j]
                return grid[j]

            carry = repeat(len(grid), cell, i)
            grid[arange(2)] ^= carry

        repeat(len(weights), row)

    weights, start = list(range(3, 15)), list(range(100))
    expected = list(start)
    for i, weight in enumerate(weights):
        carry = i
        for j in range(100):
            carry = expected[j] = (expected[j] + carry * weight + start[j]) % 2**32
        expected[:2] = [word ^ carry for word in expected[:2]]

    eager = np.array(start)
    smooth(weights, eager)
    graph = smooth.trace({"weights": 12, "grid": 100})
    assert any(isinstance(statement, Repeat) for statement in loops(graph)[0].body)
    assert eager.tolist() == evaluate(graph, weights + start)[12:].tolist() == expected


@pytest.mark.parametrize("n", [3, 200, 201])
def test_buffers_in_the_state_are_written(n):
    @kernel
    def take_turns(a: InOut, b: InOut, c: InOut):
        def sweep(i, state):
            source, target, spare = state
            target[:] = source * 3 + spare + i
            return target, spare, source

        repeat(n, sweep, (a, b, c))[0][0] = 9

    expected = state = list(np.arange(12, dtype=np.uint32).reshape(3, 4))
    for i in range(n):
        state[1][:] = state[0] * 3 + state[2] + i
        state = [*state[1:], state[0]]
    state[0][0] = 9
    eager, graph = np.arange(12).reshape(3, 4), take_turns.trace({"a": 4, "b": 4, "c": 4})
    take_turns(*eager)
    assert eager.ravel().tolist() == evaluate(graph, range(12)).tolist() == np.ravel(expected).tolist()
    assert len(loops(graph)) == (n > 3)


def test_a_buffer_that_only_starts_the_state_costs_no_iteration():
    @kernel
    def iterate(x: InOut):
        x[:] = repeat(1024, lambda value: value * value + 1, x)

    assert [loop.count for loop in loops(iterate.trace({"x": 16}))] == [32]


@pytest.mark.parametrize("n", [20, 1000])
@pytest.mark.parametrize("shifts", [[7, 12, 17], [7] * 15 + [3]])
def test_a_body_that_changes_python_state_is_refused(n, shifts):
    @kernel
    def rounds(x: InOut):
        stream = itertools.cycle(shifts)
        x[:] = repeat(n, lambda value: value * 3 + next(stream), x[:])

    with pytest.raises(KernelError, match="changes Python state"):
        rounds.trace({"x": 1})


@pytest.mark.parametrize("n", [4, 1024])
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda i, b: b[-1 - i], "index -1 is out of range"),
        (lambda i, b: b[i + 1], "out of range"),
        (lambda i, b: b.__setitem__(i + arange(2), 0), "out of range"),
        (lambda i, b: b[b[i] | len(b)], "out of range"),
        (lambda i, b: b.reshape(2, -1)[0, i], "out of range for its axis"),
        (lambda i, b: b[0] // i, "division by zero"),
    ],
)
def test_a_certain_fault_is_refused(n, step, message):
    @kernel
    def faulty(b: InOut):
        repeat(n, lambda i: [step(i, b), None][1])

    with pytest.raises(KernelError, match=message):
        faulty.trace({"b": n})
