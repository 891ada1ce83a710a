"""Takes rows down the trees, many (row, tree) pairs at once, so that no step waits for the one before it."""

import numpy as np

from tickpack.trees.jit import Array, entry, inner

TILE = 256  # pairs in flight
ROWS_PER_PASS = 16_384  # each tree serves this many rows while it is in cache
STEPS_PER_SWEEP = 2
NODE, CELL, SLOT, LEAF = range(4)  # the rows of the scratch space


def scratch() -> Array:
    return np.empty((4, TILE), np.uint64)


@entry
def walk(
    nodes: Array,
    missing_right: Array,
    roots: Array,
    value_index: Array,
    values: Array,
    X: Array,
    pairs: Array,
    mean: Array,
    leaves: Array,
) -> bool:
    """Fill `leaves` (rows by trees) or, if it is empty, `mean` (rows by values). False if X holds an infinity."""
    cells, n_features, width = X.reshape(X.size), X.shape[1], values.shape[1]
    scale = 2.0**-20 if len(roots) < 2**20 else 2.0**-32
    for start in range(0, len(X), ROWS_PER_PASS):
        end = min(start + ROWS_PER_PASS, len(X))
        has_missing, has_infinity = False, False
        for cell in range(np.uint64(start * n_features), np.uint64(end * n_features)):
            has_missing |= cells[cell] != cells[cell]
            has_infinity |= abs(cells[cell]) == np.inf
        if has_infinity:
            return False
        trees_per_tile = max(1, TILE // (end - start))
        for first_tree in range(0, len(roots), trees_per_tile):
            last_tree = min(first_tree + trees_per_tile, len(roots))
            for first_row in range(start, end, TILE):
                last_row, count = min(first_row + TILE, end), np.uint64(0)
                for tree in range(first_tree, last_tree):
                    for row in range(first_row, last_row):
                        pairs[NODE, count], pairs[CELL, count], pairs[SLOT, count] = (
                            roots[tree],
                            row * n_features,
                            count,
                        )
                        count += np.uint64(1)
                if has_missing:
                    _descend(nodes, missing_right, cells, pairs, count, True)
                else:
                    _descend(nodes, missing_right, cells, pairs, count, False)
                count = np.uint64(0)
                for tree in range(first_tree, last_tree):
                    for row in range(first_row, last_row):
                        if len(leaves):
                            leaves[row, tree] = pairs[LEAF, count]
                        else:
                            index = value_index[pairs[LEAF, count]]
                            for column in range(width):
                                mean[np.uint64(row), column] += values[index, column] * scale
                        count += np.uint64(1)
    for row in range(len(mean)):
        for column in range(width):
            mean[row, column] /= len(roots) * scale
    return True


@inner
def _descend(nodes: Array, missing_right: Array, cells: Array, pairs: Array, count: int, has_missing: bool) -> None:
    """Step every pair, drop without a branch those that stand on a leaf, and repeat."""
    while count:
        kept = np.uint64(0)
        for pair in range(count):
            at, first_cell, slot = pairs[NODE, pair], pairs[CELL, pair], pairs[SLOT, pair]
            jump = np.uint32(0)
            for _ in range(STEPS_PER_SWEEP):
                node = nodes[at]
                value, jump = cells[first_cell + node.feature], node.jump
                goes_right = value > node.threshold
                if has_missing:
                    goes_right |= (value != value) & missing_right[at]
                at += jump + np.uint64(goes_right)
            pairs[LEAF, slot] = at
            pairs[NODE, kept], pairs[CELL, kept], pairs[SLOT, kept] = at, first_cell, slot
            kept += np.uint64(jump != 0)
        count = kept
