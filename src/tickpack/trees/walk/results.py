"""From the leaves that a tile of rows reached in a few trees, to the walk's result."""

import math

import numpy as np

from tickpack.trees.compiled.jit import Array, inner


@inner
def record(trees: tuple[Array, ...], first_tree: int, n_trees: int, reached: Array, mean: Array, leaves: Array) -> None:
    """`reached` holds a leaf for each of the tile's rows, tree after tree. Trees must be recorded in order."""
    _, _, value_index, roots, values = trees
    for tree in range(n_trees):
        for row in range(len(leaves)):
            leaves[row, first_tree + tree] = reached[tree * len(leaves) + row]
    n_rows, width = mean.shape
    scale = 2.0 ** -math.frexp(len(roots) - 1.0)[1]  # exact, and no sum overflows
    for tree in range(n_trees):
        for row in range(n_rows):
            index = value_index[reached[np.uint64(tree * n_rows + row)]]
            if width <= 2:  # spares the usual widths the set-up of a vectorised loop
                mean[row, 0] += values[index, 0] * scale
                if width == 2:
                    mean[row, 1] += values[index, 1] * scale
            else:
                for column in range(width):
                    mean[row, column] += values[index, column] * scale
    if first_tree + n_trees == len(roots):
        for row in range(n_rows):
            for column in range(width):
                mean[row, column] /= len(roots) * scale
