"""Kernels in which each step needs the one before, so they loop with `repeat`."""

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, InOut, Out, Value, repeat


def histogram_sizes(length: int = 1024, bins: int = 256) -> dict[str, int]:
    return {"samples": length, "counts": bins}


@kernel(sizes=histogram_sizes)
def histogram(samples: In, counts: Out) -> None:
    """How often each bin's number occurs among the samples."""

    def count(i: Value) -> None:
        counts[samples[i]] += 1

    counts[:] = 0
    repeat(len(samples), count)


def prefix_sum_sizes(length: int = 1024) -> dict[str, int]:
    return {"values": length}


@kernel(sizes=prefix_sum_sizes)
def prefix_sum(values: InOut) -> None:
    """Replace each word by the sum of all up to and including it."""

    def add(i: Value, total: Value) -> Value:
        total += values[i]
        values[i] = total
        return total

    repeat(len(values), add, 0)
