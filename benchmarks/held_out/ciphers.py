"""XTEA, Speck64/128, Blowfish and RC4. A block is two words side by side; RC4 has a byte a word."""

from held_out.counts import Work, counted
from tickpack.vliw import In, InOut, assume, kernel, repeat
from tickpack.vliw.gallery.speck import speck

MASK = 2**32 - 1
DELTA = 0x9E3779B9


def plain_xtea(key, data):
    left, right, total = data[::2], data[1::2], 0
    for _ in range(32):
        left = left + ((right * 16 ^ right // 32) + right ^ total + key[total % 4]) & MASK
        total = total + DELTA & MASK
        right = right + ((left * 16 ^ left // 32) + left ^ total + key[total // 2048 % 4]) & MASK
    return list(zip(left, right, strict=True))


@counted(plain_xtea, lambda blocks: [Work(arithmetic=64 * 6 * blocks, read=2 * blocks, written=2 * blocks)])
@kernel(sizes=lambda blocks=32768: {"key": 4, "data": 2 * blocks})
def xtea(key: In, data: InOut) -> None:
    pairs = data.reshape(-1, 2)
    v0, v1, total = pairs[:, 0], pairs[:, 1], 0
    for _ in range(32):
        v0 = v0 + ((((v1 << 4) ^ (v1 >> 5)) + v1) ^ (total + key[total & 3]))
        total = (total + DELTA) & MASK
        v1 = v1 + ((((v0 << 4) ^ (v0 >> 5)) + v0) ^ (total + key[(total >> 11) & 3]))
    pairs[:, 0], pairs[:, 1] = v0, v1


def plain_speck(key, data):
    def mix(x, y, k):
        x = ((x >> 8 | x << 24 & MASK) + y & MASK) ^ k
        return x, (y << 3 & MASK | y >> 29) ^ x

    x, y, (k, *rest) = data[::2], data[1::2], key.tolist()
    for number in range(27):
        x, y = mix(x, y, k)
        rest[number % 3], k = mix(rest[number % 3], k, number)
    return list(zip(x, y, strict=True))


counted(
    plain_speck, lambda blocks: [Work(arithmetic=27 * 7 * blocks, read=2 * blocks, written=2 * blocks)], blocks=65536
)(speck)


def plain_blowfish(subkeys, boxes, data):
    p, s, result = subkeys.tolist(), boxes.reshape(4, 256).tolist(), []
    for left, right in data.reshape(-1, 2).tolist():
        for number in range(16):
            left ^= p[number]
            a, b, c, d = left.to_bytes(4, "big")
            left, right = right ^ (s[0][a] + s[1][b] ^ s[2][c]) + s[3][d] & MASK, left
        result.append((right ^ p[17], left ^ p[16]))
    return result


@counted(
    plain_blowfish,
    lambda blocks: [Work(arithmetic=16 * 11 * blocks, gathered=64 * blocks, read=2 * blocks, written=2 * blocks)],
)
@kernel(sizes=lambda blocks=16384: {"subkeys": 18, "boxes": 1024, "data": 2 * blocks})
def blowfish(subkeys: In, boxes: In, data: InOut) -> None:
    s, pairs = boxes.reshape(4, 256), data.reshape(-1, 2)
    left, right = pairs[:, 0], pairs[:, 1]
    for number in range(16):
        left = left ^ subkeys[number]
        mixed = ((s[0, left >> 24] + s[1, left >> 16 & 255]) ^ s[2, left >> 8 & 255]) + s[3, left & 255]
        left, right = right ^ mixed, left
    pairs[:, 0], pairs[:, 1] = right ^ subkeys[17], left ^ subkeys[16]


def plain_rc4(text, state):
    s, i, j, result = state.tolist(), 0, 0, []
    for byte in text.tolist():
        i = (i + 1) % 256
        j = (j + s[i]) % 256
        s[i], s[j] = s[j], s[i]
        result.append(byte ^ s[(s[i] + s[j]) % 256])
    return result


# Each byte loads state[i], adds, masks, makes an address, and stores state[j], which the next may load.
@counted(plain_rc4, lambda length: [Work(gathered=3 * length, scattered=2 * length, chain=5 * length)])
@kernel(sizes=lambda length=20000: {"text": length, "state": 256})
def rc4(text: InOut, state: InOut) -> None:
    def step(n, j):
        i = (n + 1) & 255
        first = state[i]
        j = (j + first) & 255
        second = state[j]
        state[i], state[j] = second, first
        text[n] ^= state[(first + second) & 255]
        return j

    assume(state < 256)
    repeat(len(text), step, 0)
