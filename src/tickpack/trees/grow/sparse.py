"""Reads the columns of a node's rows from a sparse matrix, through a copy of its stored values in order of column."""

import numpy as np

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import Lanes, load, store
from tickpack.trees.grow.state import Inputs, Workspace, row_of

START, END, SIZE = range(3)  # in `work.copied`: the rows that the copy covers, and how many columns it has


@inner
def list_columns(inputs: Inputs, work: Workspace, draft: Array, samples: Array) -> int:
    """Put the columns with a stored value in the pool, and return how many they are.

    Most cuts of sparse rows part only a few from the rest, so a node keeps an ancestor's copy while it can.
    """
    copied = work.copied
    for i in range(len(samples)):
        work.places[row_of(samples[i])] = i
    is_covered = copied[START] <= draft.start and draft.end <= copied[END]
    if not (is_covered and 2 * len(samples) > copied[END] - copied[START]):
        for column in work.pool[: copied[SIZE]]:
            work.columns[column].length = 0
        copied[START], copied[END], copied[SIZE] = draft.start, draft.end, _copy_by_column(inputs, work, samples)
        draft.constants = 0
    return int(copied[SIZE])


@inner
def _copy_by_column(inputs: Inputs, work: Workspace, samples: Array) -> int:
    starts, n_columns, n_values = inputs.sparse_starts, np.uint64(0), np.uint64(0)
    for sample in samples:
        for stored in range(starts[row_of(sample)], starts[row_of(sample) + 1]):
            column = inputs.sparse_columns[stored]
            work.pool[n_columns] = column
            n_columns += np.uint64(work.columns[column].length == 0)
            work.columns[column].length += 1
    for column in work.pool[:n_columns]:
        n_values += work.columns[column].length
        work.columns[column].start = n_values
    for sample in samples:
        for stored in range(starts[row_of(sample)], starts[row_of(sample) + 1]):
            span = work.columns[inputs.sparse_columns[stored]]
            span.start = place = span.start - np.uint64(1)
            work.cells[place].value, work.cells[place].row = inputs.sparse_values[stored], row_of(sample)
    return int(np.int64(n_columns))


@inner
def scatter_columns(work: Workspace, samples: Array, first: int, count: int, n_zero_rows: int, chosen: Array) -> int:
    """Fill the block with `count` columns from `work.pool[first:]`, and count its rows into `chosen`.

    They are the rows with a stored value there, and `n_zero_rows` others, which stand for the rest.
    """
    n_chosen = 0
    for lane in range(count):
        span = work.columns[work.pool[first + lane]]
        for stored in range(span.start, span.start + span.length):
            cell = work.cells[stored]
            place = work.places[cell.row]
            if place < len(samples) and row_of(samples[place]) == cell.row:
                n_chosen = _choose(work, samples[place], chosen, n_chosen)
                work.block[work.slots[cell.row], np.uint64(lane)] = cell.value
    i, wanted = 0, min(len(samples), n_chosen + n_zero_rows)
    while n_chosen < wanted:
        i, n_chosen = i + 1, _choose(work, samples[i], chosen, n_chosen)
    return n_chosen


@inner
def _choose(work: Workspace, sample: Array, chosen: Array, n_chosen: int) -> int:
    """Give a row a slot of zeros in the block, unless it has one."""
    slot = work.slots[row_of(sample)]
    if slot < n_chosen and chosen[slot] == sample:
        return n_chosen
    work.slots[row_of(sample)], chosen[np.uint64(n_chosen)] = n_chosen, sample
    store(work.block, n_chosen, 0.0)
    return n_chosen + 1


@inner
def mark_sparse_sides(work: Workspace, n_rows: int, chosen: Array, thresholds: Lanes, sides: Array) -> None:
    """Like `mark_sides`, after `scatter_columns`."""
    side_of_zeros = thresholds >= 0.0
    for i in range(n_rows):
        sides[i] = side_of_zeros
    for slot in range(len(chosen)):
        sides[work.places[row_of(chosen[slot])]] = load(work.block, slot) <= thresholds
