"""The float instructions on NumPy arrays of words, which hold the bits of `float32` numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.machine.instructions import INVALID_NAN, QUIET_BIT

_Words = NDArray[np.uint32]


def _arithmetic(function: Callable[[Any, Any], Any]) -> Callable[[_Words, _Words], _Words]:
    """Which NaN comes out is spelt out, since it differs from one processor to the next."""

    def apply(a: _Words, b: _Words) -> _Words:
        x, y = a.view(np.float32), b.view(np.float32)
        with np.errstate(all="ignore"):
            result = function(x, y)
        words: _Words = result.view(np.uint32)
        if (is_nan := np.isnan(result)).any():
            nan = np.where(np.isnan(x), a, np.where(np.isnan(y), b, INVALID_NAN))
            words = np.where(is_nan, nan | QUIET_BIT, words)
        return words

    return apply


def _comparison(function: np.ufunc) -> Callable[[_Words, _Words], _Words]:
    return lambda a, b: function(a.view(np.float32), b.view(np.float32)).astype(np.uint32)


def _choice(prefers: np.ufunc) -> Callable[[_Words, _Words], _Words]:
    return lambda a, b: np.where(prefers(a.view(np.float32), b.view(np.float32)) | np.isnan(a.view(np.float32)), a, b)


def _unary(function: Callable[[_Words], _Words]) -> Callable[[_Words, _Words], _Words]:
    return lambda a, b: function(np.broadcast_arrays(a, b)[0])


def _truncate(words: _Words) -> _Words:
    x = words.view(np.float32)
    return np.where(abs(x) < 2**31, x, -(2**31)).astype(np.int32).view(np.uint32)


_square_root = _arithmetic(lambda x, y: np.sqrt(x))

FLOAT_BINARY: dict[str, Callable[[_Words, _Words], _Words]] = {
    "fadd": _arithmetic(np.add),
    "fsub": _arithmetic(np.subtract),
    "fmul": _arithmetic(np.multiply),
    "fdiv": _arithmetic(np.divide),
    "fmin": _choice(np.less),
    "fmax": _choice(np.greater),
    "flt": _comparison(np.less),
    "fle": _comparison(np.less_equal),
    "feq": _comparison(np.equal),
    "fsqrt": _unary(lambda a: _square_root(a, a)),
    "itof": _unary(lambda a: a.view(np.int32).astype(np.float32).view(np.uint32)),
    "ftoi": _unary(_truncate),
}


def on_single_words(op: str) -> Callable[[int, int], int]:
    return lambda a, b: int(FLOAT_BINARY[op](np.array([a], np.uint32), np.array([b], np.uint32))[0])
