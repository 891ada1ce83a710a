"""Takes many dense rows through the top of deep trees together, as sets of bits.

Skewed features make cuts that part only a few rows from the rest, so most steps are taken in a crowd. With the rows in
order of each feature, those left of a cut are a set that was made beforehand, and a few more.
"""

from typing import NamedTuple

import numpy as np

from tickpack.trees.compiled.jit import Array, entry, inner
from tickpack.trees.compiled.lanes import WORD, count_bits, first_bit, prefetch

MIN_ROWS, MIN_PAIRS = 2000, 100_000  # that are worth asking about
MAX_ROWS, MAX_FEATURES = 12_288, 128  # an index grows with the square of its rows
MIN_SHARE = 1 / 50  # of the rows; fewer are faster one by one
MAX_CROWDS = 10  # at once: the smaller side goes first, so each is at most half of the one before
RANKS_PER_SET = 64
# What crowds cost, in steps of one row: for each row in each tree, for each tree, and for each cell of X.
PAIR_COST, TREE_COST, CELL_COST = 24, 20_000, 35
PROBES = 64


class _Index(NamedTuple):
    """For each feature."""

    values: Array  # in order, with the missing ones last
    rows: Array  # whose they are
    sets: Array  # of the first 0, RANKS_PER_SET, 2 * RANKS_PER_SET ... of these, and last of the missing ones
    tops: Array  # the greatest value in each set after the first


class _Scratch(NamedTuple):
    sets: Array
    crowds: Array  # a stack, with each one's place in `sets`
    strays: Array  # the words of the crowds that broke up, and where they did


def crowds_pay(trees: tuple[Array, ...], X: Array) -> bool:
    """Whether most of a few (row, tree) pairs take more steps than crowds would cost."""
    (nodes, _, _, roots, _), (n_rows, n_features) = trees, X.shape
    if n_features > MAX_FEATURES or n_rows * len(roots) < MIN_PAIRS:
        return False
    rows, at = np.arange(PROBES) * n_rows // PROBES, np.resize(roots, PROBES)
    for _ in range(PAIR_COST + TREE_COST // min(n_rows, MAX_ROWS) + CELL_COST * n_features // len(roots)):
        node = nodes.take(at)
        if 2 * np.count_nonzero(node["jump"]) < PROBES:
            return False
        at = at + node["jump"] + (X[rows, node["feature"]] > node["threshold"])
    return True


def head_starts(trees: tuple[Array, ...], X: Array) -> Array:
    """For each tree and row, the node where the row's crowd broke up."""
    (nodes, missing_right, _, roots, _), first = trees, 0
    starts = np.empty((len(roots), len(X)), np.uint32)
    for part in np.array_split(X, -(-len(X) // MAX_ROWS)):
        columns, n_words = np.ascontiguousarray(part.T, np.float64), -(-len(part) // WORD)
        rows = columns.argsort()
        values = np.take_along_axis(columns, rows, 1)
        sets = np.zeros((len(columns), len(part) // RANKS_PER_SET + 2, n_words), np.int64)
        index = _Index(values, rows.astype(np.uint32), sets, values[:, RANKS_PER_SET - 1 :: RANKS_PER_SET].copy())
        scratch = _Scratch(
            sets=np.empty((MAX_CROWDS, n_words), np.int64),
            crowds=np.empty(MAX_CROWDS, [("node", np.uint32), ("size", np.uint32), ("place", np.uint32)]),
            strays=np.empty(len(part), [("rows", np.int64), ("word", np.uint32), ("node", np.uint32)]),
        )
        _walk((nodes, missing_right, roots), index, scratch, starts, first)
        first += len(part)
    return starts


@entry
def _walk(trees: tuple[Array, ...], index: _Index, scratch: _Scratch, starts: Array, first: int) -> None:
    (nodes, missing_right, roots), (sets, crowds, strays), n_rows = trees, scratch, index.rows.shape[1]
    _fill_sets(index)
    for tree in range(len(roots)):
        for place in range(MAX_CROWDS):
            crowds[place].node, crowds[place].size, crowds[place].place = roots[tree], n_rows, place
        for word in range(sets.shape[1]):
            sets[0, word] = ~(-2 << min(WORD, n_rows - word * WORD) - 1)
        top = n_strays = 0
        while top >= 0:
            at, size, here, there = crowds[top].node, crowds[top].size, crowds[top].place, crowds[top + 1].place
            if size < MIN_SHARE * n_rows or not nodes[at].jump:
                n_strays, top = _break_up(sets[here], at, strays, n_strays, sets[there]), top - 1
                continue
            child = at + nodes[at].jump
            prefetch(nodes, child)
            prefetch(nodes, child + 1)
            n_left = _part(index, nodes[at], missing_right, at, sets[here], sets[there])
            left, right = crowds[top + (2 * n_left < size)], crowds[top + (2 * n_left >= size)]
            left.node, left.size, left.place = child, n_left, here
            right.node, right.size, right.place = child + 1, size - n_left, there
            top += 1
        _note_strays(strays, n_strays, starts[tree, first:])


@inner
def _fill_sets(index: _Index) -> None:
    for feature in range(len(index.rows)):
        sets = index.sets[feature]
        for rank in range(index.rows.shape[1]):
            row, place = index.rows[feature, rank], rank // RANKS_PER_SET + 1
            if np.isnan(index.values[feature, rank]):
                sets[-1, row // WORD] |= 1 << row % WORD
            elif place < len(sets) - 1:
                sets[place, row // WORD] |= 1 << row % WORD
        for place in range(1, len(sets) - 1):
            for word in range(sets.shape[1]):
                sets[place, word] |= sets[place - 1, word]


@inner
def _part(index: _Index, node: Array, missing_right: Array, at: int, left: Array, right: Array) -> int:
    """Move the rows that go right out of `left`, and count those that stay."""
    place = _count_up_to(index.tops[node.feature], node.threshold)
    first, values, n_left = place * RANKS_PER_SET, index.values[node.feature], 0
    prefetch(index.rows[node.feature], first)
    last = first + _count_up_to(values[first : first + RANKS_PER_SET], node.threshold)
    lowest = index.sets[node.feature, place]
    missing = index.sets[node.feature, -1 if np.isnan(values[-1]) and not missing_right[at] else place]
    for word in range(len(left)):
        staying = left[word] & (lowest[word] | missing[word])
        left[word], right[word], n_left = staying, left[word] ^ staying, n_left + count_bits(staying)
    for row in index.rows[node.feature, first:last]:
        its = np.uint32(row // WORD)
        bit = right[its] & 1 << row % WORD
        left[its], right[its], n_left = left[its] | bit, right[its] ^ bit, n_left + (bit != 0)
    return n_left


@inner
def _count_up_to(values: Array, limit: float) -> int:
    """Faster than a binary search, whose every step waits for the last."""
    count = 0
    for i in range(len(values)):
        count += values[i] <= limit
    return count


@inner
def _break_up(rows: Array, node: int, strays: Array, n_strays: int, words: Array) -> int:
    count = 0
    for word in range(len(rows)):
        words[np.uint64(count)] = word
        count += rows[word] != 0
    for i in range(count):
        stray = strays[np.uint64(n_strays + i)]
        stray.rows, stray.word, stray.node = rows[np.uint64(words[i])], words[i], node
    return n_strays + count


@inner
def _note_strays(strays: Array, count: int, starts: Array) -> None:
    """A row from each word in turn, as a loop over one word's few rows would be mispredicted."""
    while count:
        kept = 0
        for i in range(count):
            rows, word, node = strays[i].rows, strays[i].word, strays[i].node
            starts[np.uint64(word * WORD + first_bit(rows))] = node
            rest = strays[np.uint64(kept)]
            rest.rows, rest.word, rest.node = rows & (rows - 1), word, node
            kept += rest.rows != 0
        count = kept
