"""How Python's operators and NumPy's functions reach a value. What it cannot do gets an error that says what can."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tickpack.vliw.lang.errors import KernelError, warn

if TYPE_CHECKING:
    from tickpack.vliw.lang.values import Operand, Value

_EXPONENT = "an exponent must be a Python integer, 0 or more; for 2 ** x, write 1 << x"


def _pair(op: str) -> tuple[Callable[[Any, Operand], Value], Callable[[Any, Operand], Value]]:
    return lambda self, other: self.binary(op, self, other), lambda self, other: self.binary(op, other, self)


def _refuse(message: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise KernelError(message)

    return refuse


def _call_numpy(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    from tickpack.vliw.lang import numpy_names  # it is written in terms of values, which import this module

    return numpy_names.call(function, arguments, options)


def _method(function: Any) -> Callable[..., Value]:
    return lambda self, *arguments, **options: _call_numpy(function, self, *arguments, **options)


class Operators:
    __slots__ = ()
    is_truth: bool
    """Whether NumPy would hold these words as booleans."""

    @staticmethod
    def binary(op: str, a: Any, b: Any) -> Value:
        raise NotImplementedError

    __add__, __radd__ = _pair("+")
    __sub__, __rsub__ = _pair("-")
    __mul__, __rmul__ = _pair("*")
    __floordiv__, __rfloordiv__ = _pair("//")
    __mod__, __rmod__ = _pair("%")
    __xor__, __rxor__ = _pair("^")
    __and__, __rand__ = _pair("&")
    __or__, __ror__ = _pair("|")
    __lshift__, __rlshift__ = _pair("<<")
    __rshift__, __rrshift__ = _pair(">>")
    __lt__, __gt__ = _pair("<")

    def __le__(self, other: Operand) -> Value:
        return self.binary("<", other, self) ^ True

    def __ge__(self, other: Operand) -> Value:
        return self.binary("<", self, other) ^ True

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self.binary("==", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self.binary("==", self, other) ^ True

    def __invert__(self) -> Value:
        if self.is_truth:
            warn("~ flips all 32 bits, so of a comparison it is never 0: use (a < b) == 0, or ^ -1 if you mean that")
        return self ^ -1

    def __pos__(self) -> Value:
        return self | 0

    def __neg__(self) -> Value:
        return 0 - self

    def __divmod__(self, other: Operand) -> tuple[Value, Value]:
        return self // other, self % other

    def __pow__(self, exponent: int) -> Value:
        if not isinstance(exponent, int | np.integer) or exponent < 0:
            raise KernelError(_EXPONENT)
        if exponent < 2:
            return self | 0 if exponent else self & 0 | 1
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return _call_numpy(ufunc if method == "__call__" else getattr(ufunc, method), *operands, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _call_numpy(function, *arguments, **options)

    argmax, argmin, cumsum, mean, prod = map(_method, [np.argmax, np.argmin, np.cumsum, np.mean, np.prod])
    clip, diagonal, dot, nonzero, repeat = map(_method, [np.clip, np.diagonal, np.dot, np.nonzero, np.repeat])
    squeeze, swapaxes, take = map(_method, [np.squeeze, np.swapaxes, np.take])

    __matmul__ = _method(np.matmul)

    def __rmatmul__(self, other: Operand) -> Any:
        return _call_numpy(np.matmul, other, self)

    __rpow__ = _refuse(_EXPONENT)
    __bool__ = _refuse(
        "a kernel value is not known until the program runs, so if, while, and, or, not, min and max cannot test it: "
        "use where(condition, a, b), & and |, minimum or maximum"
    )
    __index__ = __int__ = __float__ = _refuse(
        "a kernel value is not known until the program runs, so it cannot be a Python number, a list's index or a "
        "slice's bound: use constant(list)[value], or buffer[value + arange(n)]"
    )
    __truediv__ = __rtruediv__ = _refuse("the machine has no fractions: use //")
    __abs__ = _refuse("words are unsigned: use signed_abs(x), or maximum(a, b) - minimum(a, b) for a distance")
    __array__ = _refuse(
        "a kernel value cannot index or be put in a NumPy array: make the array a value with constant(array), "
        "start from tickpack's zeros(shape), or join values with np.stack"
    )
