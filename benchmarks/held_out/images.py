"""Sobel's edge detector, a median filter and a summed-area table, on square images with a pixel a word."""

import math

import numpy as np
from scipy import ndimage

from held_out.counts import Work, counted
from tickpack.vliw import In, Out, assume, kernel
from tickpack.vliw.gallery.sobel import sobel


def square(pixels):
    return pixels.reshape(math.isqrt(len(pixels)), -1)


def without_border(side=512):
    return {"image": side**2, "out": (side - 2) ** 2}


def library_sobel(image):
    return np.minimum(sum(abs(ndimage.sobel(square(image), axis)) for axis in (0, 1)), 255)[1:-1, 1:-1]


counted(
    library_sobel,
    lambda side: [Work(arithmetic=18 * side**2, selects=side**2, read=3 * side**2, written=side**2)],
    side=512,
)(sobel)


def library_median(image):
    return ndimage.median_filter(square(image), 3)[1:-1, 1:-1]


# The best known network for the median of nine has 19 comparisons, and uses 30 of their results.
@counted(
    library_median,
    lambda side: [Work(arithmetic=19 * side**2, selects=30 * side**2, read=3 * side**2, written=side**2)],
)
@kernel(sizes=without_border)
def median(image: In, out: Out) -> None:
    windows = np.lib.stride_tricks.sliding_window_view(square(image), (3, 3))
    out[:] = np.sort(windows.reshape(-1, 9), axis=1)[:, 4]


def triangle_product(image):
    ones = np.tri(math.isqrt(len(image)))
    return (ones @ square(image) @ ones.T).astype(np.int64)


@counted(triangle_product, lambda side: [Work(arithmetic=2 * side**2, scalar=side**2, read=side**2, written=side**2)])
@kernel(sizes=lambda side=512: {"image": side**2, "sums": side**2})
def summed_area(image: In, sums: Out) -> None:
    assume(image < 256)
    square(sums)[:] = square(image).cumsum(axis=1).cumsum(axis=0)
