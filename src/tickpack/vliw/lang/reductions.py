"""Reductions, as whole-array operations whose number does not grow with the data."""

import functools
import math
from typing import Any

from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang.arithmetic import binary
from tickpack.vliw.lang.arranging import along
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.constants import element_type
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise import operations
from tickpack.vliw.lang.legalise.numbers import BOOL, INT32, INT64, UINT32, Strength
from tickpack.vliw.lang.legalise.totals import can_total, totals
from tickpack.vliw.lang.values import Operand, Value, as_value

Axes = int | tuple[int, ...] | None

_IDENTITIES = {"+": 0, "*": 1, "^": 0, "|": 0, "&": -1}
_LONG_ROW, _WORTH_A_LOOP = 32, 2048  # words
_FEW_ROWS = 64
_MOST_TERMS = 256
_VECTOR, _SLABS = 8, 16


def accumulating(op: str, x: Value, dtype: Any = None) -> Value:
    """`x` in the type that its totals have: sums and products have at least 32 bits."""
    if dtype is not None:
        return x.astype(dtype)
    if op not in ("+", "*") or x.itemsize >= 4:
        return x
    if x.dtype == BOOL:
        return as_count(x)
    return x.converted(INT32 if x.dtype.kind == "i" else UINT32)


def as_count(x: Value) -> Value:
    """In the type of a count or a position."""
    return x.converted(INT64, Strength.IMPLIED) if current().has_typed_buffers else x.converted(UINT32)


def reduce(op: str, operand: Operand, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    if op not in (*_IDENTITIES, "min", "max"):
        raise KernelError(f"cannot reduce with {op!r}: use one of + * ^ & | min max")
    value = accumulating(op, as_value(operand), dtype)
    if value.dtype == BOOL:
        op = {"+": "|", "*": "&"}.get(op, op)
    if axis is None:
        axes, result = list(range(value.ndim)), _along(op, value.ravel(), 0)
    else:
        given = axis if isinstance(axis, tuple) else (axis,)
        axes, result = sorted({layouts.resolve_axis(each, value.ndim) for each in given}), value
        for each in reversed(axes):
            result = _along(op, result, each)
    if keepdims:
        result = result.reshape([1 if each in axes else size for each, size in enumerate(value.shape)])
    return result.converted(value.dtype, value.strength).copy()


def any_of(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return reduce("|", x.astype(bool) if x.dtype.kind == "f" else x, axis, keepdims=keepdims).astype(bool)


def all_of(x: Value, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return binary("==", reduce("|", x == 0, axis, keepdims=keepdims), 0)


def mean(x: Value, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
    is_whole = x.dtype.kind != "f" and dtype is None
    total = reduce("+", x.converted(INT64) if is_whole else x, axis, dtype, keepdims=keepdims)
    quotient: Value = total / (x.size // max(total.size, 1))
    return quotient if dtype is None else quotient.converted(element_type(dtype))


def variance(x: Value, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Value:
    deviations = x - mean(x, axis, keepdims=True)
    total = reduce("+", deviations * deviations, axis, keepdims=keepdims)
    quotient: Value = total / (x.size // max(total.size, 1) - ddof)
    return quotient


def _along(op: str, value: Value, axis: int) -> Value:
    terms = value.transpose(axis, *(other for other in range(value.ndim) if other != axis))
    shape = terms.shape[1:]
    if len(terms) == 0:
        if op not in _IDENTITIES:
            raise KernelError(f"the {op} of no words is undefined")
        return as_value(_IDENTITIES[op], value.dtype).broadcast_to(shape)
    if op != "*" and not can_total(op, value.outline):
        return _in_slabs(op, value, axis)
    outputs = math.prod(shape)
    has_long_rows = axis == value.ndim - 1 and len(terms) >= _LONG_ROW and outputs > 0
    if op == "*" or not (outputs == 1 or has_long_rows):
        return _fold(op, terms)
    rows = terms.reshape(len(terms), outputs).T
    if outputs <= _FEW_ROWS and len(terms) >= _WORTH_A_LOOP:
        return Value.holding(operations.concatenate([totals(op, row.numbers(), 1) for row in rows]), shape)
    return Value.holding(totals(op, rows.numbers(), outputs), shape)


def _fold(op: str, terms: Value) -> Value:
    """Combine `terms[0]`, `terms[1]` and so on. A long axis is halved first, to keep the graph small."""
    combine = functools.partial(binary, op)
    left_over = []
    while len(terms) > _MOST_TERMS:
        half = len(terms) // 2
        left_over += list(terms[2 * half :])
        terms = combine(terms[:half], terms[half : 2 * half])
    return functools.reduce(combine, [*terms, *left_over])


def _in_slabs(op: str, x: Value, axis: int) -> Value:
    """Cut the axis into a few slabs, combine those in pairs, and do the same to the result.

    The order depends on the shape alone, so a float sum is the same in eager mode and on every machine.
    """
    length = x.shape[axis]
    if length == 1:
        return along(x, axis, 0)
    unit = _VECTOR if axis == x.ndim - 1 and length >= 2 * _VECTOR else 1
    unit *= 2 if length >= 2 * _VECTOR * _SLABS and unit > 1 else 1  # a CPU's vector may be twice as long
    width = max(length // (_SLABS * unit), 1) * unit
    slabs = [along(x, axis, slice(start, start + width)) for start in range(0, length - width + 1, width)]
    while len(slabs) > 1:
        slabs = [*slabs[2:], binary(op, slabs[0], slabs[1])]
    total = _in_slabs(op, slabs[0], axis)
    if length % width:
        total = binary(op, total, _in_slabs(op, along(x, axis, slice(length - length % width, None)), axis))
    return total
