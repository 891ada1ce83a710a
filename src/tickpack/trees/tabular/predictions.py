"""Lays out a forest's predictions as named columns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees.forest import Floats, Forest

ROWS_PER_REPORT = 100_000


class Extras(NamedTuple):
    """What to give besides the prediction."""

    proba: bool = False
    spread: bool = False
    quantiles: Sequence[float] = ()


def predict_columns(
    forest: Forest, X: Floats, extras: Extras, threads: int, report: Callable[[float, float], None]
) -> dict[str, NDArray[Any]]:
    """The named columns of a prediction for an encoded matrix."""
    forest, parts = forest.for_encoded(), []
    for start in range(0, len(X), ROWS_PER_REPORT):
        report(start, len(X))
        parts.append(_columns(forest, X[start : start + ROWS_PER_REPORT], extras, threads))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _columns(forest: Forest, X: Floats, extras: Extras, threads: int) -> dict[str, NDArray[Any]]:
    proba, spread, quantiles = extras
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
