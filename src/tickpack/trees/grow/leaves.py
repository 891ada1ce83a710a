"""What a leaf keeps of its rows."""

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import lane_of, uniform
from tickpack.trees.grow.state import Target, Targets, Workspace, label_of, weight_of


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
def draw_targets(work: Workspace, samples: Array, weight: float, labels: Array) -> None:
    """Systematic sampling: evenly spaced along the rows' weights from a random start, so each has its due chance."""
    start = lane_of(uniform(work.random), 0)
    i, passed = 0, weight_of(work, samples[0])
    for slot in range(len(labels)):
        point = (start + slot) * weight / len(labels)
        if not work.is_weighted:
            i = min(int(point), len(samples) - 1)
        while work.is_weighted and passed <= point and i < len(samples) - 1:
            i += 1
            passed += weight_of(work, samples[i])
        labels[slot] = label_of(samples[i])


@inner
def average(targets: Targets, work: Workspace, samples: Array, weight: float, value: Array) -> None:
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
