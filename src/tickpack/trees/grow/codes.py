"""Spares large nodes most of their reads of X, which does not fit the cache, through 16-bit codes that keep its order.

Codes only say which rows matter: those that may hold a feature's extremes, and those whose code equals a threshold's.
These are read from X itself, so a tree is the same to the last digit with codes and without.
"""

import numpy as np

from tickpack.trees.compiled.jit import Array, entry, inner
from tickpack.trees.compiled.lanes import WORD, Lanes, codes_between, count_bits, first_bit, lane_of
from tickpack.trees.grow.state import Codes, Inputs, Workspace, row_of

MISSING, BOTTOM, TOP, PADDING = 0, 1, 65534, 65535  # only a feature's least and greatest value are BOTTOM and TOP
STEPS = TOP - BOTTOM - 2
LOW, HIGH, SCALE, IS_LOSSY = range(4)  # the rows of `Codes.scales`; a lossy feature's values may share a code
ROWS_PER_TILE = 128


def encode(X: Array, min_rows: int) -> Codes:
    codes = Codes(np.empty(X.shape[::-1], np.uint16), np.empty((4, X.shape[1])), min_rows)
    _fill_codes(X, codes)
    return codes


@entry
def _fill_codes(X: Array, codes: Codes) -> None:
    low, high, scale, is_lossy = codes.scales[LOW], codes.scales[HIGH], codes.scales[SCALE], codes.scales[IS_LOSSY]
    for feature in range(X.shape[1]):
        low[feature], high[feature], is_lossy[feature] = np.inf, -np.inf, 0.0
    for row in range(len(X)):
        for feature in range(X.shape[1]):
            value = X[row, feature]
            low[feature] = value if value < low[feature] else low[feature]
            high[feature] = value if value > high[feature] else high[feature]
            is_lossy[feature] = 1.0 if np.floor(value) < value else is_lossy[feature]
    for feature in range(X.shape[1]):
        scale[feature] = min(max(STEPS / (high[feature] - low[feature]), 1e-300), 1e300)
        is_lossy[feature] += scale[feature] < 2  # otherwise whole numbers get a code each
    for start in range(0, len(X), ROWS_PER_TILE):
        rows = X[start : start + ROWS_PER_TILE]
        for feature in range(X.shape[1]):
            scales, column = (low[feature], high[feature], scale[feature]), codes.columns[feature, start:]
            for row in range(len(rows)):
                column[row] = _code_of(rows[row, feature], *scales)


@inner
def _code_of(value: float, low: float, high: float, scale: float) -> int:
    code = BOTTOM + 1 + min((value - low) * scale, STEPS)
    code = TOP if value >= high else BOTTOM if value <= low else code
    return int(np.int32(code if value == value else MISSING))


@inner
def copy_codes(codes: Codes, work: Workspace, samples: Array, first: int, count: int) -> None:
    """Fill `work.codes` with `count` features from `work.pool[first:]`."""
    for lane in range(count):
        column = codes.columns[work.pool[first + lane]]
        for i in range(len(samples)):
            work.codes[np.uint64(lane), i] = column[row_of(samples[i])]
        for i in range(WORD):
            work.codes[lane, np.uint64(len(samples) + i)] = PADDING


@inner
def choose_extreme_rows(
    inputs: Inputs, work: Workspace, samples: Array, first: int, count: int, rank: int, chosen: Array
) -> int:
    """Count into `chosen` a few rows with each lane's `rank` least, greatest and missing values: these fix its cuts."""
    flags = work.flags[: -(-len(samples) // WORD)]
    for word in range(len(flags)):
        flags[word] = 0
    for lane in range(count):
        low, high = _extreme_codes(work.codes[lane, : len(samples)], rank)
        is_lossy = inputs.codes.scales[IS_LOSSY, work.pool[first + lane]] > 0
        for least, most, is_mixed in (
            (MISSING, MISSING - (not inputs.has_missing), False),
            (BOTTOM, low - 1 if rank > 1 else 0, True),
            (low, low, is_lossy and BOTTOM < low < TOP),
            (high, high, is_lossy and BOTTOM < high < TOP),
            (high + 1, TOP if rank > 1 else 0, True),
        ):
            wanted, word = len(samples) if is_mixed else rank, 0
            while least <= most and wanted > 0 and word < len(flags):
                bits = codes_between(work.codes, lane, word * WORD, least, most)
                flags[np.uint64(word)] |= bits
                wanted, word = wanted - count_bits(bits), word + 1
    n_chosen = 0
    for word in range(len(flags)):
        bits = flags[word]
        while bits:
            chosen[n_chosen] = samples[word * WORD + first_bit(bits)]
            n_chosen, bits = n_chosen + 1, bits & (bits - 1)
    return n_chosen


@inner
def _extreme_codes(codes: Array, rank: int) -> tuple[int, int]:
    """Bounds that at least `rank` codes reach, from below and from above: one in each of `rank` groups."""
    low, high = BOTTOM, TOP
    for group in range(rank):
        part = codes[group * len(codes) // rank : (group + 1) * len(codes) // rank]
        least, most = np.uint16(TOP - 1), np.uint16(BOTTOM)
        for i in range(len(part)):
            least, most = min(least, np.uint16(part[i] - 1)), max(most, part[i])  # MISSING wraps round
        low, high = max(low, int(least) + 1), min(high, int(most))
    return low, high


@inner
def mark_sides_by_codes(
    inputs: Inputs, work: Workspace, samples: Array, first: int, cuts: tuple[Lanes, int, int], sides: Array
) -> None:
    """Like `mark_sides`. `cuts` holds the thresholds, the lanes to mark, and those whose missing values go left."""
    (thresholds, lanes, missing_left), scales = cuts, inputs.codes.scales
    for i in range(len(samples)):
        sides[i] = 0
    while lanes:
        lane, lanes = first_bit(lanes), lanes & (lanes - 1)
        feature, threshold, bit = work.pool[first + lane], lane_of(thresholds, lane), np.uint8(1 << lane)
        code = _code_of(threshold, scales[LOW, feature], scales[HIGH, feature], scales[SCALE, feature])
        least = np.uint16(MISSING if missing_left & bit else BOTTOM)
        codes, span = work.codes[lane], np.uint16(code - least)
        for i in range(len(samples)):
            sides[i] |= bit if np.uint16(codes[i] - least) < span else np.uint8(0)
        for start in range(0, len(samples), WORD):
            ties = codes_between(work.codes, lane, start, code, code)
            while ties:
                tie, ties = start + first_bit(ties), ties & (ties - 1)
                row = row_of(samples[tie])
                value = inputs.float64[row, feature] if len(inputs.float64) else inputs.float32[row, feature]
                sides[tie] |= (value <= threshold) << lane
