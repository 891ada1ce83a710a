"""Fits a forest to a user's table, and reads another table's rows for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.tables import Table
from tickpack.trees.features import Features, encode_categories, seconds
from tickpack.trees.forest import Floats, Forest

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


@dataclass(frozen=True)
class Training:
    forest: Forest
    score: float | None  # accuracy or R², on rows that the scored forest never saw
    held_out_rows: int
    importances: dict[str, float]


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


def train(
    data: Dataset, holdout: float, seed: int, report: Callable[[float, float], None], **parameters: Any
) -> Training:
    """Score a forest on a held-out share of the rows, then fit the one to keep on them all."""
    from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor

    model = (ExtraTreesClassifier if data.is_classification else ExtraTreesRegressor)(random_state=seed, **parameters)
    n_held, score = int(holdout * len(data.y)), None
    n_held *= n_held >= 2  # R² needs two rows
    earlier_trees = model.n_estimators * (n_held > 0)
    if n_held:
        is_held = np.random.default_rng(seed).permutation(len(data.y)) < n_held
        model.fit_with_progress(data.X, data.y, lambda done, total: report(done, 2 * total), sample_weight=~is_held)
        score = float(model.score(data.X[is_held], data.y[is_held]))
    model.fit_with_progress(data.X, data.y, lambda done, total: report(earlier_trees + done, earlier_trees + total))
    importances = model.feature_importances_
    return Training(
        forest=replace(model.forest_, features=data.features, target_name=data.target_name),
        score=score if score is not None and np.isfinite(score) else None,
        held_out_rows=n_held,
        importances={data.features.name(i): float(importances[i]) for i in np.argsort(-importances, kind="stable")},
    )


def predict_columns(
    forest: Forest, X: Floats, proba: bool, spread: bool, quantiles: Sequence[float], threads: int
) -> dict[str, NDArray[Any]]:
    """The named columns of a prediction for an encoded matrix."""
    forest = replace(forest, features=Features(forest.n_features))
    if proba and not forest.classes:
        raise TickpackError("--proba needs a classifier, and this model is a regression; try --spread or --quantile")
    if forest.classes and (spread or quantiles):
        raise TickpackError("--spread and --quantile need a regression, and this model is a classifier; try --proba")
    mean = forest.mean(X, threads)
    results = {"prediction": forest.decide(mean)}
    if spread:
        results["spread"] = forest.spread(X, threads)
    if quantiles:
        results |= zip(
            (f"q{q:g}" for q in quantiles), np.moveaxis(forest.quantiles(X, quantiles, threads), -1, 0), strict=True
        )
    n_outputs = len(forest.classes) or mean.shape[1]
    suffixes = [f"_{output}" for output in range(n_outputs)] if n_outputs > 1 else [""]
    columns = {
        name + suffix: column
        for name, result in results.items()
        for suffix, column in zip(suffixes, result.reshape(len(X), -1).T, strict=True)
    }
    if proba:
        for suffix, labels, shares in zip(suffixes, forest.classes, forest.by_output(mean), strict=True):
            columns |= {f"proba{suffix}_{label}": column for label, column in zip(labels, shares.T, strict=True)}
    return columns
