"""Many binary searches at once."""

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out, assume, zeros


def sizes(entries: int = 1000, batch: int = 256) -> dict[str, int]:
    return {"table": entries, "keys": batch, "positions": batch}


@kernel(sizes=sizes)
def binary_search(table: In, keys: In, positions: Out) -> None:
    """For each key, how many entries of a sorted table are below it."""
    assume(table[:-1] <= table[1:])
    low, size = zeros(len(keys)), len(table)
    while size > 1:
        half = size // 2
        low += half * (table[low + (half - 1)] < keys)
        size -= half
    positions[:] = low + (table[low] < keys)
