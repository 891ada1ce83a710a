"""The words that each typed operation becomes equal its meaning for all operands, by z3.

The solver does not finish on 64-bit products, nor on most divisions. test_types.py tries those on every pair of bytes,
and on the edges and random operands of the wider types.
"""

import itertools
import operator

import numpy as np
import pytest
import z3
from vliw_support.solver import MEANINGS, word
from vliw_support.typed import INTEGERS, as_kernel

from tickpack.vliw import rotate_left


def legalised(function, dtypes, result_type):
    """Bit vectors for one element of each type, and for what the traced graph makes of them."""

    def store(out, *buffers):
        out[0] = function(*(buffer[0] for buffer in buffers))

    kernel, shape = as_kernel(store, [np.zeros(1, dtype) for dtype in (result_type, *dtypes)])
    graph = kernel.trace(shape)
    memory = {b: [z3.BitVec(f"{b.name}_{k}", 32) for k in range(b.length)] for b in graph.buffers}
    words = {}
    for node in graph.nodes():
        args = [words[arg] for arg in node.args]
        if node.op in ("const", "memory"):
            words[node] = [word(node.data)] if node.op == "const" else memory[node.data[0]]
        elif node.op in ("view", "concat"):
            joined = list(itertools.chain(*args))
            words[node] = joined if node.op == "concat" else [joined[node.data.at(k)] for k in range(node.length)]
        else:
            words[node] = [MEANINGS[node.op](*(arg[0] for arg in args))]

    def element(limbs, dtype):
        return z3.Extract(8 * dtype.itemsize - 1, 0, z3.Concat(*limbs[::-1]) if limbs[1:] else limbs[0])

    written = [each for write in graph.statements for each in words[write.value]]
    return element(written, result_type), *map(element, list(memory.values())[1:], dtypes)


def prove(claim):
    solver = z3.SolverFor("QF_BV")
    solver.set(timeout=20_000)
    solver.add(z3.Not(claim))
    assert solver.check() == z3.unsat


def whole(x, dtype):
    """With enough bits that nothing overflows."""
    return (z3.SignExt if dtype.kind == "i" else z3.ZeroExt)(66 - x.size(), x)


def low_bits(x, like):
    return z3.Extract(like.size() - 1, 0, x)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_operators_within_a_type(dtype):
    def lesser(a, b):
        return whole(a, dtype) < whole(b, dtype)

    meanings = {
        op: op for op in (operator.add, operator.sub, operator.and_, operator.or_, operator.xor, operator.lshift)
    }
    meanings |= {operator.mul: operator.mul} if dtype.itemsize in (1, 4) else {}
    meanings |= {
        operator.rshift: operator.rshift if dtype.kind == "i" else z3.LShR,
        np.minimum: lambda a, b: z3.If(lesser(a, b), a, b),
        np.maximum: lambda a, b: z3.If(lesser(a, b), b, a),
        lambda a, b: -a ^ ~b: lambda a, b: -a ^ ~b,
        lambda a, b: abs(a): lambda a, b: z3.If(whole(a, dtype) < 0, -a, a),
        lambda a, b: rotate_left(a, 13): lambda a, b: z3.RotateLeft(a, 13),
        lambda a, b: a // 16 ^ b % 16: lambda a, b: low_bits(whole(a, dtype) >> 4, a) ^ b & 15,
    }
    for bits in (1, 7, 31, 32, 33, 63, 64):
        meanings[lambda a, b, bits=bits: a >> bits] = lambda a, b, bits=bits: low_bits(whole(a, dtype) >> bits, a)
    for function, meaning in meanings.items():
        ours, a, b = legalised(function, [dtype, dtype], dtype)
        prove(ours == meaning(a, b))


@pytest.mark.parametrize("left", INTEGERS, ids=str)
def test_comparisons_and_conversions_between_types(left):
    for right in INTEGERS:
        for function in (operator.lt, operator.le, operator.eq):
            ours, a, b = legalised(function, [left, right], np.dtype(np.uint32))
            prove(ours == z3.If(function(whole(a, left), whole(b, right)), word(1), word(0)))
        ours, a = legalised(lambda a, right=right: (a - 1).astype(right), [left], right)
        prove(ours == low_bits(whole(a - 1, left), ours))
