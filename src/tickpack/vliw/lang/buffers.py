"""A kernel's arguments: arrays in the machine's memory, read and written by indexing."""

from __future__ import annotations

from collections.abc import Callable
from operator import add, and_, floordiv, lshift, matmul, mod, mul, or_, rshift, sub, xor
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir import graph
from tickpack.vliw.ir.graph import Role, Strided, run
from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import Shape, contiguous, merged
from tickpack.vliw.lang.values import Operand, Value, as_value


def _in_place(operation: Any) -> Callable[[Any, Operand], Any]:
    def update(self: Buffer, other: Operand) -> Buffer:
        self[...] = operation(self, other)
        return self

    return update


class Buffer(Value):
    """Wherever a value is expected, a buffer stands for its contents at that moment."""

    __slots__ = ("memory",)
    role: ClassVar[Role]

    def __init__(self, buffer: graph.Buffer, shape: Shape | None = None) -> None:
        super().__init__(None, contiguous((buffer.length,) if shape is None else shape))
        self.memory = buffer

    def words(self, shape: Shape | None = None) -> Any:
        return self[...].words(shape)

    def reshape(self, *shape: Any) -> Self:
        """The same buffer, not a snapshot, to be read and written with other dimensions."""
        return type(self)(self.memory, layouts.resolve_shape(shape, self.size))

    def _arranged(self, layout: Strided) -> Value:
        self._check_scope()
        return Value(*current().read(self.memory, layout)) if layout.length else Value.of(None, layout.shape)

    def _gather(self, index: Value | NDArray[Any]) -> Any:
        if isinstance(index, Value):
            return current().look_up(self.memory, index.words(), constant=False)
        return current().look_up(self.memory, index.ravel(), constant=True)

    def __setitem__(self, key: Any, value: Operand) -> None:
        self._check_scope()
        if self.role is Role.IN:
            raise KernelError(f"{self.memory.name} is In, so it cannot be written: make it InOut or Consumed")
        target = self._picked(key)
        words = self._fitted(as_value(value), target.shape)
        if words is None:
            return
        if isinstance(target, np.ndarray):
            target = _as_run(target.ravel()) or as_value(target)
        if isinstance(target, Strided):
            current().write(self.memory, merged(target), words)
        else:
            current().scatter(self.memory, target.words(), words)

    def _fitted(self, value: Value, shape: Shape) -> Any:
        """The words for a target of this shape, or None if it is empty. A flat target takes any value of its size."""
        size = contiguous(shape).length
        if value.size == 1 or (value.size == size and len(shape) <= 1):
            return value.words() if size else None
        if len(shape) <= 1:
            raise KernelError(f"cannot write {layouts.describe(value.shape)} to {size} of {self.memory.name}")
        fitted = value.broadcast_to(shape)
        return fitted.words() if size else None

    __iadd__, __isub__, __imul__, __ifloordiv__, __imod__ = map(_in_place, [add, sub, mul, floordiv, mod])
    __ixor__, __iand__, __ior__, __ilshift__, __irshift__ = map(_in_place, [xor, and_, or_, lshift, rshift])
    __ipow__, __imatmul__ = map(_in_place, [pow, matmul])


def _as_run(places: NDArray[Any]) -> Strided | None:
    steps = set(np.diff(places).tolist()) or {1}
    return run(int(places[0]), len(places), steps.pop()) if len(steps) == 1 and 0 not in steps else None


class In(Buffer):
    """The caller's data, unchanged at the end."""

    role = Role.IN


class InOut(Buffer):
    """The caller's data. Words that the kernel does not write are unchanged at the end."""

    role = Role.INOUT


class Out(Buffer):
    """Anything at the start. The kernel must write every word."""

    role = Role.OUT


class Consumed(Buffer):
    """The caller's data, and anything at the end: the compiler may reuse the space."""

    role = Role.CONSUMED


BY_ROLE = {kind.role: kind for kind in (In, InOut, Out, Consumed)}
