"""NumPy finds a fault that eager mode shares with the compiler, and explains a documented difference by its line."""

import numpy as np
import pytest
from vliw_support.random_kernels import random_kernel
from vliw_support.trials import load

from tickpack.vliw import In, InOut, Out, kernel, repeat, where
from tickpack.vliw.check import float_bounds, unlike_numpy
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.check.numpy_oracle import Finding, consult_numpy
from tickpack.vliw.gallery import kernels
from tickpack.vliw.lang import indexing


def opinion_of(instance, cases=6):
    return consult_numpy(instance, [Sampler(instance).draw(cases)], seconds=60)


def opinion_on(function, dtype=None):
    @kernel
    def wrapped(a: InOut[dtype] if dtype else InOut, out: Out[dtype] if dtype else Out):
        out[:] = function(a)

    return opinion_of(wrapped.bind({"a": 48, "out": 48}))


def stale(a):
    before = a[:]
    a += 1
    return before


@pytest.mark.parametrize(
    ("function", "dtype", "rule"),
    [
        (lambda a: a.sum() >> 4, None, unlike_numpy.WRAPS),
        (lambda a: a * np.arange(48) >> 4, None, unlike_numpy.WRAPS),
        (lambda a: (a + -1) % 2**32, None, unlike_numpy.WRAPS),
        (lambda a: a.sum() // 48, np.int32, unlike_numpy.WRAPS),
        (lambda a: (a > 5) + (a > 9), np.uint8, unlike_numpy.COUNTS),
        (lambda a: a[(a > 5)[:1]], None, unlike_numpy.COUNTS),
        (lambda a: np.exp(a) / np.exp(a).sum() + np.tanh(a) * np.log(a) + a.std(), np.float32, unlike_numpy.ROUNDS),
        (lambda a: (a.reshape(4, 12).T @ a.reshape(4, 12)).ravel()[:48], np.float32, unlike_numpy.ROUNDS),
    ],
)
def test_a_documented_difference_is_explained_with_its_line(function, dtype, rule):
    opinion = opinion_on(function, dtype)
    assert (opinion.finding, opinion.detail) == ("explained", f"{__file__}:{function.__code__.co_firstlineno}: {rule}")


def test_a_state_of_python_integers_does_not_grow_for_ever():
    assert opinion_on(lambda a: repeat(99, lambda i, v: v * v + i, 3)).finding is Finding.EXPLAINED


def test_a_snapshot_is_explained():
    assert unlike_numpy.SNAPSHOT in opinion_on(stale).detail


def test_a_fault_of_the_front_end_is_found(monkeypatch):
    def swap(a):
        return where(a > 9, a.reshape(4, 4, 3)[1, :, [0, 1, 2, 0]].ravel()[np.arange(48) % 16], a + -1)

    assert not opinion_on(swap).disagrees
    monkeypatch.setattr(indexing, "_axes_before_arrays", lambda entries, dimensions: 1)
    assert "in NumPy" in opinion_on(swap).detail


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.int64])
def test_no_false_alarm_on_extreme_floats(dtype):
    @kernel
    def convert(a: In[np.float32], out: Out[dtype], products: Out[np.float32]):
        out[:] = a * 100
        products[:] = a.reshape(4, -1).prod(1) + np.cumsum(a)[-4:] + a[:4] ** 3

    assert opinion_of(convert.bind({"a": 800, "out": 800, "products": 4}), 8).finding is Finding.EXPLAINED


def test_a_float_outside_its_bound_is_found(monkeypatch):
    monkeypatch.setitem(float_bounds.ULPS, "exp", 0)
    assert opinion_on(np.exp, np.float32).disagrees


def test_a_source_that_numpy_cannot_run_is_no_failure():
    @kernel
    def counts(a: In[np.uint8], out: Out[np.uint8]):
        repeat(4, lambda i: out.__setitem__(i, a[i] + i.astype(np.uint8)))

    assert opinion_of(counts.bind({"a": 4, "out": 4})).finding is Finding.CANNOT_RUN


@pytest.mark.parametrize("name", [name for name, each in kernels().items() if not each.hand_laid_out])
def test_numpy_runs_the_gallery(name):
    assert opinion_of(kernels()[name].bind({}), 2).finding in (Finding.AGREES, Finding.EXPLAINED)


@pytest.mark.parametrize("seed", range(15))
def test_no_false_alarm_on_random_kernels(seed):
    assert opinion_of(load(random_kernel(seed, largest=20)).bind({}), 2).finding in (Finding.AGREES, Finding.EXPLAINED)
