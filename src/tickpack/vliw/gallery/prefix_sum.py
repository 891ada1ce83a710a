"""Running sums: each step needs the one before, so it loops with `repeat`."""

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import InOut, Value, repeat


def sizes(length: int = 1024) -> dict[str, int]:
    return {"values": length}


@kernel(sizes=sizes)
def prefix_sum(values: InOut) -> None:
    """Replace each word by the sum of all up to and including it."""

    def add(i: Value, total: Value) -> Value:
        total += values[i]
        values[i] = total
        return total

    repeat(len(values), add, 0)
