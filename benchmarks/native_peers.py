"""The gallery's jobs for the peers of native code: as Numba loops, and as array code for NumPy and JAX.

The loops keep to 32 bits and put the independent work innermost, so that LLVM can vectorise or overlap it. They check
no index. Each takes the kernel's own arguments; each array version takes them after `xp`, and returns the result.
"""

import functools
import math
import operator

import numpy as np
from numba import float32, int32, int64, njit, uint32, uint64
from numba.extending import register_jitable

from tickpack.vliw.gallery import probe, sha256, xxhash


@njit
def binary_search_loops(table, keys, positions):
    for start in range(0, len(keys), 256):  # a block of searches in step, so that none waits on a branch
        lows, sought, size = positions[start : start + 256], keys[start : start + 256], len(table)
        lows[:] = 0
        while size > 1:
            half = uint32(size // 2)
            for i in range(len(lows)):
                lows[i] += half * (table[uint32(lows[i] + half - 1)] < sought[i])
            size -= half
        for i in range(len(lows)):
            lows[i] += table[lows[i]] < sought[i]


def binary_search_arrays(xp, table, keys, positions):
    return xp.searchsorted(table, keys)


@njit(inline="always")
def _rotated(x, bits):
    return uint32(uint32(x << bits) | x >> (32 - bits))


@njit(inline="always")
def _quarter_round(a, b, c, d):
    a = uint32(a + b)
    d = _rotated(uint32(d ^ a), 16)
    c = uint32(c + d)
    b = _rotated(uint32(b ^ c), 12)
    a = uint32(a + b)
    d = _rotated(uint32(d ^ a), 8)
    c = uint32(c + d)
    return a, _rotated(uint32(b ^ c), 7), c, d


_SIGMA = np.frombuffer(b"expand 32-byte k", np.uint32)


@njit
def chacha20_loops(key, counter, nonce, stream):
    start = np.concatenate((_SIGMA, key, counter, nonce))
    for block in range(len(stream) // 16):
        start[12] = counter[0] + block
        a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q = start
        for _ in range(10):
            a, e, i, n = _quarter_round(a, e, i, n)
            b, f, j, o = _quarter_round(b, f, j, o)
            c, g, k, p = _quarter_round(c, g, k, p)
            d, h, m, q = _quarter_round(d, h, m, q)
            a, f, k, q = _quarter_round(a, f, k, q)
            b, g, m, n = _quarter_round(b, g, m, n)
            c, h, i, o = _quarter_round(c, h, i, o)
            d, e, j, p = _quarter_round(d, e, j, p)
        for place, word in enumerate((a, b, c, d, e, f, g, h, i, j, k, m, n, o, p, q)):
            stream[16 * block + place] = word + start[place]


def chacha20_arrays(xp, key, counter, nonce, stream):
    counters = counter[0] + xp.arange(len(stream) // 16, dtype=np.uint32)
    start = [word + xp.zeros_like(counters) for word in (*_SIGMA, *key, counters, *nonce)]
    x = list(start)
    for turn in (0, 1) * 10:
        for a in range(4):
            b, c, d = (4 * row + (a + row * turn) % 4 for row in (1, 2, 3))
            for total, addend, mixed, bits in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
                x[total] = x[total] + x[addend]
                word = x[mixed] ^ x[total]
                x[mixed] = word << bits | word >> (32 - bits)
    return xp.stack([word + first for word, first in zip(x, start, strict=True)], axis=1)


@njit
def conv_int8_loops(image, weights, biases, scales, features, width, channels):
    filters = len(biases)
    pixels, taps = image.reshape(-1, (width + 2) * channels), weights.reshape(3, 3 * channels, filters)
    results, sums = features.reshape(-1, width, filters), np.empty(filters, np.int32)
    for y in range(len(results)):
        for x in range(width):
            for f in range(filters):
                sums[f] = biases[f]
            for row in range(3):
                for k in range(3 * channels):
                    pixel = int32(pixels[y + row, x * channels + k])
                    for f in range(filters):
                        sums[f] += pixel * int32(taps[row, k, f])
            for f in range(filters):
                results[y, x, f] = min(max(int64(sums[f]) * scales[f] + (1 << 30) >> 31, -128), 127)


def conv_int8_arrays(xp, image, weights, biases, scales, features, width, channels):
    pixels = image.reshape(-1, width + 2, channels).astype(np.int32)
    taps, height = weights.reshape(3, 3, channels, -1).astype(np.int32), len(pixels) - 2
    sums = sum((pixels[y : y + height, x : x + width] @ taps[y, x] for y, x in np.ndindex(3, 3)), biases)
    return xp.clip(sums.astype(np.int64) * scales + (1 << 30) >> 31, -128, 127).astype(np.int8)


@njit
def crc32_loops(table, messages, checksums):
    words = messages.reshape(len(checksums), -1)
    for i in range(len(checksums)):
        crc = uint32(0xFFFFFFFF)
        for k in range(words.shape[1]):
            crc = uint32(crc ^ words[i, k])
            for _ in range(4):
                crc = uint32(table[crc & 0xFF] ^ crc >> 8)
        checksums[i] = ~crc


def crc32_arrays(xp, table, messages, checksums):
    crc = xp.full(len(checksums), 0xFFFFFFFF, np.uint32)
    for word in messages.reshape(len(checksums), -1).T:
        crc = crc ^ word
        for _ in range(4):
            crc = xp.take(table, crc & 0xFF) ^ crc >> 8
    return ~crc


@njit
def fir_loops(samples, weights, filtered):
    for start in range(0, len(filtered), 2048):  # a block of results stays in the cache
        block = filtered[start : start + 2048]
        block[:] = 0
        for k in range(len(weights)):
            weight, shifted = weights[-1 - k], samples[start + k :]
            for i in range(len(block)):
                block[i] += weight * shifted[i]


def fir_arrays(xp, samples, weights, filtered):
    return sum(weights[-1 - k] * samples[k : k + len(filtered)] for k in range(len(weights)))


@njit
def floyd_warshall_loops(distances):
    d = distances.reshape(int(np.sqrt(len(distances))), -1)
    for k in range(len(d)):
        onward = d[k].copy()
        for i in range(len(d)):
            row, first = d[i], d[i, k]
            for j in range(len(row)):
                row[j] = min(row[j], uint32(first + onward[j]))


def floyd_warshall_arrays(xp, distances):
    d = distances.reshape(math.isqrt(len(distances)), -1)
    for k in range(len(d)):
        d = xp.minimum(d, d[:, k, None] + d[k])
    return d


@njit
def forest_loops(samples, features, thresholds, votes, winners, trees, depth):
    rows, splits = samples.reshape(len(winners), -1), 2**depth - 1
    shares = votes.reshape(trees, -1, splits + 1)
    totals = np.empty(shares.shape[1], np.uint32)
    for i in range(len(winners)):
        totals[:] = 0
        for tree in range(trees):
            node = uint32(0)
            for _ in range(depth):
                split = uint32(tree * splits + node)
                node = uint32(2 * node + 1 + (rows[i, features[split]] > thresholds[split]))
            for number in range(len(totals)):
                totals[number] += shares[tree, number, uint32(node - splits)]
        winners[i] = totals.argmax()


def forest_arrays(xp, samples, features, thresholds, votes, winners, trees, depth):
    rows, splits = xp.arange(0, len(samples), len(samples) // len(winners))[:, None], 2**depth - 1
    firsts, node = xp.arange(trees) * splits, xp.zeros((len(winners), trees), np.int32)
    for _ in range(depth):
        node = 2 * node + 1 + (samples[rows + features[firsts + node]] > thresholds[firsts + node])
    shares = votes.reshape(trees, -1, splits + 1)[xp.arange(trees), :, node - splits]
    return shares.sum(axis=1, dtype=np.uint32).argmax(axis=1)


@njit
def hash_probe_loops(table, keys, slots, bits):
    for i in range(len(keys)):
        slot = uint32(uint32(keys[i] * uint32(probe.GOLDEN)) >> 32 - bits)
        while table[slot] != keys[i] and table[slot] != probe.EMPTY:
            slot = uint32(slot + 1 & len(table) - 1)
        slots[i] = probe.ABSENT if table[slot] == probe.EMPTY else slot


def hash_probe_arrays(xp, table, keys, slots, bits):
    def goes_on(slot):
        return (table[slot] != keys) & (table[slot] != probe.EMPTY)

    slot = keys * np.uint32(probe.GOLDEN) >> 32 - bits
    if xp is np:
        while (going := goes_on(slot)).any():
            slot = (slot + going) % len(table)
    else:
        from jax.lax import while_loop

        slot = while_loop(lambda slot: goes_on(slot).any(), lambda slot: (slot + goes_on(slot)) % len(table), slot)
    return xp.where(table[slot] == probe.EMPTY, np.uint32(probe.ABSENT), slot)


@njit
def histogram_loops(samples, counts):
    counts[:] = 0
    for sample in samples:
        counts[sample] += 1


def histogram_arrays(xp, samples, counts):
    return xp.bincount(samples, **{"minlength" if xp is np else "length": len(counts)})


@njit
def matmul_loops(a, b, product, inner):
    left, right = a.reshape(-1, inner), b.reshape(inner, -1)
    rows, product[:] = product.reshape(len(left), -1), 0
    for i in range(len(rows)):  # iterating over the rows themselves would hide that they are contiguous
        row = rows[i]
        for k in range(inner):
            factor, other = left[i, k], right[k]
            for j in range(len(row)):
                row[j] += factor * other[j]


def matmul_arrays(xp, a, b, product, inner):
    return a.reshape(-1, inner) @ b.reshape(inner, -1)


@njit
def prefix_sum_loops(values):
    total = uint32(0)
    for i in range(len(values)):
        total = uint32(total + values[i])
        values[i] = total


def prefix_sum_arrays(xp, values):
    return xp.cumsum(values, dtype=np.uint32)


_SHA_START, _SHA_ROUNDS = (np.array(words, np.uint32) for words in (sha256._START, sha256._ROUND_CONSTANTS))


@njit
def sha256_loops(messages, digests):
    w = np.empty(64, np.uint32)
    for row in range(len(messages) // 13):
        for t in range(13):
            w[t] = messages[13 * row + t]
        w[13], w[14], w[15] = 0x80000000, 0, 13 * 32
        for t in range(48):
            x, y = w[t + 1], w[t + 14]
            s0, s1 = _rotated(x, 25) ^ _rotated(x, 14) ^ x >> 3, _rotated(y, 15) ^ _rotated(y, 13) ^ y >> 10
            w[t + 16] = w[t] + s0 + w[t + 9] + s1
        a, b, c, d, e, f, g, h = _SHA_START
        for t in range(64):
            t1 = uint32(
                h + (_rotated(e, 26) ^ _rotated(e, 21) ^ _rotated(e, 7)) + (e & f ^ ~e & g) + _SHA_ROUNDS[t] + w[t]
            )
            t2 = uint32((_rotated(a, 30) ^ _rotated(a, 19) ^ _rotated(a, 10)) + (a & b ^ a & c ^ b & c))
            a, b, c, d, e, f, g, h = uint32(t1 + t2), a, b, c, uint32(d + t1), e, f, g
        for place, word in enumerate((a, b, c, d, e, f, g, h)):
            digests[8 * row + place] = word + _SHA_START[place]


def _right(x, *counts):
    """The exclusive or of these rotations."""
    return functools.reduce(operator.xor, (x >> bits | x << 32 - bits for bits in counts))


def sha256_arrays(xp, messages, digests):
    w = list(messages.reshape(-1, 13).T)
    w += [xp.full_like(w[0], word) for word in np.array([0x80000000, 0, 13 * 32], np.uint32)]
    for t in range(48):
        x, y = w[t + 1], w[t + 14]
        w.append(w[t] + (_right(x, 7, 18) ^ x >> 3) + w[t + 9] + (_right(y, 17, 19) ^ y >> 10))
    a, b, c, d, e, f, g, h = (xp.full_like(w[0], word) for word in _SHA_START)
    for constant, word in zip(_SHA_ROUNDS, w, strict=True):
        t1 = h + _right(e, 6, 11, 25) + (e & f ^ ~e & g) + constant + word
        a, b, c, d, e, f, g, h = t1 + _right(a, 2, 13, 22) + (a & b ^ a & c ^ b & c), a, b, c, d + t1, e, f, g
    return xp.stack([a, b, c, d, e, f, g, h], axis=1) + _SHA_START


@njit
def sobel_loops(image, out):
    p = image.view(np.int32).reshape(int(np.sqrt(len(image))), -1)
    rows = out.reshape(len(p) - 2, -1)
    for y in range(len(rows)):
        row, a, b, c = rows[y], p[y], p[y + 1], p[y + 2]
        for x in range(len(row)):
            across = int32(a[x + 2] + 2 * b[x + 2] + c[x + 2] - a[x] - 2 * b[x] - c[x])
            down = int32(c[x] + 2 * c[x + 1] + c[x + 2] - a[x] - 2 * a[x + 1] - a[x + 2])
            row[x] = min(int32(abs(across) + abs(down)), int32(255))


def sobel_arrays(xp, image, out):
    p = image.view(np.int32).reshape(math.isqrt(len(image)), -1)
    columns, rows = p[:-2] + 2 * p[1:-1] + p[2:], p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    return xp.minimum(abs(columns[:, 2:] - columns[:, :-2]) + abs(rows[2:] - rows[:-2]), 255)


@njit(fastmath=True, error_model="numpy")
def softmax_loops(logits, probabilities, columns):
    rows, results = logits.reshape(-1, columns), probabilities.reshape(-1, columns)
    for i in range(len(rows)):
        row, result = rows[i], results[i]
        top, total = row[0], float32(0)
        for j in range(columns):
            top = max(top, row[j])
        for j in range(columns):
            result[j] = np.exp(row[j] - top)
            total += result[j]
        for j in range(columns):
            result[j] /= total


def softmax_arrays(xp, logits, probabilities, columns):
    rows = logits.reshape(-1, columns)
    powers = xp.exp(rows - rows.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


@njit
def speck_loops(key, data):
    keys, x, y = np.empty(27, np.uint32), np.empty(512, np.uint32), np.empty(512, np.uint32)
    k, l0, l1, l2 = key
    for i in range(27):
        keys[i], last = k, uint32(_rotated(l0, 24) + k ^ i)
        k, l0, l1, l2 = uint32(_rotated(k, 3) ^ last), l1, l2, last
    for start in range(0, len(data), 1024):  # a block goes through each round together
        block = data[start : start + 1024]
        for i in range(len(block) // 2):
            x[i], y[i] = block[2 * i], block[2 * i + 1]
        for k in keys:
            for i in range(512):
                x[i] = mixed = uint32(_rotated(x[i], 24) + y[i] ^ k)
                y[i] = _rotated(y[i], 3) ^ mixed
        for i in range(len(block) // 2):
            block[2 * i], block[2 * i + 1] = x[i], y[i]


def speck_arrays(xp, key, data):
    (x, y), (k, l0, l1, l2) = data.reshape(-1, 2).T, key.reshape(4, 1)
    for i in range(27):
        x, last = _right(x, 8) + y ^ k, _right(l0, 8) + k ^ i
        y, k, l0, l1, l2 = _right(y, 29) ^ x, _right(k, 29) ^ last, l1, l2, last
    return xp.stack([x, y], axis=1)


@njit(inline="always")
def _hashed(a):
    a = uint32(a + uint32(0x7ED55D16) + uint32(a << 12))
    a = uint32(a ^ uint32(0xC761C23C) ^ a >> 19)
    a = uint32(a + uint32(0x165667B1) + uint32(a << 5))
    a = uint32(uint32(a + uint32(0xD3A2646C)) ^ uint32(a << 9))
    a = uint32(a + uint32(0xFD7046C5) + uint32(a << 3))
    return uint32(a ^ uint32(0xB55A4F09) ^ a >> 16)


@njit
def tree_hash_loops(header, tree, indices, values, rounds):
    size = uint32(len(tree))
    for start in range(0, len(values), 256):  # a block stays in the cache through all the rounds
        nodes, block = indices[start : start + 256], values[start : start + 256]
        nodes[:] = 0
        for _ in range(rounds):
            for i in range(len(block)):
                block[i] ^= tree[nodes[i]]
            for i in range(len(block)):
                block[i] = value = _hashed(block[i])
                node = uint32(2 * nodes[i] + 1 + (value & 1))
                nodes[i] = node if node < size else uint32(0)


def tree_hash_arrays(xp, header, tree, indices, values, rounds):
    word, node = np.uint32, xp.zeros_like(values)
    for _ in range(rounds):
        a = values ^ xp.take(tree, node)
        a = a + word(0x7ED55D16) + (a << 12)
        a = a ^ word(0xC761C23C) ^ a >> 19
        a = a + word(0x165667B1) + (a << 5)
        a = a + word(0xD3A2646C) ^ a << 9
        a = a + word(0xFD7046C5) + (a << 3)
        values = a ^ word(0xB55A4F09) ^ a >> 16
        node = 2 * node + 1 + (values & 1)
        node = xp.where(node < len(tree), node, 0)
    return values


@njit
def walsh_loops(signal):
    for start in range(0, len(signal), 4):  # the two shortest strides at once
        a, b, c, d = signal[start], signal[start + 1], signal[start + 2], signal[start + 3]
        signal[start], signal[start + 1] = a + b + c + d, a - b + c - d
        signal[start + 2], signal[start + 3] = a + b - c - d, a - b - c + d
    half = 4
    while half < len(signal):
        for start in range(0, len(signal), 2 * half):
            low, high = signal[start : start + half], signal[start + half :]
            for i in range(half):
                low[i], high[i] = low[i] + high[i], low[i] - high[i]
        half *= 2


def walsh_arrays(xp, signal):
    for power in range(len(signal).bit_length() - 1):
        pairs = signal.reshape(-1, 2, 1 << power)
        signal = xp.stack([pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]], axis=1)
    return signal


_P1, _P2, _P3, _P4 = map(np.uint64, (xxhash.P1, xxhash.P2, xxhash.P3, xxhash.P4))


@register_jitable
def _turned(x, bits):
    return x << np.uint64(bits) | x >> np.uint64(64 - bits)


@register_jitable
def _xxhash_round(lane, word):
    return _turned(lane + word * _P2, 31) * _P1


@register_jitable
def _xxhash(words, seed, length):
    """Of whole stripes. Each of `words` is a number, or an array with one for each message."""
    a, b, c, d = seed + _P1 + _P2, seed + _P2, seed, seed - _P1
    for k in range(0, len(words), 4):
        a, b = _xxhash_round(a, words[k]), _xxhash_round(b, words[k + 1])
        c, d = _xxhash_round(c, words[k + 2]), _xxhash_round(d, words[k + 3])
    digest = _turned(a, 1) + _turned(b, 7) + _turned(c, 12) + _turned(d, 18)
    for lane in (a, b, c, d):
        digest = (digest ^ _xxhash_round(np.uint64(0), lane)) * _P1 + _P4
    digest = digest + np.uint64(length)
    digest = (digest ^ digest >> np.uint64(33)) * _P2
    digest = (digest ^ digest >> np.uint64(29)) * _P3
    return digest ^ digest >> np.uint64(32)


@njit
def xxhash64_loops(messages, seed, hashes, length):
    rows = messages.view(uint64).reshape(len(hashes), -1)
    for i in range(len(hashes)):
        hashes[i] = _xxhash(rows[i], seed[0], length)


def xxhash64_arrays(xp, messages, seed, hashes, length):
    return _xxhash(messages.view(np.uint64).reshape(len(hashes), -1).T, seed, length)
