"""Reads a table's columns as features and a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.tables import Table
from tickpack.trees.features import Features, encode_categories, seconds
from tickpack.trees.forest import Floats

MAX_GUESSED_CLASSES = 10  # a target of whole numbers with more values than this is taken for a quantity
MAX_CLASSES = 2_000
INDEX_NAMES = ("", "Unnamed: 0", "__index_level_0__")  # the row numbers that pandas and R save
BOOLEANS = {None: np.nan, "false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class Dataset:
    features: Features
    X: Floats
    target_name: str
    y: NDArray[Any]
    is_classification: bool
    rows_without_target: int


def read_dataset(
    table: Table, target: str, classify: bool | None = None, ignore: Sequence[str] = (), categorical: Sequence[str] = ()
) -> Dataset:
    """With `classify` None, text and a few whole numbers are classes, and other numbers a quantity."""
    target = table.column(target)
    y, has_target, classify = _read_target(table, target, classify)
    skipped, as_text = {target, *INDEX_NAMES, *map(table.column, ignore)}, set(map(table.column, categorical))
    kinds = {name: "text" if name in as_text else table.kind(name) for name in table.names if name not in skipped}
    if not kinds:
        raise TickpackError(f"{table.path} has no column to predict {target!r} from")
    categories = {
        index: tuple(sorted(set(table.text(name)[has_target]) - {None}))
        for index, (name, kind) in enumerate(kinds.items())
        if kind == "text"
    }
    times = tuple(index for index, kind in enumerate(kinds.values()) if kind == "time")
    features = Features(len(kinds), tuple(kinds), categories, times)
    X, _ = read_rows(table, features)
    if not has_target.all():
        X, y = X[has_target], y[has_target]
    return Dataset(features, X, target, y, classify, int((~has_target).sum()))


def _read_target(table: Table, name: str, classify: bool | None) -> tuple[NDArray[Any], NDArray[np.bool_], bool]:
    y: NDArray[Any]
    if classify is False or table.kind(name) == "number":
        y = _finite_numbers(table, name)
        has_target = ~np.isnan(y)
        is_whole = bool((y[has_target] % 1 == 0).all() and (np.abs(y[has_target]) < 2**53).all())
        if classify is None:
            classify = is_whole and len(np.unique(y[has_target])) <= min(MAX_GUESSED_CLASSES, max(2, len(y) // 2))
        if classify:
            y = np.nan_to_num(y).astype(np.int64) if is_whole else y.astype(str)
    else:
        y, classify = table.text(name), True
        has_target = y.astype(bool)
    if not has_target.any():
        raise TickpackError(f"{table.path} has no value in column {name!r}")
    if classify and (count := len(set(y[has_target]))) > MAX_CLASSES:
        raise TickpackError(f"column {name!r} has {count:,} different values, but the limit is {MAX_CLASSES:,} classes")
    return y, has_target, classify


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


def _respelled(cells: NDArray[np.object_], categories: tuple[str, ...]) -> NDArray[np.object_]:
    """Match cells that differ from a category only in letter case, as true does from TRUE."""
    strangers = set(cells) - {None, *categories}
    if not strangers:
        return cells
    folded = {name.casefold(): name for name in categories}
    return np.array([folded.get(cell.casefold(), cell) if cell in strangers else cell for cell in cells], object)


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
