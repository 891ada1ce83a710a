"""The Walsh-Hadamard transform, a number-theoretic transform, and JPEG's cosine transform in fixed point."""

import numpy as np
from scipy.linalg import hadamard

from held_out.counts import Work, counted
from tickpack.vliw import In, InOut, Out, assume, constant, kernel, signed_shift_right
from tickpack.vliw.gallery.walsh import walsh

MODULUS, ROOT, DEGREE = 7681, 62, 256  # the root has order 512
REVERSED = [int(f"{n:08b}"[::-1], 2) for n in range(DEGREE)]
TWIDDLES = [pow(ROOT, power, MODULUS) for power in REVERSED]

COSINES = np.cos(np.outer(np.arange(8), np.arange(1, 16, 2)) * np.pi / 16) / 2
COSINES[0] /= np.sqrt(2)
COSINES = np.round(COSINES * 4096).astype(int)


def hadamard_product(signal):
    rows = 1 << len(signal).bit_length() // 2
    return hadamard(rows) @ signal.reshape(rows, -1) @ hadamard(len(signal) // rows)


def count_walsh(bits):
    n = 1 << bits
    return [Work(arithmetic=n, scalar=n * (stage < 3), read=n, written=n) for stage in range(bits)]


counted(hadamard_product, count_walsh, bits=16)(walsh)


def evaluate_polynomials(polynomials):
    powers = [[pow(ROOT, (2 * place + 1) * n, MODULUS) for place in REVERSED] for n in range(DEGREE)]
    return polynomials.reshape(-1, DEGREE) @ np.array(powers) % MODULUS


@counted(
    evaluate_polynomials,
    lambda rows: [Work(arithmetic=8 * 128 * 7 * rows, scalar=3 * 256 * rows, read=256 * rows, written=256 * rows)],
)
@kernel(sizes=lambda rows=512: {"polynomials": DEGREE * rows})
def ntt(polynomials: InOut) -> None:
    """Cooley and Tukey's butterflies modulo x^256 + 1, as in lattice cryptography."""
    assume(polynomials < MODULUS)
    x = polynomials.reshape(-1, DEGREE)[:]
    for groups in (1 << stage for stage in range(8)):
        pairs = x.reshape(len(x), groups, 2, -1)
        a, b = pairs[:, :, 0], pairs[:, :, 1] * constant(TWIDDLES[groups : 2 * groups])[:, None] % MODULUS
        x = np.stack([(a + b) % MODULUS, (a + MODULUS - b) % MODULUS], axis=2)
    polynomials[:] = x.ravel()


def plain_dct(image):
    side = int(np.sqrt(len(image))) // 8
    columns = np.einsum("uy,aybx->aubx", COSINES, image.reshape(side, 8, side, 8) - 128) >> 9
    return np.einsum("vx,aubx->abuv", COSINES, columns) >> 15


@counted(plain_dct, lambda side: [Work(arithmetic=24 * side**2, scalar=2 * side**2, read=side**2, written=side**2)])
@kernel(sizes=lambda side=512: {"image": side**2, "coefficients": side**2})
def dct(image: In, coefficients: Out, *, side: int = 512) -> None:
    """Of each block of 8 by 8 pixels."""
    assume(image < 256)
    blocks = image.reshape(side // 8, 8, side // 8, 8).transpose(0, 2, 1, 3).reshape(-1, 8, 8) - 128
    columns = signed_shift_right(constant(COSINES) @ blocks, 9)
    coefficients[:] = signed_shift_right(columns @ constant(COSINES.T), 15).ravel()
