"""Sums of products, modulo 2^32."""

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out


def fir_sizes(length: int = 1024, taps: int = 16) -> dict[str, int]:
    return {"samples": length + taps - 1, "weights": taps, "filtered": length}


@kernel(sizes=fir_sizes)
def fir(samples: In, weights: In, filtered: Out) -> None:
    """A FIR filter: each output is a weighted sum of the latest samples."""
    filtered[:] = sum(weight * samples[k : k + len(filtered)] for k, weight in enumerate(weights[::-1]))


def matmul_sizes(rows: int = 32, inner: int = 32, columns: int = 32) -> dict[str, int]:
    return {"a": rows * inner, "b": inner * columns, "product": rows * columns}


@kernel(sizes=matmul_sizes)
def matmul(a: In, b: In, product: Out, *, inner: int) -> None:
    """The product of two integer matrices in row-major order."""
    product[:] = a.reshape(-1, inner) @ b.reshape(inner, -1)
