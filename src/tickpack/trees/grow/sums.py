"""Sums a node's weights and targets on the left of each lane's cut, which is all that most criteria need."""

import numpy as np

from tickpack.trees.compiled.codes import load_word
from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import LANES, Lanes, count_by_lane, load, repeat, store, where
from tickpack.trees.grow.cuts import ABOVE_ALL
from tickpack.trees.grow.state import Target, Targets, Workspace, label_of, weight_of


@inner
def prepare_targets(targets: Targets, is_centred: bool, work: Workspace, samples: Array) -> None:
    """Weigh and sum a node's numbers once for all of its blocks.

    They are taken about the first row's where the criterion allows, so that a large offset costs no precision.
    """
    if targets.kind != Target.NUMBERS:
        return
    table, width = targets.table, targets.table.shape[1]
    for column in range(width):
        centre, total, weight = table[label_of(samples[0]), column] * is_centred, 0.0, 0.0
        for i in range(len(samples)):
            row_weight = weight_of(work, samples[i])
            work.terms[column, i] = term = row_weight * (table[label_of(samples[i]), column] - centre)
            if work.is_weighted:
                work.terms[np.uint64(width), i] = row_weight
            total, weight = total + term, weight + row_weight
        work.sums[column], work.sums[np.uint64(width)] = total, weight


@inner
def sum_sides(targets: Targets, work: Workspace, samples: Array, sides: Array) -> tuple[Lanes, float, int]:
    """Fill `work.left_sums`. Returns the weight left of each cut, the node's weight, and how many sums there are."""
    if targets.kind == Target.CLASS:
        return _sum_classes(work, samples, sides)
    if targets.kind == Target.NUMBERS:
        return _sum_numbers(work, len(samples), targets.table.shape[1], sides)
    return _sum_outputs(targets.table, work, samples, sides)


@inner
def mean_rise(targets: Targets, work: Workspace, samples: Array, threshold: Lanes, left_share: Lanes) -> Lanes:
    """After `sum_sides`: positive where the mean is higher on the right. Parting missing values has no direction."""
    rise = where(threshold < ABOVE_ALL, left_share * work.sums[0] - load(work.left_sums, 0), 0.0)
    is_first_class = targets.kind == Target.CLASS and label_of(samples[0]) == 0  # sums start with this row's class
    return 0.0 - rise if is_first_class else rise


@inner
def _sum_run(work: Workspace, samples: Array, start: int, sides: Array) -> tuple[Lanes, float, int]:
    """Weigh the rows that share `samples[start]`'s label. Splits keep such rows together, so no histogram is needed."""
    label, i = label_of(samples[start]), np.uint64(start)
    left_weight, total = repeat(0.0), 0.0
    if not work.is_weighted:
        while i + np.uint64(8) <= np.uint64(len(samples)) and label_of(samples[i + np.uint64(7)]) == label:
            left_weight, total, i = left_weight + count_by_lane(load_word(sides, i)), total + 8.0, i + np.uint64(8)
    while i < np.uint64(len(samples)) and label_of(samples[i]) == label:
        weight = weight_of(work, samples[i])
        left_weight = left_weight + load(work.shares, sides[i]) * weight
        total, i = total + weight, i + np.uint64(1)
    return left_weight, total, int(np.int64(i))


@inner
def _sum_classes(work: Workspace, samples: Array, sides: Array) -> tuple[Lanes, float, int]:
    left_weight, weight, start, width = repeat(0.0), 0.0, 0, 0
    while start < len(samples):
        left, total, start = _sum_run(work, samples, start, sides)
        store(work.left_sums, width, left)
        work.sums[width] = total
        left_weight, weight, width = left_weight + left, weight + total, width + 1
    return left_weight, weight, width


@inner
def _sum_numbers(work: Workspace, n_rows: int, width: int, sides: Array) -> tuple[Lanes, float, int]:
    """Weights are summed as one more output."""
    count = repeat(0.0)
    for column in range(width + work.is_weighted):
        terms, left_sum, count = work.terms[column], repeat(0.0), repeat(0.0)
        for word in range(n_rows // LANES):
            part = repeat(-0.0)  # so that no word waits for the one before it
            for row in range(LANES):
                i = np.uint64(word * LANES + row)
                part = part + load(work.shares, sides[i]) * terms[i]
            left_sum, count = left_sum + part, count + count_by_lane(load_word(sides, word * LANES))
        for row in range(n_rows % LANES):
            i = np.uint64(n_rows - n_rows % LANES + row)
            left_sum, count = left_sum + where(sides[i], terms[i], 0.0), count + where(sides[i], 1.0, 0.0)
        store(work.left_sums, column, left_sum)
    return load(work.left_sums, width) if work.is_weighted else count, work.sums[np.uint64(width)], width


@inner
def _sum_outputs(table: Array, work: Workspace, samples: Array, sides: Array) -> tuple[Lanes, float, int]:
    for column in range(table.shape[1]):
        store(work.left_sums, column, 0.0)
        work.sums[column] = 0.0
    left_weight, weight, start = repeat(0.0), 0.0, 0
    while start < len(samples):
        one_hot = table[label_of(samples[start])]
        left, total, start = _sum_run(work, samples, start, sides)
        left_weight, weight = left_weight + left, weight + total
        for column in range(len(one_hot)):
            store(work.left_sums, column, load(work.left_sums, column) + left * one_hot[column])
            work.sums[column] += total * one_hot[column]
    return left_weight, weight, table.shape[1]
