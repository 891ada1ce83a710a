"""Reads the columns of a node's rows from a sparse matrix, through a copy of its stored values in order of column."""

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import store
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
    starts, n_columns, n_values = inputs.sparse_starts, 0, 0
    for sample in samples:
        for column in inputs.sparse_columns[starts[row_of(sample)] : starts[row_of(sample) + 1]]:
            work.pool[n_columns] = column
            n_columns += work.columns[column].length == 0
            work.columns[column].length += 1
    for column in work.pool[:n_columns]:
        n_values += work.columns[column].length
        work.columns[column].start = n_values
    for sample in samples:
        for stored in range(starts[row_of(sample)], starts[row_of(sample) + 1]):
            span = work.columns[inputs.sparse_columns[stored]]
            span.start -= 1
            work.cells[span.start].value, work.cells[span.start].row = inputs.sparse_values[stored], row_of(sample)
    return n_columns


@inner
def scatter_columns(work: Workspace, samples: Array, first: int, count: int) -> None:
    """Fill the block with `count` columns from `work.pool[first:]`."""
    for i in range(len(samples)):
        store(work.block, i, 0.0)
    for lane in range(count):
        span = work.columns[work.pool[first + lane]]
        for cell in work.cells[span.start : span.start + span.length]:
            place = work.places[cell.row]
            if place < len(samples) and row_of(samples[place]) == cell.row:
                work.block[place, lane] = cell.value
