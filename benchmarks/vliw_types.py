"""Cycles of typed kernels beside the same kernels packed by hand in bare words, as a Markdown table."""

import argparse

import numpy as np

from tickpack.vliw import (
    In,
    InOut,
    Out,
    kernel,
    load_machine,
    minimum,
    multiply_high,
    repeat,
    signed_maximum,
    signed_minimum,
    signed_shift_right,
    stack,
)
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.sim import simulate

WIDTH = 64
BLUR = np.outer([1, 2, 1], [1, 2, 1])
GOLDEN, MIXERS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def unsigned(words):
    return [words & 255, words >> 8 & 255, words >> 16 & 255, words >> 24]


def signed(words, bits):
    return [signed_shift_right(words << 32 - bits - at, 32 - bits) for at in range(0, 32, bits)]


def joined(planes):
    return planes[0] | planes[1] << 8 | planes[2] << 16 | planes[3] << 24


def clipped(x, low, high):
    return signed_minimum(signed_maximum(x, low), high)


def brighten(image: InOut[np.uint8], gain: In[np.int16]):
    image[:] = np.clip(image.astype(np.int32) * gain[0] >> 8, 0, 255)


def brighten_by_hand(image: InOut, gain: In):
    scaled = (signed_shift_right(plane * signed(gain[0], 16)[0], 8) for plane in unsigned(image[:]))
    image[:] = joined([minimum(signed_maximum(plane, 0), 255) for plane in scaled])


def wrapping_sum(a: InOut[np.uint8], b: In[np.uint8]):
    a += b


def wrapping_sum_by_hand(a: InOut, b: In):
    a[:] = (a & 0x7F7F7F7F) + (b & 0x7F7F7F7F) ^ (a ^ b) & 0x80808080


def grey(rgb: In[np.uint8], out: Out[np.uint8]):
    out[:] = rgb.reshape(-1, 3) @ [77, 150, 29] >> 8


def grey_by_hand(rgb: In, out: Out):
    c = [plane for k in range(3) for plane in unsigned(rgb[k::3])]
    out[:] = joined([77 * c[k] + 150 * c[k + 1] + 29 * c[k + 2] >> 8 for k in range(0, 12, 3)])


def blur(image: In[np.uint8], out: Out[np.uint8]):
    pixels, rows = image.reshape(-1, WIDTH + 4), len(out) // WIDTH
    out[:] = sum(weight * pixels[y : y + rows, x : x + WIDTH] for (y, x), weight in np.ndenumerate(BLUR)) >> 4


def blur_by_hand(image: In, out: Out):
    planes, rows = unsigned(image.reshape(-1, WIDTH // 4 + 1)[:]), len(out) * 4 // WIDTH

    def at(y, x):
        return planes[x % 4][y : y + rows, x // 4 : x // 4 + WIDTH // 4]

    out[:] = joined([sum(weight * at(y, x + k) for (y, x), weight in np.ndenumerate(BLUR)) >> 4 for k in range(4)])


def fir(samples: In[np.int16], taps: In[np.int16], out: Out[np.int16]):
    out[:] = np.clip(np.correlate(samples[:-1].astype(np.int32), taps) >> 15, -32768, 32767)


def fir_by_hand(samples: In, taps: In, out: Out):
    planes, weights = signed(samples[:], 16), [half for word in taps for half in signed(word, 16)]
    sums = (sum(w * planes[k % 2][k // 2 :][: len(out)] for k, w in enumerate(weights, first)) for first in (0, 1))
    even, odd = (clipped(signed_shift_right(total, 15), -32768, 32767) for total in sums)
    out[:] = even & 0xFFFF | odd << 16


def matvec(weights: In[np.int8], x: In[np.int8], y: Out[np.int32]):
    y[:] = weights.reshape(len(y), -1).astype(np.int32) @ x


def matvec_by_hand(weights: In, x: In, y: Out):
    y[:] = sum(w * v for w, v in zip(signed(weights.reshape(len(y), -1)[:], 8), signed(x[:], 8), strict=True)).sum(1)


def matmul(a: In[np.int8], b: In[np.int8], c: Out[np.int32]):
    c[:] = a.reshape(-1, 32).astype(np.int32) @ b.reshape(32, 32)


def matmul_by_hand(a: In, b: In, c: Out):
    c[:] = stack(signed(a[:], 8), 1).reshape(-1, 32) @ stack(signed(b[:], 8), 1).reshape(32, 32)


def rows_in_a_loop(image: InOut[np.uint8]):
    rows = image.reshape(-1, WIDTH)

    def step(i):
        rows[i + 1] = rows[i].astype(np.uint16) + rows[i + 1] >> 1

    repeat(len(rows) - 1, step)


def rows_in_a_loop_by_hand(image: InOut):
    rows = image.reshape(-1, WIDTH // 4)

    def step(i):
        rows[i + 1] = joined([a + b >> 1 for a, b in zip(unsigned(rows[i]), unsigned(rows[i + 1]), strict=True)])

    repeat(len(rows) - 1, step)


def rounds_on_bytes(x: InOut[np.uint8]):
    x[:] = repeat(100, lambda v: v * 5 + 1 ^ v >> 3, x[:])


def rounds_on_bytes_by_hand(x: InOut):
    x[:] = joined(repeat(100, lambda planes: [(v * 5 + 1 ^ v >> 3) & 255 for v in planes], unsigned(x[:])))


def splitmix64(x: InOut[np.uint64]):
    z = x + GOLDEN
    for bits, factor in MIXERS:
        z = (z ^ z >> bits) * factor
    x[:] = z ^ z >> 31


def splitmix64_by_hand(x: InOut):
    def mixed(low, high, bits):
        return low ^ (low >> bits | high << 32 - bits), high ^ high >> bits

    low = x[::2] + GOLDEN % 2**32
    high = x[1::2] + (GOLDEN >> 32) + (low < GOLDEN % 2**32)
    for bits, factor in MIXERS:
        low, high = mixed(low, high, bits)
        low, high = low * factor, multiply_high(low, factor % 2**32) + low * (factor >> 32) + high * factor
    x[::2], x[1::2] = mixed(low, high, 31)


SHAPES = {
    brighten: lambda n: {"image": n, "gain": 1},
    wrapping_sum: lambda n: {"a": n, "b": n},
    grey: lambda n: {"rgb": 3 * n, "out": n},
    blur: lambda n: {"image": (n // WIDTH + 2) * (WIDTH + 4), "out": n},
    fir: lambda n: {"samples": n + 16, "taps": 16, "out": n},
    matvec: lambda n: {"weights": n, "x": 128, "y": n // 128},
    matmul: lambda n: {"a": n // 4, "b": 1024, "c": n // 4},
    rows_in_a_loop: lambda n: {"image": n},
    rounds_on_bytes: lambda n: {"x": n // 4},
    splitmix64: lambda n: {"x": n // 4},
}


def measure(function, elements, machine):
    typed, by_hand = kernel(function), kernel(globals()[f"{function.__name__}_by_hand"])
    shape = SHAPES[function](elements)
    instance = typed.bind(shape)
    start = Sampler(instance).draw(1).starts[0]
    ours = simulate(typed.compile(machine, **shape), start)
    theirs = simulate(by_hand.compile(machine, **{buffer.name: buffer.length for buffer in instance.buffers}), start)
    if not np.array_equal(ours.memory[: len(start)], theirs.memory[: len(start)]):
        raise SystemExit(f"the two forms of {function.__name__} differ")
    return f"{ours.cycles:,} | {theirs.cycles:,} | {ours.cycles / theirs.cycles:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=[function.__name__ for function in SHAPES])
    parser.add_argument("--elements", type=int, default=65_536, help="a multiple of 128")
    parser.add_argument("--machine", default="default")
    arguments = parser.parse_args()
    print("| Kernel | Typed | By hand | Ratio |\n|---|---|---|---|")
    for name in arguments.kernels:
        print(
            f"| `{name}` | {measure(globals()[name], arguments.elements, load_machine(arguments.machine))} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
