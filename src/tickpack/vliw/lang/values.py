"""Kernel values: typed arrays, whose words are held by whichever back end is running."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Strided, run
from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.constants import Constant, as_constant, element_type
from tickpack.vliw.lang.errors import KernelError, user_line
from tickpack.vliw.lang.layout import Shape, contiguous, merged
from tickpack.vliw.lang.legalise import bits, integers, operations
from tickpack.vliw.lang.legalise.numbers import BOOL, INT32, INT64, UINT32, DType, Limb, Numbers, Strength, holds, limb
from tickpack.vliw.lang.operators import IMPLEMENTATIONS, Operators
from tickpack.vliw.lang.updates import Update


class Value(Operators):
    """An array of numbers of one type, with any number of dimensions."""

    __slots__ = (
        "_base",
        "_layout",
        "_whole",
        "dtype",
        "is_slice",
        "scope",
        "shape",
        "size",
        "successor",
        "update",
        "was_used",
    )

    def __init__(self, base: Numbers, layout: Strided, whole: bool = False) -> None:
        """The numbers of `base` that `layout` picks; `whole` says that it picks all of them, in order."""
        self._base, self._layout, self._whole, self.scope = base, layout, whole, current().scope
        self.dtype, self.shape, self.size = base.dtype, layout.shape, math.prod(layout.shape)
        self.is_slice, self.was_used = True, False
        self.update: Update | None = None
        """The changes in place that made this value."""
        self.successor: Update | None = None
        """Those that went to another value, but in NumPy would have changed this one."""

    @staticmethod
    def holding(numbers: Numbers, shape: Shape) -> Value:
        """A new value. A limb of one word is repeated to fill the shape; that of an empty shape is never read."""
        value = Value(numbers, contiguous(shape), True)
        if numbers.limbs[0].length < value.size or numbers.limbs[-1].length < value.size:
            value._base = numbers._replace(limbs=tuple(each.stretched(value.size) for each in numbers.limbs))
        value.is_slice = False
        return value

    @staticmethod
    def of(words: Any, shape: Shape, strength: Strength = Strength.FIRM) -> Value:
        """A back end's flat array, as `uint32`."""
        value = Value(
            Numbers(UINT32, (Limb(words, math.prod(shape)),), 0, MASK, False, strength), contiguous(shape), True
        )
        value.is_slice = False
        return value

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def strength(self) -> Strength:
        return self._base.strength

    @property
    def outline(self) -> Numbers:
        """The type, the range and the count of limbs. The words are not to be read."""
        return self._base

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def __iter__(self) -> Iterator[Value]:
        if not self.shape:
            raise KernelError("cannot loop over a single word")
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        contents = bits.describe(self.numbers()) if self.size and not self.scope.ended else "gone"
        return f"<{layouts.describe(self.shape, 'word' if self.dtype == UINT32 else str(self.dtype))}: {contents}>"

    def numbers(self, shape: Shape | None = None) -> Numbers:
        """The elements in row-major order. Unless there is just one, they are first broadcast to `shape`."""
        if self.size > 1 and shape is not None and shape != self.shape:
            return self.broadcast_to(shape).numbers()
        self.use()
        if not self.size:  # a stand-in, so that an operation on nothing still works out its type
            return self._base._replace(limbs=(limb(1),) * len(self._base.limbs))
        if self._whole:
            return self._base
        where = merged(self._layout)
        return self._base.moved(lambda words: current().view(words, where), self.size)

    def words(self, shape: Shape | None = None) -> Any:
        """The back end's flat array of the elements as `uint32`."""
        numbers = self.numbers(shape)
        return (numbers if self.dtype is UINT32 else operations.cast(numbers, UINT32)).limbs[0].words

    def use(self) -> None:
        if self.scope.ended:
            raise KernelError("this value belongs to a run or an iteration that has ended: return it in repeat's state")
        self.was_used = True
        if self.update:
            self.update.read()
        if self.successor:
            self.successor.shows_elsewhere = True

    def _arranged(self, layout: Strided) -> Value:
        self.use()
        return Value(self._base, layout, self._whole and merged(layout) == run(0, self.size))

    def copy(self) -> Value:
        """The same elements, in a value that can be written. It costs nothing."""
        value = self._arranged(self._layout)
        value.is_slice = False
        return value

    # Types

    def astype(self, dtype: Any, *, copy: bool = True) -> Value:
        dtype = element_type(dtype)
        if self.dtype == BOOL and dtype in (INT32, INT64) and not current().has_typed_buffers:
            dtype = UINT32  # among bare words, a comparison counts as a word
        return self.converted(dtype).copy() if copy or dtype != self.dtype else self

    def converted(self, dtype: DType, strength: Strength = Strength.FIRM) -> Value:
        """As `astype`, but it may be this value itself."""
        if dtype == self.dtype and strength is self.strength:
            return self
        if dtype == self.dtype:
            value = self.copy()
            value._base = value._base._replace(strength=strength)
            return value
        return Value.holding(operations.cast(self.numbers(), dtype)._replace(strength=strength), self.shape)

    def view(self, dtype: Any) -> Value:
        """The same bytes as another type. A change of width changes the last axis."""
        dtype = element_type(dtype)
        if BOOL in (dtype, self.dtype):
            if dtype == BOOL != self.dtype or (dtype.itemsize > 1 and current().has_typed_buffers):
                raise KernelError(f"cannot view {self.dtype} as {dtype}: use .astype")
            return self.astype(dtype)
        shape = self.shape
        if dtype.itemsize != self.itemsize:
            if not shape or shape[-1] * self.itemsize % dtype.itemsize:
                raise KernelError(f"to view {self.dtype} as {dtype}, the last axis must hold a whole number of them")
            shape = (*shape[:-1], shape[-1] * self.itemsize // dtype.itemsize)
        numbers = self.numbers()
        viewed = Value.holding(bits.reinterpret(numbers, dtype) if self.size else bits.unknown(dtype), shape)
        viewed.is_slice = True
        return viewed

    # Arranging

    def reshape(self, *shape: Any) -> Value:
        """The same elements in row-major order. One size may be -1."""
        return self.strided(contiguous(layouts.resolve_shape(shape, self.size)))

    def strided(self, layout: Strided) -> Value:
        """The elements at these row-major positions, which must be in range."""
        line = merged(self._layout)
        if len(line.shape) > 1:
            return Value.holding(self.numbers(), (self.size,))._arranged(layout)
        [step] = line.strides
        return self._arranged(Strided(line.at(layout.start), layout.shape, tuple(s * step for s in layout.strides)))

    def ravel(self) -> Value:
        return self.reshape(-1)

    def flatten(self) -> Value:
        return self.ravel().copy()

    def transpose(self, *axes: Any) -> Value:
        axes = () if axes == (None,) else layouts.spread(axes)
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

    # Reading and writing

    def __getitem__(self, key: Any) -> Value:
        layout = self.sliced(key)
        picked: Value = self._arranged(layout) if layout else IMPLEMENTATIONS[operator.getitem](self, key)
        return picked

    def sliced(self, key: Any) -> Strided | None:
        """What the index picks from the same words, unless it holds arrays."""
        if isinstance(key, Value):
            return None
        layout, arrays = layouts.sliced(self._layout, key if isinstance(key, tuple) else (key,))
        return None if arrays else layout

    def gather(self, positions: Value | NDArray[Any]) -> Numbers:
        """The elements at these flat positions, computed or constant. There is at least one."""
        if isinstance(positions, Value):
            return self.numbers().moved(lambda words: current().gather(words, positions.words()), positions.size)
        return self.numbers().moved(lambda words: current().take(words, positions.ravel()), positions.size)

    def become(self, written: Value) -> None:
        """Take the elements of a value of the same size. Slices taken earlier keep the old ones."""
        self._base, self._layout, self._whole = written.numbers(), contiguous(self.shape), True
        self.dtype = written.dtype
        if self.update:
            self.update.changed(user_line())

    def _in_place(self, operation: Callable[[Value, Operand], Value], other: Operand) -> Value:
        """`x += y` and its kin make a new value, of the type that NumPy would keep."""
        if not self.shape or not self.size:  # NumPy's scalars are not changed in place either
            return operation(self, other)
        backend = current()
        update = self.update
        if not (update and (update.is_unread or (update.is_carried and not self.was_used))):
            update = Update(backend.unread_updates, self.is_slice or self.scope is not backend.scope)
        result = self.fitted_in_place(operation(self, other)).copy()
        self.successor, result.update = update, update
        update.changed(user_line())
        return result

    def fitted_in_place(self, result: Value) -> Value:
        is_counted = self.dtype == BOOL and result.dtype.kind != "f"  # a comparison counts as 0 or 1
        if is_counted or result.dtype == self.dtype:
            return result
        is_incidental = result.strength is Strength.IMPLIED and self.itemsize >= 4
        if not (is_incidental or np.can_cast(result.dtype, self.dtype, "same_kind")):
            raise KernelError(f"cannot put a result of {result.dtype} in {self.dtype} in place: convert with .astype")
        return result.converted(self.dtype)


Operand: TypeAlias = Value | int | float | np.generic | Sequence[Any] | NDArray[Any]


def holds_values(operand: Any) -> bool:
    return isinstance(operand, Value) or (isinstance(operand, list | tuple) and any(map(holds_values, operand)))


def lifted(operand: Operand | Constant) -> Value | Constant:
    """A snapshot of a buffer, a value as it is, a list of values stacked, or else a constant."""
    if isinstance(operand, Value):
        return operand if type(operand) is Value else operand[...]
    if isinstance(operand, Constant):
        return operand
    if holds_values(operand):
        stacked: Value = IMPLEMENTATIONS[np.stack](operand)
        return stacked
    return as_constant(operand)


def as_value(operand: Operand | Constant, dtype: DType | None = None) -> Value:
    """The operand in this type. By default a constant has NumPy's type for it, but among bare words is words."""
    item = lifted(operand)
    if isinstance(item, Value):
        return item if dtype is None or dtype == item.dtype else item.converted(dtype)
    strength = Strength.FIRM
    if dtype is None and item.dtype != BOOL and item.can_be_words and not current().has_typed_buffers:
        dtype = UINT32
    elif dtype is None:
        dtype, strength = item.dtype, item.strength
        if dtype.kind in "iu" and not holds(dtype, *item.span):
            raise KernelError(f"no type holds the constant {max(item.span, key=abs)}: the widest have 64 bits")
    if not item.array.ndim and dtype.kind in "iu" and item.dtype.kind != "f":
        numbers = integers.constant(int(item.array), dtype)
    else:
        numbers = operations.constants(item.wrapped(dtype).ravel()) if item.array.size else bits.unknown(dtype)
    return Value.holding(numbers._replace(strength=strength), item.shape)
