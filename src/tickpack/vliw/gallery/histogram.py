"""A histogram whose increments never meet, so that they can go side by side."""

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import Consumed, In, Out, Value, arange, assume, repeat

BANKS = 4  # one can be read while another is written
ROWS = 16  # in each bank: a sample for each


def sizes(length: int = 1024, bins: int = 256) -> dict[str, int]:
    return {"samples": length, "tallies": BANKS * ROWS * bins, "counts": bins}


@kernel(sizes=sizes)
def histogram(samples: In, tallies: Consumed, counts: Out) -> None:
    """How often each bin's number occurs among the samples."""
    bins, block = len(counts), BANKS * ROWS

    def count(bank: int, words: Value) -> None:
        assume(words < bins)
        tallies[(bank * ROWS + arange(len(words))) * bins + words] += 1

    def count_block(i: Value) -> None:
        for bank in range(BANKS):
            count(bank, samples[i * block + bank * ROWS + arange(ROWS)])

    tallies[:] = 0
    repeat(len(samples) // block, count_block)
    for bank, start in enumerate(range(len(samples) // block * block, len(samples), ROWS)):
        count(bank, samples[start : start + ROWS])
    counts[:] = tallies.reshape(-1, bins).sum(0)
