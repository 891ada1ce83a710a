"""A kernel's arguments: arrays in the machine's memory, read and written by indexing."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import GenericAlias
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir import graph
from tickpack.vliw.ir.graph import Role, Strided, run
from tickpack.vliw.lang import indexing
from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang.arithmetic import assume, fitted
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import Shape, contiguous, merged
from tickpack.vliw.lang.legalise import bits
from tickpack.vliw.lang.legalise.numbers import UINT32, DType, Limb, Numbers
from tickpack.vliw.lang.values import Operand, Value, as_value

if TYPE_CHECKING:  # Python 3.11 has no defaults for type variables
    import typing_extensions

    Element = typing_extensions.TypeVar("Element", default=np.uint32)
else:
    Element = TypeVar("Element")


class Memory(NamedTuple):
    """A buffer as a back end sees it: a narrow element has a word to itself, and one of 64 bits has two."""

    buffer: graph.Buffer
    dtype: DType

    @property
    def limbs(self) -> int:
        return bits.limb_count(self.dtype)


class Buffer(Value):
    """Wherever a value is expected, a buffer stands for its contents at that moment."""

    __slots__ = ("memory",)
    role: ClassVar[Role]
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, memory: Memory, shape: Shape | None = None) -> None:
        shape = (memory.buffer.length // memory.limbs,) if shape is None else shape
        super().__init__(bits.unknown(memory.dtype), contiguous(shape))
        self.memory = memory

    def numbers(self, shape: Shape | None = None) -> Numbers:
        return self[...].numbers(shape)

    def reshape(self, *shape: Any) -> Self:
        """The same buffer, not a snapshot, to be read and written with other dimensions."""
        return type(self)(self.memory, layouts.resolve_shape(shape, self.size))

    def _arranged(self, layout: Strided) -> Value:
        self.use()
        buffer, dtype = self.memory
        if not layout.length:
            return Value(bits.unknown(dtype), contiguous(layout.shape))
        if self.memory.limbs == 1:
            words, where = current().read(buffer, layout)
            return Value(bits.from_bits(dtype, Limb(words, buffer.length)), where)
        # Both halves lie in the snapshot by one layout, if each is taken as every second word of it.
        words, where = current().read(buffer, _in_pairs(layout))
        pairs = Strided(where.start // 2, layout.shape, tuple(stride // 2 for stride in where.strides[:-1]))
        count = pairs.extent[1] + 1
        halves = (Limb(current().view(words, run(half, count, 2)), count) for half in (0, 1))
        return Value(bits.from_bits(dtype, *halves), pairs)

    def _is_one_word_at(self, key: Any) -> bool:
        """The usual access in a long loop, for which eager mode takes a short cut."""
        return type(key) is Value and not key.shape and key.dtype is self.dtype is UINT32 and len(self.shape) == 1

    def __getitem__(self, key: Any) -> Value:
        if self._is_one_word_at(key) and not self.scope.ended:
            return Value.of(current().look_up(self.memory.buffer, key.words(), constant=False), ())
        return super().__getitem__(key)

    def gather(self, positions: Value | NDArray[Any]) -> Numbers:
        def look_up(index: Value | NDArray[Any]) -> Limb:
            if isinstance(index, Value):
                return Limb(current().look_up(self.memory.buffer, index.words(), constant=False), index.size)
            return Limb(current().look_up(self.memory.buffer, index.ravel(), constant=True), index.size)

        return bits.from_bits(self.dtype, *map(look_up, self._addresses(positions)))

    def _addresses(self, positions: Value | NDArray[Any]) -> list[Any]:
        """Of each limb."""
        if self.memory.limbs == 1:
            return [positions]
        if isinstance(positions, Value):  # twice the index could be in range by accident
            assume(positions < self.size, f"an index is out of range for the {self.size} of {self.memory.buffer.name}")
        return [2 * positions, 2 * positions + 1]

    def __setitem__(self, key: Any, value: Operand) -> None:
        self.use()
        buffer = self.memory.buffer
        if self.role is Role.IN:
            raise KernelError(f"{buffer.name} is In, so it cannot be written: make it InOut or Consumed")
        if self._is_one_word_at(key) and type(value) is Value and value.size == 1:
            words = value.words()
            current().scatter(buffer, key.words(), words)
            return
        if indexing.write_under_mask(self, key, value):
            return
        if channels := indexing.as_channels(self, key):
            self._write_channels(*channels, fitted(value, self.dtype))
            return
        target = self.sliced(key) or indexing.positions(self.shape, key)
        new = self._shaped(fitted(value, self.dtype), target.shape)
        if 0 in target.shape:
            return
        limbs = bits.to_bits(new.numbers())
        if isinstance(target, np.ndarray):
            target = _as_run(target.ravel()) or as_value(target, UINT32)
        if not isinstance(target, Strided):
            for index, each in zip(self._addresses(target), limbs, strict=True):
                current().scatter(buffer, index.words(), each.words)
        elif len(limbs) == 1:
            current().write(buffer, merged(target), limbs[0].words)
        else:
            both = bits.interleaved(*(each.stretched(target.length) for each in limbs))
            current().write(buffer, merged(_in_pairs(target)), both.words)

    def _write_channels(self, axis: int, keys: list[tuple[Any, ...]], value: Value) -> None:
        one = self.sliced(keys[0])
        assert one is not None
        spread = indexing.shaped_for(value, (*one.shape[:axis], len(keys), *one.shape[axis:]))
        for number, key in enumerate(keys):
            self[key] = spread[(*[slice(None)] * axis, number)]

    def _shaped(self, value: Value, shape: Shape) -> Value:
        """For a target of this shape. A flat target takes any value of its size."""
        size = contiguous(shape).length
        if value.size == 1 or (value.size == size and len(shape) <= 1):
            return value
        if len(shape) <= 1:
            raise KernelError(f"cannot write {layouts.describe(value.shape)} to {size} of {self.memory.buffer.name}")
        return indexing.shaped_for(value, shape)

    def _in_place(self, operation: Callable[[Value, Operand], Value], other: Operand) -> Value:
        self[...] = self.fitted_in_place(operation(self, other))
        return self


def _in_pairs(layout: Strided) -> Strided:
    return Strided(2 * layout.start, (*layout.shape, 2), (*(2 * stride for stride in layout.strides), 1))


def _as_run(places: NDArray[Any]) -> Strided | None:
    steps = set(np.diff(places).tolist()) or {1}
    return run(int(places[0]), len(places), steps.pop()) if len(steps) == 1 and 0 not in steps else None


class In(Buffer, Generic[Element]):
    """The caller's data, unchanged at the end."""

    role = Role.IN


class InOut(Buffer, Generic[Element]):
    """The caller's data. Elements that the kernel does not write are unchanged at the end."""

    role = Role.INOUT


class Out(Buffer, Generic[Element]):
    """Anything at the start. The kernel must write every element."""

    role = Role.OUT


class Consumed(Buffer, Generic[Element]):
    """The caller's data, and anything at the end: the compiler may reuse the space."""

    role = Role.CONSUMED


class _Temporary(Buffer):
    role = Role.TEMPORARY


def temporary(shape: Shape, dtype: DType) -> Buffer:
    """Memory in the workspace, which starts as anything."""
    return _Temporary(Memory(current().temporary(math.prod(shape) * bits.limb_count(dtype)), dtype), shape)


def stored(contents: Value) -> Buffer:
    """A copy of the value in the workspace, where it has addresses."""
    copy = temporary(contents.shape, contents.dtype)
    copy[...] = contents
    return copy


BY_ROLE = {kind.role: kind for kind in (In, InOut, Out, Consumed)}
