"""Reads the columns of an array or of a pandas, Polars or Arrow frame, without importing any of these."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError

NUMERIC_KINDS = "fiub"


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "shape")


def as_array(values: Any) -> NDArray[Any]:
    """Like `np.asarray`, but a masked value is missing."""
    array = np.asarray(values)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.nan if array.dtype.kind in NUMERIC_KINDS else np.array(None), array)
    return array


def as_table(X: Any) -> Any:
    """X as a frame, a sparse matrix or an array, with two dimensions."""
    if not (is_frame(X) or is_sparse(X)):
        array = as_array(X)
        X = np.asarray(X, object) if array.dtype.kind in "US" else array
    if len(X.shape) != 2:
        raise TickpackError(
            f"X must have rows and columns, but its shape is {X.shape}. Reshape your data: "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row."
        )
    if any(dtype.kind == "c" for dtype in _dtypes(X)):
        raise TickpackError("Complex data not supported")
    return X


def names_of(X: Any) -> tuple[str, ...] | None:
    labels = tuple(X.column_names if hasattr(type(X), "column_names") else X.columns) if is_frame(X) else ()
    return labels if labels and all(isinstance(label, str) for label in labels) else None


def columns_of(X: Any, names: Iterable[str] | None) -> Iterator[Any]:
    """Each column as an array or a pandas series: those named, or else all."""
    if hasattr(X, "iloc"):
        return (column for _, column in (X[list(names)] if names else X).items())
    return (np.asarray(X[name]) for name in names or names_of(X) or ()) if is_frame(X) else iter(X.T)


def float_type(X: Any) -> type | None:
    """The float that holds all of X, if NumPy can convert it whole."""
    dtypes = _dtypes(X)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS for dtype in dtypes):
        return None
    return np.float32 if all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


def _dtypes(X: Any) -> set[Any]:
    return set(X.dtypes) if hasattr(X, "iloc") else {np.dtype(object) if is_frame(X) else X.dtype}


def is_missing(cell: Any) -> bool:
    """None, pandas' NA, NaN, NaT or empty text."""
    return cell is None or type(cell).__name__ == "NAType" or cell != cell or (isinstance(cell, str) and not cell)


def is_all_text(array: NDArray[Any]) -> bool:
    return array.dtype == object and all(issubclass(kind, str) for kind in set(map(type, array.flat)))


def cells(column: Any) -> NDArray[np.object_]:
    return np.asarray(column.astype(object), object)


def holds_dates(column: Any) -> bool:
    if column.dtype.kind != "O":
        return bool(column.dtype.kind == "M")
    return isinstance(next((cell for cell in column if not is_missing(cell)), None), date)


def numbers(column: Any) -> NDArray[np.float64]:
    """With NaN for a missing value. A `ValueError` means text, and a `TypeError` some other object."""
    if column.dtype.kind == "M":
        raise ValueError("it holds dates")
    if column.dtype.kind == "m":
        return seconds(np.asarray(column, "m8[us]"))
    if column.dtype.kind in NUMERIC_KINDS:
        return np.asarray(column.to_numpy(float, na_value=np.nan) if hasattr(column, "iloc") else column, np.float64)
    objects = cells(column)
    try:
        return objects.astype(np.float64)
    except (TypeError, ValueError):  # NumPy knows only None as missing
        return np.fromiter((np.nan if is_missing(cell) else float(cell) for cell in objects), np.float64)


def dates(column: Any) -> NDArray[np.float64]:
    """As seconds since 1970, which is what numbers are taken to be."""
    if column.dtype.kind == "M":
        return seconds(np.asarray(column, "M8[us]"))
    if column.dtype.kind in NUMERIC_KINDS:
        return numbers(column)
    return np.fromiter(map(_timestamp, cells(column)), np.float64)


def _timestamp(cell: Any) -> float:
    if is_missing(cell):
        return np.nan
    if not isinstance(cell, datetime):
        cell = datetime.combine(cell, time()) if isinstance(cell, date) else datetime.fromisoformat(str(cell))
    return float(cell.replace(tzinfo=cell.tzinfo or UTC).timestamp())


def seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """From NumPy's times in microseconds."""
    return np.where(np.isnat(times), np.nan, times.view(np.int64) / 1e6)
