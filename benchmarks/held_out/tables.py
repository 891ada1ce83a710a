"""A sparse matrix product, and three dynamic programs: edit distance, the knapsack and all shortest paths."""

import math

import numpy as np
from scipy.sparse import csgraph, csr_array

from held_out.counts import Work, counted
from tickpack.vliw import Consumed, In, Out, arange, assume, full, kernel, maximum, minimum, repeat, where
from tickpack.vliw.gallery.paths import floyd_warshall

WIDTH = 12
HEAVIEST = 256


def library_product(columns, entries, x):
    starts = np.arange(0, len(entries) + 1, WIDTH)
    return csr_array((entries.astype(np.uint64), columns, starts), (len(x), len(x))) @ x.astype(np.uint64)


@counted(
    library_product,
    lambda rows: [
        Work(arithmetic=WIDTH * rows, scalar=WIDTH * rows, gathered=WIDTH * rows, read=2 * WIDTH * rows, written=rows)
    ],
)
@kernel(sizes=lambda rows=32768: {"columns": WIDTH * rows, "entries": WIDTH * rows, "x": rows, "y": rows})
def ellpack(columns: In, entries: In, x: In, y: Out) -> None:
    """A square matrix with equally many entries in each row, times a vector."""
    y[:] = (entries * x[columns]).reshape(-1, WIDTH).sum(axis=1)


def plain_edit_distances(first, second, distances):
    def distance(a, b):
        table = {(i, j): i + j for i in range(len(a) + 1) for j in range(len(b) + 1)}
        for i, j in table:
            if i and j:
                table[i, j] = min(
                    table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
                )
        return table[len(a), len(b)]

    return list(map(distance, *(letters.reshape(len(distances), -1).tolist() for letters in (first, second))))


@counted(
    plain_edit_distances,
    lambda pairs, letters: [
        Work(arithmetic=5 * pairs * letters**2, selects=2 * pairs * letters**2, read=2 * pairs * letters)
    ],
)
@kernel(sizes=lambda pairs=1024, letters=32: {"first": pairs * letters, "second": pairs * letters, "distances": pairs})
def edit_distance(first: In, second: In, distances: Out) -> None:
    """Levenshtein's, of many pairs of reads of DNA, by Wagner and Fischer's rows."""
    assume((first < 4) & (second < 4))
    a, b = first.reshape(len(distances), -1), second.reshape(len(distances), -1)

    def next_row(i, above):
        row = [above[0] + 1]
        for j in range(b.shape[1]):
            row.append(minimum(minimum(above[j + 1], row[j]) + 1, above[j] + (a[:, i] != b[:, j])))
        return tuple(row)

    distances[:] = repeat(a.shape[1], next_row, tuple(full(len(a), j) for j in range(b.shape[1] + 1)))[-1]


def best_of_exact_weights(weights, values, table):
    capacity = len(table) - HEAVIEST - 1
    reached = {0: 0}
    for weight, value in zip(weights.tolist(), values.tolist(), strict=True):
        for load, worth in list(reached.items()):
            if load + weight <= capacity and reached.get(load + weight, -1) < worth + value:
                reached[load + weight] = worth + value
    return [max(reached.values())]


@counted(
    best_of_exact_weights,
    lambda items, capacity: (
        [Work(arithmetic=3 * capacity, selects=2 * capacity, read=2 * capacity, written=capacity)] * items
    ),
)
@kernel(
    sizes=lambda items=256, capacity=10000: {
        "weights": items,
        "values": items,
        "best": 1,
        "table": HEAVIEST + capacity + 1,
    }
)
def knapsack(weights: In, values: In, best: Out, table: Consumed) -> None:
    """The table has the best value for each capacity, after a margin that a look-up may reach back into."""
    assume((weights <= HEAVIEST) & (values < 1000))
    capacities = arange(len(table) - HEAVIEST)

    def add_item(i):
        with_item = table[HEAVIEST - weights[i] + capacities] + values[i]
        table[HEAVIEST:] = maximum(table[HEAVIEST:], where(capacities >= weights[i], with_item, 0))

    table[:] = 0
    repeat(len(weights), add_item)
    best[0] = table[-1]


def library_paths(distances):
    return csgraph.dijkstra(distances.reshape(math.isqrt(len(distances)), -1)).astype(np.int64)


counted(
    library_paths,
    lambda towns: [Work(arithmetic=2 * towns**2, selects=towns**2, read=towns**2, written=towns**2)] * towns,
    towns=160,
)(floyd_warshall)
