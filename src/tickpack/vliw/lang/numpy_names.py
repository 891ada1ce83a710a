"""What NumPy's functions mean on kernel values. Importing this fills the table that operators and methods look in."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tickpack.vliw.lang import algorithms, arranging, elementary, indexing, products, reductions, scatters, ufuncs
from tickpack.vliw.lang.arithmetic import binary, fitted, promoted, where
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.constants import element_type
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise.floats import NO_FLOAT64
from tickpack.vliw.lang.making import concatenate, full, stack
from tickpack.vliw.lang.operators import IMPLEMENTATIONS, INSTEAD, Function, Operators
from tickpack.vliw.lang.values import Operand, Value, as_value

_BY_THE_DATA = "a length cannot depend on the data: use where(condition, a, b), or scatter in a repeat"


def _where(condition: Operand, *arms: Operand) -> Value:
    if not arms:
        raise KernelError(_BY_THE_DATA)
    return where(condition, *arms)


def _select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Value:
    result, *arms = promoted(default, *choices)
    for condition, choice in reversed(list(zip(conditions, arms, strict=True))):
        result = where(condition, choice, result)
    return result


def _ufunc(op: str, a: Operand, b: Operand, *, dtype: Any = None) -> Value:
    if dtype is None:
        return binary(op, a, b)
    return binary(op, as_value(a, element_type(dtype)), as_value(b, element_type(dtype)))


def _reduce(op: str, x: Value, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Value:
    return reductions.reduce(op, x, axis, dtype, keepdims=keepdims)


def _accumulate(op: str, x: Value, axis: int | None = 0, dtype: Any = None) -> Value:
    return algorithms.accumulate(op, reductions.accumulating(op, x, dtype), axis).copy()


def _outer(op: str, a: Operand, b: Operand) -> Value:
    left, right = promoted(a, b)
    return binary(op, left[(..., *[None] * right.ndim)], right)


def _logical(op: str, a: Operand, b: Operand) -> Value:
    return binary(op, as_value(a, np.dtype(bool)), as_value(b, np.dtype(bool)))


def _like(fill_value: Any, x: Value, dtype: Any = None, *, shape: Any = None) -> Value:
    own = np.uint32 if x.dtype == bool and not current().has_typed_buffers else x.dtype
    return full(x.shape if shape is None else shape, fill_value, own if dtype is None else dtype)


def _norm(x: Value, *, axis: Any = None, keepdims: bool = False) -> Value:
    if x.dtype.kind != "f":
        raise KernelError(NO_FLOAT64)
    return ufuncs.sqrt((x * x).sum(axis, keepdims=keepdims))


def _at_least_2d(part: Any) -> Any:
    return part if np.ndim(part) > 1 else np.reshape(part, (1, -1))


def _as_copy(function: Function) -> Function:
    """As in NumPy, its result can be written."""
    return lambda *arguments, **options: function(*arguments, **options).copy()


def _of_a_value(function: Function) -> Function:
    return lambda x, *arguments, **options: function(as_value(x), *arguments, **options)


_COMBINING: dict[np.ufunc, str] = {
    np.add: "+",
    np.multiply: "*",
    np.bitwise_xor: "^",
    np.bitwise_and: "&",
    np.bitwise_or: "|",
}
_COMBINING |= {np.minimum: "min", np.maximum: "max"}
_OTHER_OPERATORS: dict[np.ufunc, str] = {
    np.subtract: "-",
    np.divide: "/",
    np.floor_divide: "//",
    np.remainder: "%",
    np.left_shift: "<<",
}
_OTHER_OPERATORS |= {np.right_shift: ">>", np.less: "<", np.less_equal: "<=", np.equal: "=="}
_VIEWS: list[Function] = [np.flip, np.fliplr, np.flipud, np.rot90, np.swapaxes, np.moveaxis, np.diagonal]
_VIEWS += [np.expand_dims, np.squeeze, np.split, np.array_split, sliding_window_view]

# These get their first argument as a value.
_OF_A_VALUE: dict[Function, Function] = {
    **{ufunc.reduce: partial(_reduce, op) for ufunc, op in _COMBINING.items()},
    **{ufunc.accumulate: partial(_accumulate, op) for ufunc, op in _COMBINING.items()},
    **{function: partial(arranging.view, function) for function in _VIEWS},
    np.positive: Value.copy,
    np.negative: ufuncs.negative,
    np.invert: ufuncs.invert,
    np.absolute: ufuncs.absolute,
    np.sign: ufuncs.sign,
    np.square: lambda x: x * x,
    np.bitwise_count: ufuncs.count_bits,
    np.logical_not: lambda x: x == 0,
    np.sqrt: ufuncs.sqrt,
    np.exp: elementary.exp,
    np.log: elementary.log,
    np.log1p: elementary.log1p,
    np.linalg.norm: _norm,
    np.tanh: elementary.tanh,
    np.rint: ufuncs.rint,
    np.round: ufuncs.round_off,
    np.floor: ufuncs.floor,
    np.ceil: ufuncs.ceil,
    np.trunc: ufuncs.trunc,
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: (x == x) & (x - x != 0),
    np.isfinite: lambda x: x - x == 0,
    np.astype: Value.astype,
    np.sum: partial(reductions.reduce, "+"),
    np.prod: partial(reductions.reduce, "*"),
    **dict.fromkeys([np.min, np.amin], partial(reductions.reduce, "min")),
    **dict.fromkeys([np.max, np.amax], partial(reductions.reduce, "max")),
    np.any: reductions.any_of,
    np.all: reductions.all_of,
    np.mean: reductions.mean,
    np.var: reductions.variance,
    np.std: lambda *arguments, **options: ufuncs.sqrt(reductions.variance(*arguments, **options)),
    np.count_nonzero: lambda x, axis=None, *, keepdims=False: x.astype(bool).sum(axis, keepdims=keepdims),
    np.argmin: partial(algorithms.first_extreme, "min"),
    np.argmax: partial(algorithms.first_extreme, "max"),
    np.cumsum: lambda x, axis=None, dtype=None: _accumulate("+", x, axis, dtype),
    np.bincount: scatters.bincount,
    np.diff: algorithms.difference,
    np.sort: _as_copy(algorithms.sort),
    np.take: arranging.take,
    np.take_along_axis: arranging.take_along_axis,
    np.roll: _as_copy(arranging.roll),
    np.tile: _as_copy(arranging.tile),
    np.repeat: _as_copy(arranging.repeat_words),
    np.pad: _as_copy(arranging.pad),
    np.reshape: lambda x, shape: x.reshape(shape),
    np.transpose: lambda x, axes=None: x.transpose(axes),
    np.ravel: Value.ravel,
    np.broadcast_to: Value.broadcast_to,
    np.copy: Value.copy,
}
_OF_ANY_OPERANDS: dict[Function, Function] = {
    **{ufunc: partial(_ufunc, op) for ufunc, op in (_COMBINING | _OTHER_OPERATORS).items()},
    **{ufunc.outer: partial(_outer, op) for ufunc, op in _COMBINING.items()},
    np.greater: lambda a, b: binary("<", b, a),
    np.greater_equal: lambda a, b: binary("<=", b, a),
    np.not_equal: lambda a, b: binary("==", a, b) ^ True,
    np.divmod: lambda a, b: (binary("//", a, b), binary("%", a, b)),
    np.power: ufuncs.power,
    np.copysign: ufuncs.copysign,
    np.clip: ufuncs.clip,
    np.logical_and: partial(_logical, "&"),
    np.logical_or: partial(_logical, "|"),
    np.logical_xor: partial(_logical, "^"),
    np.where: _where,
    np.select: _select,
    np.matmul: products.matmul,
    np.dot: products.dot,
    np.outer: lambda a, b: _outer("*", np.ravel(a), np.ravel(b)),
    np.convolve: algorithms.convolve,
    np.correlate: algorithms.correlate,
    np.searchsorted: algorithms.search_sorted,
    np.concatenate: concatenate,
    np.stack: stack,
    np.hstack: lambda parts: concatenate(parts, axis=int(np.ndim(parts[0]) > 1)),
    np.column_stack: lambda parts: concatenate(
        [_at_least_2d(part).T if np.ndim(part) < 2 else part for part in parts], 1
    ),
    np.append: lambda x, values, axis=None: concatenate([x, values], axis),
    np.vstack: lambda parts: concatenate([_at_least_2d(part) for part in parts]),
    **dict.fromkeys([np.zeros_like, np.empty_like], partial(_like, 0)),
    np.ones_like: partial(_like, 1),
    np.full_like: lambda x, fill_value, *arguments, **options: _like(fill_value, x, *arguments, **options),
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
    np.size: lambda x: x.size,
    operator.getitem: indexing.read,
    operator.setitem: scatters.write_value,
    **{ufunc.at: partial(scatters.accumulate_at, op) for ufunc, op in _COMBINING.items()},
    np.subtract.at: lambda target, key, terms: scatters.accumulate_at("+", target, key, -fitted(terms, target.dtype)),
    Operators.get: indexing.get,
    Operators.reduce: reductions.reduce,
}
IMPLEMENTATIONS.update(_OF_ANY_OPERANDS | {function: _of_a_value(ours) for function, ours in _OF_A_VALUE.items()})

INSTEAD.update(
    {
        np.histogram: "work out each element's bin, and use np.bincount",
        **dict.fromkeys([np.nonzero, np.flatnonzero, np.unique], _BY_THE_DATA),
        np.median: "take the middle of np.sort",
        np.einsum: "use @, or multiply with broadcasting and then sum",
    }
)
