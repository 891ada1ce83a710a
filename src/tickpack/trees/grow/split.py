"""Splits one node at the best of `max_features` random cuts."""

import numpy as np

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import LANES, count_bits, first_bit, lane_of, largest, uniform, where
from tickpack.trees.grow.blocks import fill_block, mark_sides
from tickpack.trees.grow.codes import choose_extreme_rows, copy_codes, mark_sides_by_codes
from tickpack.trees.grow.cuts import draw_cuts
from tickpack.trees.grow.gains import mean_rise, score_cuts
from tickpack.trees.grow.pool import IN_ORDER, draw_features, lowest_bits, retire_features
from tickpack.trees.grow.sparse import list_columns, mark_sparse_sides, scatter_columns
from tickpack.trees.grow.state import Inputs, Rules, Targets, Workspace

# Gains closer than this share are ties, which chance decides rather than rounding or the order of the features.
TIE_WIDTH = 2.0**-30
TINY_GAIN = 1e-290


@inner
def split_node(
    inputs: Inputs, targets: Targets, rules: Rules, work: Workspace, draft: Array, min_weight: float
) -> bool:
    """Record the best cut in `draft`, and part its rows into the other copy of the row order. False if it has none."""
    samples = work.samples[draft.side, draft.start : draft.end]
    parted = work.samples[1 - draft.side, draft.start : draft.end]
    is_sparse = len(inputs.sparse_starts) > 0
    size = list_columns(inputs, work, draft, samples) if is_sparse else inputs.n_features
    wanted, in_order = rules.max_features, draft.constants == IN_ORDER
    is_coded = len(samples) >= inputs.codes.min_rows and not in_order
    first = constants = max(draft.constants, 0)
    best_score, best_lane, best_sides, is_missing_seen = 0.0, -1, 0, False
    limits = (rules.min_rows_leaf, min_weight)
    while wanted > 0 and first < size:
        count = min(LANES, size - first, LANES if constants else wanted)  # spare draws stand in for constant ones
        if wanted < size - first:
            draw_features(work, first, count, size)
        rows = samples
        if is_coded:
            copy_codes(inputs.codes, work, samples, first, count)
            rows = parted[: choose_extreme_rows(inputs, work, samples, first, count, rules.min_rows_leaf, parted)]
        elif is_sparse:
            n_zero_rows = len(samples) if min_weight > 0 else rules.min_rows_leaf
            rows = parted[: scatter_columns(work, samples, first, count, n_zero_rows, parted)]
        low, high = fill_block(inputs, work, rows, first, count, in_order)
        drawn = (1 << count) - 1
        threshold, usable, has_missing, missing_left = draw_cuts(inputs, work, rows, low, high, drawn, limits)
        candidates = lowest_bits(usable, wanted)
        if candidates:
            wanted -= count_bits(candidates)
            sides = work.sides[1 - best_sides]
            if is_coded:
                mark_sides_by_codes(inputs, work, samples, first, (threshold, candidates, missing_left), sides)
            elif is_sparse:
                mark_sparse_sides(work, len(samples), rows, threshold, sides)
            else:
                mark_sides(work.block, len(samples), threshold, sides)
            gain, left_share, draft.weight = score_cuts(targets, rules.criterion, work, samples, sides)
            if len(rules.directions):
                rise = mean_rise(targets, work, samples, threshold, left_share)
                for lane in range(count):
                    feature = first + lane if in_order else work.pool[first + lane]
                    candidates &= ~((rules.directions[feature] * lane_of(rise, lane) < 0) << lane)
            score = where(candidates, (gain + TINY_GAIN) * (1.0 + TIE_WIDTH * uniform(work.random)), 0.0)
            if score > best_score:
                best_score, best_sides = largest(score), 1 - best_sides
                best_lane = first_bit(score >= best_score)
                draft.feature = first + best_lane if in_order else work.pool[first + best_lane]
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
    n_left, last = 0, len(samples) - 1
    for i in range(len(samples)):
        parted[np.uint64(n_left)] = parted[np.uint64(last - i + n_left)] = samples[i]
        n_left += sides[i] >> lane & 1
    return n_left
