"""One layer of a quantised convolutional network."""

from typing import Any

import numpy as np

from tickpack.vliw.kernel import kernel
from tickpack.vliw.lang import In, Out

SIDE = 3  # of a filter
SCALE_BITS = 31


def sizes(height: int = 16, width: int = 16, channels: int = 4, filters: int = 8) -> dict[str, int]:
    padded = (height + SIDE - 1) * (width + SIDE - 1)
    return {
        "image": padded * channels,
        "weights": SIDE * SIDE * channels * filters,
        "biases": filters,
        "scales": filters,
        "features": height * width * filters,
    }


def inputs(rng: np.random.Generator, filters: int, **shape: int) -> dict[str, Any]:
    """Scales that bring most sums into range, so that the clip hides little."""
    return {"biases": rng.integers(-(2**14), 2**14, filters), "scales": rng.integers(2**19, 2**23, filters)}


@kernel(sizes=sizes, inputs=inputs)
def conv_int8(
    image: In[np.int8],
    weights: In[np.int8],
    biases: In[np.int32],
    scales: In[np.int32],
    features: Out[np.int8],
    *,
    width: int,
    channels: int,
) -> None:
    """A 3 x 3 convolution of int8 pixels with channels last, requantised by a fixed-point scale for each filter."""
    pixels = image.reshape(-1, width + SIDE - 1, channels).astype(np.int32)
    taps = weights.reshape(SIDE, SIDE, channels, -1).astype(np.int32)
    height = len(pixels) - (SIDE - 1)
    sums = biases[:]
    for row, column in np.ndindex(SIDE, SIDE):
        sums = sums + pixels[row : row + height, column : column + width] @ taps[row, column]
    rounded = sums.astype(np.int64) * scales + (1 << SCALE_BITS - 1) >> SCALE_BITS
    features[:] = np.clip(rounded, -128, 127).ravel()
