"""NumPy's ways to move words about, as views and concatenations, which the compiler can do in loops."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tickpack.vliw.ir.graph import Strided
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import resolve_axis
from tickpack.vliw.lang.making import concatenate, full
from tickpack.vliw.lang.values import Value

_ALL = slice(None)


def view(function: Callable[..., Any], x: Value, *arguments: Any, **options: Any) -> Any:
    """Apply a NumPy function that only changes strides to a stand-in array, and read the strides off the result."""
    stand_in, flat = np.empty(x.shape, np.uint8), x.ravel()

    def same_words(part: Any) -> Value:
        if not isinstance(part, np.ndarray):  # a function of one number gives a scalar
            return x
        return flat.strided(Strided(part.ctypes.data - stand_in.ctypes.data, part.shape, part.strides))

    result = function(stand_in, *arguments, **options)
    return list(map(same_words, result)) if isinstance(result, list | tuple) else same_words(result)


def along(x: Value, axis: int, index: Any) -> Value:
    """`x[index]`, on this axis in place of the first."""
    return x[(*[_ALL] * resolve_axis(axis, x.ndim), index)]


def take(x: Value, indices: Any, axis: int | None = None) -> Value:
    return x.ravel()[indices] if axis is None else along(x, axis, indices)


def take_along_axis(x: Value, indices: Any, axis: int | None = -1) -> Value:
    if axis is None:
        return x.ravel()[indices]
    key: list[Any] = list(np.indices(x.shape, sparse=True))
    key[axis] = indices
    return x[tuple(key)]


def roll(x: Value, shift: Any, axis: Any = None) -> Value:
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    for places, each in np.broadcast(shift, axis):
        cut = -operator.index(places) % max(x.shape[each], 1)
        x = concatenate([along(x, each, slice(cut, None)), along(x, each, slice(cut))], each)
    return x


def tile(x: Value, reps: int | Sequence[int]) -> Value:
    counts = np.ravel(reps).tolist()
    sizes, counts = [1] * (len(counts) - x.ndim) + list(x.shape), [1] * (x.ndim - len(counts)) + counts
    spread = x.reshape(sizes)[(None, _ALL) * len(sizes)]
    copies = spread.broadcast_to(np.column_stack([counts, sizes]).ravel().tolist())
    return copies.reshape(np.multiply(counts, sizes).tolist())


def repeat_words(x: Value, repeats: int, axis: int | None = None) -> Value:
    if axis is None:
        return repeat_words(x.ravel(), repeats, 0)
    axis = resolve_axis(axis, x.ndim)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = x.reshape(*before, size, 1, *after).broadcast_to((*before, size, repeats, *after))
    return copies.reshape(*before, size * repeats, *after)


def pad(x: Value, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Value:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric") or np.ndim(constant_values):
        raise KernelError("np.pad takes the modes edge, wrap, reflect and symmetric, or constant with one word")
    pad_positions: Any = np.pad
    for axis, (before, after) in enumerate(np.broadcast_to(pad_width, (x.ndim, 2)).tolist()):
        if mode == "constant":
            shapes = [(*x.shape[:axis], width, *x.shape[axis + 1 :]) for width in (before, after)]
            edges = [full(shape, constant_values, x.dtype) for shape in shapes]
        else:
            sources = pad_positions(np.arange(x.shape[axis]), (before, after), mode)
            edges = [along(x, axis, ends) for ends in (sources[:before], sources[len(sources) - after :])]
        x = concatenate([edges[0], x, edges[1]], axis)
    return x
