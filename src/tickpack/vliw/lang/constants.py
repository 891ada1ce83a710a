"""Python's and NumPy's numbers, lists and arrays, before they meet a kernel value and take a type."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import Line
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import Shape
from tickpack.vliw.lang.legalise.numbers import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, Strength, holds

ELEMENT_TYPES = (*(np.dtype(f"{sign}{size}") for size in (1, 2, 4, 8) for sign in "ui"), FLOAT32)


class Constant(NamedTuple):
    array: NDArray[Any]
    """Python's integers are held as objects, which neither overflow nor turn into floats."""
    dtype: DType
    strength: Strength

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def is_python(self) -> bool:
        return bool(self.array.dtype == object)

    @property
    def span(self) -> tuple[int, int]:
        if not self.array.ndim:
            return int(self.array), int(self.array)
        return (int(self.array.min()), int(self.array.max())) if self.array.size else (0, 0)

    @property
    def can_be_words(self) -> bool:
        """Among bare words, only NumPy's `uint64` asks for more bits."""
        return self.dtype.kind != "f" and (self.dtype != UINT64 or self.strength is not Strength.FIRM)

    def wrapped(self, dtype: DType) -> NDArray[Any]:
        """As NumPy's `astype` would convert it."""
        if self.is_python and dtype.kind in "iu":
            return np.asarray(self.array % (1 << 64), np.uint64).astype(dtype)
        with np.errstate(all="ignore"):
            return self.array.astype(dtype)


def as_constant(operand: Any) -> Constant:
    if type(operand) is int:
        return Constant(np.array(operand, object), INT64 if operand < 1 << 63 else UINT64, Strength.WEAK)
    if isinstance(operand, np.ndarray | np.generic) and operand.dtype.kind in "biuf":
        dtype = _canonical(operand.dtype)
        return Constant(np.asarray(operand), dtype, Strength.IMPLIED if dtype == INT64 else Strength.FIRM)
    items = np.array(list(operand) if isinstance(operand, bytes) else operand, dtype=object)
    strength = Strength.IMPLIED if items.ndim else Strength.WEAK
    for item in items.flat:
        if not isinstance(item, int | float | np.integer | np.floating | np.bool_):
            raise KernelError(f"a kernel works on numbers, not on {item!r:.40}")
    if items.size and all(isinstance(item, bool | np.bool_) for item in items.flat):
        return Constant(items.astype(bool), BOOL, Strength.FIRM)
    if any(isinstance(item, float | np.floating) for item in items.flat):
        floats = np.array(operand)
        return Constant(floats, floats.dtype, strength)
    whole = Constant(np.array([int(item) for item in items.flat], object).reshape(items.shape), INT64, strength)
    return whole if holds(INT64, *whole.span) else whole._replace(dtype=UINT64)


def _canonical(dtype: DType) -> DType:
    """NumPy has several spellings of some types."""
    canonical: DType = np.dtype(dtype.name)
    return canonical


def element_type(dtype: Any) -> DType:
    """What a user names as a type, if a kernel value can have it."""
    try:
        named = np.dtype(dtype)
    except TypeError:
        raise KernelError(f"{dtype!r:.40} is not a type: use one of NumPy's, such as np.int16") from None
    if named not in (*ELEMENT_TYPES, BOOL):
        instead = "use np.float32" if named.kind == "f" else f"it has {', '.join(map(str, ELEMENT_TYPES))}"
        raise KernelError(f"the machine has no {named}: {instead}")
    return _canonical(named)


def buffer_type(name: str, named: Sequence[Any], line: Line) -> DType:
    """What stands in the brackets of a buffer's annotation."""
    with suppress(TypeError):
        if len(named) == 1 and np.dtype(named[0]) in ELEMENT_TYPES:
            return _canonical(np.dtype(named[0]))
    raise KernelError(f"the type of {name} must be one of NumPy's {', '.join(map(str, ELEMENT_TYPES))}", line)


def require_float(dtype: DType) -> DType:
    if dtype not in (FLOAT32, FLOAT64):
        raise KernelError(f"NumPy would work in {dtype} here, which the machine lacks: use .astype(np.float32) first")
    return dtype
