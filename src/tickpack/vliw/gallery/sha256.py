"""SHA-256 of many messages. The message schedule keeps sixteen vectors live for each group."""

import math

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out, constant, rotate_right, stack

_PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
_START = [int(math.sqrt(p) % 1 * 2**32) for p in _PRIMES[:8]]
_ROUND_CONSTANTS = [int(math.cbrt(p) % 1 * 2**32) for p in _PRIMES]


def sizes(rows: int = 32) -> dict[str, int]:
    return {"messages": 13 * rows, "digests": 8 * rows}


@kernel(sizes=sizes)
def sha256(messages: In, digests: Out) -> None:
    """The digest of each message of 52 bytes, which pads to one block. Words are big-endian."""
    w = [*messages.reshape(-1, 13).T, *map(constant, (0x80000000, 0, 13 * 32))]
    for t in range(16, 64):
        s0 = rotate_right(w[t - 15], 7) ^ rotate_right(w[t - 15], 18) ^ (w[t - 15] >> 3)
        s1 = rotate_right(w[t - 2], 17) ^ rotate_right(w[t - 2], 19) ^ (w[t - 2] >> 10)
        w.append(w[t - 16] + s0 + w[t - 7] + s1)
    a, b, c, d, e, f, g, h = map(constant, _START)
    for k, word in zip(_ROUND_CONSTANTS, w, strict=True):
        t1 = h + (rotate_right(e, 6) ^ rotate_right(e, 11) ^ rotate_right(e, 25)) + ((e & f) ^ (~e & g)) + k + word
        t2 = (rotate_right(a, 2) ^ rotate_right(a, 13) ^ rotate_right(a, 22)) + ((a & b) ^ (a & c) ^ (b & c))
        a, b, c, d, e, f, g, h = t1 + t2, a, b, c, d + t1, e, f, g
    digests.reshape(-1, 8)[:] = stack([a, b, c, d, e, f, g, h], axis=1) + constant(_START)
