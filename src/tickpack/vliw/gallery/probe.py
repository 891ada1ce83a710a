"""Look-ups in a hash table with open addressing. Each key stops when its data say so."""

import numpy as np

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out, Value, where, while_loop

EMPTY, ABSENT = 0, 0xFFFFFFFF
GOLDEN = 0x9E3779B1


def sizes(bits: int = 12, batch: int = 1024) -> dict[str, int]:
    return {"table": 2**bits, "keys": batch, "slots": batch}


def inputs(rng: np.random.Generator, bits: int, batch: int) -> dict[str, np.ndarray]:
    """A half-full table, and keys of which about half are in it."""
    table, keys = np.full(2**bits, EMPTY), rng.integers(1, 2**32, 2**bits)
    for key in keys[: len(table) // 2].tolist():
        slot = key * GOLDEN % 2**32 >> (32 - bits)
        while table[slot] not in (EMPTY, key):
            slot = (slot + 1) % len(table)
        table[slot] = key
    return {"table": table, "keys": rng.choice(keys, batch)}


@kernel(sizes=sizes, inputs=inputs)
def hash_probe(table: In, keys: In, slots: Out, *, bits: int) -> None:
    """Each key's slot, or ABSENT, by linear probing. The table must have an EMPTY slot."""

    def is_another_key(state: tuple[Value, Value]) -> Value:
        _, found = state
        return (found != keys) & (found != EMPTY)

    def next_slot(state: tuple[Value, Value]) -> tuple[Value, Value]:
        slot = (state[0] + 1) % len(table)
        return slot, table[slot]

    home = keys * GOLDEN >> (32 - bits)
    slot, found = while_loop(is_another_key, next_slot, (home, table[home]))
    slots[:] = where(found == EMPTY, ABSENT, slot)
