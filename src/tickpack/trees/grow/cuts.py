"""Draws a random cut in each lane of a block. A row goes left if its value is at most the threshold."""

import numpy as np

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import Lanes, higher, load, lower, repeat, store, uniform, where
from tickpack.trees.grow.state import Inputs, Workspace, weight_of

ABOVE_ALL = float(np.finfo(np.float64).max)  # a threshold that parts the missing values from the rest
SKIPPED = float(np.int64(-1).view(np.float64))  # the NaN of all ones, which takes no blend to select


@inner
def _between(low: Lanes, high: Lanes, random: Array) -> Lanes:
    """Uniform in [low, high), even where `high - low` overflows or the two are neighbouring floats."""
    share = uniform(random)
    threshold = low * (1.0 - share) + high * share
    return where((low <= threshold) & (threshold < high), threshold, low)


@inner
def draw_cuts(
    inputs: Inputs, work: Workspace, samples: Array, low: Lanes, high: Lanes, wanted: int, min_leaf: tuple[int, float]
) -> tuple[Lanes, int, int, int]:
    """Draw cuts that leave at least `min_leaf`, as (rows, weight), on each side.

    Missing values go to a random side; failing that, to the other; failing that, to a leaf of their own. They are
    left in the block as -inf or inf. Returns the thresholds and three sets of lanes: those wanted that have a cut,
    those with missing values, and those whose missing values go left.
    """
    has_limit = min_leaf[0] > 1 or min_leaf[1] > 0
    if not (inputs.has_missing or has_limit):
        return _between(low, high, work.random), wanted & (low < high), 0, 0
    missing_left = uniform(work.random) < 0.5
    thresholds, found, has_missing = repeat(0.0), 0, 0
    for attempt in range(3):
        if inputs.has_missing:
            has_missing = _place_missing(work.block, len(samples), where(missing_left, -np.inf, np.inf))
        floor, ceiling = (low, high) if attempt < 2 else (repeat(ABOVE_ALL), repeat(np.inf))
        threshold, usable = _between(floor, ceiling, work.random), wanted & (floor < ceiling) & (low <= high)
        if has_limit:
            threshold, usable = _redraw_until_fit(work, samples, (floor, threshold, ceiling), usable, min_leaf)
        thresholds = where(usable, threshold, thresholds)
        found |= usable
        wanted &= has_missing & ~usable
        if not wanted:
            break
        missing_left = missing_left ^ wanted if attempt == 0 else missing_left & ~wanted
    return thresholds, found, has_missing, missing_left


@inner
def _place_missing(block: Array, n_rows: int, filler: Lanes) -> int:
    has_missing = 0
    for i in range(n_rows):
        values = load(block, i)
        is_present = (values >= -ABOVE_ALL) & (values <= ABOVE_ALL)
        store(block, i, where(is_present, values, filler))
        has_missing |= ~is_present
    return has_missing


@inner
def _redraw_until_fit(
    work: Workspace,
    samples: Array,
    cut: tuple[Lanes, Lanes, Lanes],
    usable: int,
    min_leaf: tuple[int, float],
) -> tuple[Lanes, int]:
    """A cut that leaves too little on one side rules out all beyond it, so draw again from the rest of the range.

    The result is uniform over the cuts that fit, and a lane is given up only if it has none.
    """
    low, threshold, high = cut
    unsettled = usable
    while unsettled:
        count, weight, total = repeat(0.0), repeat(0.0), 0.0
        below, above = repeat(-np.inf), repeat(np.inf)
        for i in range(len(samples)):
            values = load(work.block, i)
            left = values <= threshold
            count = count + where(left, 1.0, 0.0)
            below, above = higher(where(left, values, SKIPPED), below), lower(where(left, SKIPPED, values), above)
            if min_leaf[1] > 0:
                row_weight = weight_of(work, samples[i])
                weight, total = weight + where(left, row_weight, 0.0), total + row_weight
        left_short = (count < min_leaf[0]) | (weight < min_leaf[1])
        right_short = (len(samples) - count < min_leaf[0]) | (total - weight < min_leaf[1])
        unsettled &= left_short | right_short
        low, high = where(left_short, above, low), where(right_short, below, high)
        usable &= ~unsettled | (low < high)
        unsettled &= usable
        threshold = where(unsettled, _between(low, high, work.random), threshold)
    return threshold, usable
