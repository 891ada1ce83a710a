"""What NumPy's functions mean on kernel values: the same as on `uint32` arrays, with results modulo 2^32."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tickpack.vliw.lang import algorithms, arranging, products
from tickpack.vliw.lang.errors import KernelError, require_words
from tickpack.vliw.lang.helpers import count_bits, full
from tickpack.vliw.lang.values import Value, as_value, concatenate, maximum, minimum, stack, where

Function = Callable[..., Any]


def _clip(x: Value, a_min: Any = None, a_max: Any = None) -> Value:
    if isinstance(a_min, int | np.integer) and a_min < 0:
        raise KernelError("words are unsigned, so clip to a negative bound with signed_maximum and signed_minimum")
    x = x if a_min is None else maximum(x, a_min)
    return x if a_max is None else minimum(x, a_max)


def _dot(a: Value, other: Any) -> Value:
    b = as_value(other)
    if b.ndim > 2:
        raise KernelError("np.dot takes at most two dimensions on its right: use @")
    return a @ b if a.ndim and b.ndim else a * b


def _select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(condition, choice, default)
    return default


def _reduce(op: str, x: Value, axis: Any = 0, *, keepdims: bool = False) -> Value:
    return x.reduce(op, axis, keepdims=keepdims)


def _outer(op: str, a: Value, b: Any) -> Value:
    return a.binary(op, a[(..., *[None] * np.ndim(b))], b)


def _logical(op: str, a: Value, b: Any) -> Value:
    return a.binary(op, a.astype(bool), as_value(b).astype(bool))


_COMBINING: dict[np.ufunc, str] = {
    np.add: "+",
    np.multiply: "*",
    np.bitwise_xor: "^",
    np.bitwise_and: "&",
    np.bitwise_or: "|",
    np.minimum: "min",
    np.maximum: "max",
}
_VIEWS: list[Function] = [np.flip, np.fliplr, np.flipud, np.rot90, np.swapaxes, np.moveaxis, np.diagonal]
_VIEWS += [np.expand_dims, np.squeeze, np.split, np.array_split, sliding_window_view]

# These get their first argument as a value.
_OF_A_VALUE: dict[Function, Function] = {
    **{ufunc: partial(Value.binary, op) for ufunc, op in _COMBINING.items()},
    **{ufunc.reduce: partial(_reduce, op) for ufunc, op in _COMBINING.items()},
    **{ufunc.accumulate: partial(algorithms.accumulate, op) for ufunc, op in _COMBINING.items()},
    **{ufunc.outer: partial(_outer, op) for ufunc, op in _COMBINING.items()},
    **{function: partial(arranging.view, function) for function in _VIEWS},
    np.subtract: operator.sub,
    np.floor_divide: operator.floordiv,
    np.divide: operator.truediv,
    np.remainder: operator.mod,
    np.divmod: divmod,
    np.left_shift: operator.lshift,
    np.right_shift: operator.rshift,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.negative: operator.neg,
    np.invert: operator.invert,
    np.absolute: operator.abs,
    np.power: operator.pow,
    np.square: lambda x: x * x,
    np.bitwise_count: count_bits,
    np.logical_and: partial(_logical, "&"),
    np.logical_or: partial(_logical, "|"),
    np.logical_xor: partial(_logical, "^"),
    np.logical_not: lambda x: x == 0,
    np.where: where,
    np.clip: _clip,
    np.dot: _dot,
    np.outer: lambda a, b: _outer("*", a.ravel(), as_value(b).ravel()),
    np.sum: Value.sum,
    np.prod: lambda x, axis=None, *, keepdims=False: x.reduce("*", axis, keepdims=keepdims),
    np.min: Value.min,
    np.max: Value.max,
    np.amin: Value.min,
    np.amax: Value.max,
    np.any: Value.any,
    np.all: Value.all,
    np.count_nonzero: lambda x, axis=None, *, keepdims=False: x.astype(bool).sum(axis, keepdims=keepdims),
    np.argmin: partial(algorithms.first_extreme, "min"),
    np.argmax: partial(algorithms.first_extreme, "max"),
    np.cumsum: lambda x, axis=None: algorithms.accumulate("+", x, axis),
    np.diff: algorithms.difference,
    np.sort: algorithms.sort,
    np.searchsorted: algorithms.search_sorted,
    np.convolve: algorithms.convolve,
    np.correlate: algorithms.correlate,
    np.take: arranging.take,
    np.take_along_axis: arranging.take_along_axis,
    np.roll: arranging.roll,
    np.tile: arranging.tile,
    np.repeat: arranging.repeat_words,
    np.pad: arranging.pad,
    np.reshape: lambda x, shape: x.reshape(shape),
    np.transpose: lambda x, axes=(): x.transpose(axes),
    np.ravel: Value.ravel,
    np.broadcast_to: Value.broadcast_to,
    np.copy: Value.copy,
    np.zeros_like: lambda x: full(x.shape, 0),
    np.ones_like: lambda x: full(x.shape, 1),
    np.empty_like: lambda x: full(x.shape, 0),
    np.full_like: lambda x, fill_value: full(x.shape, fill_value),
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x: x.size,
}
_OF_A_LIST: dict[Function, Function] = {
    np.concatenate: concatenate,
    np.stack: stack,
    np.hstack: lambda parts: concatenate(parts, axis=int(np.ndim(parts[0]) > 1)),
    np.vstack: lambda parts: concatenate([part[None] if part.ndim < 2 else part for part in map(as_value, parts)]),
    np.select: _select,
    np.matmul: products.matmul,
}
_COPYING = {np.roll, np.tile, np.repeat, np.pad, np.sort, np.cumsum}  # as in NumPy, their results can be written

_IN_A_LOOP = "count in a loop, as repeat(len(x), add_one) where add_one(i) does counts[x[i]] += 1"
_BY_THE_DATA = "a length cannot depend on the data: use where(condition, a, b), or scatter in a repeat"
_INSTEAD: dict[Function, str] = {
    np.bincount: _IN_A_LOOP,
    np.histogram: _IN_A_LOOP,
    np.add.at: _IN_A_LOOP,
    np.nonzero: _BY_THE_DATA,
    np.flatnonzero: _BY_THE_DATA,
    np.unique: _BY_THE_DATA,
    np.mean: "the machine has no fractions: use x.sum() // x.size",
    np.median: "the machine has no fractions: take the middle of np.sort",
    np.sign: "words are unsigned: use signed_less(0, x) - signed_less(x, 0)",
    np.einsum: "use @, or multiply with broadcasting and then sum",
}


def call(function: Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Stand in for a NumPy function that was given a kernel value."""
    owner = getattr(function, "__self__", None)
    name = f"np.{owner.__name__}.{function.__name__}" if isinstance(owner, np.ufunc) else f"np.{function.__name__}"
    ours = _OF_A_VALUE.get(function) or _OF_A_LIST.get(function)
    if ours is None:
        instead = _INSTEAD.get(function, "write it with the functions that docs/vliw-language.md lists")
        raise KernelError(f"{name} does not work on kernel values; {instead}")
    if "out" in options:
        raise KernelError(f"{name} cannot write to an array in place: use a = a + b, or start from tickpack's zeros")
    if function is np.where and len(arguments) == 1:
        raise KernelError(_BY_THE_DATA)
    options = dict(options)
    require_words(options.pop("dtype", None))
    if function in _OF_A_VALUE:
        arguments = [as_value(arguments[0]), *arguments[1:]]
    try:
        result = ours(*arguments, **options)
    except TypeError as error:
        raise KernelError(f"{name} does not take these arguments on kernel values: {error}") from error
    return result.copy() if function in _COPYING else result
