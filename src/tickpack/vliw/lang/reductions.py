"""Reductions and products, as whole-array operations whose number does not grow with the data."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.errors import KernelError

if TYPE_CHECKING:
    from tickpack.vliw.lang.values import Value

Axes = int | tuple[int, ...] | None

_IDENTITIES = {"+": 0, "*": 1, "^": 0, "|": 0, "&": MASK}
_LONG_ROW, _WORTH_A_LOOP = 32, 2048  # words
_FEW_ROWS = 64
_MOST_TERMS = 256


def reduce(op: str, value: Value, axis: Axes, keepdims: bool) -> Value:
    if op not in (*_IDENTITIES, "min", "max"):
        raise KernelError(f"cannot reduce with {op!r}: use one of + * ^ & | min max")
    if axis is None:
        axes, result = list(range(value.ndim)), _along(op, value.ravel(), 0)
    else:
        given = axis if isinstance(axis, tuple) else (axis,)
        axes, result = sorted({layouts.resolve_axis(each, value.ndim) for each in given}), value
        for each in reversed(axes):
            result = _along(op, result, each)
    if keepdims:
        result = result.reshape([1 if each in axes else size for each, size in enumerate(value.shape)])
    return result.copy()


def _along(op: str, value: Value, axis: int) -> Value:
    terms = value.transpose(axis, *(other for other in range(value.ndim) if other != axis))
    shape = terms.shape[1:]
    if len(terms) == 0:
        if op not in _IDENTITIES:
            raise KernelError(f"the {op} of no words is undefined")
        return value.of(current().constant(_IDENTITIES[op]), ()).broadcast_to(shape)
    outputs = math.prod(shape)
    has_long_rows = axis == value.ndim - 1 and len(terms) >= _LONG_ROW and outputs > 0
    if op == "*" or not (outputs == 1 or has_long_rows):
        return _fold(op, terms)
    rows = terms.reshape(len(terms), outputs).T
    if outputs <= _FEW_ROWS and len(terms) >= _WORTH_A_LOOP:
        return value.of(current().concatenate([current().reduce(op, row.words(), 1) for row in rows]), shape)
    return value.of(current().reduce(op, rows.words(), outputs), shape)


def _fold(op: str, terms: Value) -> Value:
    """Combine `terms[0]`, `terms[1]` and so on. A long axis is halved first, to keep the graph small."""
    combine = functools.partial(terms.binary, op)
    left_over = []
    while len(terms) > _MOST_TERMS:
        half = len(terms) // 2
        left_over += list(terms[2 * half :])
        terms = combine(terms[:half], terms[half : 2 * half])
    return functools.reduce(combine, [*terms, *left_over])
