"""What each column means, decided once in `fit`, and the matrix that trees read: floats, with NaN for no value."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from tickpack.common import table_cells
from tickpack.common.errors import TickpackError
from tickpack.common.table_cells import CLOCK, Kind
from tickpack.trees import frames
from tickpack.trees.categories import Codebook, are_codes, name_of, plain_codes

Matrix = Any  # a C-ordered array of float32 or float64, or SciPy's compressed sparse rows
_PLURALS = {"number": "numbers", "time": "dates", "clock": "times of day"}


class Meaning(NamedTuple):
    kind: Kind
    notation: str | None = None  # of numbers or dates, if training showed one
    categories: tuple[str, ...] = ()
    is_ordered: bool = False


@dataclass(frozen=True)
class Features:
    """The columns that a forest was fitted on."""

    count: int
    names: tuple[str, ...] | None = None
    categories: dict[int, tuple[str, ...]] = field(default_factory=dict)
    times: tuple[int, ...] = ()  # the columns of dates, which become seconds since 1970
    notations: dict[int, str] = field(default_factory=dict)  # how text is read as numbers, dates or times of day
    codes: dict[int, tuple[float, ...]] = field(default_factory=dict)  # of categories, where they are not their places
    ordered: tuple[int, ...] = field(default=(), compare=False)  # the categories whose order a fit must keep

    @staticmethod
    def of(meanings: Sequence[Meaning], names: tuple[str, ...] | None) -> "Features":
        texts = {index: meaning for index, meaning in enumerate(meanings) if meaning.kind == "text"}
        notations = (CLOCK if meaning.kind == "clock" else meaning.notation for meaning in meanings)
        return Features(
            count=len(meanings),
            names=names,
            categories={index: text.categories for index, text in texts.items()},
            times=tuple(index for index, meaning in enumerate(meanings) if meaning.kind == "time"),
            notations={index: notation for index, notation in enumerate(notations) if notation},
            ordered=tuple(index for index, text in texts.items() if text.is_ordered),
        ).with_plain_codes()

    @staticmethod
    def learn(X: Any, rows: NDArray[np.bool_]) -> "Features":
        """Decide from the chosen rows of an array or a frame."""
        plain, meanings = Features(X.shape[1], frames.names_of(X)), []
        if frames.is_sparse(X) or (frames.float_type(X) and not frames.has_long_integers(X)):
            return plain
        for index, column in enumerate(frames.columns_of(X, None)):
            with plain._blaming(index):
                meanings.append(_meaning(column._replace(cells=column.cells[rows])))
        return Features.of(meanings, plain.names)

    def with_plain_codes(self) -> "Features":
        """With codes that owe nothing to the targets."""
        codes = {index: plain_codes(names, index in self.ordered) for index, names in self.categories.items()}
        return replace(self, codes={index: listed for index, listed in codes.items() if listed})

    def name(self, index: int) -> str:
        return self.names[index] if self.names else f"x{index}"

    def kind(self, index: int) -> Kind:
        if index in self.categories:
            return "text"
        return "time" if index in self.times else "clock" if self.notations.get(index) == CLOCK else "number"

    def codes_of(self, index: int) -> Sequence[float]:
        return self.codes.get(index) or range(len(self.categories[index]))

    @cached_property
    def codebooks(self) -> dict[int, Codebook]:
        return {index: Codebook(names, self.codes_of(index)) for index, names in self.categories.items()}

    @cached_property
    def takes_floats(self) -> bool:
        """Whether any matrix of floats is already encoded, because no category is named like a number."""
        return not any(codebook.has_numbers for codebook in self.codebooks.values())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "codebooks"}

    def encode(self, X: Any, *, is_training: bool = False) -> Matrix:
        """X as floats. Named columns may come in any order, and an unknown category is missing.

        Encoding the result again changes nothing.
        """
        X = frames.as_table(X)
        given = frames.names_of(X)
        chosen = self.names if given and given != self.names else None
        if absent := set(chosen or ()).difference(given or ()):
            raise TickpackError(f"X lacks the columns {sorted(absent)}")
        if not chosen and X.shape[1] != self.count:
            raise TickpackError(f"X has {X.shape[1]} features, but the forest is expecting {self.count}")
        if frames.is_sparse(X):
            return _canonical(X)
        dtype, is_floats = frames.float_type(X), frames.is_all_floats(X)
        if dtype and not chosen and (self.takes_floats if is_floats else not self.categories):
            return np.ascontiguousarray(X, dtype)
        matrix = np.empty((X.shape[0], self.count))
        for index, (cells, *_) in enumerate(frames.columns_of(X, chosen)):
            with self._blaming(index):
                if codebook := self.codebooks.get(index):
                    matrix[:, index] = (
                        codebook.encode_floats(cells) if is_floats else codebook.encode(frames.listed(cells))
                    )
                else:
                    matrix[:, index] = self._values(index, cells, is_training)
        return matrix

    def _values(self, index: int, cells: NDArray[Any], is_training: bool) -> NDArray[np.float64]:
        kind, name = self.kind(index), self.name(index)

        def fail(row: int, fault: str) -> NoReturn:
            problem = f"{str(cells[row])[:60]!r} in row {row} {fault}"
            if is_training:
                advice = "Correct it, or make the column a Categorical"
                raise TickpackError(f"feature {name!r} seems to hold {_PLURALS[kind]}, but {problem}. {advice}")
            raise TickpackError(f"feature {name!r} held {_PLURALS[kind]} in training, but {problem}")

        if kind != "time" and (first := frames.first_of(date, cells)) is not None:
            fail(first, "is one of its dates")
        texts, values = frames.part_text(cells)
        if texts:
            notation = self.notations.get(index) or _notation(texts, kind)
            return np.where(np.isnan(values), table_cells.read(texts, kind, notation, fail), values)
        return values

    @contextmanager
    def _blaming(self, index: int) -> Iterator[None]:
        try:
            yield
        except (TypeError, OverflowError) as error:
            raise type(error)(f"feature {self.name(index)!r} must hold numbers, text or dates: {error}") from None


def kind_of(names: Sequence[str | None]) -> Kind:
    """Like a table's kinds, but codes are text, and so is a column with no values, which may get any later."""
    filled, kind = table_cells.filled_cells(names), table_cells.kind_of(names)
    return "text" if kind == "number" and (not filled or are_codes(filled)) else kind


def _meaning(column: frames.Column) -> Meaning:
    cells, declared, is_ordered = column
    if declared is None:
        if frames.has_long_integers(cells):
            cells = cells.astype(object)
        if cells.dtype != object:
            return Meaning("time" if cells.dtype.kind == "M" else "number")
        texts, values = frames.part_text(cells)
        if frames.first_of(date, cells) is not None:
            return Meaning("time", _notation(texts, "time"))
        largest = np.fmax.reduce(abs(values), initial=-1)
        if (
            not texts
            and largest >= 0
            and (largest <= frames.EXACT_INTEGERS or frames.first_of(Integral, cells) is None)
        ):
            return Meaning("number")
        names = frames.listed(cells)
        spelt = {cell: name_of(cell).strip() for cell in set(names)}
        if (kind := kind_of(list(map(spelt.__getitem__, names)))) != "text":
            return Meaning(kind, _notation(texts, kind))
    seen = set(map(name_of, set(frames.listed(cells)))) - {""}
    order = sorted(seen) if declared is None else map(name_of, declared)
    return Meaning("text", None, tuple(dict.fromkeys(name for name in order if name in seen)), is_ordered)


def _notation(texts: table_cells.Cells, kind: Kind) -> str | None:
    return table_cells.shown_notation(texts, kind) or (
        table_cells.default_notation(texts) if kind == "number" else None
    )


def _canonical(X: Any) -> Matrix:
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
