"""Scores each lane's cut by how much it lowers the node's loss, which is impurity times weight."""

import math

import numpy as np

from tickpack.trees.grow.blocks import higher, lower
from tickpack.trees.grow.lanes import Lanes, load, repeat, split_exponent, store, where
from tickpack.trees.grow.state import Criterion, Target, Targets, Workspace, label_of, weight_of
from tickpack.trees.jit import Array, inner

FORBIDDEN = -1.0


@inner
def score_cuts(
    targets: Targets, criterion: int, work: Workspace, samples: Array, threshold: Lanes, sides: Array
) -> tuple[Lanes, float]:
    """The gain of each cut, and the node's weight. Also fills `sides`."""
    # Sums are taken about the node's first target, so that a large offset in the targets costs no precision.
    is_centred = criterion != Criterion.DIVERGENCE
    if targets.kind == Target.CLASS:
        left_weight, weight, width = _sum_classes(work, samples, threshold, sides)
    elif targets.kind == Target.NUMBER:
        left_weight, weight, width = _sum_numbers(targets.table, work, samples, threshold, sides, is_centred)
    else:
        left_weight, weight, width = _sum_vectors(targets.table, work, samples, threshold, sides, is_centred)
    if criterion == Criterion.SQUARED:
        gain = _squared_gain(work, width, left_weight, weight)
    elif criterion == Criterion.DIVERGENCE:
        gain = _divergence_gain(work, width, left_weight, weight)
    else:
        gain = _absolute_gain(targets.table, work, samples, sides, left_weight, weight)
    gain = where((gain > 0.0) & (gain < math.inf), gain, 0.0)  # rounding can swallow a very light side
    if criterion == Criterion.DIVERGENCE and not targets.is_one_hot:
        for column in range(width):  # a side that predicts 0 has infinite Poisson deviance on any new count
            left = load(work.left_sums, column)
            if work.sums[column] > 0:
                gain = where((left > 0.0) & (left < work.sums[column]), gain, FORBIDDEN)
    return gain, weight


@inner
def _sum_run(work: Workspace, samples: Array, start: int, threshold: Lanes, sides: Array) -> tuple[Lanes, float, int]:
    """Weigh the rows that share `samples[start]`'s label. Splits keep such rows together, so no histogram is needed."""
    label, i = label_of(samples[start]), np.uint64(start)
    left_weight, total = repeat(0.0), 0.0
    while i < np.uint64(len(samples)) and label_of(samples[i]) == label:
        weight = weight_of(work, samples[i])
        left = sides[i] = load(work.block, i) <= threshold
        left_weight = where(left, left_weight + weight, left_weight)
        total, i = total + weight, i + np.uint64(1)
    return left_weight, total, int(np.int64(i))


@inner
def _sum_classes(work: Workspace, samples: Array, threshold: Lanes, sides: Array) -> tuple[Lanes, float, int]:
    left_weight, weight, start, width = repeat(0.0), 0.0, 0, 0
    while start < len(samples):
        left, total, start = _sum_run(work, samples, start, threshold, sides)
        store(work.left_sums, width, left)
        work.sums[width] = total
        left_weight, weight, width = left_weight + left, weight + total, width + 1
    return left_weight, weight, width


@inner
def _sum_numbers(
    table: Array, work: Workspace, samples: Array, threshold: Lanes, sides: Array, is_centred: bool
) -> tuple[Lanes, float, int]:
    centre = table[label_of(samples[0]), 0] * is_centred
    left_weight, left_sum, weight, total = repeat(0.0), repeat(0.0), 0.0, 0.0
    for i in range(len(samples)):
        row_weight = weight_of(work, samples[i])
        term = row_weight * (table[label_of(samples[i]), 0] - centre)
        left = sides[i] = load(work.block, i) <= threshold
        left_weight = where(left, left_weight + row_weight, left_weight)
        left_sum = where(left, left_sum + term, left_sum)
        weight, total = weight + row_weight, total + term
    store(work.left_sums, 0, left_sum)
    work.sums[0] = total
    return left_weight, weight, 1


@inner
def _sum_vectors(
    table: Array, work: Workspace, samples: Array, threshold: Lanes, sides: Array, is_centred: bool
) -> tuple[Lanes, float, int]:
    centre = table[label_of(samples[0])]
    for column in range(len(centre)):
        store(work.left_sums, column, 0.0)
        work.sums[column] = 0.0
    left_weight, weight, start = repeat(0.0), 0.0, 0
    while start < len(samples):
        target = table[label_of(samples[start])]
        left, total, start = _sum_run(work, samples, start, threshold, sides)
        left_weight, weight = left_weight + left, weight + total
        for column in range(len(centre)):
            value = target[column] - centre[column] * is_centred
            store(work.left_sums, column, load(work.left_sums, column) + left * value)
            work.sums[column] += total * value
    return left_weight, weight, len(centre)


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


@inner
def _absolute_gain(
    table: Array, work: Workspace, samples: Array, sides: Array, left_weight: Lanes, weight: float
) -> Lanes:
    """The rows are in order of target, so a group's absolute error is its second half's sum less its first half's."""
    left_room, right_room, room = left_weight * 0.5, (weight - left_weight) * 0.5, weight * 0.5
    first, gain = table[label_of(samples[0]), 0], repeat(0.0)
    for i in range(len(samples)):
        row_weight, left = weight_of(work, samples[i]), sides[i]
        in_childs_first_half = higher(lower(where(left, left_room, right_room), repeat(row_weight)), repeat(0.0))
        in_first_half = max(min(room, row_weight), 0.0)
        gain = gain + (in_childs_first_half - in_first_half) * (2.0 * abs(table[label_of(samples[i]), 0] - first))
        left_room, right_room = (
            where(left, left_room - row_weight, left_room),
            where(left, right_room, right_room - row_weight),
        )
        room -= row_weight
    return gain
