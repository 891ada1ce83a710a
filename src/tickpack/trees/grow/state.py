"""What the grower reads, its scratch space, and what it writes."""

from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from tickpack.trees.compiled.jit import Array, inner
from tickpack.trees.compiled.lanes import LANES
from tickpack.trees.nodes import NODE, TARGETS_PER_LEAF

CACHE_LINE = 64  # bytes


class Target(IntEnum):
    CLASS = 0
    CLASSES = 1  # one for each of several outputs
    NUMBERS = 2  # one for each output


class Codes(NamedTuple):
    """X in 16 bits a cell, as `codes.py` describes."""

    cells: Array
    starts: Array  # of each feature in `cells`
    step: int  # from one row to the next
    scales: Array
    min_rows: int  # of a node that reads them


class Inputs(NamedTuple):
    """X in one of three forms, the others being empty, so that one compiled grower serves all."""

    float32: Array
    float64: Array
    sparse_values: Array  # compressed sparse rows
    sparse_columns: Array
    sparse_starts: Array
    codes: Codes
    n_features: int
    has_missing: bool


class Targets(NamedTuple):
    """Row i's target is `table[label[i]]`, whose rows differ. Classes are one-hot, and outputs stand side by side."""

    table: Array
    label: Array
    order: Array  # the rows, in order of label wherever the criterion needs that
    kind: int


class Rules(NamedTuple):
    loss: int
    is_centred: bool  # whether numbers are summed about one of them
    max_features: int
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    min_weight_share: float
    min_gain_share: float  # of the tree's total weight, like the next
    cost_per_leaf: float
    max_leaves: int  # 0 for no limit
    loss_unit: float  # turns the criterion's sums into scikit-learn's impurity times weight
    directions: Array  # monotonic_cst, or empty


# A node while its tree grows. Its rows are `samples[side, start:end]`, and its children are `child` and `child + 1`.
DRAFT = np.dtype(
    [
        *[(name, np.float64) for name in ("threshold", "gain", "weight")],
        *[(name, np.uint32) for name in ("start", "middle", "end", "depth", "child")],
        *[(name, np.int32) for name in ("feature", "constants")],
        ("side", np.uint8),
        ("missing_right", np.bool_),
    ],
    align=True,
)


class Workspace(NamedTuple):
    random: Array
    weights: Array  # of each row in this tree
    is_weighted: bool
    samples: Array  # two copies: a split reads one and writes the other
    drafts: Array
    queue: Array  # drafts waiting their turn
    pool: Array  # the features, with those known to be constant in the node first
    features: Array  # the same in order
    block: Array  # eight features of each row in the node
    sides: Array  # a bit for each lane in which the row goes left: for the best block so far, and for this one
    left_sums: Array  # the sums of each column of the targets, left of each lane's cut
    sums: Array  # the same for the whole node
    codes: Array  # like `block`
    extremes: Array  # each lane's places in the node that may hold an extreme
    lengths: Array  # and how many they are
    terms: Array  # for each output, the node's weighted numbers; then its weights
    shares: Array  # for each byte of `sides`, its bits as numbers: a product is faster than a mask on AVX2
    cells: Array  # the stored values of some rows of a sparse X, by column
    columns: Array  # where each column's are
    copied: Array  # which rows they are
    places: Array  # where each row is in the node, if it is
    slots: Array  # and where it is in the block
    ranking: Array  # places in the node, in order of one output

    @staticmethod
    def allocate(inputs: Inputs, targets: Targets, is_weighted: bool) -> "Workspace":
        n_rows, width = len(targets.label), targets.table.shape[1]
        return Workspace(
            random=np.empty(1, np.uint64),
            weights=np.empty(n_rows),
            is_weighted=is_weighted,
            samples=np.empty((2, n_rows), np.uint64),
            drafts=np.empty(2 * n_rows, DRAFT),
            queue=np.empty(2 * n_rows, np.uint32),
            pool=np.zeros(inputs.n_features + LANES, np.uint32),
            features=np.arange(inputs.n_features, dtype=np.uint32),
            block=_aligned(n_rows, np.float64),
            sides=np.empty((2, n_rows + LANES), np.uint8),
            left_sums=np.empty((width + 1, LANES)),
            sums=np.empty(width + 1),
            codes=_aligned(n_rows + LANES, np.uint16),
            extremes=np.empty((n_rows, LANES), np.uint32),
            lengths=np.empty(LANES, np.int64),
            terms=np.empty((width + 1, n_rows if targets.kind == Target.NUMBERS else 0)),
            shares=_shares(),
            cells=np.empty(len(inputs.sparse_values), [("value", np.float64), ("row", np.uint32)]),
            columns=np.empty(inputs.n_features, [("start", np.uint64), ("length", np.uint64)]),
            copied=np.empty(3, np.int64),
            places=np.empty(n_rows, np.uint32),
            slots=np.empty(n_rows, np.uint32),
            ranking=np.empty(n_rows, np.uint32),
        )


@cache
def _shares() -> Array:
    shares = _aligned(256, np.float64)
    shares[:] = np.arange(256)[:, None] >> np.arange(LANES) & 1
    return shares


def _aligned(n_rows: int, dtype: type) -> Array:
    """Rows of eight lanes, none of which lies in two cache lines."""
    size = n_rows * LANES * np.dtype(dtype).itemsize
    padded = np.empty(size + CACHE_LINE, np.uint8)
    return padded[-padded.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(n_rows, LANES)


@inner
def make_sample(row: int, label: int) -> Array:
    """A row takes its label along as it is moved, which saves a cache miss at every level."""
    return np.uint64(label) << np.uint64(32) | np.uint64(row)


@inner
def row_of(sample: Array) -> Array:
    return np.uint32(sample)


@inner
def label_of(sample: Array) -> Array:
    return sample >> np.uint64(32)


@inner
def weight_of(work: Workspace, sample: Array) -> float:
    return float(work.weights[row_of(sample)]) if work.is_weighted else 1.0


# What training knows of a node. Its loss is impurity times weight: what a split removes, or what a leaf keeps.
STATISTICS = np.dtype([("weight", np.float64), ("loss", np.float64), ("rows", np.uint32)])


class Grown(NamedTuple):
    """Finished trees, end to end. `Forest` describes the first four arrays."""

    nodes: Array
    missing_right: Array
    value_index: Array  # a row of the targets' table or, counting on from its end, of `values`
    roots: Array
    values: Array  # of the leaves that hold several targets
    leaf_targets: Array  # for each of `values`, some rows of the targets' table; none for classes
    statistics: Array

    @staticmethod
    def allocate(targets: Targets, n_trees: int) -> "Grown":
        """Room for the largest possible trees, which costs nothing where it is never touched."""
        n_rows = n_trees * len(targets.label)
        return Grown(
            nodes=np.empty(2 * n_rows, NODE),
            missing_right=np.empty(2 * n_rows, np.bool_),
            value_index=np.empty(2 * n_rows, np.uint32),
            roots=np.empty(n_trees, np.int64),
            values=np.empty((n_rows // 2, targets.table.shape[1])),
            leaf_targets=np.empty((n_rows // 2, TARGETS_PER_LEAF * (targets.kind == Target.NUMBERS)), np.uint32),
            statistics=np.empty(2 * n_rows, STATISTICS),
        )
