import numpy as np
import pytest

from tickpack.vliw import In, InOut, arange, kernel, repeat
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
