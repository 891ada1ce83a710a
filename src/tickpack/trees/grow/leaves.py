"""What a leaf predicts, and the loss that it keeps."""

import math

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.grow.medians import median
from tickpack.trees.grow.state import Criterion, Target, Targets, Workspace, label_of, weight_of


@inner
def is_pure(samples: Array) -> bool:
    i = len(samples) - 1  # from the far end, where rows in order of label differ at once
    while i > 0 and label_of(samples[i]) == label_of(samples[0]):
        i -= 1
    return i == 0


@inner
def weigh(work: Workspace, samples: Array) -> float:
    if not work.is_weighted:
        return float(len(samples))
    weight = 0.0
    for i in range(len(samples)):
        weight += weight_of(work, samples[i])
    return weight


@inner
def summarise(targets: Targets, criterion: int, work: Workspace, samples: Array, weight: float, value: Array) -> float:
    """Write the prediction for rows with several targets into `value`, and return their loss."""
    if criterion == Criterion.ABSOLUTE:
        for column in range(len(value)):
            value[column] = median(targets.table, column, work, samples, weight)
    else:
        _average(targets, work, samples, weight, value)
    loss = 0.0
    if targets.kind != Target.NUMBERS:
        for share in value:
            if share > 0:
                loss += weight * share * (1.0 - share if criterion == Criterion.SQUARED else -math.log(share))
        return loss
    for sample in samples:
        for column in range(len(value)):
            target = targets.table[label_of(sample), column]
            if criterion != Criterion.DIVERGENCE:
                error = abs(target - value[column])
                loss += weight_of(work, sample) * (error * error if criterion == Criterion.SQUARED else error)
            elif target > 0:
                loss += weight_of(work, sample) * target * math.log(target / value[column])
    return loss


@inner
def _average(targets: Targets, work: Workspace, samples: Array, weight: float, value: Array) -> None:
    for column in range(len(value)):
        value[column] = 0.0
    for sample in samples:
        if targets.kind == Target.CLASS:
            value[label_of(sample)] += weight_of(work, sample)
        else:
            for column in range(len(value)):
                value[column] += weight_of(work, sample) * targets.table[label_of(sample), column]
    for column in range(len(value)):
        value[column] /= weight
