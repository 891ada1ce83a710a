"""Yann Collet's xxHash64, from its specification, of many messages of one length."""

import numpy as np

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out, Value, rotate_left, zeros

P1, P2, P3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
P4, P5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
STRIPE = 32  # bytes: one 64-bit word for each of four lanes


def sizes(batch: int = 64, length: int = 64) -> dict[str, int]:
    return {"messages": batch * length, "seed": 1, "hashes": batch}


def _round(lane: Value | int, word: Value) -> Value:
    return rotate_left(lane + word * P2, 31) * P1


def _digest_of_stripes(stripes: Value, seed: Value) -> Value:
    lanes = seed + np.array([(P1 + P2) % 2**64, P2, 0, -P1 % 2**64], np.uint64)
    words = stripes.view(np.uint64)
    for start in range(0, words.shape[1], 4):
        lanes = _round(lanes, words[:, start : start + 4])
    digest = rotate_left(lanes[:, 0], 1)
    for lane, bits in zip(lanes.T[1:], (7, 12, 18), strict=True):
        digest = digest + rotate_left(lane, bits)
    for mixed in _round(0, lanes).T:
        digest = (digest ^ mixed) * P1 + P4
    return digest


@kernel(sizes=sizes)
def xxhash64(messages: In[np.uint8], seed: In[np.uint64], hashes: Out[np.uint64], *, length: int) -> None:
    """The xxHash64 of each of a batch of messages."""
    rows, done = messages.reshape(-1, length), length - length % STRIPE
    digest = _digest_of_stripes(rows[:, :done], seed[0]) if done else zeros(len(rows), np.uint64) + seed[0] + P5
    digest = digest + length
    while length - done >= 8:
        digest = rotate_left(digest ^ _round(0, rows[:, done : done + 8].view(np.uint64)[:, 0]), 27) * P1 + P4
        done += 8
    if length - done >= 4:
        digest = rotate_left(digest ^ rows[:, done : done + 4].view(np.uint32)[:, 0] * np.uint64(P1), 23) * P2 + P3
        done += 4
    for byte in rows[:, done:].T:
        digest = rotate_left(digest ^ byte * np.uint64(P5), 11) * P1
    digest = (digest ^ digest >> 33) * P2
    digest = (digest ^ digest >> 29) * P3
    hashes[:] = digest ^ digest >> 32
