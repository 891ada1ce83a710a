"""Kernel values: arrays of words, held by whichever back end is running."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Strided, run
from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang import reductions
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.errors import KernelError, require_words
from tickpack.vliw.lang.layout import Shape, contiguous, merged
from tickpack.vliw.lang.operators import Operators
from tickpack.vliw.lang.reductions import Axes

Operand: TypeAlias = "Value | int | np.integer[Any] | Sequence[Any] | NDArray[Any]"

_MOST_PIECES = 256
_MASKED_WRITE = "in place of a[mask] = x, write a[:] = where(mask, x, a)"


class Value(Operators):
    """An array of unsigned 32-bit words, with any number of dimensions."""

    __slots__ = ("_base", "_is_slice", "_layout", "_scope", "_whole", "is_truth", "shape", "size")
    dtype = np.dtype(np.uint32)

    def __init__(self, base: Any, layout: Strided, whole: bool = False, is_truth: bool = False) -> None:
        """The words of `base` that `layout` picks; `whole` says that it picks all of them, in order."""
        self._base, self._layout, self._whole, self._scope = base, layout, whole, current().scope
        self.shape, self.size, self.is_truth = layout.shape, math.prod(layout.shape), is_truth
        self._is_slice = True

    @staticmethod
    def of(words: Any, shape: Shape, is_truth: bool = False) -> Value:
        """`words` is a back end's flat array, or None if the shape is empty."""
        value = Value(words, contiguous(shape), True, is_truth)
        value._is_slice = False
        return value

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
        return Value(self._base, layout, self._whole and merged(layout) == run(0, self.size), self.is_truth)

    @staticmethod
    def binary(op: str, a: Operand, b: Operand) -> Value:
        """One of the machine's binary operations, or `min` or `max`."""
        if op in ("min", "max"):
            return minimum(a, b) if op == "min" else maximum(a, b)
        if op in ("//", "%") and isinstance(b, int) and b & MASK == 0:
            raise KernelError("division by zero")
        a, b = as_value(a), as_value(b)
        is_truth = op in ("<", "==") or (a.is_truth and b.is_truth and op in ("&", "|", "^"))
        return _elementwise(functools.partial(current().binary, op), (a, b), is_truth)

    def copy(self) -> Value:
        """The same words, in a value that can be written. It costs nothing."""
        value = self._arranged(self._layout)
        value._is_slice = False
        return value

    def astype(self, dtype: Any) -> Value:
        kind = np.dtype(dtype).kind
        if kind == "b":
            return self.copy() if self.is_truth else self != 0
        if not (self.is_truth and kind in "iu" and np.dtype(dtype).itemsize >= 4):
            require_words(dtype)
        value = self.copy()
        value.is_truth = False
        return value

    view = astype

    # Arranging

    def reshape(self, *shape: Any) -> Value:
        """The same words in row-major order. One size may be -1."""
        return self.strided(contiguous(layouts.resolve_shape(shape, self.size)))

    def strided(self, layout: Strided) -> Value:
        """The words at these row-major positions, which must be in range."""
        line = merged(self._layout)
        if len(line.shape) > 1:
            return Value.of(self.words() if self.size else None, (self.size,), self.is_truth)._arranged(layout)
        [step] = line.strides
        return self._arranged(Strided(line.at(layout.start), layout.shape, tuple(s * step for s in layout.strides)))

    def ravel(self) -> Value:
        return self.reshape(-1)

    def flatten(self) -> Value:
        return self.ravel().copy()

    def transpose(self, *axes: Any) -> Value:
        axes = layouts.spread(axes)
        order = [layouts.resolve_axis(axis, self.ndim) for axis in axes] or range(self.ndim)[::-1]
        if sorted(order) != list(range(self.ndim)):
            raise KernelError(f"transpose needs each of {self.ndim} axes once, not {axes}")
        start, shape, strides = self._layout
        return self._arranged(Strided(start, tuple(shape[a] for a in order), tuple(strides[a] for a in order)))

    @property
    def T(self) -> Value:
        return self.transpose()

    def broadcast_to(self, shape: int | Sequence[int]) -> Value:
        shape = layouts.spread([shape])
        if contiguous(shape).shape != layouts.common_shape(self.shape, shape):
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
        if type(key) is Value and len(self.shape) == 1 and self.size and not key.is_truth:
            return key  # the usual gather, often in a long loop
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
        """Become a new array of words, with these changed. Slices taken earlier keep the old ones."""
        self._check_scope()
        if self._is_slice:
            raise KernelError(
                "this is a snapshot of another array, so writing it would not change that one: "
                "index the array itself once, as in a[i, j] = x, or write to a .copy()"
            )
        if self._scope is not current().scope:
            raise KernelError("repeat's body cannot write a value from outside it: pass it in the state")
        if _holds_values(key):
            raise KernelError(f"only a buffer can be written at a computed index; {_MASKED_WRITE}")
        places = np.arange(self.size).reshape(self.shape)[key]
        if places.size:
            new = as_value(value).broadcast_to(places.shape)
            if isinstance(key, tuple) and all(isinstance(entry, slice) and entry.step is None for entry in key):
                written = _framed(self[...], new, key)
            else:
                sources = np.arange(self.size)
                sources[places.ravel()] = self.size + np.arange(places.size)
                written = _merge(self.ravel(), new.ravel(), sources)
            self._base, self._layout, self._whole = written.words(), contiguous(self.shape), True
            self.is_truth = False

    def fill(self, word: Operand) -> None:
        self[...] = word

    # Reductions

    def sum(self, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Value:
        require_words(dtype)
        return self.reduce("+", axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self.reduce("min", axis, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self.reduce("max", axis, keepdims=keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return self.reduce("|", axis, keepdims=keepdims) != 0

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Value:
        return (self == 0).reduce("|", axis, keepdims=keepdims) == 0

    def reduce(self, op: str, axis: Axes = None, *, keepdims: bool = False) -> Value:
        """Combine the words with `+`, `*`, `^`, `&`, `|`, `min` or `max`: all of them, or along some axes."""
        return reductions.reduce(op, self, axis, keepdims).astype(np.uint32)


def _framed(old: Value, new: Value, block: tuple[slice, ...], axis: int = 0) -> Value:
    """`old` with `new` in this block. Joined axis by axis, all rows are alike, so they can be a loop."""
    if axis == len(block):
        return new
    start, stop, _ = block[axis].indices(old.shape[axis])
    before, own, after = (old[(slice(None),) * axis + (slice(*ends),)] for ends in pairwise((0, start, stop, None)))
    return concatenate([before, _framed(own, new, block, axis + 1), after], axis)


def _merge(old: Value, new: Value, sources: NDArray[Any]) -> Value:
    """Pick from `old` and `new` as if they were end to end: as a few long runs if it can, which vectorise."""
    is_new = sources >= len(old)
    starts = np.flatnonzero(np.diff(sources - np.arange(len(old)), prepend=len(old) * -2) | np.diff(is_new, prepend=0))
    if len(starts) > _MOST_PIECES:
        return concatenate([old, new])[sources]
    runs = zip(is_new[starts], sources[starts].tolist(), np.diff(starts, append=len(old)).tolist(), strict=True)
    return concatenate([(new[at - len(old) :] if fresh else old[at:])[:length] for fresh, at, length in runs])


def _elementwise(operation: Any, values: Sequence[Value], is_truth: bool = False) -> Value:
    shape = layouts.common_shape(*[value.shape for value in values])
    return Value.of(None if 0 in shape else operation(*[value.words(shape) for value in values]), shape, is_truth)


def as_value(operand: Operand) -> Value:
    """A snapshot of a buffer, a value as it is, or integers (alone, in lists or in an array) modulo 2^32."""
    if isinstance(operand, Value):
        return operand if type(operand) is Value else operand[...]
    if isinstance(operand, int | np.integer | np.bool_):
        return Value.of(current().constant(int(operand) & MASK), (), isinstance(operand, bool | np.bool_))
    if _holds_values(operand):
        return stack(list(operand))
    is_whole = isinstance(operand, np.ndarray) and operand.dtype.kind in "iub"
    words = np.asarray(operand if is_whole else _integers(operand) & MASK).astype(np.uint32)
    is_truth = getattr(operand, "dtype", None) == np.bool_
    return Value.of(current().literal(words.ravel()) if words.size else None, words.shape, is_truth)


def _holds_values(operand: Any) -> bool:
    return isinstance(operand, Value) or (isinstance(operand, list | tuple) and any(map(_holds_values, operand)))


def _integers(operand: Any) -> NDArray[Any]:
    """As Python's integers, which neither overflow nor turn into floats."""
    array = np.array(list(operand) if isinstance(operand, bytes) else operand, dtype=object)
    for item in array.flat:
        if not isinstance(item, int | np.integer | np.bool_):
            raise KernelError(f"the machine has only whole numbers, not {item!r:.40}: use int() or .astype(int)")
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
        if index.is_truth and index.shape[:1] == (size,) and size > 2:
            raise KernelError(f"a comparison gives indices 0 and 1, not a mask; {_MASKED_WRITE}")
        if index.size and not size:
            raise KernelError("no index is in range for 0 words")
        return index
    if np.asarray(entry).dtype == np.bool_:
        if np.shape(entry) != (size,):
            raise KernelError(f"a constant mask needs one entry for each of the {size} words of its axis")
        return np.flatnonzero(entry)
    constants = _integers(entry)
    for constant in constants.flat:
        if not -size <= constant < size:
            raise KernelError(f"index {constant} is out of range for {size} words")
    return constants.astype(np.int64) % max(size, 1)


def where(condition: Operand, a: Operand, b: Operand) -> Value:
    """`a` where the condition is not 0, else `b`. Both are evaluated."""
    return _elementwise(current().select, [as_value(condition), as_value(a), as_value(b)])


def minimum(a: Operand, b: Operand) -> Value:
    return where(as_value(a) < b, a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return where(as_value(a) < b, b, a)


def arange(*bounds: int, dtype: Any = None) -> Value:
    """The words of Python's `range(stop)` or `range(start, stop[, step])`."""
    require_words(dtype)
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
    joined = Value.of(current().concatenate(pieces) if pieces else None, shape)
    return joined.transpose(np.argsort(swap).tolist()).copy()


def stack(parts: Sequence[Operand], axis: int = 0) -> Value:
    """The parts, broadcast to one shape, along a new axis."""
    values = [as_value(part) for part in parts]
    shape = layouts.common_shape(*(value.shape for value in values))
    axis = layouts.resolve_axis(axis, len(shape) + 1)
    return concatenate([value.broadcast_to(shape).reshape(*shape[:axis], 1, *shape[axis:]) for value in values], axis)
