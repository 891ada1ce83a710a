"""CRC-32 as zlib computes it, a byte at a time from a table."""

from functools import cache
from typing import Any

import numpy as np

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out, full

_POLYNOMIAL = 0xEDB88320


@cache
def crc_table() -> tuple[int, ...]:
    table = tuple(range(256))
    for _ in range(8):
        table = tuple(word >> 1 ^ (word & 1) * _POLYNOMIAL for word in table)
    return table


def sizes(batch: int = 256, words: int = 4) -> dict[str, int]:
    return {"table": 256, "messages": batch * words, "checksums": batch}


def inputs(rng: np.random.Generator, **shape: int) -> dict[str, Any]:
    return {"table": crc_table()}


@kernel(sizes=sizes, inputs=inputs)
def crc32(table: In, messages: In, checksums: Out) -> None:
    """The CRC-32 of each of a batch of messages, in little-endian words."""
    crc = full(len(checksums), 0xFFFFFFFF)
    for word in messages.reshape(len(checksums), -1).T:
        crc ^= word
        for _ in range(4):
            crc = table[crc & 0xFF] ^ (crc >> 8)
    checksums[:] = ~crc
