"""Batcher's bitonic sort, and a radix sort from the least significant byte."""

import numpy as np

from held_out.counts import Work, counted
from tickpack.vliw import Consumed, InOut, kernel, maximum, minimum, repeat, where


def library_sort(keys):
    return sorted(keys.tolist())


def count_bitonic(bits):
    n = 1 << bits
    steps = [step for size in range(bits) for step in range(size + 1)]
    return [Work(arithmetic=n / 2, scalar=n * (step < 3), selects=n, read=n, written=n) for step in steps]


@counted(library_sort, count_bitonic)
@kernel(sizes=lambda bits=13: {"keys": 1 << bits})
def bitonic(keys: InOut) -> None:
    for size in (2 << power for power in range(len(keys).bit_length() - 1)):
        distance = size // 2
        while distance:
            pairs = keys.reshape(-1, 2, distance)
            rises = (np.arange(len(pairs)) * 2 * distance & size == 0)[:, None]
            low, high = minimum(pairs[:, 0], pairs[:, 1]), maximum(pairs[:, 0], pairs[:, 1])
            pairs[:, 0], pairs[:, 1] = where(rises, low, high), where(rises, high, low)
            distance //= 2


# Counting and placing each load, add to and store a counter that the next key may share.
@counted(library_sort, lambda length: [Work(gathered=length, scattered=2 * length, chain=3 * length)] * 8)
@kernel(sizes=lambda length=8192: {"keys": length, "other": length, "counts": 256})
def radix(keys: InOut, other: Consumed, counts: Consumed) -> None:
    def sort_by_byte(source, target, shift):
        def count(i):
            counts[source[i] >> shift & 255] += 1

        def place(i):
            key = source[i]
            position = counts[key >> shift & 255]
            counts[key >> shift & 255] = position + 1
            target[position] = key

        counts[:] = 0
        repeat(len(source), count)
        counts[:] = np.cumsum(counts) - counts
        repeat(len(source), place)

    for shift in (0, 16):
        sort_by_byte(keys, other, shift)
        sort_by_byte(other, keys, shift + 8)
