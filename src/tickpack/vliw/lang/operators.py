"""How Python's operators and NumPy's functions reach a value. What it cannot do gets an error that says what can.

As in NumPy itself, each operator and method stands for a function. `numpy_names` fills the table of what those do, so
values need not import the code that is written in terms of them.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Protocol, Self, TypeVar

import numpy as np

from tickpack.vliw.lang.errors import KernelError

Function = Callable[..., Any]

_Value = TypeVar("_Value")


class _Method(Protocol):
    """For the type checker: what a value's method gives is a value."""

    def __get__(self, instance: _Value, owner: Any) -> Callable[..., _Value]: ...


IMPLEMENTATIONS: dict[Function, Function] = {}
INSTEAD: dict[Function, str] = {}
"""Advice on functions that have no implementation."""


class Deferred:
    """An operand that does an operator's work itself, even from the right."""


def call(function: Function, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """Stand in for a NumPy function that was given a kernel value."""
    owner = getattr(function, "__self__", None)
    name = f"np.{owner.__name__}.{function.__name__}" if isinstance(owner, np.ufunc) else f"np.{function.__name__}"
    if function not in IMPLEMENTATIONS:
        instead = INSTEAD.get(function, "write it with the functions that docs/vliw-language.md lists")
        raise KernelError(f"{name} does not work on kernel values; {instead}")
    options = dict(options)
    out = options.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    if isinstance(out, np.ndarray):
        raise KernelError(f"{name} cannot write to an array in place: use a = a + b, or start from tickpack's zeros")
    try:
        result = IMPLEMENTATIONS[function](*arguments, **options)
    except TypeError as error:
        raise KernelError(f"{name} does not take these arguments on kernel values: {error}") from error
    if out is not None:
        out[...] = result
    return result if out is None else out


def _methods(*functions: Function) -> list[_Method]:
    def method(function: Function) -> Any:
        return lambda self, *arguments, **options: call(function, (self, *arguments), options)

    return list(map(method, functions))


def _operators(function: Function) -> list[_Method]:
    """As in `a + b`, `b + a` and `a += b`."""
    forms: list[Any] = [
        lambda self, other: NotImplemented if isinstance(other, Deferred) else IMPLEMENTATIONS[function](self, other),
        lambda self, other: IMPLEMENTATIONS[function](other, self),
        lambda self, other: self._in_place(IMPLEMENTATIONS[function], other),
    ]
    return forms


def _refuse(message: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise KernelError(message)

    return refuse


class Operators:
    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __divmod__, __rdivmod__ = _operators(np.divmod)[:2]
    __lt__, __gt__ = _operators(np.less)[:2]
    __le__, __ge__ = _operators(np.less_equal)[:2]
    __eq__, __ne__ = _operators(np.equal)[0], _operators(np.not_equal)[0]  # type: ignore[assignment]
    __invert__, __pos__, __neg__, __abs__ = _methods(np.invert, np.positive, np.negative, np.absolute)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if any(isinstance(operand, Deferred) for operand in operands):
            return NotImplemented
        return call(ufunc if method == "__call__" else getattr(ufunc, method), operands, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return call(function, arguments, options)

    sum, prod, min, max, any, all = _methods(np.sum, np.prod, np.min, np.max, np.any, np.all)
    argmax, argmin, cumsum, mean, var, std = _methods(np.argmax, np.argmin, np.cumsum, np.mean, np.var, np.std)
    clip, diagonal, dot, nonzero, repeat = _methods(np.clip, np.diagonal, np.dot, np.nonzero, np.repeat)
    round, squeeze, swapaxes, take = _methods(np.round, np.squeeze, np.swapaxes, np.take)

    def reduce(self, op: str, axis: int | tuple[int, ...] | None = None, *, keepdims: bool = False) -> Self:
        """Combine the elements with `+`, `*`, `^`, `&`, `|`, `min` or `max`: all of them, or along some axes."""
        total: Self = IMPLEMENTATIONS[Operators.reduce](op, self, axis, keepdims=keepdims)
        return total

    def get(self, indices: Any, default: Any = 0) -> Self:
        """The guarded gather: `default` wherever an index is out of range."""
        found: Self = IMPLEMENTATIONS[Operators.get](self, indices, default)
        return found

    def __setitem__(self, key: Any, value: Any) -> None:
        IMPLEMENTATIONS[operator.setitem](self, key, value)

    def fill(self, value: Any) -> None:
        self[...] = value

    __bool__ = _refuse(
        "a kernel value is not known until the program runs, so if, while, and, or, not, min and max cannot test it: "
        "use where(condition, a, b), & and |, minimum or maximum"
    )
    __index__ = __int__ = __float__ = _refuse(
        "a kernel value is not known until the program runs, so it cannot be a Python number, a list's index or a "
        "slice's bound: use .astype(type), constant(list)[value], or buffer[value + arange(n)]"
    )
    __array__ = _refuse(
        "a kernel value cannot index or be put in a NumPy array, nor go to np.int32 and the like: make the array a "
        "value with constant(array), start from tickpack's zeros(shape), join with np.stack, or convert with .astype"
    )
