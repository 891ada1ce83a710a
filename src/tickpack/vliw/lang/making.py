"""New values: constants, ranges, and others joined together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang.arithmetic import fitted, promoted
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.constants import Constant, element_type
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise import bits, operations
from tickpack.vliw.lang.legalise.numbers import INT64, UINT32, Limb, Numbers, Strength, holds
from tickpack.vliw.lang.values import Operand, Value, as_value, lifted


def constant(numbers: Operand, dtype: Any = None) -> Value:
    """A list or NumPy array as a value, so that it can be indexed by computed indices."""
    item = lifted(numbers)
    if dtype is not None:
        return fitted(item, element_type(dtype)).converted(element_type(dtype)).copy()
    are_words = isinstance(item, Constant) and item.is_python and holds(UINT32, *item.span)
    value = as_value(item, UINT32 if are_words else None)
    return value.converted(value.dtype, Strength.IMPLIED if value.strength is Strength.WEAK else value.strength).copy()


def full(shape: int | Sequence[int], fill_value: Operand, dtype: Any = None) -> Value:
    return constant(fill_value, dtype).broadcast_to(shape).copy()


def zeros(shape: int | Sequence[int], dtype: Any = None) -> Value:
    return full(shape, 0, dtype)


def arange(*bounds: int, dtype: Any = None) -> Value:
    """The numbers of Python's `range(stop)` or `range(start, stop[, step])`."""
    numbers = range(*bounds)
    shape = layouts.contiguous((len(numbers),)).shape
    low, high = sorted([numbers[0], numbers[-1]]) if numbers else (0, 0)
    are_words = dtype is None and (holds(UINT32, low, high) or not current().has_typed_buffers)
    wanted = UINT32 if are_words else INT64 if dtype is None else element_type(dtype)
    if not numbers:
        return Value.holding(bits.unknown(wanted), shape)
    counting = Numbers(UINT32, (Limb(current().arange(len(numbers)), len(numbers)),), 0, min(len(numbers) - 1, MASK))
    value = Value.holding(counting, shape).converted(UINT32 if are_words else INT64)
    value = value if numbers.step == 1 else value * numbers.step
    value = value + numbers.start if numbers.start else value
    return value.converted(wanted, Strength.IMPLIED if dtype is None and wanted == INT64 else Strength.FIRM)


def concatenate(parts: Sequence[Operand], axis: int | None = 0) -> Value:
    """The parts end to end along an axis. A single number counts as an array of one."""
    if not len(parts):
        raise KernelError("there is nothing to concatenate")
    values = [value.ravel() if axis is None or not value.shape else value for value in promoted(*parts)]
    axis = layouts.resolve_axis(axis or 0, values[0].ndim)
    if len({(value.ndim, value.shape[:axis], value.shape[axis + 1 :]) for value in values}) > 1:
        raise KernelError(f"cannot join {' and '.join(layouts.describe(value.shape) for value in values):.100}")
    swap = [axis, *range(axis), *range(axis + 1, values[0].ndim)]
    values = [value.transpose(*swap) for value in values]
    pieces = [value.numbers() for value in values if value.size]
    numbers = operations.concatenate(pieces) if pieces else bits.unknown(values[0].dtype)
    joined = Value.holding(numbers._replace(strength=values[0].strength), (sum(map(len, values)), *values[0].shape[1:]))
    return joined.transpose(np.argsort(swap).tolist()).copy()


def stack(parts: Sequence[Operand], axis: int = 0) -> Value:
    """The parts, broadcast to one shape, along a new axis."""
    values = promoted(*parts) if len(parts) else []
    shape = layouts.common_shape(*(value.shape for value in values))
    axis = layouts.resolve_axis(axis, len(shape) + 1)
    return concatenate([value.broadcast_to(shape).reshape(*shape[:axis], 1, *shape[axis:]) for value in values], axis)
