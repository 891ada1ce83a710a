"""What the grower reads, its scratch space, and what it writes."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from tickpack.trees.grow.lanes import LANES
from tickpack.trees.jit import Array


class Criterion(IntEnum):
    SQUARED = 0  # squared error; on one-hot targets this is Gini impurity
    DIVERGENCE = 1  # Poisson deviance; on one-hot targets this is entropy
    ABSOLUTE = 2


class Target(IntEnum):
    CLASS = 0
    NUMBER = 1
    VECTOR = 2  # several outputs of either kind


class Inputs(NamedTuple):
    """X in one of three forms, the others being empty, so that one compiled grower serves all."""

    float32: Array
    float64: Array
    sparse_values: Array  # compressed sparse rows
    sparse_columns: Array
    sparse_starts: Array
    n_features: int
    has_missing: bool


class Targets(NamedTuple):
    """Row i's target is `table[label[i]]`. Classes are one-hot, and several outputs stand side by side."""

    table: Array
    label: Array
    order: Array  # the rows, with equal labels together; for absolute error, sorted by target
    kind: int
    is_one_hot: bool


class Rules(NamedTuple):
    criterion: int
    max_features: int
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    min_weight_share: float
    min_gain_share: float  # of the tree's total weight, like the next
    cost_per_leaf: float
    max_leaves: int  # 0 for no limit
    loss_unit: float  # turns the criterion's sums into scikit-learn's impurity times weight


# A node while its tree grows. Its rows are `rows[side, start:end]`, and its children are `child` and `child + 1`.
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
WEIGHT, KEY = 0, 1  # the columns of `Workspace.samples`


class Workspace(NamedTuple):
    random: Array
    samples: Array  # each row's weight in this tree, beside its target if that is one number, or else its label
    rows: Array  # two copies of the row order: a split reads one and writes the other
    drafts: Array
    queue: Array  # drafts waiting their turn
    pool: Array  # the features, with those known to be constant in the node first
    blocks: Array  # two blocks of eight features' values: the best so far, and the one being scored
    left_sums: Array  # the sums of each column of the targets, left of each lane's cut
    sums: Array  # the same for the whole node
    sparse_links: Array  # for each stored value in the node: the last in its column, and its row's place
    sparse_heads: Array

    @staticmethod
    def allocate(inputs: Inputs, targets: Targets) -> "Workspace":
        n_rows, width = len(targets.label), targets.table.shape[1]
        padded = np.empty((2 * n_rows + 1) * LANES)
        aligned = padded[-padded.ctypes.data // 8 % LANES :][: 2 * n_rows * LANES]
        return Workspace(
            random=np.empty(1, np.uint64),
            samples=np.empty((n_rows, 2)),
            rows=np.empty((2, n_rows), np.uint32),
            drafts=np.empty(2 * n_rows, DRAFT),
            queue=np.empty(2 * n_rows, np.uint32),
            pool=np.zeros(inputs.n_features + LANES, np.uint32),
            blocks=aligned.reshape(2, n_rows, LANES),
            left_sums=np.empty((width, LANES)),
            sums=np.empty(width),
            sparse_links=np.empty((len(inputs.sparse_values), 2), np.int64),
            sparse_heads=np.full(inputs.n_features, -1, np.int64),
        )


class Grown(NamedTuple):
    """Finished trees, end to end. `Forest` describes the first four arrays."""

    nodes: Array
    missing_right: Array
    value_index: Array  # a row of the targets' table or, counting on from its end, of `values`
    roots: Array
    values: Array  # of the leaves that hold several targets
    rows: Array
    weight: Array
    loss: Array  # impurity times weight: what a split removes, or what a leaf keeps
