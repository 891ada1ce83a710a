"""The language's own functions on NumPy's arrays, for a kernel's source that is called on those. It shares no code
with the rest of the language, so it can be an oracle for it.
"""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from tickpack.vliw.lang.unfinished import among_unfinished, only_elements

hook: ContextVar[Callable[..., Any] | None] = ContextVar("hook", default=None)
"""If set, it is given each function here with its arguments, and calls it."""


class BrokenPromise(Exception):
    pass


def call(name: str, arguments: Any, options: Any) -> Any:
    function, caller = globals()[name], hook.get()
    return caller(function, arguments, options) if caller else function(*arguments, **options)


def where(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b)


def minimum(a: Any, b: Any) -> Any:
    return np.minimum(a, b)


def maximum(a: Any, b: Any) -> Any:
    return np.maximum(a, b)


def assume(condition: Any, complaint: str = "the assumption does not hold") -> None:
    if not np.all(condition):
        raise BrokenPromise(complaint)


def constant(numbers: Any, dtype: Any = None) -> Any:
    array = np.array(list(numbers) if isinstance(numbers, bytes) else numbers, dtype, subok=True)
    is_python = dtype is None and isinstance(numbers, int | list | tuple | range | bytes) and array.dtype.kind in "iu"
    return array.astype(np.uint32) if is_python and np.array_equal(array, array.astype(np.uint32)) else array


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return np.broadcast_to(constant(fill_value, dtype), shape, subok=True).copy()


def zeros(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 0, dtype)


def arange(*bounds: int, dtype: Any = None) -> Any:
    numbers = np.arange(*bounds)
    return numbers.astype(dtype or (np.uint32 if numbers.min(initial=0) >= 0 else np.int64))


def concatenate(parts: Any, axis: int | None = 0) -> Any:
    dtype = np.result_type(*(np.asarray(part) if isinstance(part, list | tuple) else part for part in parts))
    return np.concatenate([np.atleast_1d(part).astype(dtype) for part in parts], axis)


def stack(parts: Any, axis: int = 0) -> Any:
    shape = np.broadcast_shapes(*map(np.shape, parts))
    return np.moveaxis(concatenate([_spread(part, shape) for part in parts]).reshape(len(parts), *shape), 0, axis)


def _spread(part: Any, shape: tuple[int, ...]) -> Any:
    return part if np.shape(part) == shape and not shape else np.broadcast_to(part, shape, subok=True).ravel()


def _words(x: Any) -> Any:
    return np.asanyarray(x).astype(np.uint32)


def _signed(x: Any) -> Any:
    return _words(x).astype(np.int32)


def multiply_high(a: Any, b: Any) -> Any:
    return _words(_words(a).astype(np.uint64) * _words(b).astype(np.uint64) >> 32)


def rotate_left(x: Any, bits: Any) -> Any:
    array = _words(x) if isinstance(x, int | list) or x.dtype == bool else np.asanyarray(x)
    unsigned, width = array.astype(f"u{array.itemsize}"), 8 * array.itemsize
    left = (np.asanyarray(bits).astype(np.int64) % width).astype(unsigned.dtype)
    return (unsigned << left | unsigned >> width - left).astype(array.dtype)


def rotate_right(x: Any, bits: Any) -> Any:
    return rotate_left(x, -np.asanyarray(bits).astype(np.int64))


def signed_less(a: Any, b: Any) -> Any:
    return _signed(a) < _signed(b)


def signed_minimum(a: Any, b: Any) -> Any:
    return _words(np.minimum(_signed(a), _signed(b)))


def signed_maximum(a: Any, b: Any) -> Any:
    return _words(np.maximum(_signed(a), _signed(b)))


def signed_abs(x: Any) -> Any:
    return _words(np.abs(_signed(x)))


def signed_shift_right(x: Any, bits: Any) -> Any:
    return _words(_signed(x) >> _signed(np.minimum(_words(bits), 31)))


def _bounded(state: Any) -> Any:
    for part in state if isinstance(state, tuple | list) else [state]:
        if type(part) is int and part.bit_length() > 64:
            raise OverflowError("the loop's state is a Python integer that does not wrap: start it as a NumPy one")
    return state


def repeat(n: Any, body: Callable[..., Any], state: Any = None) -> Any:
    carried = [] if state is None else [state]
    required = [each for each in inspect.signature(body).parameters.values() if each.default is each.empty]
    for i in range(np.sum(n)):
        result = _bounded(body(*[i] * (len(required) > len(carried)), *carried))
        carried = carried and [result]
    return carried[0] if carried else None


def while_loop(condition: Callable[..., Any], body: Callable[..., Any], state: Any = None) -> Any:
    """With an array as the condition, NumPy still computes the elements that have finished, and may fault on them."""
    arguments = [] if state is None else [state]
    going = among_unfinished(np.not_equal(condition(*arguments), 0))
    while going.any():
        with only_elements(going):
            new = _bounded(body(*arguments))
        if going.size > 1 and isinstance(state, tuple | list):
            new = type(state)(where(going, *pair) for pair in zip(new, arguments[0], strict=True))
        elif going.size > 1:
            new = where(going, new, arguments[0])
        arguments = arguments and [new]
        going = going & np.not_equal(condition(*arguments), 0)
    return arguments[0] if arguments else None


def cond(flag: Any, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    return (if_true if flag else if_false)(*operands)
