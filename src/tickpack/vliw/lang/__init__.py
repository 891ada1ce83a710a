"""The kernel language: array code in plain Python, run at once or traced into a graph."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from tickpack.vliw.lang import arithmetic, helpers, loops, making, plain
from tickpack.vliw.lang import numpy_names as _numpy_names  # noqa: F401  (it fills the table of operators)
from tickpack.vliw.lang.backend import is_running
from tickpack.vliw.lang.buffers import Consumed, In, InOut, Out
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.values import Value

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _public(ours: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Outside a kernel's run, the function of the same name in `plain` works on NumPy's arrays."""

    @wraps(ours)
    def either(*arguments: Any, **options: Any) -> Any:
        return ours(*arguments, **options) if is_running() else plain.call(ours.__name__, arguments, options)

    return either


arange = _public(making.arange)
assume = _public(arithmetic.assume)
concatenate = _public(making.concatenate)
cond = _public(loops.cond)
constant = _public(making.constant)
full = _public(making.full)
maximum = _public(arithmetic.maximum)
minimum = _public(arithmetic.minimum)
multiply_high = _public(helpers.multiply_high)
repeat = _public(loops.repeat)
rotate_left = _public(helpers.rotate_left)
rotate_right = _public(helpers.rotate_right)
signed_abs = _public(helpers.signed_abs)
signed_less = _public(helpers.signed_less)
signed_maximum = _public(helpers.signed_maximum)
signed_minimum = _public(helpers.signed_minimum)
signed_shift_right = _public(helpers.signed_shift_right)
stack = _public(making.stack)
where = _public(arithmetic.where)
while_loop = _public(loops.while_loop)
zeros = _public(making.zeros)

__all__ = [
    "Consumed",
    "In",
    "InOut",
    "KernelError",
    "Out",
    "Value",
    "arange",
    "assume",
    "concatenate",
    "cond",
    "constant",
    "full",
    "maximum",
    "minimum",
    "multiply_high",
    "repeat",
    "rotate_left",
    "rotate_right",
    "signed_abs",
    "signed_less",
    "signed_maximum",
    "signed_minimum",
    "signed_shift_right",
    "stack",
    "where",
    "while_loop",
    "zeros",
]
