"""Scatters that accumulate, against NumPy, at sizes that take each of their forms."""

import numpy as np
import pytest
from vliw_support.typed import WITH_FLOATS, check, check_writes, numbers

from tickpack.vliw import repeat

UFUNCS = [np.add, np.subtract, np.minimum, np.maximum, np.bitwise_or, np.bitwise_and]
SIZES = [(3, 50), (40, 333), (300, 20)]  # bins and updates: bin by bin, in private copies, and one by one


@pytest.mark.parametrize("dtype", [np.uint32, np.int8, np.int32, np.uint64, np.float32])
@pytest.mark.parametrize(("bins", "updates"), SIZES)
def test_equal_indices_accumulate(dtype, bins, updates):
    def update(target, index, terms):
        copy = target.copy()
        for ufunc in UFUNCS[: 4 if dtype is np.float32 else None]:
            ufunc.at(copy, index % bins, terms)
            ufunc.at(target, index[::-1] % bins, dtype(3))
            target += copy
        np.add.at(target.reshape(1, -1), (0, [2, 0, 2]), terms[:3])

    check_writes(update, numbers(dtype, bins), numbers(np.uint16, updates), numbers(dtype, updates, seed=1))


@pytest.mark.parametrize(("bins", "updates"), SIZES)
def test_bincount_on_the_machine(bins, updates):
    samples = numbers(np.uint16, updates)
    check(lambda x: np.bincount(x % bins, minlength=bins), samples, machine=WITH_FLOATS)


def test_in_a_loop():
    def by_rows(counts, samples):
        repeat(len(counts), lambda i: counts.__setitem__(i, np.bincount(samples[i] & 31, minlength=32)))

    check_writes(by_rows, numbers(np.int32, 9, 32), numbers(np.uint8, 9, 200), machine=WITH_FLOATS)
