"""Kernel values: immutable arrays of words, held by whichever back end is running."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Strided, run
from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import Shape, contiguous, merged
from tickpack.vliw.lang.operators import Operators

Operand: TypeAlias = "Value | int | np.integer[Any] | Sequence[Any] | NDArray[Any]"

_IDENTITIES = {"+": 0, "^": 0, "|": 0, "&": MASK}
_LONG_ROW = 32
_MOST_TERMS = 256


class Value(Operators):
    """An array of unsigned 32-bit words, with any number of dimensions."""

    __slots__ = ("_base", "_layout", "_scope", "_whole", "shape", "size")

    def __init__(self, base: Any, layout: Strided, whole: bool = False) -> None:
        """The words of `base` that `layout` picks; `whole` says that it picks all of them, in order."""
        self._base, self._layout, self._whole, self._scope = base, layout, whole, current().scope
        self.shape, self.size = layout.shape, math.prod(layout.shape)

    @staticmethod
    def of(words: Any, shape: Shape) -> Value:
        """`words` is a back end's flat array, or None if the shape is empty."""
        return Value(words, contiguous(shape), whole=True)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __iter__(self) -> Iterator[Value]:
        if not self.shape:
            raise KernelError("cannot loop over a single word")
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        contents = current().describe(self.words()) if self.size and not self._scope.ended else "gone"
        return f"<{layouts.describe(self.shape)}: {contents}>"

    def words(self, shape: Shape | None = None) -> Any:
        """The back end's flat array. Unless it is one word, it is first broadcast to `shape`."""
        if self.size > 1 and shape is not None and shape != self.shape:
            return self.broadcast_to(shape).words()
        self._check_scope()
        return self._base if self._whole else current().view(self._base, merged(self._layout))

    def _check_scope(self) -> None:
        if self._scope.ended:
            raise KernelError("this value belongs to a run or an iteration that has ended: return it in repeat's state")

    def _arranged(self, layout: Strided) -> Value:
        self._check_scope()
        return Value(self._base, layout, self._whole and merged(layout) == run(0, self.size))

    @staticmethod
    def _binary(op: str, a: Operand, b: Operand) -> Value:
        if op in ("//", "%") and isinstance(b, int) and b & MASK == 0:
            raise KernelError("division by zero")
        return _elementwise(functools.partial(current().binary, op), a, b)

    # Arranging

    def reshape(self, *shape: Any) -> Value:
        """The same words in row-major order. One size may be -1."""
        target, line = contiguous(layouts.resolve_shape(shape, self.size)), merged(self._layout)
        if len(line.shape) > 1:
            return Value.of(self.words() if self.size else None, target.shape)
        return self._arranged(Strided(line.start, target.shape, tuple(s * line.strides[0] for s in target.strides)))

    def ravel(self) -> Value:
        return self.reshape(-1)

    def transpose(self, *axes: int) -> Value:
        order = [layouts.resolve_axis(axis, self.ndim) for axis in axes] or range(self.ndim)[::-1]
        if sorted(order) != list(range(self.ndim)):
            raise KernelError(f"transpose needs each of {self.ndim} axes once, not {axes}")
        start, shape, strides = self._layout
        return self._arranged(Strided(start, tuple(shape[a] for a in order), tuple(strides[a] for a in order)))

    @property
    def T(self) -> Value:
        return self.transpose()

    def broadcast_to(self, shape: Shape) -> Value:
        if layouts.common_shape(self.shape, shape) != contiguous(shape).shape:
            raise KernelError(f"cannot fit {layouts.describe(self.shape)} into {layouts.describe(shape)}")
        return self._arranged(layouts.broadcast(self._layout, shape))

    # Indexing

    def __getitem__(self, key: Any) -> Value:
        index = self._picked(key)
        if isinstance(index, Strided):
            return self._arranged(index)
        return Value.of(self._gather(index) if index.size else None, index.shape)

    def _picked(self, key: Any) -> Strided | Value | NDArray[Any]:
        """What an index picks: a layout over the same words, or else flat positions, computed or constant."""
        if type(key) is Value and len(self.shape) == 1 and self.size:  # the usual gather, often in a long loop
            return key
        entries = key if isinstance(key, tuple) else (key,)
        layout, arrays = layouts.sliced(self._layout, entries)
        return _positions(self.shape, entries) if arrays else layout

    def _gather(self, index: Value | NDArray[Any]) -> Any:
        if isinstance(index, Value):
            return current().gather(self.words(), index.words())
        return current().take(self.words(), index.ravel())

    def get(self, indices: Operand, default: Operand = 0) -> Value:
        """The guarded gather: `default` wherever an index is out of range."""
        if self.ndim != 1:
            raise KernelError("get works on one dimension")
        inside = as_value(indices) < len(self)
        return where(inside, self[inside * indices] if self.size else 0, default)

    def __setitem__(self, key: Any, value: Operand) -> None:
        raise KernelError("only buffers can be written: build a new value with where or concatenate")

    # Reductions

    def sum(self, axis: int | None = None) -> Value:
        return self.reduce("+", axis)

    def min(self, axis: int | None = None) -> Value:
        return self.reduce("min", axis)

    def max(self, axis: int | None = None) -> Value:
        return self.reduce("max", axis)

    def any(self, axis: int | None = None) -> Value:
        return self.reduce("|", axis) != 0

    def all(self, axis: int | None = None) -> Value:
        return (self == 0).reduce("|", axis) == 0

    def reduce(self, op: str, axis: int | None = None) -> Value:
        """Combine the words with `+`, `^`, `&`, `|`, `min` or `max`: all of them, or along one axis."""
        if op not in (*_IDENTITIES, "min", "max"):
            raise KernelError(f"cannot reduce with {op!r}: use one of + ^ & | min max")
        if axis is None:
            return self.ravel().reduce(op, 0)
        axis = layouts.resolve_axis(axis, self.ndim)
        terms = self.transpose(axis, *(other for other in range(self.ndim) if other != axis))
        shape = terms.shape[1:]
        if len(terms) == 0:
            if op not in _IDENTITIES:
                raise KernelError(f"the {op} of no words is undefined")
            return as_value(_IDENTITIES[op]).broadcast_to(shape)
        outputs = math.prod(shape)
        if outputs == 1 or (axis == self.ndim - 1 and len(terms) >= _LONG_ROW and 0 < outputs <= _MOST_TERMS):
            rows = terms.reshape(len(terms), outputs).T
            return Value.of(current().concatenate([current().reduce(op, row.words()) for row in rows]), shape)
        return _fold(op, terms)

    def __matmul__(self, other: Operand) -> Value:
        other = as_value(other)
        if not (1 <= self.ndim <= 2 and 1 <= other.ndim <= 2 and self.shape[-1] == len(other)):
            raise KernelError(f"@ cannot multiply {layouts.describe(self.shape)} by {layouts.describe(other.shape)}")
        if other.ndim == 1 or not 0 < len(other) <= _MOST_TERMS:
            return (self * other).sum(-1) if other.ndim == 1 else (self[..., None] * other).sum(-2)
        return functools.reduce(Value.__add__, (self[..., k, None] * other[k] for k in range(len(other))))

    def __rmatmul__(self, other: Operand) -> Value:
        return as_value(other) @ self


def _fold(op: str, terms: Value) -> Value:
    """Combine `terms[0]`, `terms[1]` and so on. A long axis is halved first, to keep the graph small."""
    combine = {"min": minimum, "max": maximum}.get(op, functools.partial(Value._binary, op))
    left_over = []
    while len(terms) > _MOST_TERMS:
        half = len(terms) // 2
        left_over += list(terms[2 * half :])
        terms = combine(terms[:half], terms[half : 2 * half])
    return functools.reduce(combine, [*terms, *left_over])


def _elementwise(operation: Any, *operands: Operand) -> Value:
    values = [as_value(operand) for operand in operands]
    shape = layouts.common_shape(*[value.shape for value in values])
    return Value.of(None if 0 in shape else operation(*[value.words(shape) for value in values]), shape)


def as_value(operand: Operand) -> Value:
    """A snapshot of a buffer, a value as it is, or integers (alone, in lists or in an array) modulo 2^32."""
    if isinstance(operand, Value):
        return operand if type(operand) is Value else operand[...]
    if isinstance(operand, int | np.integer | np.bool_):
        return Value.of(current().constant(int(operand) & MASK), ())
    if _holds_values(operand):
        return stack(list(operand))
    words = (_integers(operand) & MASK).astype(np.uint32)
    return Value.of(current().literal(words.ravel()) if words.size else None, words.shape)


def _holds_values(operand: Any) -> bool:
    return isinstance(operand, Value) or (isinstance(operand, list | tuple) and any(map(_holds_values, operand)))


def _integers(operand: Any) -> NDArray[Any]:
    """As Python's integers, which neither overflow nor turn into floats."""
    array = np.array(list(operand) if isinstance(operand, bytes) else operand, dtype=object)
    for item in array.flat:
        if not isinstance(item, int | np.integer | np.bool_):
            raise KernelError(f"the machine has only whole numbers, not {item!r:.40}")
    return np.array([int(item) for item in array.flat], dtype=object).reshape(array.shape)


def _positions(shape: Shape, key: Sequence[Any]) -> Value | NDArray[Any]:
    """The flat positions that an index with arrays in it picks: a NumPy array if they are all constant."""
    layout, arrays = layouts.sliced(contiguous(shape), key)
    first, last = min(arrays), max(arrays)
    if last - first >= len(arrays):
        raise KernelError("array indices must stand side by side: transpose first")
    indices = {axis: _axis_index(entry, layout.shape[axis]) for axis, entry in arrays.items()}
    computed = [axis for axis, index in indices.items() if isinstance(index, Value)]
    if len(shape) > 1:
        for axis in computed:  # the flat position alone could be in range by accident
            assume(indices[axis] < layout.shape[axis], f"an index is out of range for its axis of {layout.shape[axis]}")
    depth = len(layouts.common_shape(*(index.shape for index in indices.values())))
    terms = []
    for axis, (size, stride) in enumerate(zip(layout.shape, layout.strides, strict=True)):
        index = indices[axis] if axis in indices else arange(size) if computed else np.arange(size)
        behind = len(layout.shape) - 1 - max(axis, last) + (depth if axis < first else 0)
        terms.append((index if stride == 1 else index * stride).reshape(index.shape + (1,) * behind))
    total: Value | NDArray[Any] = sum(terms[1:], terms[0])
    return total + layout.start if layout.start else total


def _axis_index(entry: Any, size: int) -> Any:
    if _holds_values(entry):
        index = as_value(entry)
        if index.size and not size:
            raise KernelError("no index is in range for 0 words")
        return index
    if np.asarray(entry).dtype == np.bool_:
        raise KernelError("an index cannot be a mask: use where, or np.flatnonzero(mask)")
    constants = _integers(entry)
    for constant in constants.flat:
        if not -size <= constant < size:
            raise KernelError(f"index {constant} is out of range for {size} words")
    return constants.astype(np.int64) % max(size, 1)


def where(condition: Operand, a: Operand, b: Operand) -> Value:
    """`a` where the condition is not 0, else `b`. Both are evaluated."""
    return _elementwise(current().select, condition, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return where(as_value(a) < b, a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return where(as_value(a) < b, b, a)


def arange(*bounds: int) -> Value:
    """The words of Python's `range(stop)` or `range(start, stop[, step])`."""
    numbers = range(*bounds)
    layout = contiguous((len(numbers),))
    value = Value.of(current().arange(len(numbers)) if numbers else None, layout.shape)
    value = value if numbers.step == 1 else value * numbers.step
    return value + numbers.start if numbers.start else value


def assume(condition: Operand, complaint: str = "the assumption does not hold") -> None:
    """Promise that no word of `condition` is 0. Eager mode checks it, and the optimiser may rely on it."""
    if isinstance(condition, int) and not condition:
        raise KernelError(complaint)
    value = as_value(condition)
    if value.size:
        current().assume(value.words(), complaint)


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Value:
    """The parts end to end along an axis. A single word counts as an array of one."""
    values = [value if value.shape else value[None] for value in map(as_value, parts)]
    if not values:
        raise KernelError("there is nothing to concatenate")
    axis = layouts.resolve_axis(axis, values[0].ndim)
    if len({(value.ndim, value.shape[:axis], value.shape[axis + 1 :]) for value in values}) > 1:
        raise KernelError(f"cannot join {' and '.join(layouts.describe(value.shape) for value in values):.100}")
    swap = [axis, *range(axis), *range(axis + 1, values[0].ndim)]
    values = [value.transpose(*swap) for value in values]
    pieces = [value.words() for value in values if value.size]
    shape = (sum(map(len, values)), *values[0].shape[1:])
    return Value.of(current().concatenate(pieces) if pieces else None, shape).transpose(*np.argsort(swap).tolist())


def stack(parts: Sequence[Operand], axis: int = 0) -> Value:
    """The parts, broadcast to one shape, along a new axis."""
    values = [as_value(part) for part in parts]
    shape = layouts.common_shape(*(value.shape for value in values))
    axis = layouts.resolve_axis(axis, len(shape) + 1)
    return concatenate([value.broadcast_to(shape).reshape(*shape[:axis], 1, *shape[axis:]) for value in values], axis)
