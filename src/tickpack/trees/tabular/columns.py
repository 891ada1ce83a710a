"""Reads a table's columns as features and a target."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.table_cells import DOUBTS, NOTATIONS, Kind
from tickpack.common.tables import Table
from tickpack.trees.categories import is_spelt_as_code, speller
from tickpack.trees.features import Features, Meaning, kind_of
from tickpack.trees.forest import Floats
from tickpack.trees.frames import EXACT_INTEGERS

MAX_GUESSED_CLASSES = 10  # a target of whole numbers with more values than this is taken for a quantity
MAX_CLASSES = 2_000
MIN_TOTALLED_ROWS = 5  # fewer may add up to the last by chance
INDEX_NAME = re.compile(r"|Unnamed: 0|__index_level_\d+__")  # the row numbers that pandas and R save
MIN_FOLDED_LENGTH = 3  # in a shorter category, such as Aa or CO, letter case is likely to matter
SLIP_SHARE, MIN_USUAL_ROWS = 0.1, 3  # a slip occurs once, or at most this often beside the usual spelling
NO_CLASS = ("na", "n/a", "#n/a", "nan", "null", "?")  # None and - are too often a class
BOOLEANS = {None: np.nan, "false": 0.0, "true": 1.0}

Cells = NDArray[np.object_]  # text, with None for an empty cell


class Choices(NamedTuple):
    """What the user says about a table's columns."""

    classify: bool | None = None  # by default, text and a few whole numbers are classes
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    notations: Sequence[str] = ()


NO_CHOICES = Choices()


@dataclass(frozen=True)
class Dataset:
    features: Features
    X: Floats
    target_name: str
    y: NDArray[Any]
    is_classification: bool
    rows_without_target: int
    words_for_no_class: list[str]
    respellings: dict[str, dict[str, str]]  # by column: each slip, and the usual spelling that it was read as


def read_dataset(table: Table, target: str, choices: Choices = NO_CHOICES) -> Dataset:
    target, respellings = table.column(target), {}
    skipped, as_text = {target, *map(table.column, choices.ignore)}, set(map(table.column, choices.categorical))

    def read_text(name: str) -> Cells:
        cells = table.text(name)
        if name not in as_text and (usual := _slips(cells)):
            respellings[name] = usual
            return np.array([usual.get(cell, cell) for cell in cells], object)
        return cells

    def meaning(name: str) -> Meaning:
        if name in as_text or (kind := _kind(table, name)) == "text":
            return Meaning("text", categories=tuple(sorted(set(read_text(name)[has_target]) - {None})))
        return Meaning(kind, _chosen(choices.notations, kind) or table.notation(name, kind))

    is_text = target in as_text and choices.classify is not False
    if not is_text and (numeric := _numeric_target(table, target, choices)):
        (labels, has_target, classify), words = numeric, []
    else:
        labels, classify = read_text(target), True
        words = [] if is_text else _words_for_no_class(table, target, labels)
        has_target = np.array([label is not None and label not in words for label in labels])
    _check_target(table, target, labels[has_target], classify)
    names = tuple(name for name in table.names if name not in skipped and not INDEX_NAME.fullmatch(name))
    if not names:
        raise TickpackError(f"{table.path} has no column to predict {target!r} from")
    features = Features.of(list(map(meaning, names)), names)
    try:
        X, _ = read_rows(table, features)
    except TickpackError as error:
        advice = "" if "--notation" in str(error) else ". Correct it, or use --categorical or --ignore on the column"
        raise TickpackError(f"{error}{advice}") from None
    if not has_target.all():
        X, labels = X[has_target], labels[has_target]
    return Dataset(features, X, target, labels, classify, int((~has_target).sum()), words, respellings)


def _kind(table: Table, name: str) -> Kind:
    """The table's kind, unless the numbers are codes or there are none."""
    kind = table.kind(name)
    if kind != "number" or (table.is_plain(name) and np.fmax.reduce(abs(table.numbers(name))) <= EXACT_INTEGERS):
        return kind
    return kind_of(table.text(name).tolist())


def _chosen(notations: Sequence[str], kind: Kind) -> str | None:
    return next((notation for notation in notations if notation in NOTATIONS[kind]), None)


def _numeric_target(table: Table, name: str, choices: Choices) -> tuple[NDArray[Any], NDArray[np.bool_], bool] | None:
    """The targets, the rows that have one, and whether they are classes. None if they are text."""
    classify = choices.classify
    if classify is not False and _kind(table, name) != "number":
        return None
    y = _finite_values(table, name, "number", _chosen(choices.notations, "number"))
    has_target = ~np.isnan(y)
    known = y[has_target]
    is_whole = bool((known % 1 == 0).all() and (abs(known) < EXACT_INTEGERS).all())
    if classify is None:
        classify = is_whole and len(np.unique(known)) <= min(MAX_GUESSED_CLASSES, max(2, len(y) // 2))
    if classify and any(map(is_spelt_as_code, set(table.text(name)) - {None})):
        return None
    if np.count_nonzero(known) > MIN_TOTALLED_ROWS and np.isclose(known[:-1].sum() / (known[-1] or np.nan), 1, 0, 1e-7):
        table.fail(
            int(np.flatnonzero(has_target)[-1]), f"{name!r} is the sum of all above it; delete this row of totals"
        )
    return y if not classify else np.nan_to_num(y).astype(np.int64) if is_whole else y.astype(str), has_target, classify


def _words_for_no_class(table: Table, name: str, labels: Cells) -> list[str]:
    classes = set(labels) - {None}
    words = sorted(label for label in classes if label.casefold() in NO_CLASS)
    if "NA" in words and len(classes) > len(words) and all(map(str.isupper, classes.difference(words))):
        advice = f"give --categorical {name} to keep it as a class, or empty those cells to leave their rows out"
        table.fail(labels.tolist().index("NA"), f"'NA' in column {name!r} may be a class or no value; {advice}")
    return words


def _check_target(table: Table, name: str, y: NDArray[Any], classify: bool) -> None:
    if not len(y):
        raise TickpackError(f"{table.path} has no value in column {name!r}")
    if classify and (count := len(set(y.tolist()))) > MAX_CLASSES:
        raise TickpackError(f"column {name!r} has {count:,} different values, but the limit is {MAX_CLASSES:,} classes")


def read_rows(table: Table, features: Features, notations: Sequence[str] = ()) -> tuple[Floats, dict[str, int]]:
    """The encoded matrix, and for each column how many cells hold a category that `features` lacks."""
    X, unknown = np.empty((len(table), features.count)), {}
    names = features.names or _names_by_place(table, features.count)
    contrary: dict[Kind, str] = {}
    for index, name in enumerate(names):
        if (kind := features.kind(index)) == "text":
            cells = _respelled(table.text(name).tolist(), features.categories[index])
            X[:, index] = codes = features.codebooks[index].encode(cells)
            unknown[name] = int(np.isnan(codes).sum()) - cells.count(None)
            continue
        given, stored = _chosen(notations, kind), features.notations.get(index)
        X[:, index] = _finite_values(table, name, kind, given or stored)
        if stored and not given and (shown := table.own_notation(name, kind)) not in (None, stored):
            contrary[kind] = shown
    for index, name in enumerate(names):
        if (other := contrary.get(kind := features.kind(index))) and not table.own_notation(name, kind):
            problem = f"{name!r} can be read as in training or like {other}, as other columns are; give --notation"
            table.require(np.isnan(X[:, index]) | (X[:, index] == table.values(name, kind, other)), problem)
    return X, {name: count for name, count in unknown.items() if count}


def _names_by_place(table: Table, count: int) -> list[str]:
    names = [name for name in table.names if not INDEX_NAME.fullmatch(name)]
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


def _slips(cells: Cells) -> dict[str, str]:
    """Each rare spelling of a common category, with the usual one. Common ones, like AAA and Aaa, stay apart."""
    counts = Counter(cell for cell in cells if cell and len(cell) >= MIN_FOLDED_LENGTH)
    common = takewhile(lambda item: item[1] >= MIN_USUAL_ROWS, counts.most_common())
    usual = {_folded(cell): cell for cell, _ in reversed(list(common))}
    pairs = ((cell, usual.get(_folded(cell), cell)) for cell in (counts if usual else ()))
    return {cell: like for cell, like in pairs if cell != like and counts[cell] <= max(1, SLIP_SHARE * counts[like])}


def _respelled(cells: list[Any], categories: tuple[str, ...]) -> list[Any]:
    """Give a cell that is no category the spelling of the only one that it matches, if there is one."""
    if not (strangers := set(cells) - {None, *categories}):
        return cells
    respell = speller(categories, _folded)
    spellings = {cell: respell(cell) for cell in strangers}
    return [spellings.get(cell, cell) for cell in cells]


def _finite_values(table: Table, name: str, kind: Kind, notation: str | None) -> Floats:
    try:
        values = table.values(name, kind, notation)
    except TickpackError as error:
        if str(error).endswith(tuple(DOUBTS.values())):
            raise TickpackError(f"{error}, or give --notation {' or '.join(NOTATIONS[kind])}") from None
        words = [cell and cell.casefold() for cell in table.text(name)]
        if kind != "number" or not set(words) <= BOOLEANS.keys():
            raise
        values = np.array([BOOLEANS[word] for word in words])
    table.require(~np.isinf(values), f"column {name!r} is infinite; leave the cell empty if it has no value")
    return values
