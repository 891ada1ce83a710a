"""What a leaf predicts, and the loss that it keeps."""

import math

from tickpack.trees.grow.state import KEY, WEIGHT, Criterion, Target, Targets
from tickpack.trees.jit import Array, inner


@inner
def is_pure(samples: Array, rows: Array) -> bool:
    key = samples[rows[0], KEY]
    i = len(rows) - 1  # from the far end, where sorted rows differ at once
    while i > 0 and samples[rows[i], KEY] == key:
        i -= 1
    return i == 0


@inner
def weigh(samples: Array, rows: Array) -> float:
    weight = 0.0
    for i in range(len(rows)):
        weight += samples[rows[i], WEIGHT]
    return weight


@inner
def summarise(targets: Targets, criterion: int, samples: Array, rows: Array, weight: float, value: Array) -> float:
    """Write the prediction for rows with several targets into `value`, and return their loss."""
    if criterion == Criterion.ABSOLUTE:
        value[0] = _median(samples, rows, weight)
    else:
        _average(targets, samples, rows, weight, value)
    loss = 0.0
    if targets.is_one_hot:
        for share in value:
            if share > 0:
                loss += weight * share * (1.0 - share if criterion == Criterion.SQUARED else -math.log(share))
        return loss
    for row in rows:
        for column in range(len(value)):
            target = targets.table[targets.label[row], column]
            if criterion != Criterion.DIVERGENCE:
                error = abs(target - value[column])
                loss += samples[row, WEIGHT] * (error * error if criterion == Criterion.SQUARED else error)
            elif target > 0:
                loss += samples[row, WEIGHT] * target * math.log(target / value[column])
    return loss


@inner
def _average(targets: Targets, samples: Array, rows: Array, weight: float, value: Array) -> None:
    for column in range(len(value)):
        value[column] = 0.0
    for row in rows:
        if targets.kind == Target.CLASS:
            value[targets.label[row]] += samples[row, WEIGHT]
        else:
            for column in range(len(value)):
                value[column] += samples[row, WEIGHT] * targets.table[targets.label[row], column]
    for column in range(len(value)):
        value[column] /= weight


@inner
def _median(samples: Array, rows: Array, weight: float) -> float:
    """Of rows in rising or falling order of target."""
    i, passed = 0, samples[rows[0], WEIGHT]
    while passed < weight / 2:
        i += 1
        passed += samples[rows[i], WEIGHT]
    other = i + 1 if passed == weight / 2 else i
    return float(samples[rows[i], KEY] + samples[rows[other], KEY]) / 2
