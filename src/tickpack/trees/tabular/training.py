"""Fits a forest to a table, and scores it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.trees.fit.batches import threads_for
from tickpack.trees.fit.data import TrainingSet, class_targets, number_targets
from tickpack.trees.fit.fitted import Fitted
from tickpack.trees.fit.parameters import Parameters
from tickpack.trees.fit.scores import with_scores
from tickpack.trees.fit.training import draw_seeds, fit_forest
from tickpack.trees.forest import Floats, Forest
from tickpack.trees.tabular.columns import Dataset

UNEVEN = 1.5  # the largest class over the smallest, from which accuracy alone misleads


class ClassScore(NamedTuple):
    label: Any
    rows: int  # held out
    recall: float | None  # the share of those that were found
    precision: float | None  # the share of its predictions that were right


@dataclass(frozen=True)
class Training:
    forest: Forest
    score: float | None  # accuracy or R², on rows that the scored forest never saw
    held_out_rows: int
    importances: dict[str, float]
    class_scores: list[ClassScore]  # if the classes are uneven


def train(data: Dataset, holdout: float, seed: int, report: Callable[[float, float], None], **options: Any) -> Training:
    """Score a forest on a held-out share of the rows, then fit the one to keep on them all."""
    y = data.y[:, None]
    targets, classes = class_targets(y) if data.is_classification else (number_targets(y), ())
    parameters = Parameters(*(("gini", "sqrt") if classes else ("squared_error", 1.0)), **options)
    n_held = int(holdout * len(y))
    n_held *= n_held >= 2  # R² needs two rows
    is_held = np.random.default_rng(seed).permutation(len(y)) < n_held
    n_scored_trees = parameters.n_estimators * (n_held > 0)

    seeds = draw_seeds(np.random.RandomState(seed), parameters.n_estimators)

    def fit(weights: Floats, trees_before: int) -> tuple[TrainingSet, Fitted]:
        def report_overall(done: int, total: int) -> None:
            report(trees_before + done, n_scored_trees + total)

        rows = with_scores(TrainingSet(data.features, data.X, targets, classes, weights))
        return rows, fit_forest(rows, parameters, seeds, report_overall)

    def predict_held_out() -> NDArray[Any]:
        rows, fitted = fit(np.where(is_held, 0.0, 1.0), 0)
        return fitted.forest.for_encoded().predict(rows.as_if_new()[is_held], threads_for(parameters.n_jobs))

    score, class_scores = None, []
    if n_held:
        actual, predicted = data.y[is_held], predict_held_out()
        score = float(np.mean(predicted == actual)) if classes else _r_squared(actual, predicted)
        if classes and (sizes := np.bincount(targets.label)).max() >= UNEVEN * sizes.min():
            class_scores = [_class_score(label, actual == label, predicted == label) for label in classes[0].tolist()]
    _, fitted = fit(np.ones(len(y)), n_scored_trees)
    importances = fitted.importances()
    return Training(
        forest=replace(fitted.forest, target_name=data.target_name),
        score=score,
        held_out_rows=n_held,
        class_scores=class_scores,
        importances={data.features.name(i): float(importances[i]) for i in np.argsort(-importances, kind="stable")},
    )


def _class_score(label: Any, is_actual: NDArray[np.bool_], is_predicted: NDArray[np.bool_]) -> ClassScore:
    right, rows, predictions = (int(each.sum()) for each in (is_actual & is_predicted, is_actual, is_predicted))
    return ClassScore(label, rows, right / rows if rows else None, right / predictions if predictions else None)


def _r_squared(actual: Floats, predicted: Floats) -> float:
    """With scikit-learn's convention for a constant target."""
    if (actual == actual[0]).all():
        return float((predicted == actual).all())
    size = np.abs([actual, predicted]).max()  # so that squares stay in range
    return float(1 - np.mean((actual / size - predicted / size) ** 2) / (actual / size).var())
