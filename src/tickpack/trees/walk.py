"""Takes rows down the trees, many (row, tree) pairs at once, so that no step waits for the one before it."""

import math

import numpy as np

from tickpack.trees.jit import Array, entry, inner

TILE = 256  # pairs in flight
STEPS_PER_SWEEP = 4
NODES_PER_CACHE_LINE = 4
NODES_WORTH_A_ROW = 200  # reading this many nodes in order costs about as much as one row's cache misses
SMALL_FOREST, CELLS_IN_CACHE, MIN_ROWS_PER_PASS = 1 << 17, 1 << 16, 64
MAX_CELLS_PER_PASS = 1 << 30  # so that a cell's place fits 32 bits
NODE, CELL, PAIR, LEAF = range(4)  # the rows of the scratch space


def scratch() -> Array:
    return np.empty((4, TILE), np.uint32)


@entry
def walk(trees: tuple[Array, ...], X: Array, stored: Array, pairs: Array, mean: Array, leaves: Array) -> bool:
    """Fill `leaves` (rows by trees) or, if it is empty, `mean` (rows by values). False if X holds an infinity.

    `stored` holds every value of X that may not be zero.
    """
    nodes, missing_right, value_index, roots, values = trees
    has_missing, has_infinity = _scan(stored.reshape(stored.size))
    if has_infinity:
        return False
    tree_size, n_features = len(nodes) // len(roots), X.shape[1]
    # A small forest leaves the cache to the rows. A large tree needs many rows to repay its way into the cache.
    rows_in_cache = min(4 * TILE, max(MIN_ROWS_PER_PASS, CELLS_IN_CACHE // n_features))
    rows_per_pass = rows_in_cache if len(nodes) <= SMALL_FOREST else max(4 * TILE, 2 * tree_size)
    rows_per_pass = max(1, min(rows_per_pass, MAX_CELLS_PER_PASS // n_features))
    scale = 2.0 ** -math.ceil(math.log2(len(roots)))  # exact, and no sum overflows
    for start in range(0, len(X), rows_per_pass):
        n_rows = min(rows_per_pass, len(X) - start)
        cells = X.reshape(X.size)[start * n_features : (start + n_rows) * n_features]
        trees_per_tile = max(1, TILE // n_rows)
        for first_tree in range(0, len(roots), trees_per_tile):
            tile_roots = roots[first_tree : first_tree + trees_per_tile]
            if n_rows * NODES_WORTH_A_ROW > tree_size and n_rows >= TILE:
                end = roots[first_tree + 1] if first_tree + 1 < len(roots) else len(nodes)
                pairs[LEAF, 0] = _read_into_cache(nodes[tile_roots[0] : end], value_index[tile_roots[0] : end])
            for first_row in range(0, n_rows, TILE):
                count = min(TILE, n_rows - first_row)
                _start_pairs(pairs, tile_roots, first_row, count, n_features)
                steps = int(math.log2(tree_size))
                _descend(nodes, missing_right, cells, pairs, count * len(tile_roots), steps, has_missing)
                rows = slice(start + first_row, start + first_row + count)
                if len(leaves):
                    _copy_leaves(pairs, len(tile_roots), leaves[rows], first_tree)
                else:
                    _add_values(pairs, len(tile_roots), value_index, values, scale, mean[rows])
    shares = mean.reshape(mean.size)
    for i in range(len(shares)):
        shares[i] /= len(roots) * scale
    return True


@inner
def _scan(cells: Array) -> tuple[bool, bool]:
    has_missing, has_infinity = False, False
    for i in range(len(cells)):
        has_missing |= cells[i] != cells[i]
        has_infinity |= abs(cells[i]) == np.inf
    return has_missing, has_infinity


@inner
def _read_into_cache(nodes: Array, value_index: Array) -> int:
    """The sum means nothing, but storing it keeps the compiler from dropping the reads."""
    total = 0
    for i in range(0, len(nodes), NODES_PER_CACHE_LINE):
        total += nodes[np.uint64(i)].jump + value_index[np.uint64(i)]
    return total


@inner
def _start_pairs(pairs: Array, roots: Array, first_row: int, n_rows: int, n_features: int) -> None:
    for tree in range(len(roots)):
        for row in range(n_rows):
            pair = np.uint64(tree * n_rows + row)
            pairs[NODE, pair], pairs[CELL, pair], pairs[PAIR, pair] = roots[tree], (first_row + row) * n_features, pair


@inner
def _descend(
    nodes: Array, missing_right: Array, cells: Array, pairs: Array, count: int, steps: int, has_missing: bool
) -> None:
    """Step every pair a few times, drop without a branch those that stand on a leaf, and repeat."""
    at, first_cell, owner, leaf = pairs[NODE], pairs[CELL], pairs[PAIR], pairs[LEAF]
    while count:
        for _ in range(steps):
            if has_missing:
                _step(nodes, missing_right, cells, at, first_cell, count, True)
            else:
                _step(nodes, missing_right, cells, at, first_cell, count, False)
        kept = np.uint64(0)
        for pair in range(count):
            node = leaf[owner[pair]] = at[pair]
            at[kept], first_cell[kept], owner[kept] = node, first_cell[pair], owner[pair]
            kept += np.uint64(nodes[node].jump != 0)
        count, steps = int(np.int64(kept)), STEPS_PER_SWEEP


@inner
def _step(
    nodes: Array, missing_right: Array, cells: Array, at: Array, first_cell: Array, count: int, has_missing: bool
) -> None:
    for pair in range(count):
        node = nodes[at[pair]]
        value = cells[np.uint32(first_cell[pair] + node.feature)]
        goes_right = value > node.threshold
        if has_missing:
            goes_right |= (value != value) & missing_right[at[pair]]
        at[pair] += node.jump + np.uint64(goes_right)


@inner
def _copy_leaves(pairs: Array, n_trees: int, leaves: Array, first_tree: int) -> None:
    for tree in range(n_trees):
        for row in range(len(leaves)):
            leaves[row, first_tree + tree] = pairs[LEAF, tree * len(leaves) + row]


@inner
def _add_values(pairs: Array, n_trees: int, value_index: Array, values: Array, scale: float, mean: Array) -> None:
    n_rows, width = mean.shape
    for tree in range(n_trees):
        for row in range(n_rows):
            index = value_index[pairs[LEAF, np.uint64(tree * n_rows + row)]]
            if width <= 2:  # spares the usual widths the set-up of a vectorised loop
                mean[row, 0] += values[index, 0] * scale
                if width == 2:
                    mean[row, 1] += values[index, 1] * scale
            else:
                for column in range(width):
                    mean[row, column] += values[index, column] * scale
