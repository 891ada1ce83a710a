"""Takes dense rows down the trees, many (row, tree) pairs at once, so that no step waits for the one before it."""

import math

import numpy as np

from tickpack.trees.compiled.jit import Array, entry, inner
from tickpack.trees.walk.results import record
from tickpack.trees.walk.steps import PAIRS_PER_STEP, step_four

TILE = 256  # pairs in flight
SCRATCH = 3, TILE + 2 * PAIRS_PER_STEP
STEPS_PER_SWEEP = 5
NODES_PER_CACHE_LINE = 4
NODES_WORTH_A_ROW = 200  # reading this many nodes in order costs about as much as one row's cache misses
SMALL_FOREST, WIDE_ROW = 1 << 17, 256  # nodes, features
CELLS_IN_CACHE, CELLS_IN_LAST_CACHE, MIN_ROWS_PER_PASS = 1 << 16, 1 << 19, 64
MAX_CELLS_PER_PASS = 1 << 30  # so that a cell's place fits 32 bits
STATE, PAIR, LEAF = range(3)  # the rows of the scratch space; a state holds a row's first cell above a node


@entry
def walk_dense(trees: tuple[Array, ...], X: Array, starts: Array, pairs: Array, mean: Array, leaves: Array) -> bool:
    """Each pair starts at its node in `starts` (trees by rows) or, if that is empty, at the root."""
    nodes, missing_right, value_index, roots, _ = trees
    tree_size, n_features = len(nodes) // len(roots), X.shape[1]
    # The cache holds a few rows for all trees, or else one large tree for enough rows to repay its way in.
    keeps_rows = len(nodes) <= SMALL_FOREST or n_features >= WIDE_ROW
    rows_in_cache = min(4 * TILE, max(MIN_ROWS_PER_PASS, CELLS_IN_CACHE // n_features))
    rows_for_tree = max(4 * TILE, tree_size // 6, min(2 * tree_size, CELLS_IN_LAST_CACHE // n_features))
    rows_per_pass = rows_in_cache if keeps_rows else rows_for_tree
    rows_per_pass = max(1, min(rows_per_pass, MAX_CELLS_PER_PASS // n_features))
    steps = STEPS_PER_SWEEP if len(starts) else int(math.log2(tree_size)) + 1  # few leaves are nearer
    for start in range(0, len(X), rows_per_pass):
        n_rows = min(rows_per_pass, len(X) - start)
        cells = X.reshape(X.size)[start * n_features : (start + n_rows) * n_features]
        has_missing, has_infinity = _scan(cells)
        if has_infinity:
            return False
        trees_per_tile = max(1, TILE // n_rows)
        for first_tree in range(0, len(roots), trees_per_tile):
            tile_roots = roots[first_tree : first_tree + trees_per_tile]
            if n_rows * NODES_WORTH_A_ROW > tree_size and n_rows >= TILE and not keeps_rows:
                end = roots[first_tree + 1] if first_tree + 1 < len(roots) else len(nodes)
                pairs[LEAF, 0] = _read_into_cache(nodes[tile_roots[0] : end], value_index[tile_roots[0] : end])
            for first_row in range(0, n_rows, TILE):
                count = min(TILE, n_rows - first_row)
                _start_pairs(pairs, tile_roots, starts[first_tree:], start, first_row, count, n_features)
                _descend(nodes, missing_right, cells, pairs, count * len(tile_roots), steps, has_missing)
                rows = slice(start + first_row, start + first_row + count)
                record(trees, first_tree, len(tile_roots), pairs[LEAF], mean[rows], leaves[rows])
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
def _start_pairs(
    pairs: Array, roots: Array, starts: Array, start: int, first_row: int, n_rows: int, n_features: int
) -> None:
    for tree in range(len(roots)):
        for row in range(n_rows):
            pair = np.uint64(tree * n_rows + row)
            node = starts[tree, np.uint64(start + first_row + row)] if len(starts) else roots[tree]
            pairs[STATE, pair], pairs[PAIR, pair] = (first_row + row) * n_features << 32 | node, pair


@inner
def _descend(
    nodes: Array, missing_right: Array, cells: Array, pairs: Array, count: int, steps: int, has_missing: bool
) -> None:
    """Step every pair a few times, drop without a branch those that stand on a leaf, and repeat."""
    states, owner, leaf = pairs[STATE], pairs[PAIR], pairs[LEAF]
    while count:
        for spare in range(PAIRS_PER_STEP - 1):  # so that the last step is a whole one
            states[np.uint64(count + spare)] = states[0]
        for _ in range(steps):
            if has_missing:
                _step_with_missing(nodes, missing_right, cells, states, count)
            else:
                for i in range(0, count, PAIRS_PER_STEP):
                    step_four(nodes, cells, states, i)
        kept = np.uint64(0)
        for i in range(count):
            state, pair = states[i], owner[i]
            leaf[pair], states[kept], owner[kept] = np.uint32(state), state, pair
            kept += np.uint64(nodes[np.uint32(state)].jump != 0)
        count, steps = int(np.int64(kept)), STEPS_PER_SWEEP


@inner
def _step_with_missing(nodes: Array, missing_right: Array, cells: Array, states: Array, count: int) -> None:
    for i in range(count):
        state = states[i]
        node = nodes[np.uint32(state)]
        value = cells[(state >> np.uint64(32)) + node.feature]
        goes_right = (not node.threshold >= value) & ((value == value) | missing_right[np.uint32(state)])
        states[i] = state + node.jump + np.uint64(goes_right)
