"""Python's operators, spelled with the machine's. What a kernel value cannot do gets an error that says what can."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from tickpack.vliw.lang.errors import KernelError

if TYPE_CHECKING:
    from tickpack.vliw.lang.values import Operand, Value


def _pair(op: str) -> tuple[Callable[[Any, Operand], Value], Callable[[Any, Operand], Value]]:
    return lambda self, other: self._binary(op, self, other), lambda self, other: self._binary(op, other, self)


def _refuse(message: str) -> Callable[..., NoReturn]:
    def refuse(*arguments: object, **options: object) -> NoReturn:
        raise KernelError(message)

    return refuse


class Operators:
    __slots__ = ()
    __array_ufunc__ = None  # so that `array + value` comes to __radd__

    @staticmethod
    def _binary(op: str, a: Any, b: Any) -> Value:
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
        return self._binary("<", other, self) ^ 1

    def __ge__(self, other: Operand) -> Value:
        return self._binary("<", self, other) ^ 1

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._binary("==", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._binary("==", self, other) ^ 1

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return 0 - self

    def __divmod__(self, other: Operand) -> tuple[Value, Value]:
        return self // other, self % other

    def __pow__(self, exponent: int) -> Value:
        if not isinstance(exponent, int) or exponent < 0:
            raise KernelError("an exponent must be a Python integer, 0 or more")
        if exponent < 2:
            return self | 0 if exponent else self & 0 | 1
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    __bool__ = _refuse(
        "a kernel value is not known until the program runs, so if, while, and, or, not, min and max cannot test it: "
        "use where(condition, a, b), & and |, minimum or maximum"
    )
    __index__ = __int__ = __float__ = _refuse(
        "a kernel value is not known until the program runs, so it cannot be a Python number, a list's index or a "
        "slice's bound: use constant(list)[value], or buffer[value + arange(n)]"
    )
    __truediv__ = __rtruediv__ = _refuse("the machine has no fractions: use //")
    __abs__ = _refuse("words are unsigned: use signed_abs(value)")
    __array__ = _refuse("NumPy cannot work on a kernel value: use tickpack.vliw's functions, such as constant(table)")
