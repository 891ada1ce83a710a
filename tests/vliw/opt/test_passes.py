"""The algebraic passes keep a kernel's meaning, and find what they are for."""

import random

import numpy as np
import pytest

from tickpack.vliw import Consumed, In, InOut, Out, arange, assume, concatenate, kernel, repeat, rotate_left, where
from tickpack.vliw.ir.evaluate import evaluate
from tickpack.vliw.ir.graph import ELEMENTWISE, Write
from tickpack.vliw.ir.verify import verify
from tickpack.vliw.machine import DEFAULT_MACHINE
from tickpack.vliw.opt.affine import combine_affine
from tickpack.vliw.opt.assume import apply_assumptions
from tickpack.vliw.opt.forms import affine_form
from tickpack.vliw.opt.simplify import simplify
from tickpack.vliw.opt.sweeps import forward_stores
from tickpack.vliw.opt.uses import Depths
from tickpack.vliw.opt.xors import defer_xors
from tickpack.vliw.options import Options


def forward(graph):
    return forward_stores(graph, DEFAULT_MACHINE, Options())


PASSES = [apply_assumptions, simplify, forward, simplify, defer_xors, combine_affine]
N = 16


def optimised(function, high=2**32, passes=PASSES, **shape):
    """The graph after the passes, each of which must agree with eager mode on words below `high`."""
    instance = kernel(function).bind(shape)
    memories = np.random.default_rng(0).integers(0, high, (24, instance.memory_size), dtype=np.uint32)
    memories[0], memories[1] = 0, high - 1
    kept = [b.address + k for b in instance.buffers if b.role.value != "Consumed" for k in range(b.length)]
    expected, graph = instance.run(memories)[:, kept], instance.trace()
    for run_pass in passes:
        graph = run_pass(graph)
        verify(graph)
        assert (evaluate(graph, memories)[:, kept] == expected).all(), run_pass.__name__
    return graph


def mapped(function, high=2**32, passes=PASSES):
    def apply(a: In, b: In, out: Out):
        out[:] = function(a[:], b[:])

    return optimised(apply, high, passes, a=N, b=N, out=N)


def ops(graph):
    """The operations that are done for every element."""
    return sorted(n.op for n in graph.nodes() if n.length > 1 and n.op in {*ELEMENTWISE, "gather"})


def horner(x, y):
    for k in range(6):
        x = x * 31 + (y >> k + 1) + k
    return x


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: (x + 5) + (x << 12), "madd"),
        (lambda x, y: (x << 3) + (7 - x) + y - y, "madd"),
        (lambda x, y: ~x + (x << 15), "madd"),
        (lambda x, y: ((t := (x + 1) + (x << 5)) + 2) ^ (t << 9), "^ madd madd"),
        (lambda x, y: (x + y[0]) * 3 + y[1] + 4, "madd"),
        (lambda x, y: x * y + x, "madd"),
        (lambda x, y: rotate_left(x, 7), ">> madd"),
        (lambda x, y: x // 8 % 4, "& >>"),
        (lambda x, y: (x & 15) % 100 & 255, "&"),
        (lambda x, y: where((x >> 24) < 256, x, y), ""),
        (lambda x, y: where(x >= y, x ^ 3, y), "< ^ select"),
        (lambda x, y: where(x != 0, x ^ 3, y), "^ select"),
        (lambda x, y: where(x % 2 == 0, 10, 3), "& madd"),
        (lambda x, y: where(x < y, y + 4, y), "< madd"),
        (lambda x, y: (x ^ 5) ^ (y[0] ^ 9) ^ y[1], "^"),
        (horner, ">> " * 6 + "+" + " madd" * 6),
    ],
)
def test_expression_needs_only(function, expected):
    assert ops(mapped(function)) == sorted(expected.split())


@pytest.mark.parametrize("combine", [lambda a, b: a + b, lambda a, b: a ^ b])
def test_long_chains_become_shallow(combine):
    def chain(x, y):
        for k in range(1, 32):
            x = combine(x, y >> k)
        return x

    graph = mapped(chain)
    assert len(ops(graph)) == 62
    assert Depths()(graph.statements[0].value) <= 6


def random_arithmetic(seed):
    def function(x, y):
        rng = random.Random(seed)
        values = [x, y, x >> 3, y[0], y[1]]
        for _ in range(rng.randint(2, 24)):
            a, b = (rng.choice(values[-rng.choice([2, 4, 99]) :]) for _ in range(2))
            k = rng.choice([1, 2, 3, 4, 128, 2**31, 2**32 - 1, 2**32 - 2, rng.getrandbits(32)])
            made = [a + b, a + b, a - b, a * b, a * k, a + k, k - a, a << k % 32, a ^ b, a ^ k, a & k, a >> k % 32]
            values.append(rng.choice([*made, where(a & k, b + k, b), a < k, a == 0, y[a & N - 1] ^ b]))
        return values[-1] ^ (values[-2] | x)

    return function


@pytest.mark.parametrize("seed", range(150))
def test_affine_pass_never_adds_work(seed):
    def work(graph):
        return sum(node.length for node in graph.nodes() if node.op in ELEMENTWISE)

    before = mapped(random_arithmetic(seed), passes=PASSES[:-1])
    once = mapped(random_arithmetic(seed))
    assert work(combine_affine(once)) <= work(once) <= work(before)


BRANCHES = {
    "even": (1, lambda v, n: where(v % 2 == 0, 2 * n + 1, 2 * n + 2)),
    "odd": (1, lambda v, n: n * 2 + where(v & 1, 1, 2)),
    "sum": (1, lambda v, n: (n << 1) + 1 + (v & 1)),
    "not": (1, lambda v, n: 1 + (~v & 1) + n + n),
    "unequal": (1, lambda v, n: where(v % 2 != 1, 2 * (n + 1), n << 1 | 1)),
    "top": (1, lambda v, n: 2 * n + 2 - (v >> 31)),
    "half": (1, lambda v, n: 2 * n + where(v < 2**31, 1, 2)),
    "upper half": (1, lambda v, n: 2 * n + 1 + (v >= 2**31)),
    "shifted": (2, lambda v, n: 2 * n + 1 + (v >> 7 & 1)),
    "masked": (2, lambda v, n: where(v & 64, 2 * n + 1, 2 * n + 2)),
    "clear": (2, lambda v, n: 2 * n + where(v & 64 == 0, 1, 2)),
}


@pytest.mark.parametrize("last", [0x12345600, 0xF23456FF])
@pytest.mark.parametrize("spelling", [0, 1])
@pytest.mark.parametrize("branch", BRANCHES)
def test_hashed_walk_is_bits_and_eleven_operations(branch, spelling, last):
    bit_cost, step = BRANCHES[branch]

    def walk(table: In, state: InOut):
        a, n = state[:], arange(N) * 0
        for _ in range(6):
            a = table[n] ^ a
            a = (a << 10) + (77 + a)
            a = (a >> 13) ^ (0xABCDEF01 ^ a)
            a = (a + (a << 4)) + 0x1234
            a = (a << 7) ^ (0x98765 + a)
            a = (a + 0x3333) + (a << 2)
            a = (a ^ (a >> 15)) ^ last if spelling else (a >> 15) ^ (a ^ last)
            n = step(a, n)
            n = where(n < len(table), n, 0)
        state[:] = a

    graph = optimised(walk, table=15, state=N)
    cache, bits = {}, set()
    for gather in (node for node in graph.nodes() if node.op == "gather"):
        atoms = affine_form(gather.args[1], cache)[1]
        assert all(atom.facts.high == 1 for atom in atoms)
        bits |= set(atoms)
    assert len(bits) == 4
    # What is left once the indices and the constants on the gathers are in the tables.
    left, pending = set(), [graph.statements[0].value, *bits]
    while pending:
        node = pending.pop()
        in_table = node.op == "^" and [arg.op for arg in node.args] == ["gather", "const"]
        if node.op in ELEMENTWISE and node.length > 1 and node not in left and not in_table:
            left.add(node)
            pending += node.args
    assert len(left) == 6 * 11 + 4 * bit_cost + 1


def test_promises_fold_later_tests():
    def promised(table: In, a: In, out: Out):
        x, y = a[:8], a[8:]
        assume((x < 100) & (x <= 200))
        out[:] = x % 128 + table[y] + where(y < 40, y >> 1, x)

    assert ops(optimised(promised, high=40, table=40, a=16, out=8)) == ["+", "+", ">>", "gather"]


def test_guards_stay():
    def guarded(table: In, a: In, out: Out):
        out[:] = table.get(a[:], 9) + a[:] // where(a[:] == 0, 1, a[:])

    assert ops(optimised(guarded, high=40, table=5, a=N, out=N)).count("select") == 2


def test_fixed_indices_need_no_gather():
    def picked(a: In, out: Out):
        out[15 - arange(N)] = a[2:][::2][arange(N) + 1] + a[:].reshape(8, 5).T[1][arange(1) + 2]

    graph = optimised(picked, a=40, out=N)
    assert ops(graph) == ["+"]
    assert isinstance(graph.statements[0], Write)
    assert all(node.args[0].op == "memory" for node in graph.nodes() if node.op == "view")


def test_gather_from_a_slice_reads_memory():
    def sliced(a: In, out: Out):
        out[:] = a[20:36][a[:N] & 15]

    (gather,) = (node for node in optimised(sliced, a=40, out=N).nodes() if node.op == "gather")
    assert (gather.args[0].op, gather.args[1].facts[:2]) == ("memory", (20, 35))


def test_only_viewed_words_are_computed():
    def sparse(a: In, b: In, out: Out):
        out[:4] = ((a[:] ^ 3) * a[:])[::4]
        out[4:] = (a[:].reshape(4, 4)[:, :, None] * b[:].reshape(4, 4)).sum(1).reshape(N)

    graph = optimised(sparse, a=N, b=N, out=N + 4)
    assert {node.length for node in graph.nodes() if node.op in ELEMENTWISE} == {4, N}


def test_concatenation_is_written_in_pieces():
    def joined(a: InOut):
        a[::-1] = concatenate([a[4:] + 1, concatenate([a[:1], a[1:4] ^ 5])])

    assert [write.where.length for write in optimised(joined, a=N).statements] == [12, 1, 3]


def test_stored_words_are_not_read_back():
    def staged(a: In, spare: Consumed, out: InOut):
        spare[:] = a[:] >> 1
        out[:8] = spare[:][:8]
        out[:8] = out[8:] ^ 1
        out[8:] = (spare[:] >> 2)[:8] + out[:8]

    def exact(a: In, spare: Consumed, out: InOut):
        spare[:] = a[:] >> 1
        out[:] = 0
        out[:] = spare[:] + out[:]

    graph = optimised(staged, a=N, spare=N, out=N)
    assert [write.buffer.name for write in graph.statements] == ["spare", "out", "out"]
    assert {node.data[1] for node in graph.nodes() if node.op == "memory" and node.data[0].name == "out"} == {0}
    graph = optimised(exact, a=N, spare=N, out=N)
    assert (len(graph.statements), ops(graph)) == (1, [">>"])


def test_reads_do_not_pass_a_loop_that_writes_them():
    def looped(a: InOut, out: Out):
        def body(i, total):
            before = a[:4]
            a[i & 3] = total[0]
            return total + before + a[:4] + a[4:8]

        a[:4] = a[8:12]
        out[:] = repeat(5000, body, a[12:]) + a[:4]

    optimised(looped, a=N, out=4)


def test_deep_graphs_need_no_recursion():
    def deep(x, y):
        for k in range(1500):
            x = (x * 3 + y) ^ k
        return x

    assert len(ops(mapped(deep))) <= 3000
