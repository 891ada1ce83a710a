"""Orders a column's many categories by their targets, so that one cut parts them into two meaningful sets.

For one number or two classes, the best way to part categories is a cut in the order of their mean targets. So each
category's code becomes a *score*: its mean, shrunk towards the overall mean by as much as noise explains.

A rare category's score says too much about its own rows. Those rows are therefore cross-fitted: each is scored from the
other folds, so the trees trust a score only as far as it holds for new rows. That blurs which category a row has, which
trees need for interactions, so common categories are left sharp. A column whose scores foretell nothing, such as an id,
keeps its plain codes.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.trees.fit.data import TrainingSet
from tickpack.trees.forest import Floats
from tickpack.trees.grow.state import Target

MIN_CATEGORIES = 11  # a few random cuts isolate each of fewer
FOLDS = 5
SHARP_IN_TRAINING, SHARP_OUT_OF_BAG = 10, 50  # rows of a category, from which they are not cross-fitted
MIN_EVIDENCE = 4.0  # standard errors by which cross-fitted scores must go with the targets
MIN_SHARE_EXPLAINED = 0.01  # of the targets' variance; it bounds the shrinking
POWER_STEPS = 10

Ints = NDArray[np.intp]
Scorer = Callable[[Floats], Floats]  # from the rows' weights to each category's score, or NaN if it has no weight


class Scores(NamedTuple):
    of_categories: Floats
    in_training: Floats  # of each row, like the next
    out_of_bag: Floats


def with_scores(data: TrainingSet, exempt: Collection[int] = ()) -> TrainingSet:
    """The same data, with scores for plain codes in the columns where they help."""
    matrix, codes = data.matrix, dict(data.features.codes)
    held_out: dict[int, Floats] = {}
    for index, categories in data.features.categories.items():
        if len(categories) < MIN_CATEGORIES or index in data.features.ordered or index in exempt:
            continue
        plain = np.array(data.features.codes_of(index))
        rows, order = np.flatnonzero(np.isin(matrix[:, index], plain)), plain.argsort()
        category = order[np.searchsorted(plain[order], matrix[rows, index])]
        if scores := _score(data, rows, category, len(categories)):
            matrix = matrix if held_out else matrix.astype(np.float64)
            codes[index], held_out[index] = tuple(scores.of_categories.tolist()), np.full(len(matrix), np.nan)
            matrix[rows, index], held_out[index][rows] = scores.in_training, scores.out_of_bag
    features = replace(data.features, codes=codes) if held_out else data.features
    return replace(data, features=features, matrix=matrix, held_out_scores=held_out)


def _score(data: TrainingSet, rows: Ints, category: Ints, count: int) -> Scores | None:
    """None if they foretell nothing. A row of no weight is scored as a new one."""
    label, weights = data.targets.label[rows].astype(np.intp), data.weights[rows] / data.weights.max()
    has_weight = weights > 0
    sizes = np.bincount(category[has_weight], minlength=count)
    if sizes.max() < 2 or np.count_nonzero(sizes) < MIN_CATEGORIES:
        return None
    weights /= weights[has_weight].mean()
    fold = np.zeros(len(rows), np.intp)
    fold[has_weight] = np.random.default_rng(0).permutation(np.count_nonzero(has_weight)) % FOLDS

    def cross_fitted(score: Scorer) -> Floats:
        return np.asarray(np.array([score(weights * (fold != held)) for held in range(FOLDS)])[fold, category])

    direction = _main_direction(data.targets.table, label, category, weights)
    score = _mean_scorer(direction[label], category, weights, count)
    crossed = cross_fitted(score)
    agreement = weights * np.nan_to_num(crossed) * direction[label]
    if not agreement.sum() > MIN_EVIDENCE * np.sqrt(agreement @ agreement):
        return None
    if data.targets.kind == Target.CLASS and len(direction) > 2:
        score = _class_scorer(label, direction, category, weights, score)
        crossed = cross_fitted(score)
    whole, crossed = (each.astype(np.float32).astype(np.float64) for each in (score(weights), crossed))  # as exported
    in_training, out_of_bag = (
        np.where(has_weight & (sizes[category] < sharp), crossed, whole[category])
        for sharp in (SHARP_IN_TRAINING, SHARP_OUT_OF_BAG)
    )
    return Scores(whole, in_training, out_of_bag)


def _main_direction(table: Floats, label: Ints, category: Ints, weights: Floats) -> Floats:
    """A number for each distinct target, of mean 0 and variance 1, in which the categories differ most.

    With several classes or outputs it is the first principal component of the categories' means, by power iteration.
    """
    shares = np.bincount(label, weights, len(table)) / weights.sum()
    table = np.where(shares[:, None] > 0, table, 0)
    table = table / (abs(table).max() or 1)
    table -= shares @ table
    direction, sizes = table @ np.sqrt(np.arange(1, table.shape[1] + 1)), np.bincount(category, weights)[category]
    for _ in range(POWER_STEPS if table.shape[1] > 1 and len(table) > 2 else 0):
        own = weights * direction[label]
        mean_of_others = (np.bincount(category, own)[category] - own) / (sizes + 1)
        direction = table @ (np.bincount(label, weights * mean_of_others, len(table)) @ table)
        direction /= abs(direction).max() or 1
    return np.asarray(direction / (np.sqrt(shares @ direction**2) or 1))


def _mean_scorer(target: Floats, category: Ints, weights: Floats, count: int) -> Scorer:
    """Empirical Bayes. The variance between categories is the covariance of two different rows of one."""

    def total(terms: Floats) -> Floats:
        return np.asarray(np.bincount(category, terms, count), np.float64)

    def over_pairs(terms: Floats) -> float:
        """Divided by each category's weight, so that no large one settles it alone."""
        return float(((total(terms) ** 2 - total(terms**2)) / np.maximum(total(weights), 1)).sum())

    between = np.clip(over_pairs(weights * target) / (over_pairs(weights) or 1), MIN_SHARE_EXPLAINED, 1)

    def score(weights: Floats) -> Floats:
        sizes, scores = total(weights), np.full(count, np.nan)
        return np.asarray(np.divide(total(weights * target), sizes + (1 - between) / between, scores, where=sizes > 0))

    return score


def _class_scorer(label: Ints, direction: Floats, category: Ints, weights: Floats, mean_score: Scorer) -> Scorer:
    """No one mean tells several classes apart. So categories go by the class that they favour most, then by mean."""
    shares, place = np.bincount(label, weights, len(direction)) / weights.sum(), direction.argsort().argsort()
    pairs, pair = np.unique(category * len(direction) + label, return_inverse=True)
    pair_category, pair_class = np.divmod(pairs, len(direction))
    is_last = np.append(pair_category[1:] != pair_category[:-1], True)

    def score(weights: Floats) -> Floats:
        scores, counts = np.tanh(mean_score(weights)) / 2, np.bincount(pair, weights)
        excess = counts - shares[pair_class] * np.bincount(pair_category, counts)[pair_category]
        favourites = np.lexsort((excess, pair_category))[is_last]
        scores[pair_category[favourites]] += place[pair_class[favourites]]
        return scores

    return score
