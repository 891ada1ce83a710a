"""SHA-256, MD5 and MurmurHash3 of many messages, one a row, and the Adler-32 of one long one."""

import hashlib
import math
import zlib

import numpy as np

from held_out.counts import Work, counted
from tickpack.vliw import In, Out, arange, assume, full, kernel, repeat, rotate_left
from tickpack.vliw.gallery.sha256 import sha256

MASK = 2**32 - 1
MD5_START = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476)
MD5_CONSTANTS = [int(abs(math.sin(n + 1)) * 2**32) for n in range(64)]
MD5_TURNS = ((7, 12, 17, 22), (5, 9, 14, 20), (4, 11, 16, 23), (6, 10, 15, 21))
ADLER_PRIME = 65521


def library_sha256(messages):
    return [
        np.frombuffer(hashlib.sha256(row.tobytes()).digest(), ">u4") for row in messages.astype(">u4").reshape(-1, 13)
    ]


counted(
    library_sha256,
    lambda rows: [Work(arithmetic=(48 * 17 + 64 * 30 + 8) * rows, read=13 * rows, written=8 * rows)],
    rows=4096,
)(sha256)


def library_md5(messages, digests):
    rows = messages.astype("<u4").reshape(len(digests) // 4, -1)
    return [np.frombuffer(hashlib.md5(row.tobytes()).digest(), "<u4") for row in rows]


def md5_block(state, words):
    a, b, c, d = state
    for n in range(64):
        if n < 16:
            mixed, position = (b & c) | (~b & d), n
        elif n < 32:
            mixed, position = (d & b) | (~d & c), 5 * n + 1
        elif n < 48:
            mixed, position = b ^ c ^ d, 3 * n + 5
        else:
            mixed, position = c ^ (b | ~d), 7 * n
        total = a + mixed + MD5_CONSTANTS[n] + words[position % 16]
        a, b, c, d = d, b + rotate_left(total, MD5_TURNS[n // 16][n % 4]), b, c
    return tuple(old + new for old, new in zip(state, (a, b, c, d), strict=True))


@counted(
    library_md5,
    lambda rows, blocks: [Work(arithmetic=(564 * blocks + 500) * rows, read=16 * blocks * rows, written=4 * rows)],
)
@kernel(sizes=lambda rows=1024, blocks=16: {"messages": 16 * blocks * rows, "digests": 4 * rows})
def md5(messages: In, digests: Out) -> None:
    rows = len(digests) // 4
    blocks = messages.reshape(rows, -1, 16)
    start = tuple(full(rows, word) for word in MD5_START)
    state = repeat(blocks.shape[1], lambda i, state: md5_block(state, blocks[:, i].T), start)
    digests.reshape(-1, 4)[:] = np.stack(md5_block(state, [0x80, *[0] * 13, 512 * blocks.shape[1], 0]), axis=1)


def library_murmur3(keys):
    from sklearn.utils import murmurhash3_32

    return [murmurhash3_32(row.tobytes(), seed=42, positive=True) for row in keys.astype("<u4").reshape(-1, 16)]


@counted(
    library_murmur3, lambda rows: [Work(arithmetic=(16 * 8 + 9) * rows, scalar=16 * rows, read=16 * rows, written=rows)]
)
@kernel(sizes=lambda rows=32768: {"keys": 16 * rows, "hashes": rows})
def murmur3(keys: In, hashes: Out) -> None:
    """Of keys of 64 bytes, with the seed 42."""
    h = 42
    for word in keys.reshape(-1, 16).T:
        h = rotate_left(h ^ rotate_left(word * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64
    h = h ^ 64
    h = (h ^ h >> 16) * 0x85EBCA6B
    h = (h ^ h >> 13) * 0xC2B2AE35
    hashes[:] = h ^ h >> 16


def library_adler32(text):
    return [zlib.adler32(text.astype(np.uint8).tobytes())]


@counted(library_adler32, lambda length: [Work(arithmetic=6 * length, read=length)])
@kernel(sizes=lambda length=1 << 20: {"text": length, "checksum": 1})
def adler32(text: In, checksum: Out) -> None:
    """A byte a word. The second sum counts each byte once for each position from its own to the end."""
    assume(text < 256)
    weighted = (len(text) - arange(len(text))) % ADLER_PRIME * text % ADLER_PRIME
    low = (1 + text.sum()) % ADLER_PRIME
    high = (len(text) + (weighted.reshape(-1, 4096).sum(axis=1) % ADLER_PRIME).sum()) % ADLER_PRIME
    checksum[0] = high << 16 | low
