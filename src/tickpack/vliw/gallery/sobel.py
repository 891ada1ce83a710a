"""Sobel's edge detector: a stencil over rows."""

import math

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out, assume, minimum, signed_abs


def sizes(side: int = 100) -> dict[str, int]:
    return {"image": side**2, "out": (side - 2) ** 2}


@kernel(sizes=sizes)
def sobel(image: In, out: Out) -> None:
    """The gradient of a square image of bytes, one a word, as |across| + |down| up to 255."""
    assume(image < 256)
    side = math.isqrt(len(image))
    p = image.reshape(side, side)
    across = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    down = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    out.reshape(side - 2, -1)[:] = minimum(signed_abs(across) + signed_abs(down), 255)
