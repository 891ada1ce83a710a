"""Fits a forest to a table, and scores it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tickpack.trees.features import Features
from tickpack.trees.fit.batches import threads_for
from tickpack.trees.fit.data import TrainingSet, class_targets, number_targets
from tickpack.trees.fit.fitted import Fitted
from tickpack.trees.fit.parameters import Parameters
from tickpack.trees.fit.training import fit_forest
from tickpack.trees.forest import Floats, Forest
from tickpack.trees.tabular.columns import Dataset


@dataclass(frozen=True)
class Training:
    forest: Forest
    score: float | None  # accuracy or R², on rows that the scored forest never saw
    held_out_rows: int
    importances: dict[str, float]


def train(data: Dataset, holdout: float, seed: int, report: Callable[[float, float], None], **options: Any) -> Training:
    """Score a forest on a held-out share of the rows, then fit the one to keep on them all."""
    y = data.y[:, None]
    targets, classes = class_targets(y) if data.is_classification else (number_targets(y), ())
    parameters = Parameters(*(("gini", "sqrt") if classes else ("squared_error", 1.0)), **options)
    n_held = int(holdout * len(y))
    n_held *= n_held >= 2  # R² needs two rows
    is_held = np.random.default_rng(seed).permutation(len(y)) < n_held
    n_scored_trees = parameters.n_estimators * (n_held > 0)

    def fit(weights: Floats, trees_before: int) -> Fitted:
        def report_overall(done: int, total: int) -> None:
            report(trees_before + done, n_scored_trees + total)

        rows = TrainingSet(Features(data.features.count), data.X, targets, classes, weights)
        return fit_forest(rows, parameters, np.random.RandomState(seed), report_overall)

    score = None
    if n_held:
        new = data.X[is_held]
        for index in data.features.categories:  # as `predict` would read a category that training never saw
            new[~np.isin(new[:, index], data.X[~is_held, index]), index] = np.nan
        predicted = fit(np.where(is_held, 0.0, 1.0), 0).forest.predict(new, threads_for(parameters.n_jobs))
        score = float(np.mean(predicted == data.y[is_held])) if classes else _r_squared(data.y[is_held], predicted)
    fitted = fit(np.ones(len(y)), n_scored_trees)
    importances = fitted.importances()
    return Training(
        forest=replace(fitted.forest, features=data.features, target_name=data.target_name),
        score=score,
        held_out_rows=n_held,
        importances={data.features.name(i): float(importances[i]) for i in np.argsort(-importances, kind="stable")},
    )


def _r_squared(actual: Floats, predicted: Floats) -> float:
    """With scikit-learn's convention for a constant target."""
    if (actual == actual[0]).all():
        return float((predicted == actual).all())
    size = np.abs([actual, predicted]).max()  # so that squares stay in range
    return float(1 - np.mean((actual / size - predicted / size) ** 2) / (actual / size).var())
