"""Reads the columns of a node's rows from a sparse matrix, through chains that link its stored values by column."""

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import store
from tickpack.trees.grow.state import Inputs, Workspace, row_of

START, END, SIZE = range(3)  # in `work.linked`: the rows that the chains cover, and the number of chains
PREVIOUS, ROW = range(2)  # in `work.links`


@inner
def link_columns(inputs: Inputs, work: Workspace, draft: Array, samples: Array) -> int:
    """Put the columns with a stored value in the pool, and return how many they are.

    Most cuts of sparse rows part only a few from the rest, so a node keeps an ancestor's chains while it can.
    """
    linked = work.linked
    for i in range(len(samples)):
        work.places[row_of(samples[i])] = i
    is_covered = linked[START] <= draft.start and draft.end <= linked[END]
    if is_covered and 2 * len(samples) > linked[END] - linked[START]:
        return int(linked[SIZE])
    for i in range(linked[SIZE]):
        work.heads[work.pool[i]] = -1
    size = 0
    for i in range(len(samples)):
        row = row_of(samples[i])
        for entry in range(inputs.sparse_starts[row], inputs.sparse_starts[row + 1]):
            column = inputs.sparse_columns[entry]
            previous = work.heads[column]
            work.links[entry, PREVIOUS], work.links[entry, ROW] = previous, row
            work.heads[column] = entry
            work.pool[size] = column
            size += previous < 0
    linked[START], linked[END], linked[SIZE], draft.constants = draft.start, draft.end, size, 0
    return size


@inner
def scatter_columns(inputs: Inputs, work: Workspace, samples: Array, first: int, count: int) -> None:
    """Fill the block with `count` columns from `work.pool[first:]`."""
    for i in range(len(samples)):
        store(work.block, i, 0.0)
    for lane in range(count):
        entry = work.heads[work.pool[first + lane]]
        while entry >= 0:
            row = work.links[entry, ROW]
            place = work.places[row]
            if place < len(samples) and row_of(samples[place]) == row:
                work.block[place, lane] = inputs.sparse_values[entry]
            entry = work.links[entry, PREVIOUS]
