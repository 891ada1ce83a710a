"""Arithmetic on one number, in forms that LLVM can vectorise."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import overload

from tickpack.common.jit import cached_njit

# Numba calls an intrinsic without its first parameter, which type checkers cannot follow.
Decorator = Callable[[Callable[..., Any]], Any]
intrinsic: Decorator = numba.extending.intrinsic(prefer_literal=True)

# Sums may be reordered, but NaN and infinity keep their meaning, so that the sampler can see them.
# Kernels allocate nothing, and without Numba's runtime their threads do not contend for reference counts.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy", "_nrt": False}
inlined: Decorator = numba.njit(forceinline=True, **OPTIONS)
compiled: Decorator = cached_njit(nogil=True, **OPTIONS)

_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (5040, 720, 120, 24, 6, 2, 1, 1))


@inlined
def exp(x: np.float32) -> np.float32:
    """e to the x, within 1e-6 of it for the arguments that matter, and never zero or infinite."""
    x = np.float32(-60) if x < np.float32(-60) else x  # products of anything smaller would be slow subnormals
    x = np.float32(60) if x > np.float32(60) else x
    twos = np.rint(x * np.float32(1 / np.log(2)))
    rest = x - twos * np.float32(np.log(2))
    series = _TAYLOR[0]
    for index in range(1, len(_TAYLOR)):
        series = series * rest + _TAYLOR[index]
    # Adding 2**23 leaves the biased exponent in the lowest bits.
    power = np.uint32(np.float32(twos + np.float32(2**23 + 127)).view(np.uint32) << 23).view(np.float32)
    return series * power


def put(array: Any, index: Any, value: np.float32) -> None:
    """Store a float32 as it is, or rounded to bfloat16 if the array is of uint16. Only for compiled code."""
    raise NotImplementedError


@overload(put, jit_options={"forceinline": True})
def _put(array: Any, index: Any, value: np.float32) -> Any:
    rounds = array.dtype == types.uint16

    def store(array: Any, index: Any, value: np.float32) -> None:
        bits = np.float32(value).view(np.uint32)
        if rounds:
            array[index] = np.uint32(bits + np.uint32(0x7FFF + (bits >> 16 & 1))) >> 16
        else:
            array[index] = value

    return store


@inlined
def inverse_rms(row: Any, epsilon: np.float32) -> np.float32:
    squares = np.float32(0)
    for index in range(len(row)):
        squares += row[index] * row[index]
    return np.float32(1 / np.sqrt(squares / len(row) + epsilon))
