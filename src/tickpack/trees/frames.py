"""Reads the columns of an array or of a pandas, Polars or Arrow frame, without importing any of these."""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from enum import Enum
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError

NUMERIC_KINDS = "fiub"
EXACT_INTEGERS = 2**53  # a float holds all up to this


class Column(NamedTuple):
    cells: NDArray[Any]  # numbers, NumPy's times or objects
    declared: list[Any] | None = None  # the categories, if the column's type says that it has them
    is_ordered: bool = False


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
        X = np.asarray(X, object) if array.dtype.kind in "UST" else array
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


def columns_of(X: Any, names: Iterable[str] | None) -> Iterator[Column]:
    """Those named, or else all."""
    if hasattr(X, "iloc"):
        return (_from_pandas(column) for _, column in (X[list(names)] if names else X).items())
    if is_frame(X):
        convert = _from_arrow if hasattr(type(X), "column_names") else _from_polars
        return (convert(X[name]) for name in names or names_of(X) or ())
    return map(Column, X.T)


def _from_pandas(series: Any) -> Column:
    dtype = series.dtype
    if hasattr(dtype, "pyarrow_dtype"):
        return _from_arrow(series.array.__arrow_array__())
    if hasattr(dtype, "categories"):
        declared = _from_pandas(dtype.categories).cells
        return _categorical(declared, np.asarray(series.cat.codes), bool(dtype.ordered))
    if type(dtype).__name__ == "PeriodDtype":
        return Column(np.asarray(series.array.to_timestamp(), "M8[us]"))
    if dtype.kind in "Mm":
        return Column(np.asarray(series, f"{dtype.kind}8[us]"))
    if dtype.kind in NUMERIC_KINDS and not isinstance(dtype, np.dtype) and series.hasnans:
        return _with_nulls(series.to_numpy(float, na_value=np.nan), dtype.kind in "iu", series.tolist)
    return Column(np.asarray(series, None if dtype.kind in NUMERIC_KINDS else object))


def _from_arrow(array: Any) -> Column:
    array = array.combine_chunks() if hasattr(array, "chunks") else array
    if hasattr(array, "dictionary"):
        places = array.indices.cast("int64").fill_null(-1).to_numpy()
        return _categorical(_from_arrow(array.dictionary).cells, places, array.type.ordered)
    return _with_nulls(array.to_numpy(zero_copy_only=False), "int" in str(array.type), array.to_pylist)


def _from_polars(series: Any) -> Column:
    cells, type_ = np.asarray(series.to_numpy()), type(series.dtype).__name__
    if series.dtype.is_nested():
        raise TypeError(f"feature {series.name!r} must hold numbers, text or dates, not {series.dtype}")
    if type_ == "Enum":
        return Column(cells, series.dtype.categories.to_list(), is_ordered=True)
    if type_ == "Categorical":
        return Column(cells, sorted(set(cells) - {None}))
    return _with_nulls(cells, series.dtype.is_integer(), series.to_list)


def _with_nulls(cells: NDArray[Any], are_integers: bool, as_objects: Callable[[], list[Any]]) -> Column:
    """A null turns integers into floats, which would lose the last digits of long ones."""
    is_rounded = are_integers and cells.dtype.kind == "f" and (abs(cells) >= EXACT_INTEGERS).any()
    return Column(np.array(as_objects(), object) if is_rounded else cells)


def _categorical(declared: NDArray[Any], places: NDArray[Any], is_ordered: bool) -> Column:
    """Place -1 is missing. Numbers and times keep their values, unless their order or their last digits would go."""
    keeps_values = declared.dtype != object and not has_long_integers(declared)
    if keeps_values and (not is_ordered or (declared[:-1] < declared[1:]).all()):
        return Column(
            np.append(declared, np.array(None, declared.dtype if declared.dtype.kind in "Mm" else float))[places]
        )
    return Column(np.array([*listed(declared), None], object)[places], listed(declared), is_ordered)


def float_type(X: Any) -> type | None:
    """The float that holds all of X, if NumPy can convert it whole."""
    dtypes = _dtypes(X)
    if not all(isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS for dtype in dtypes):
        return None
    return np.float32 if all(np.can_cast(dtype, np.float32) for dtype in dtypes) else np.float64


def is_all_floats(X: Any) -> bool:
    return all(isinstance(dtype, np.dtype) and dtype.kind == "f" for dtype in _dtypes(X))


def has_long_integers(X: Any) -> bool:
    if not any(dtype.kind in "iu" and dtype.itemsize == 8 for dtype in _dtypes(X)):
        return False
    integers = np.asarray(X.select_dtypes(["int64", "uint64"]) if hasattr(X, "iloc") else X)
    return bool(max(int(integers.max(initial=0)), -int(integers.min(initial=0))) > EXACT_INTEGERS)


def _dtypes(X: Any) -> set[Any]:
    return set(X.dtypes) if hasattr(X, "iloc") else {np.dtype(object) if is_frame(X) else X.dtype}


def is_missing(cell: Any) -> bool:
    """None, pandas' NA, NaN, NaT or empty text."""
    return cell is None or type(cell).__name__ == "NAType" or cell != cell or (isinstance(cell, str) and not cell)


def is_all_text(array: NDArray[Any]) -> bool:
    return array.dtype == object and all(issubclass(kind, str) for kind in set(map(type, array.flat)))


def listed(cells: NDArray[Any]) -> list[Any]:
    """As objects that print as the frame's own cells do."""
    if cells.dtype.kind in "Mm":
        return list(cells.astype(f"{cells.dtype.kind}8[us]").tolist())
    return list(cells.tolist())


def first_of(type_: type, cells: NDArray[Any]) -> int | None:
    """The first row that has a value, if that is of this type. NumPy's times count as dates."""
    if cells.dtype != object:
        return 0 if type_ is date and cells.dtype.kind == "M" and len(cells) else None
    row = next((row for row, cell in enumerate(cells) if not is_missing(cell)), None)
    return row if row is not None and isinstance(cells[row], type_) else None


def part_text(cells: NDArray[Any]) -> tuple[list[str | None], NDArray[np.float64]]:
    """The trimmed text of each row, or an empty list if none has any, and the number or seconds of each other row."""
    if cells.dtype.kind in "Mm":
        ticks = cells.astype(f"{cells.dtype.kind}8[us]")
        return [], np.where(np.isnat(ticks), np.nan, ticks.view(np.int64) / 1e6)
    types = set(map(type, cells)) if cells.dtype == object else set()
    if types <= {float, int, bool, np.float64, type(None)}:
        return [], cells.astype(np.float64, copy=False)
    if types <= {str, type(None)}:
        return [cell and cell.strip() for cell in cells], np.full(len(cells), np.nan)
    texts = [name.strip() if (name := _text(cell)) else None for cell in cells]
    values = (np.nan if _text(cell) or is_missing(cell) else _number(cell) for cell in cells)
    return texts if any(texts) else [], np.fromiter(values, np.float64, len(cells))


def _text(cell: Any) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode("latin-1")
    return cell if isinstance(cell, str) else str(cell) if isinstance(cell, time | UUID | Enum) else None


def _number(cell: Any) -> float:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return float(part_text(np.array([cell]))[1][0])
    if isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return cell.total_seconds() if isinstance(cell, timedelta) else float(cell)
