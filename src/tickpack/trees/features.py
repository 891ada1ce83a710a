"""Turns what users pass as X into the matrix that trees read: floats, with NaN for a missing value."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees import frames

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
        """Find the dates in a table, and the categories that the chosen rows have."""
        plain = Features(X.shape[1], frames.names_of(X))
        categories, times = {}, []
        for index, column in enumerate(() if frames.float_type(X) else frames.columns_of(X, None)):
            listed = getattr(column.dtype, "categories", None)
            with plain._blaming(index):
                if listed is None and frames.holds_dates(column):
                    times.append(index)
                elif listed is not None or _is_text(column):
                    seen = set(map(_category, set(frames.cells(column)[rows]))) - {""}
                    order = sorted(seen) if listed is None else map(_category, listed)
                    categories[index] = tuple(dict.fromkeys(name for name in order if name in seen))
        return Features(plain.count, plain.names, categories, tuple(times))

    def encode(self, X: Any) -> Matrix:
        """X as floats. Named columns may come in any order, and an unknown category is missing."""
        X = frames.as_table(X)
        given = frames.names_of(X)
        chosen = self.names if given and given != self.names else None
        if absent := set(chosen or ()).difference(given or ()):
            raise TickpackError(f"X lacks the columns {sorted(absent)}")
        if not chosen and X.shape[1] != self.count:
            raise TickpackError(f"X has {X.shape[1]} features, but the forest is expecting {self.count}")
        if frames.is_sparse(X):
            return _canonical(X)
        if not (chosen or self.categories) and (dtype := frames.float_type(X)):
            return np.ascontiguousarray(X, dtype)
        matrix = np.empty((X.shape[0], self.count))
        for index, column in enumerate(frames.columns_of(X, chosen)):
            with self._blaming(index):
                matrix[:, index] = self._encode_column(index, column)
        return matrix

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"x{index}"

    def _encode_column(self, index: int, column: Any) -> NDArray[np.float64]:
        if index in self.categories:
            return encode_categories(frames.cells(column), self.categories[index])
        read, kind = (frames.dates, "dates") if index in self.times else (frames.numbers, "numbers")
        try:
            return read(column)
        except ValueError as error:
            raise TickpackError(f"feature {self.name(index)!r} held {kind} in training, but now: {error}") from None

    @contextmanager
    def _blaming(self, index: int) -> Iterator[None]:
        try:
            yield
        except (TypeError, OverflowError) as error:
            raise type(error)(f"feature {self.name(index)!r} must hold numbers, text or dates: {error}") from None


def encode_categories(cells: NDArray[np.object_], categories: Sequence[str]) -> NDArray[np.float64]:
    """Files and frames write one code as 1, 1.0, 01 or True, so these match unless the categories tell them apart."""
    codes = {name: float(code) for code, name in enumerate(categories)}
    names = {cell: _category(cell) for cell in set(cells)}
    if strangers := {name for name in names.values() if name and name not in codes}:
        codes |= {name: codes[usual] for name, usual in match_spellings(strangers, categories, _as_code).items()}
    known = {cell: codes.get(name, np.nan) for cell, name in names.items()}
    return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells))


def match_spellings(names: Iterable[str], categories: Sequence[str], fold: Callable[[str], str]) -> dict[str, str]:
    """For each name that folds to the same text as just one category, that category."""
    counts = Counter(map(fold, categories))
    known = {fold(name): name for name in categories if counts[fold(name)] == 1}
    return {name: known[fold(name)] for name in names if fold(name) in known}


def _as_code(name: str) -> str:
    whole = re.fullmatch(r"(\d+)(\.0+)?", name)
    return (whole[1].lstrip("0") or "0") if whole else {"false": "0", "true": "1"}.get(name.casefold(), name)


def _canonical(X: Any) -> Matrix:
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _is_text(column: Any) -> bool:
    """Strings that are all numbers count as numbers, as for scikit-learn. An empty column may get text later."""
    if column.dtype.kind in frames.NUMERIC_KINDS:
        return False
    try:
        return bool(np.isnan(frames.numbers(column)).all())
    except ValueError:
        return True


def _category(cell: Any) -> str:
    """A cell's name, which is empty if it is missing. 1 and 1.0 are one category: a missing value makes ints floats."""
    if frames.is_missing(cell):
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)
