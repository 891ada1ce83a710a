"""The absolute error, and the medians that make it least."""

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import Lanes, higher, lower, repeat, where
from tickpack.trees.grow.state import Workspace, label_of, weight_of


@inner
def absolute_gain(
    table: Array, work: Workspace, samples: Array, sides: Array, left_weight: Lanes, weight: float
) -> Lanes:
    """In order of target, a group's absolute error is its second half's sum less its first half's."""
    gain, ranking = repeat(0.0), work.ranking[: len(samples)]
    for column in range(table.shape[1]):
        _rank(table, column, samples, ranking, is_in_order=column == 0)  # splits keep the first output in order
        left_room, right_room, room = left_weight * 0.5, (weight - left_weight) * 0.5, weight * 0.5
        first = table[label_of(samples[ranking[0]]), column]
        for i in ranking:
            row_weight, left = weight_of(work, samples[i]), sides[i]
            in_childs_first_half = higher(lower(where(left, left_room, right_room), row_weight), 0.0)
            in_first_half = max(min(room, row_weight), 0.0)
            distance = abs(table[label_of(samples[i]), column] - first)
            gain = gain + (in_childs_first_half - in_first_half) * (2.0 * distance)
            left_room = where(left, left_room - row_weight, left_room)
            right_room = where(left, right_room, right_room - row_weight)
            room -= row_weight
    return gain


@inner
def median(table: Array, column: int, work: Workspace, samples: Array, weight: float) -> float:
    ranking = work.ranking[: len(samples)]
    _rank(table, column, samples, ranking, is_in_order=False)
    i, passed = 0, weight_of(work, samples[ranking[0]])
    while passed < weight / 2:
        i += 1
        passed += weight_of(work, samples[ranking[i]])
    other = i + 1 if passed == weight / 2 else i
    return float(table[label_of(samples[ranking[i]]), column] + table[label_of(samples[ranking[other]]), column]) / 2


@inner
def _rank(table: Array, column: int, samples: Array, ranking: Array, is_in_order: bool) -> None:
    """Fill `ranking` with the rows' places, in order of target. Shell's sort needs no memory."""
    for i in range(len(samples)):
        ranking[i] = i
    gap = 1 if is_in_order else len(samples)
    while gap > 1:
        gap = (4 * gap + 1) // 9
        for i in range(gap, len(samples)):
            place, moving = i, ranking[i]
            target = table[label_of(samples[moving]), column]
            while place >= gap and table[label_of(samples[ranking[place - gap]]), column] > target:
                ranking[place], place = ranking[place - gap], place - gap
            ranking[place] = moving
