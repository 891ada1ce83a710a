"""Spares large nodes most of their reads of X, which does not fit the cache, through 16-bit codes that keep its order.

Codes only say which rows matter: those that may hold a feature's extremes, and those whose code equals a threshold's.
These are read from X itself, so a tree is the same to the last digit with codes and without.
"""

import numpy as np

from tickpack.trees.compiled.codes import EVERY_ROW, code_range, codes_between, codes_equal, gather_codes, store_word
from tickpack.trees.compiled.jit import Array, entry, inner
from tickpack.trees.compiled.lanes import (
    LANES,
    WORD,
    Lanes,
    count_by_lane,
    first_bit,
    higher,
    lane_of,
    load,
    lower,
    repeat,
    where,
)
from tickpack.trees.grow.blocks import four_columns
from tickpack.trees.grow.state import Codes, Inputs, Workspace, row_of

MISSING, BOTTOM, TOP = 0, 1, 65534  # only a feature's least and greatest value are BOTTOM and TOP
STEPS = TOP - BOTTOM - 2
LOW, HIGH, SCALE, IS_LOSSY = range(4)  # the rows of `Codes.scales`; a lossy feature's values may share a code
ROWS_PER_TILE = 32
ROWS_PER_EXTREME = 16  # with more extremes than this allows, it is faster to read all rows


def encode(X: Array, side_by_side: int, min_rows: int) -> Codes:
    """By column, with `side_by_side` features to a column."""
    column, lane = np.divmod(np.arange(X.shape[1]), side_by_side)
    cells = np.empty((column[-1] + 1) * len(X) * side_by_side, np.uint16)
    codes = Codes(cells, column * len(X) * side_by_side + lane, side_by_side, np.empty((4, X.shape[1])), min_rows)
    _fill_codes(X, codes, np.empty((ROWS_PER_TILE, X.shape[1]), np.uint16))
    return codes


@entry
def _fill_codes(X: Array, codes: Codes, tile: Array) -> None:
    low, high, scale, is_lossy = codes.scales[LOW], codes.scales[HIGH], codes.scales[SCALE], codes.scales[IS_LOSSY]
    for feature in range(X.shape[1]):
        low[feature], high[feature], is_lossy[feature] = np.inf, -np.inf, 0.0
    for row in range(len(X)):
        for feature in range(X.shape[1]):
            value = X[row, feature]
            low[feature] = value if value < low[feature] else low[feature]
            high[feature] = value if value > high[feature] else high[feature]
            is_lossy[feature] += np.floor(value) < value
    for feature in range(X.shape[1]):
        scale[feature] = min(max(1 / (high[feature] - low[feature]), 1e-300), 1e300)
        is_lossy[feature] += STEPS * scale[feature] < 4  # otherwise whole numbers get a code each
    for start in range(0, len(X), ROWS_PER_TILE):
        rows = X[start : start + ROWS_PER_TILE]
        for row in range(len(rows)):
            for feature in range(X.shape[1]):
                tile[row, feature] = _code_of(rows[row, feature], low[feature], high[feature], scale[feature])
        for feature in range(X.shape[1]):
            first = codes.starts[feature] + start * codes.step
            for row in range(len(rows)):
                codes.cells[np.uint64(first + row * codes.step)] = tile[row, feature]


@inner
def _code_of(value: float, low: float, high: float, scale: float) -> int:
    """The root gives more codes to low values, where those of a feature with a long tail crowd."""
    step = np.int32(np.sqrt(np.float32(min(1.0, abs(value - low) * scale))) * np.float32(STEPS))
    code = TOP if value >= high else BOTTOM if value <= low else BOTTOM + 1 + step
    return int(code if value == value else MISSING)


@inner
def copy_codes(codes: Codes, work: Workspace, samples: Array, features: Array, in_order: bool) -> None:
    """Fill `work.codes` with up to eight features of each row, and its last word with the last row."""
    a, b, c, d = _four_starts(codes.starts, features, 0)
    e, f, g, h = _four_starts(codes.starts, features, 4)
    if in_order and codes.step == LANES:
        _copy_rows(codes, samples, a, (0, 1, 2, 3, 4, 5, 6, 7), work.codes)
    elif len(features) <= 4:
        _copy_rows(codes, samples, 0, (a, b, c, d), work.codes)
    elif len(features) <= 6:
        _copy_rows(codes, samples, 0, (a, b, c, d, e, f), work.codes)
    else:
        _copy_rows(codes, samples, 0, (a, b, c, d, e, f, g, h), work.codes)
    for i in range(LANES):
        gather_codes(work.codes, (len(samples) - 1) * LANES, (0, 1, 2, 3, 4, 5, 6, 7), work.codes, len(samples) + i)


@inner
def _four_starts(starts: Array, features: Array, first: int) -> tuple[int, ...]:
    a, b, c, d = four_columns(features, first)
    return starts[a], starts[b], starts[c], starts[d]


@inner
def _copy_rows(codes: Codes, samples: Array, first: int, offsets: tuple[int, ...], block: Array) -> None:
    for i in range(len(samples)):
        gather_codes(codes.cells, first + row_of(samples[i]) * codes.step, offsets, block, i)


@inner
def read_extremes(inputs: Inputs, work: Workspace, samples: Array, features: Array, rank: int) -> int:
    """Fill a few rows of the block with each lane's `rank` least, greatest and missing values, which fix its cuts.

    A lane with fewer repeats one of its other values, which changes no cut. Returns the number of rows, or 0 if
    the codes tell too few values apart, as where an outlier stretches their range.
    """
    for lane in range(LANES):
        work.lengths[lane] = 0
    n_rows = _find_extremes(inputs, work, len(samples), features, rank)
    for lane in range(len(features)):
        other = 0
        for i in range(n_rows):
            place = work.extremes[i, lane] if i < work.lengths[lane] else other
            other += i < work.lengths[lane] and place == other
            work.block[i, lane] = _value(inputs, samples[np.uint64(place)], features[lane])
    return n_rows


@inner
def _value(inputs: Inputs, sample: Array, feature: int) -> float:
    row = row_of(sample)
    return float(inputs.float64[row, feature] if len(inputs.float64) else inputs.float32[row, feature])


@inner
def _find_extremes(inputs: Inputs, work: Workspace, n_rows: int, features: Array, rank: int) -> int:
    """Fill `work.extremes`, and return the longest lane's length, or 0 if that is too long."""
    n_words, lanes, lossy = -(-n_rows // LANES), ((1 << len(features)) - 1) * EVERY_ROW, 0
    for lane in range(len(features)):
        lossy |= (inputs.codes.scales[IS_LOSSY, features[lane]] > 0) << lane
    low, high = repeat(BOTTOM), repeat(TOP)
    for group in range(rank):  # a row in each group reaches both bounds
        least, most = code_range(work.codes, group * n_words // rank, (group + 1) * n_words // rank)
        low, high = higher(least, low), lower(most, high)
    # Rows with a bound's own code are all needed, unless they are known to share one value.
    mixed_low, mixed_high = lossy & (low > BOTTOM) & (low < TOP), lossy & (high > BOTTOM) & (high < TOP)
    lows_due, highs_due, missing_due = where(mixed_low, np.inf, rank), where(mixed_high, np.inf, rank), repeat(rank)
    counted = -1 if inputs.has_missing else (~(mixed_low & mixed_high) & 255) * EVERY_ROW
    word = longest = 0
    while word < n_words:
        least, most = where(lows_due > 0, low + 1, low), where(highs_due > 0, high - 1, high)
        spare, bits = (missing_due <= 0) * EVERY_ROW, 0
        while word < n_words and not bits & counted:
            bits = lanes & ~codes_between(work.codes, word, least, most)
            if spare:
                bits &= ~(spare & codes_equal(work.codes, word, MISSING))
            rest = bits & ~(-2 << min(WORD, (n_rows - word * LANES) * LANES) - 1)
            while rest:
                bit, rest = first_bit(rest), rest & (rest - 1)
                lane = bit % LANES
                work.extremes[np.uint32(work.lengths[lane]), lane] = word * LANES + bit // LANES
                work.lengths[lane] += 1
                longest = max(longest, work.lengths[lane])
                if longest > 4 * LANES * rank + n_rows // ROWS_PER_EXTREME:
                    return 0
            word += 1
        lows_due = lows_due - count_by_lane(codes_equal(work.codes, word - 1, low))
        highs_due = highs_due - count_by_lane(codes_equal(work.codes, word - 1, high))
        missing_due = missing_due - count_by_lane(codes_equal(work.codes, word - 1, MISSING))
    return longest


@inner
def mark_sides_by_codes(
    inputs: Inputs, work: Workspace, samples: Array, features: Array, cuts: tuple[Lanes, int, int], sides: Array
) -> None:
    """Like `mark_sides`. `cuts` holds the thresholds, the lanes to mark, and those whose missing values go left."""
    (thresholds, lanes, missing_left), scales = cuts, inputs.codes.scales
    for lane in range(LANES):
        feature = features[min(lane, len(features) - 1)]
        work.left_sums[0, lane] = _code_of(
            lane_of(thresholds, lane), scales[LOW, feature], scales[HIGH, feature], scales[SCALE, feature]
        )
    least, code = where(missing_left, MISSING, BOTTOM), load(work.left_sums, 0)
    for word in range(-(-len(samples) // LANES)):
        left = codes_between(work.codes, word, least, code - 1)
        ties = codes_equal(work.codes, word, code) & lanes * EVERY_ROW
        while ties:
            tie, ties = first_bit(ties), ties & (ties - 1)
            value = _value(inputs, samples[min(word * LANES + tie // LANES, len(samples) - 1)], features[tie % LANES])
            left |= (value <= lane_of(thresholds, tie % LANES)) << tie
        store_word(sides, word, left)
