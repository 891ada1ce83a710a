"""Takes sparse rows down the trees 64 at a time, as the bits of a word.

Most rows have no value for a node's feature and go the same way, so one step moves them all.
"""

from typing import Any, NamedTuple

import numpy as np

from tickpack.trees.compiled.jit import Array, entry, inner
from tickpack.trees.compiled.lanes import WORD, count_bits, first_bit, prefetch
from tickpack.trees.walk.results import record

TREES_PER_TILE = 64  # walked side by side, so that their cache misses overlap
NODE, ROWS, TREE = range(3)  # of a group of rows on its way


class _Tile(NamedTuple):
    has_value: Array  # for each feature, a bit for each row
    starts: Array  # where each feature's values are
    values: Array
    groups: Array  # two lists: a sweep reads one and writes the other
    reached: Array


def walk_sparse(trees: tuple[Array, ...], X: Any, mean: Array, leaves: Array) -> bool:
    if np.isinf(X.data).any():
        return False
    tile = _Tile(
        has_value=np.zeros(X.shape[1], np.int64),
        starts=np.empty(X.shape[1], np.int64),
        values=np.empty(min(X.nnz, WORD * np.diff(X.indptr).max(initial=0))),
        groups=np.empty((2, WORD * TREES_PER_TILE + 1, 3), np.int64),
        reached=np.empty(WORD * TREES_PER_TILE, np.uint64),
    )
    _walk(
        trees, (X.indptr.astype(np.int64), X.indices.astype(np.uint32), X.data.astype(np.float64)), tile, mean, leaves
    )
    return True


@entry
def _walk(trees: tuple[Array, ...], X: tuple[Array, ...], tile: _Tile, mean: Array, leaves: Array) -> None:
    (nodes, missing_right, _, roots, _), (starts, columns, values) = trees, X
    for first_row in range(0, len(starts) - 1, WORD):
        edges, rows = starts[first_row : first_row + WORD + 1], slice(first_row, first_row + WORD)
        _fill_tile(tile, edges, columns, values)
        for first_tree in range(0, len(roots), TREES_PER_TILE):
            tile_roots = roots[first_tree : first_tree + TREES_PER_TILE]
            _descend(nodes, missing_right, tile_roots, len(edges) - 1, tile)
            record(trees, first_tree, len(tile_roots), tile.reached, mean[rows], leaves[rows])
        for column in columns[edges[0] : edges[-1]]:
            tile.has_value[column] = 0


@inner
def _fill_tile(tile: _Tile, edges: Array, columns: Array, values: Array) -> None:
    for row in range(len(edges) - 1):
        for column in columns[edges[row] : edges[row + 1]]:
            tile.has_value[column] |= 1 << row
    size = 0
    for row in range(len(edges) - 1):
        for i in range(edges[row], edges[row + 1]):
            if first_bit(tile.has_value[columns[i]]) == row:
                tile.starts[columns[i]] = size
                size += count_bits(tile.has_value[columns[i]])
            tile.values[_place(tile, columns[i], row)] = values[i]


@inner
def _place(tile: _Tile, feature: int, row: int) -> Array:
    return np.uint64(tile.starts[feature] + count_bits(tile.has_value[feature] & ~(-1 << row)))


@inner
def _descend(nodes: Array, missing_right: Array, roots: Array, n_rows: int, tile: _Tile) -> None:
    groups, later, count = tile.groups[0], tile.groups[1], len(roots)
    for tree in range(count):
        groups[tree, NODE], groups[tree, ROWS], groups[tree, TREE] = roots[tree], ~(-2 << n_rows - 1), tree
    while count:
        kept = np.uint64(0)
        for group in range(count):
            at, rows, tree = np.uint64(groups[group, NODE]), groups[group, ROWS], groups[group, TREE]
            node = nodes[at]
            if not node.jump:
                while rows:
                    tile.reached[np.uint64(tree * n_rows + first_bit(rows))], rows = at, rows & (rows - 1)
                continue
            stored = rows & tile.has_value[node.feature]
            right = rows ^ stored if node.threshold < 0 else 0
            while stored:
                row, stored = first_bit(stored), stored & (stored - 1)
                value = tile.values[_place(tile, node.feature, row)]
                right |= ((value > node.threshold) | ((value != value) & missing_right[at])) << row
            left = np.int64(at + node.jump)
            prefetch(nodes, left)
            for child, child_rows in (left, rows ^ right), (left + 1, right):
                later[kept, NODE], later[kept, ROWS], later[kept, TREE] = child, child_rows, tree
                kept += np.uint64(child_rows != 0)
        groups, later, count = later, groups, int(np.int64(kept))
