"""Splits one node at the best of `max_features` random cuts."""

import numpy as np

from tickpack.trees.compiled.codes import load_word
from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import (
    LANES,
    count_bits,
    first_bit,
    lane_of,
    largest,
    span,
    store_shuffled,
    uniform,
    where,
)
from tickpack.trees.grow.blocks import block_range, fill_block, mark_sides
from tickpack.trees.grow.codes import copy_codes, mark_sides_by_codes, read_extremes
from tickpack.trees.grow.criteria import gain_of
from tickpack.trees.grow.cuts import draw_cuts
from tickpack.trees.grow.pool import IN_ORDER, draw_features, lowest_bits, retire_features
from tickpack.trees.grow.sparse import list_columns, mark_sparse_sides, scatter_columns
from tickpack.trees.grow.state import Inputs, Rules, Targets, Workspace
from tickpack.trees.grow.sums import mean_rise, prepare_targets, sum_sides

# Gains closer than this share are ties, which chance decides rather than rounding or the order of the features.
TIE_WIDTH = 2.0**-30
TINY_GAIN = 1e-290
# For each set of four samples that go left: `store_shuffled`'s order that puts those first and the others backwards.
_ORDERS = [sorted(range(4), key=lambda i: i if left >> i & 1 else 7 - i) for left in range(16)]
LEFT_FIRST = np.array([sum(0x22 * i + 0x10 << 8 * place for place, i in enumerate(order)) for order in _ORDERS])


@inner
def split_node(
    inputs: Inputs, targets: Targets, rules: Rules, work: Workspace, draft: Array, min_weight: float
) -> bool:
    """Record the best cut in `draft`, and part its rows into the other copy of the row order. False if it has none."""
    samples = span(work.samples[draft.side], draft.start, draft.end)
    parted = span(work.samples[np.uint8(1 - draft.side)], draft.start, draft.end)
    is_sparse = len(inputs.sparse_starts) > 0
    size = list_columns(inputs, work, draft, samples) if is_sparse else inputs.n_features
    wanted, in_order = rules.max_features, draft.constants == IN_ORDER
    first = constants = max(draft.constants, 0)
    best_score, best_lane, best_sides, is_missing_seen = 0.0, -1, 0, False
    limits = (rules.min_rows_leaf, min_weight)
    while wanted > 0 and first < size:
        count = min(LANES, size - first, LANES if constants else wanted)  # spare draws stand in for constant ones
        if wanted < size - first:
            draw_features(work, first, count, size)
        features, n_extremes = span(work.features if in_order else work.pool, first, first + count), 0
        if len(samples) >= inputs.codes.min_rows:
            copy_codes(inputs.codes, work, samples, features, in_order)
            n_extremes = read_extremes(inputs, work, samples, features, rules.min_rows_leaf)
        rows = span(samples, 0, n_extremes or len(samples))  # of extremes, only the number matters
        if is_sparse:
            n_zero_rows = len(samples) if min_weight > 0 else rules.min_rows_leaf
            rows = span(parted, 0, scatter_columns(work, samples, first, count, n_zero_rows, parted))
        if n_extremes or is_sparse:
            low, high = block_range(work.block, len(rows))
        else:
            low, high = fill_block(inputs, samples, features, in_order, work.block)
        drawn = (1 << count) - 1
        threshold, usable, has_missing, missing_left = draw_cuts(inputs, work, rows, low, high, drawn, limits)
        candidates = lowest_bits(usable, wanted)
        if candidates:
            if wanted == rules.max_features:  # only now, so that it runs while the cuts are drawn
                prepare_targets(targets, rules.is_centred, work, samples)
            wanted -= count_bits(candidates)
            sides = work.sides[1 - best_sides]
            if n_extremes:
                mark_sides_by_codes(inputs, work, samples, features, (threshold, candidates, missing_left), sides)
            elif is_sparse:
                mark_sparse_sides(work, len(samples), rows, threshold, sides)
            else:
                mark_sides(work.block, len(samples), threshold, sides)
            sums = sum_sides(targets, work, samples, sides)
            gain, draft.weight = gain_of(rules.loss, targets, work, samples, sides, sums), sums[1]
            if len(rules.directions):
                rise = mean_rise(targets, work, samples, threshold, sums[0] * (1.0 / draft.weight))
                for lane in range(count):
                    candidates &= ~((rules.directions[features[lane]] * lane_of(rise, lane) < 0) << lane)
            score = where(candidates, (gain + TINY_GAIN) * (1.0 + TIE_WIDTH * uniform(work.random)), 0.0)
            if score > best_score:
                best_score, best_sides = largest(score), 1 - best_sides
                best_lane = first_bit(score >= best_score)
                draft.feature = features[best_lane]
                draft.threshold, draft.gain = lane_of(threshold, best_lane), lane_of(gain, best_lane)
                is_missing_seen, draft.missing_right = has_missing >> best_lane & 1 > 0, ~missing_left >> best_lane & 1
        if in_order:
            constants += count - count_bits(usable)
        else:
            constants = retire_features(work.pool, first, drawn & ~usable, constants)
        first += count
    if not in_order:
        draft.constants = constants
    elif 2 * constants > size:  # from here down, skipping the constant features pays for gathering the rest
        draft.constants = 0
    if best_lane >= 0:
        n_left = _part_rows(samples, work.sides[best_sides], best_lane, parted)
        draft.middle = draft.start + n_left
        if not is_missing_seen:  # then one that comes later follows most rows
            draft.missing_right = 2 * n_left < len(samples)
    return best_lane >= 0


@inner
def _part_rows(samples: Array, sides: Array, lane: int, parted: Array) -> int:
    """Without a branch: each row is written to both ends, and the end that it belongs to moves on."""
    n_left, last, n_fours = 0, len(samples) - 1, max(0, len(samples) // 4 - 1)
    for four in range(n_fours):  # for as long as the ends are eight rows apart
        left = (load_word(sides, 4 * four) >> lane & 0x01010101) * 0x01020408 >> 24 & 15
        store_shuffled(parted, n_left, last - 3 - 4 * four + n_left, samples, 4 * four, LEFT_FIRST[np.uint8(left)])
        n_left += count_bits(left)
    for i in range(np.uint64(4 * n_fours), np.uint64(len(samples))):
        parted[np.uint64(n_left)] = parted[np.uint64(last - np.int64(i) + n_left)] = samples[i]
        n_left += sides[i] >> lane & 1
    return n_left
