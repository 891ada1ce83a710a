"""NumPy's arrays with the manual's table "Unlike NumPy" applied, noting the first line at which each row matters."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from tickpack.vliw.check.float_bounds import as_the_kernel_rounds
from tickpack.vliw.ir.graph import Line

WRAPS = "words wrap, and nothing widens unasked"
COUNTS = "a comparison counts as 0 or 1"
SNAPSHOT = "a read is a snapshot"
ROUNDS = "floats round differently, within the manual's bounds"
UNSPECIFIED = "a float that an integer type cannot hold converts to an unspecified number"

_LIBRARIES = (str(Path(__file__).parent), str(Path(__file__).parents[1] / "lang"), str(Path(np.__file__).parent))
_REDUCERS: dict[str, np.ufunc] = {"+": np.add, "*": np.multiply, "^": np.bitwise_xor, "&": np.bitwise_and}
_REDUCERS |= {"|": np.bitwise_or, "min": np.minimum, "max": np.maximum}
_TOTALS = {"sum", "prod", "cumsum", "add.reduce", "add.accumulate", "multiply.reduce", "multiply.accumulate"}
_COUNTING = {"add", "subtract", "negative", "positive", "matmul", "dot", "convolve", "correlate"}
_COUNTING |= {"floor_divide", "remainder", "left_shift", "right_shift", "power", "square"}
_WRAPPING = {  # the arguments in which a constant's size and sign do not matter
    **dict.fromkeys(["add", "subtract", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor", "matmul"], slice(2)),
    **dict.fromkeys(["equal", "not_equal"], slice(2)),
    **dict.fromkeys(["where", "select"], slice(1, 3)),
    **dict.fromkeys(["full", "full_like"], slice(1, 2)),
    **dict.fromkeys(["constant", "concatenate", "stack"], slice(1)),
}


class _Methods:
    """Those of kernel values that NumPy's arrays lack."""

    def reduce(self: Any, op: str, axis: Any = None, *, keepdims: bool = False) -> Any:
        return _REDUCERS[op].reduce(self, axis=axis, keepdims=keepdims)

    def broadcast_to(self: Any, shape: Any) -> Any:
        return np.broadcast_to(self, shape, subok=True)

    def get(self: Any, indices: Any, default: Any = 0) -> Any:
        inside = np.greater_equal(indices, 0) & np.less(indices, len(self))
        return np.where(inside, self[np.multiply(inside, indices)], default)


class WithMethods(_Methods, np.ndarray[Any, Any]):
    """NumPy's own behaviour in all else."""

    @staticmethod
    def call(function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        result = function(*arguments, **options)
        return result.view(WithMethods) if type(result) is np.ndarray else result


class Departures:
    def __init__(self, kernel_line: Line, has_typed_buffers: bool) -> None:
        self.found: dict[str, Line] = {}
        self._kernel_line, self._is_typed = kernel_line, has_typed_buffers

    def explanation(self) -> str:
        found = self.found or {WRAPS: self._kernel_line}
        return "; ".join(f"{line.file}:{line.number}: {rule}" for rule, line in found.items())

    def note(self, rule: str) -> None:
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES):
            frame = frame.f_back
        self.found.setdefault(rule, Line(frame.f_code.co_filename, frame.f_lineno))

    def buffer(self, array: NDArray[Any]) -> Array:
        return Array(self, array, is_buffer=True)

    def call(self, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        """One of the language's own functions. What a loop hands to the user's functions is a kernel value."""
        if function.__name__ not in ("repeat", "while_loop", "cond"):
            return self.apply(function.__name__, function, arguments, options)
        carried = [self._taking_values(each) if callable(each) else each for each in arguments]
        return self._as_values(function(*carried, **options))

    def _taking_values(self, body: Callable[..., Any]) -> Callable[..., Any]:
        return wraps(body)(lambda *arguments: body(*map(self._as_values, arguments)))

    def _as_values(self, state: Any) -> Any:
        if isinstance(state, tuple | list):
            return type(state)(map(self._as_values, state))
        if state is None or isinstance(state, Array) or (self._is_typed and isinstance(state, int | float)):
            return state
        return self.apply("constant", np.array, [state], {})

    def apply(self, name: str, function: Callable[..., Any], arguments: Any, options: Any) -> Any:
        are_bare = self.are_bare([arguments, list(options.values())])
        arguments, options = _unwrapped(arguments), {key: _unwrapped(each) for key, each in options.items()}
        changed, extra, rule = list(arguments), {}, WRAPS
        kinds = [np.asarray(each).dtype.kind for each in arguments[:2]] if name in _COUNTING | _TOTALS else []
        if name in _COUNTING and set(kinds) == {"b"}:
            changed, rule = [np.asarray(each, np.int64 if self._is_typed else np.uint32) for each in arguments], COUNTS
        elif name in _TOTALS and kinds[0] in "iu" and arguments[0].itemsize <= 4 and len(arguments) < 3:
            extra = {} if options.get("dtype") else {"dtype": f"{kinds[0]}4"}
        elif name in _WRAPPING and (word := self._wrapping_type(name, arguments, are_bare)):
            for place in range(len(arguments))[_WRAPPING[name]]:
                changed[place] = _wrapped(arguments[place], word, are_bare)
        try:
            result = function(*changed, **options | extra)
        except OverflowError:  # a constant that the type cannot hold keeps its size, as in x % 2**32
            dtype = next(each.dtype for each in changed if isinstance(each, np.ndarray))
            exact = (each.astype(object) if isinstance(each, np.ndarray) else each for each in changed)
            result = np.asarray(function(*exact, **options)).astype(dtype)
        if are_bare and _is_integer(result) and result.dtype != np.uint32:
            result = result.astype(np.uint32)
        if (rounded := as_the_kernel_rounds(name, function, arguments, options, result)) is not None:
            result, rule = rounded, UNSPECIFIED if name == "astype" else ROUNDS
        if rule not in self.found and isinstance(result, np.ndarray | np.generic) and not name.endswith(".at"):
            with suppress(OverflowError, TypeError):
                if np.array_equal(function(*arguments, **options), result, equal_nan=result.dtype.kind == "f"):
                    return self.wrap(result)
            self.note(rule)
        return self.wrap(result)

    def are_bare(self, operands: Any) -> bool:
        """Whether they are all words or whole constants, in a kernel that names no types."""
        for each in _leaves(operands):
            if isinstance(each, Array):
                is_word = each.dtype in (np.uint32, np.bool_)
            elif isinstance(each, type | np.dtype):
                is_word = np.dtype(each) in (np.uint32, np.bool_)
            else:
                is_word = not isinstance(each, float) and getattr(each, "dtype", np.dtype(int)).char not in "LQefd"
            if not is_word:
                return False
        return not self._is_typed

    def _wrapping_type(self, name: str, arguments: Any, are_bare: bool) -> np.dtype[Any] | None:
        """The type, if any, modulo whose size these operands' Python integers are taken."""
        if are_bare:
            return np.dtype(np.uint32)
        arrays = [each for each in arguments[name == "where" :] if isinstance(each, np.ndarray)]
        is_unsigned = len(arrays) == 1 and arrays[0].dtype in (np.uint32, np.uint64) and "equal" not in name
        return arrays[0].dtype if is_unsigned else None

    def wrap(self, result: Any) -> Any:
        if isinstance(result, list | tuple):
            return type(result)(map(self.wrap, result))
        if not isinstance(result, np.ndarray | np.generic):
            return result
        is_view = isinstance(result, np.ndarray) and result.base is not None
        return Array(self, np.array(result), live=result if is_view else None)


class Array(_Methods, NDArrayOperatorsMixin):
    def __init__(self, departures: Departures, array: NDArray[Any], is_buffer: bool = False, live: Any = None) -> None:
        self._departures, self._array, self._is_buffer = departures, array, is_buffer
        self._live = live
        """What NumPy would have in its place by now."""
        self.dtype, self.shape = array.dtype, array.shape

    def read(self) -> NDArray[Any]:
        if self._live is not None and self._live.tobytes() != self._array.tobytes():
            self._departures.note(SNAPSHOT)
            self._live = None
        return self._array

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, out: Any = None, **options: Any) -> Any:
        name = ufunc.__name__ if method in ("__call__", "outer") else f"{ufunc.__name__}.{method}"
        result = self._departures.apply(name, getattr(ufunc, method), operands, options)
        if out is None:
            return result
        if out[0]._is_buffer or out[0] is not operands[0]:
            out[0][...] = result
            return out[0]
        if out[0].shape:  # `x += y` makes a new value
            if out[0]._live is not None:
                self._departures.note(SNAPSHOT)
            result = result if out[0].dtype == np.bool_ else self._departures.wrap(result.read().astype(out[0].dtype))
            out[0]._live = result.read() if result.shape == out[0].shape else None
        return result

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self._departures.apply(function.__name__, function, arguments, options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if not callable(found := getattr(self._array, name)):
            return self._departures.wrap(found)
        if self._is_buffer and name in ("reshape", "ravel"):
            return lambda *arguments: self._departures.buffer(found(*arguments))
        return partial(self._method, name)

    def _method(self, name: str, *arguments: Any, **options: Any) -> Any:
        if name == "fill":
            return self.__setitem__(..., *arguments)
        is_word = name in ("astype", "view") and self.dtype == np.bool_ and self._departures.are_bare([self])
        if is_word and np.dtype(arguments[0]) in (np.int32, np.uint32, np.int64):
            name, arguments = "astype", (np.uint32,)
        elif name in ("astype", "view") and arguments:
            arguments = (np.dtype(arguments[0]),)
        method = getattr(np, name) if name in _TOTALS | {"mean", "var", "std", "dot"} else getattr(np.ndarray, name)
        return self._departures.apply(name, method, (self, *arguments), options)

    def _key(self, key: Any, is_written: bool) -> Any:
        """A comparison is a mask only where it is written under, and has the shape of the axes."""
        entries = []
        for entry in key if isinstance(key, tuple) else (key,):
            is_truth = isinstance(entry, bool) or (isinstance(entry, Array) and entry.dtype == np.bool_)
            shape = np.shape(entry) if is_truth else ()
            is_mask = shape and (is_written or shape[0] > 2) and set(shape) <= set(self.shape)
            if is_truth and not is_mask:
                self._departures.note(COUNTS)
            entries.append(np.asarray(_unwrapped(entry), int) if is_truth and not is_mask else _unwrapped(entry))
        return tuple(entries)

    def __getitem__(self, key: Any) -> Any:
        return self._departures.wrap(self.read()[self._key(key, is_written=False)])

    def __setitem__(self, key: Any, value: Any) -> None:
        key, new = self._key(key, is_written=True), _unwrapped(value)
        if self.dtype == np.bool_ and self._departures.are_bare([value]) and np.asarray(new).dtype != np.bool_:
            self._array, self.dtype = self._array.astype(np.uint32), np.dtype(np.uint32)
        if self.dtype in (np.uint32, np.uint64):
            new = _wrapped(new, self.dtype, are_bare=False)
        if getattr(new, "dtype", None) == np.float32:
            new = self._departures.apply("astype", np.ndarray.astype, (np.asarray(new), self.dtype), {}).read()
        target = np.shape(self._array[key])
        if len(target) <= 1 and np.size(new) in (1, np.prod(target)):
            new = np.reshape(new, () if np.size(new) == 1 else target)
        self._array[key], self._live = np.asarray(new).astype(self.dtype), None

    def __len__(self) -> int:
        return len(self._array) if self.shape else 1

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self._array)))

    def __index__(self) -> int:
        return int(self._array)

    def __bool__(self) -> bool:
        return bool(self._array)


def _leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list | tuple):
        for each in nested:
            yield from _leaves(each)
    else:
        yield nested


def _unwrapped(nested: Any) -> Any:
    if isinstance(nested, list | tuple):
        return type(nested)(map(_unwrapped, nested))
    return nested.read() if isinstance(nested, Array) else nested


def _is_integer(result: Any) -> bool:
    return isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "iu"


def _wrapped(nested: Any, dtype: np.dtype[Any], are_bare: bool) -> Any:
    """With each Python integer, and among bare words each constant array, modulo the type's size."""
    if isinstance(nested, list | tuple):
        return [_wrapped(each, dtype, are_bare) for each in nested]
    if type(nested) is int:
        return dtype.type(nested % (1 << 8 * dtype.itemsize))
    return nested.astype(dtype) if are_bare and _is_integer(nested) else nested
