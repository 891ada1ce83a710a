"""Reads a table's columns as features and a target."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.tables import Table
from tickpack.trees.features import Features, encode_categories, match_spellings
from tickpack.trees.forest import Floats
from tickpack.trees.frames import seconds

MAX_GUESSED_CLASSES = 10  # a target of whole numbers with more values than this is taken for a quantity
MAX_CLASSES = 2_000
INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")  # the row numbers that pandas and R save
MIN_FOLDED_LENGTH = 3  # in a shorter category, such as Aa or CO, letter case is likely to matter
NO_CLASS = ("na", "n/a", "#n/a", "nan", "null", "?")  # None and - are too often a class
BOOLEANS = {None: np.nan, "false": 0.0, "true": 1.0}

Cells = NDArray[np.object_]  # text, with None for an empty cell


@dataclass(frozen=True)
class Dataset:
    features: Features
    X: Floats
    target_name: str
    y: NDArray[Any]
    is_classification: bool
    rows_without_target: int
    respellings: dict[str, dict[str, str]]  # by column: each rare spelling, and the usual one that it was read as


def read_dataset(
    table: Table, target: str, classify: bool | None = None, ignore: Sequence[str] = (), categorical: Sequence[str] = ()
) -> Dataset:
    """With `classify` None, text and a few whole numbers are classes, and other numbers a quantity."""
    target = table.column(target)
    skipped, as_text = {target, *INDEX_NAMES, *map(table.column, ignore)}, set(map(table.column, categorical))
    respellings = {}

    def read_text(name: str) -> Cells:
        cells = table.text(name)
        if name not in as_text and (usual := _usual_spellings(cells)):
            respellings[name] = usual
            return _replaced(cells, usual)
        return cells

    if classify is not False and (target in as_text or table.kind(target) != "number"):
        y, classify = read_text(target), True
        absent = {None} if target in as_text else {cell for cell in set(y) if not cell or cell.casefold() in NO_CLASS}
        has_target = np.array([cell not in absent for cell in y])
    else:
        y, has_target, classify = _numeric_target(_finite_numbers(table, target), classify)
    _check_target(table, target, y[has_target], classify)
    kinds = {name: "text" if name in as_text else table.kind(name) for name in table.names if name not in skipped}
    if not kinds:
        raise TickpackError(f"{table.path} has no column to predict {target!r} from")
    categories = {
        index: tuple(sorted(set(read_text(name)[has_target]) - {None}))
        for index, (name, kind) in enumerate(kinds.items())
        if kind in ("text", "clock")
    }
    times = tuple(index for index, kind in enumerate(kinds.values()) if kind == "time")
    features = Features(len(kinds), tuple(kinds), categories, times)
    try:
        X, _ = read_rows(table, features)
    except TickpackError as error:
        raise TickpackError(f"{error}. Correct it, or use --categorical or --ignore on the column") from None
    if not has_target.all():
        X, y = X[has_target], y[has_target]
    return Dataset(features, X, target, y, classify, int((~has_target).sum()), respellings)


def _numeric_target(y: Floats, classify: bool | None) -> tuple[NDArray[Any], NDArray[np.bool_], bool]:
    has_target = ~np.isnan(y)
    is_whole = bool((y[has_target] % 1 == 0).all() and (np.abs(y[has_target]) < 2**53).all())
    if classify is None:
        classify = is_whole and len(np.unique(y[has_target])) <= min(MAX_GUESSED_CLASSES, max(2, len(y) // 2))
    labels = y if not classify else np.nan_to_num(y).astype(np.int64) if is_whole else y.astype(str)
    return labels, has_target, classify


def _check_target(table: Table, name: str, y: NDArray[Any], classify: bool) -> None:
    if not len(y):
        raise TickpackError(f"{table.path} has no value in column {name!r}")
    if classify and (count := len(set(y.tolist()))) > MAX_CLASSES:
        raise TickpackError(f"column {name!r} has {count:,} different values, but the limit is {MAX_CLASSES:,} classes")


def read_rows(table: Table, features: Features) -> tuple[Floats, dict[str, int]]:
    """The encoded matrix, and for each column how many cells hold a category that `features` lacks."""
    X, unknown = np.empty((len(table), features.count)), {}
    for index, name in enumerate(features.names or _names_by_place(table, features.count)):
        if index in features.categories:
            cells = _respelled(table.text(name), features.categories[index])
            X[:, index] = encode_categories(cells, features.categories[index])
            unknown[name] = int(np.count_nonzero(np.isnan(X[:, index]) & cells.astype(bool)))
        elif index in features.times:
            X[:, index] = seconds(table.times(name))
        else:
            X[:, index] = _finite_numbers(table, name)
    return X, {name: count for name, count in unknown.items() if count}


def _names_by_place(table: Table, count: int) -> list[str]:
    names = [name for name in table.names if name not in INDEX_NAMES]
    if len(names) != count:
        raise TickpackError(
            f"the model's {count} features have no names, so {table.path} must have just {count} columns"
        )
    if names != list(map(str, range(count))) and not any(name[0].isalpha() for name in names):
        raise TickpackError(f"{table.path} needs a first line that names its columns")
    return names


def _folded(cell: str) -> str:
    """What a text shares with its other spellings: in other letter case, width or spacing, or with a full stop."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().removesuffix(".").split())


def _usual_spellings(cells: Cells) -> dict[str, str]:
    first: dict[str, str] = {}
    usual = {
        cell: first.setdefault(_folded(cell), cell)
        for cell, _ in Counter(cells).most_common()
        if cell and len(cell) >= MIN_FOLDED_LENGTH
    }
    return {cell: spelling for cell, spelling in usual.items() if cell != spelling}


def _respelled(cells: Cells, categories: tuple[str, ...]) -> Cells:
    """Give a cell that is no category the spelling of the only one that it matches, if there is one."""
    strangers = set(cells) - {None, *categories}
    return _replaced(cells, match_spellings(strangers, categories, _folded)) if strangers else cells


def _replaced(cells: Cells, spellings: dict[str, str]) -> Cells:
    return np.array([spellings.get(cell, cell) for cell in cells], object)


def _finite_numbers(table: Table, name: str) -> Floats:
    try:
        numbers = table.numbers(name)
    except TickpackError:
        words = [cell and cell.casefold() for cell in table.text(name)]
        if not set(words) <= BOOLEANS.keys():
            raise
        numbers = np.array([BOOLEANS[word] for word in words])
    table.require(~np.isinf(numbers), f"column {name!r} is infinite; leave the cell empty if it has no value")
    return numbers
