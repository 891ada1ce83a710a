"""Takes sparse rows down the trees 64 at a time, as the bits of a word.

Most rows have no value for a node's feature and go the same way, so one step moves them all.
"""

from typing import Any, NamedTuple

import numpy as np

from tickpack.trees.compiled.jit import Array, entry, inner
from tickpack.trees.compiled.lanes import WORD, count_bits, first_bit, prefetch
from tickpack.trees.walk.results import record

TREES_PER_TILE = 64  # walked side by side, so that their cache misses overlap
GROUP = np.dtype([("rows", np.int64), ("node", np.uint32), ("tree", np.uint32)])  # rows that stand on one node


class _Tile(NamedTuple):
    has_value: Array  # for each feature, a bit for each row
    starts: Array  # where each feature's values are
    values: Array
    groups: Array  # on their way, at a leaf, and with a value for their node's feature
    reached: Array


def walk_sparse(trees: tuple[Array, ...], X: Any, mean: Array, leaves: Array) -> bool:
    if np.isinf(X.data).any():
        return False
    tile = _Tile(
        has_value=np.zeros(X.shape[1], np.int64),
        starts=np.empty(X.shape[1], np.int64),
        values=np.empty(min(X.nnz, WORD * np.diff(X.indptr).max(initial=0))),
        groups=np.empty((3, WORD * TREES_PER_TILE + 1), GROUP),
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
    moving, arrived, deciding = tile.groups[0], tile.groups[1], tile.groups[2]
    n_moving = n_arrived = 0
    for tree in range(len(roots)):
        n_moving += _put(moving, n_moving, ~(-2 << n_rows - 1), roots[tree], tree)
    while n_moving:
        count, n_moving, n_deciding = n_moving, 0, 0
        for group in moving[:count]:  # sorted without a branch, so that no miss waits for another
            rows, at, tree = group.rows, group.node, group.tree
            node = nodes[at]
            is_split, has_value = node.jump != 0, rows & tile.has_value[node.feature] != 0
            n_arrived += _put(arrived, n_arrived, rows, at, tree) & (not is_split)
            n_deciding += _put(deciding, n_deciding, rows, at, tree) & is_split & has_value
            n_moving += (
                _put(moving, n_moving, rows, at + node.jump + (node.threshold < 0), tree) & is_split & (not has_value)
            )
            prefetch(nodes, at + node.jump)
        for group in deciding[:n_deciding]:
            node = nodes[group.node]
            right = _rows_going_right(tile, group, node, missing_right)
            n_moving += _put(moving, n_moving, group.rows ^ right, group.node + node.jump, group.tree)
            n_moving += _put(moving, n_moving, right, group.node + node.jump + 1, group.tree)
    for group in arrived[:n_arrived]:
        rows = group.rows
        while rows:
            tile.reached[np.uint64(group.tree * n_rows + first_bit(rows))], rows = group.node, rows & (rows - 1)


@inner
def _put(groups: Array, place: int, rows: int, node: int, tree: int) -> bool:
    """True if the group has rows, and so is worth its place."""
    group = groups[np.uint64(place)]
    group.rows, group.node, group.tree = rows, node, tree
    return rows != 0


@inner
def _rows_going_right(tile: _Tile, group: Array, node: Array, missing_right: Array) -> int:
    stored = group.rows & tile.has_value[node.feature]
    right = group.rows ^ stored if node.threshold < 0 else 0
    while stored:
        row, stored = first_bit(stored), stored & (stored - 1)
        value = tile.values[_place(tile, node.feature, row)]
        right |= (value > node.threshold if value == value else missing_right[group.node]) << row
    return int(right)
