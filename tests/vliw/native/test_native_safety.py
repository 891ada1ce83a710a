"""Broken promises raise, and awkward arrays give eager mode's result."""

import ctypes
import mmap
import pickle
import threading
import time

import cloudpickle
import numpy as np
import pytest

from tickpack.common.errors import TickpackError
from tickpack.vliw import Consumed, In, InOut, KernelError, Out, arange, assume, cond, constant, kernel, repeat, where


def fenced(values, dtype=np.uint32, at_end=True):
    """An array with a page beside it that cannot be touched."""
    values, page = np.asarray(values, dtype), mmap.PAGESIZE
    size = -(-values.nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(block.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    array = block[page + (size - values.nbytes) * at_end :][: values.nbytes].view(dtype)
    array[:] = values
    return array


def walk(table, x, out):
    out[:] = repeat(200, lambda at: table[at], x[:])


def scatter(table, x, out):
    out[:] = 0
    out[x] = table[0]


def assume_in_a_loop(table, x, out):
    def step(i):
        assume(x[i] != 50)

    out[:] = 1
    repeat(len(x), step)


def assume_of_unused_words(table, x, out):
    assume(x < 50)
    out[:] = x[0]


def writing(function):
    def body(table, x, out):
        out[:] = function(table, x)

    return body


BROKEN = {  # each runs while x holds 1, and must stop when its last word is this
    "gather": (writing(lambda table, x: table[x]), 1000, "out of range"),
    "negative index": (writing(lambda table, x: table[x]), 2**32 - 1, "out of range"),
    "small table": (writing(lambda table, x: table[:8][x]), 8, "below 8"),
    "table of one word": (writing(lambda table, x: table[:1][x - 1]), 2, "out of range"),
    "constant table": (writing(lambda table, x: constant([3, 1, 4])[x]), 3, "below 3"),
    "computed table": (writing(lambda table, x: (table * 3)[x]), 1000, "out of range"),
    "index masked later": (writing(lambda table, x: table[:256][x] + (x & 255)), 256, "below 256"),
    "one axis of two": (writing(lambda table, x: table.reshape(-1, 10)[3, x]), 10, "below 10"),
    "64-bit index": (writing(lambda table, x: table[x.astype(np.uint64) * (x >> 4) << 32 | 1]), 16, "below 1000"),
    "bincount": (writing(lambda table, x: np.bincount(x, minlength=700)[1]), 700, "below 700"),
    "few bins": (writing(lambda table, x: np.bincount(x, minlength=4)[1]), 4, "out of range"),
    "arm not chosen": (writing(lambda table, x: where(x < 9, table[x], 0)), 1000, "out of range"),
    "moving slice": (writing(lambda table, x: table[x[-1] + arange(16)].sum()), 985, "out of range"),
    "slice before the start": (writing(lambda table, x: table[x[-1] - arange(2)].sum()), 0, "out of range"),
    "slice of a slice": (writing(lambda table, x: table[8:40][x[-1] + arange(16)].sum()), 17, "out of range"),
    "quotient": (writing(lambda table, x: table[7] // x), 0, "division by zero"),
    "remainder": (writing(lambda table, x: table[7] % x[-1]), 0, "division by zero"),
    "loop": (walk, 2**31, "out of range"),
    "scatter": (scatter, 5000, "out of range"),
    "assume": (assume_of_unused_words, 50, "assumption"),
    "assume in a loop": (assume_in_a_loop, 50, "assumption"),
}


@pytest.mark.parametrize("length", [3, 333])
@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_promise_raises(name, length):
    body, bad, complaint = BROKEN[name]

    @kernel
    def promising(table: In, x: In, out: Out):
        body(table, x, out)

    table, x, out, expected = fenced(np.arange(1000)[::-1]), fenced([1] * length), fenced([0] * length), [0] * length
    promising(table, x, expected)
    promising.native()(table, x, out)
    assert out.tolist() == expected
    x[-1] = bad
    with pytest.raises(KernelError, match=rf"test_native_safety.py:\d+: .*{complaint}"):
        promising.native()(table, x, out)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("length", [7, 301])
def test_nothing_beside_an_array_is_touched(length, at_end):
    @kernel
    def strided(data: In[np.uint8], out: InOut[np.int16]):
        out[::3] = data[::-3].astype(np.int16) - data[data[::3] % length]

    data, out = (fenced(np.arange(length) % 251, dtype, at_end) for dtype in (np.uint8, np.int16))
    expected = out.copy()
    strided(data, expected)
    strided.native()(data, out)
    np.testing.assert_array_equal(out, expected)


@kernel
def mix(a: In, spare: Consumed, out: InOut, *, weights=(3,)):
    spare[:] += a[::-1]
    out[:] += spare * sum(weights)


def read_only(array):
    array.flags.writeable = False
    return array


ARRAYS = {
    "plain": lambda words: (words[:40], words[40:80], words[80:120]),
    "signed": lambda words: (words[:40], words[40:80], words[80:120].view(np.int32)),
    "wide": lambda words: (words[:40].astype(np.int64), words[40:80], words[80:120].astype(np.uint64)),
    "big-endian": lambda words: (words[:40].astype(">u4"), words[40:80], words[80:120].astype(">u4")),
    "unpickled": lambda words: pickle.loads(pickle.dumps((words[:40], words[40:80], words[80:120]))),
    "lists": lambda words: (words[:40].tolist(), words[40:80], words[80:120].tolist()),
    "strided": lambda words: (words[:80:2], words[80:120], words[:119:-2]),
    "columns first": lambda words: (words[:40].reshape(5, 8).T, words[40:80], words[80:120].reshape(4, 10).T),
    "read-only inputs": lambda words: (read_only(words[:40]), read_only(words[40:80]), words[80:120]),
    "one array thrice": lambda words: (words[:40],) * 3,
    "overlapping": lambda words: (words[:40], words[80:120], words[39:79]),
    "unaligned": lambda words: (words[:40], words[40:80], words.view(np.uint8)[321:481].view(np.uint32)),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_any_arrays_give_what_eager_mode_does(name):
    mix.native()(*ARRAYS["plain"](np.zeros(200, np.uint32)))  # so that the quick way in is tried too
    ours, eager = (ARRAYS[name](np.arange(200, dtype=np.uint32) ** 3) for _ in range(2))
    mix.native()(*ours)
    mix(*eager)
    np.testing.assert_array_equal(ours[0], eager[0])
    np.testing.assert_array_equal(ours[2], eager[2])


def test_wrong_calls_name_the_cause():
    a, spare, out = (np.ones(40, np.uint32) for _ in range(3))
    mix.native()(a, spare, out)
    for arguments, cause in [
        ((a, spare, read_only(out.copy())), "out gets results"),
        ((a.astype(np.float32), spare, out), "a must hold 32-bit integers"),
        ((a, spare), "needs an array for out"),
        ((a[:0], spare, out), "the length of a"),
        ((a[:39], spare, out), "39"),
    ]:
        with pytest.raises(TickpackError, match=cause):
            mix.native()(*arguments)


def test_a_parameter_that_changes_is_compiled_again():
    weights, out = [1], np.zeros(4, np.uint32)
    for expected in (1, 3):
        mix.native()(np.ones(4, np.uint32), np.zeros(4, np.uint32), out=out, weights=weights)
        assert out.tolist() == [expected] * 4
        weights.append(1)


def test_a_kernel_that_has_run_natively_can_go_to_another_process():
    mix.native()(*ARRAYS["plain"](np.zeros(200, np.uint32)))
    fast, out = cloudpickle.loads(cloudpickle.dumps(mix.native())), np.zeros(4, np.uint32)
    fast(np.ones(4, np.uint32), np.ones(4, np.uint32), out)
    assert out.tolist() == [6] * 4


def test_other_threads_run_meanwhile():
    @kernel
    def spin(flags: InOut):
        flags[0] = 1
        repeat(2**24, lambda: flags.__setitem__(2 + flags[2] % 2, (flags[2] + flags[3]) // (flags[2] | 1) + 5))
        flags[1] = 1

    flags, seen = np.zeros(4, np.uint32), set()
    thread = threading.Thread(target=spin.native(), args=[flags])
    thread.start()
    while thread.is_alive():
        seen.add(tuple(flags[:2].tolist()))
        time.sleep(0.001)
    assert (1, 0) in seen


@pytest.mark.parametrize("length", [5, 100])
def test_only_the_iterations_and_branches_that_run_can_fault(length):
    @kernel
    def guarded(n: In, x: In, out: InOut):
        def step(i):
            out[i] += x[i] + constant([7] * (length - 1) + [8])[i]

        repeat(n[0], step)
        out[0] += cond(n[1], lambda: x[constant(length)] + x[0] // constant(0), lambda: 1)

    x, out = fenced(np.arange(length)), fenced([0] * length)
    guarded.native()(np.array([length - 1, 0], np.uint32), x, out)
    assert out.tolist() == [8, *range(8, length + 6), 0]
    for n in ([length + 1, 0], [2**32 - 1, 0], [0, 1]):
        with pytest.raises(KernelError):
            guarded.native()(np.array(n, np.uint32), x, out)
