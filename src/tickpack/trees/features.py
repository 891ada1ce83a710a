"""Turns what users pass as X into the matrix that trees read: floats, with NaN for a missing value."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError

Matrix = Any  # a C-ordered array of float32 or float64, or SciPy's compressed sparse rows


@dataclass(frozen=True)
class Features:
    """The columns that a forest was fitted on. A category becomes its place in its column's list."""

    count: int
    names: tuple[str, ...] | None = None
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)
    times: tuple[int, ...] = ()  # the columns of dates, which become seconds since 1970

    @staticmethod
    def learn(X: Any, rows: NDArray[np.bool_]) -> "Features":
        """Find the categories that the chosen rows of X have."""
        X = as_table(X)
        labels = list(getattr(X, "columns", []))
        names = tuple(labels) if labels and all(isinstance(label, str) for label in labels) else None
        categories, times = {}, []
        for index in range(0 if _is_numeric(X) else X.shape[1]):
            column = _column(X, index)
            listed = getattr(column.dtype, "categories", None)
            if column.dtype.kind == "M":
                times.append(index)
            elif listed is not None or _is_text(column):
                seen = set(map(_category, set(_cells(column)[rows])))
                order = sorted(filter(None, seen)) if listed is None else map(_category, listed)
                categories[index] = tuple(dict.fromkeys(name for name in order if name and name in seen))
        return Features(X.shape[1], names, categories, tuple(times))

    def encode(self, X: Any) -> Matrix:
        """X as floats. Named columns may come in any order, and an unknown category is missing."""
        if self.names and hasattr(X, "columns") and all(isinstance(label, str) for label in X.columns):
            if absent := set(self.names).difference(X.columns):
                raise TickpackError(f"X lacks the columns {sorted(absent)}")
            X = X if tuple(X.columns) == self.names else X[list(self.names)]
        X = as_table(X)
        if X.shape[1] != self.count:
            raise TickpackError(f"X has {X.shape[1]} features, but the forest is expecting {self.count}")
        if is_sparse(X):
            return _canonical(X)
        if _is_numeric(X) and not self.categories:
            dtypes = set(X.dtypes) if hasattr(X, "iloc") else {X.dtype}
            is_narrow = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
            return np.ascontiguousarray(X, np.float32 if is_narrow else np.float64)
        matrix = np.empty(X.shape)
        for index in range(self.count):
            matrix[:, index] = self._encode_column(index, _column(X, index))
        return matrix

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"x{index}"

    def _encode_column(self, index: int, column: Any) -> NDArray[np.float64]:
        if index in self.categories:
            return encode_categories(_cells(column), self.categories[index])
        if column.dtype.kind in "Mm":
            return seconds(np.asarray(column, f"{column.dtype.kind}8[us]"))
        try:
            return _numbers(column)
        except ValueError as error:
            raise TickpackError(f"feature {self.name(index)!r} held numbers in training, but now: {error}") from None


def encode_categories(cells: NDArray[np.object_], categories: Iterable[str]) -> NDArray[np.float64]:
    codes = {name: float(code) for code, name in enumerate(categories)}
    known = {cell: codes.get(_category(cell), np.nan) for cell in set(cells)}
    return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))


def seconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """From NumPy's times in microseconds."""
    return np.where(np.isnat(times), np.nan, times.view(np.int64) / 1e6)


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def as_table(X: Any) -> Any:
    """X as a pandas frame, a sparse matrix or an array, with two dimensions."""
    if not (hasattr(X, "iloc") or is_sparse(X)):
        array = np.asarray(X)
        if np.ma.is_masked(X):
            array = np.where(X.mask, np.nan if _is_numeric(array) else np.array(None), array)
        X = np.asarray(X, object) if array.dtype.kind in "US" else array
    if len(X.shape) != 2:
        raise TickpackError(
            f"X must have rows and columns, but its shape is {X.shape}. Reshape your data: "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row."
        )
    if any(dtype.kind == "c" for dtype in (X.dtypes if hasattr(X, "iloc") else [X.dtype])):
        raise TickpackError("Complex data not supported")
    return X


def _is_numeric(X: Any) -> bool:
    dtypes = set(X.dtypes) if hasattr(X, "iloc") else {X.dtype}
    return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)


def _canonical(X: Any) -> Matrix:
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _column(X: Any, index: int) -> Any:
    return X.iloc[:, index] if hasattr(X, "iloc") else X[:, index]


def _cells(column: Any) -> NDArray[np.object_]:
    return np.asarray(column.astype(object).where(column.notna(), None) if hasattr(column, "iloc") else column, object)


def _numbers(column: Any) -> NDArray[np.float64]:
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub"
    return np.asarray(column if is_plain else _cells(column), np.float64)


def _is_text(column: Any) -> bool:
    """Strings that are all numbers count as numbers, as they do for scikit-learn."""
    try:
        if column.dtype.kind not in "fiubm":
            _numbers(column)
    except ValueError:
        return True
    return False


def _category(cell: Any) -> str:
    """A cell's name, which is empty if it is missing. 1 and 1.0 are one category: a missing value makes ints floats."""
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else str(cell).removesuffix(".0")
    return "" if cell is None else str(cell)
