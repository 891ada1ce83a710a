"""The split criteria: each one's name, its gain for a cut, and what a leaf predicts and loses under it.

A loss is impurity times weight. To add a criterion, name it in a table below and give its `Loss` a case in `gain_of`
and in `summarise`.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import Lanes, higher, load, repeat, split_exponent, where
from tickpack.trees.grow.cuts import ABOVE_ALL
from tickpack.trees.grow.leaves import average
from tickpack.trees.grow.medians import absolute_gain, median
from tickpack.trees.grow.state import Target, Targets, Workspace, label_of, weight_of

FORBIDDEN = -1.0  # the gain of a cut that must not be made


class Loss(IntEnum):
    SQUARED = 0  # squared error; on one-hot targets this is Gini impurity
    DIVERGENCE = 1  # Poisson deviance; on one-hot targets this is entropy
    ABSOLUTE = 2


class Criterion(NamedTuple):
    loss: Loss
    degree: int = 1  # multiplying the targets by s multiplies the loss by s**degree
    unit: float = 1.0  # of scikit-learn's impurity
    needs_order: bool = False  # of a node's rows, by their first output
    needs_counts: bool = False  # targets from 0 up, whose sums are taken about 0 rather than about one of them


CLASS_CRITERIA = {
    "gini": Criterion(Loss.SQUARED, degree=2),
    "entropy": Criterion(Loss.DIVERGENCE, unit=1 / math.log(2)),
    "log_loss": Criterion(Loss.DIVERGENCE, unit=1 / math.log(2)),
}
NUMBER_CRITERIA = {
    "squared_error": Criterion(Loss.SQUARED, degree=2),
    "friedman_mse": Criterion(Loss.SQUARED, degree=2),
    "absolute_error": Criterion(Loss.ABSOLUTE, needs_order=True),
    "poisson": Criterion(Loss.DIVERGENCE, needs_counts=True),
}


@inner
def gain_of(
    loss: int, targets: Targets, work: Workspace, samples: Array, sides: Array, sums: tuple[Lanes, float, int]
) -> Lanes:
    """How much each lane's cut lowers the loss. `sums` is from `sum_sides`, which also filled those of `work`."""
    left_weight, weight, width = sums
    if loss == Loss.SQUARED:
        gain = _squared_gain(work, width, left_weight, weight)
    elif loss == Loss.DIVERGENCE:
        gain = _divergence_gain(work, width, left_weight, weight)
    else:
        gain = absolute_gain(targets.table, work, samples, sides, left_weight, weight)
    gain = where(gain < ABOVE_ALL, higher(gain, 0.0), 0.0)  # rounding can swallow a very light side
    if loss == Loss.DIVERGENCE and targets.kind == Target.NUMBERS:
        for column in range(width):  # a side that predicts 0 has infinite Poisson deviance on any new count
            left = load(work.left_sums, column)
            if work.sums[column] > 0:
                gain = where((left > 0.0) & (left < work.sums[column]), gain, FORBIDDEN)
    return gain


@inner
def summarise(loss: int, targets: Targets, work: Workspace, samples: Array, weight: float, value: Array) -> float:
    """Write the prediction for rows with several targets into `value`, and return their loss."""
    if loss == Loss.ABSOLUTE:
        for column in range(len(value)):
            value[column] = median(targets.table, column, work, samples, weight)
    else:
        average(targets, work, samples, weight, value)
    total = 0.0
    if targets.kind != Target.NUMBERS:
        for share in value:
            if share > 0:
                total += weight * share * (1.0 - share if loss == Loss.SQUARED else -math.log(share))
        return total
    for sample in samples:
        for column in range(len(value)):
            target = targets.table[label_of(sample), column]
            if loss != Loss.DIVERGENCE:
                error = abs(target - value[column])
                total += weight_of(work, sample) * (error * error if loss == Loss.SQUARED else error)
            elif target > 0:
                total += weight_of(work, sample) * target * math.log(target / value[column])
    return total


@inner
def _squared_gain(work: Workspace, width: int, left_weight: Lanes, weight: float) -> Lanes:
    left_share, squares = left_weight * (1.0 / weight), repeat(0.0)
    for column in range(width):
        surplus = load(work.left_sums, column) - left_share * work.sums[column]
        squares = squares + surplus * surplus
    return squares / (left_share * (weight - left_weight))


@inner
def _divergence_gain(work: Workspace, width: int, left_weight: Lanes, weight: float) -> Lanes:
    left_factor, right_factor, gain = weight / left_weight, weight / (weight - left_weight), repeat(0.0)
    for column in range(width):
        left, inverse = load(work.left_sums, column), 1.0 / work.sums[column]
        right = work.sums[column] - left
        gain = where(left > 0.0, gain + left * _log(left * inverse * left_factor), gain)
        gain = where(right > 0.0, gain + right * _log(right * inverse * right_factor), gain)
    return gain


@inner
def _log(values: Lanes) -> Lanes:
    """The natural logarithm, by the series for 2 atanh((m - 1) / (m + 1))."""
    mantissa, exponent = split_exponent(values)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = repeat(0.0)
    for term in range(8, -1, -1):
        series = series * (ratio * ratio) + 2.0 / (2 * term + 1)
    return ratio * series + exponent * math.log(2.0)
