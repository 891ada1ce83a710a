"""A fitted forest as a few flat arrays. It predicts without scikit-learn."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tickpack.common.errors import TickpackError
from tickpack.trees.features import Features, Matrix
from tickpack.trees.threads import threaded_map

PAIRS_PER_THREAD = 20_000  # fewer (row, tree) pairs than this do not pay for a thread
PAIRS_PER_WALK, VOTES_PER_CHUNK = 1 << 23, 1 << 16  # these bound the memory of a spread or quantile
_NO_MEAN, _NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.int64)
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))

Floats = NDArray[np.float64]
Classes = tuple[NDArray[Any], ...]  # each output's labels; none for regression


@dataclass(frozen=True, eq=False, repr=False)
class Forest:
    """All trees' nodes, end to end, each tree in breadth-first order from its entry in `roots`.

    From node `i` a row goes to `left[i]` if `row[feature[i]] <= threshold[i]`, and otherwise to `left[i] + 1`; a
    missing value goes right if `missing_right[i]`. A leaf is its own `left`, with feature 0 and an infinite
    threshold, so further steps stay on it. It predicts `values[value_index[i]]`: a number for each output, or a
    probability for each of `classes`. The forest predicts the mean over its trees.

    A regression's leaf also keeps a few of its targets, which are `values[leaf_targets[value_index[i]]]`.
    """

    nodes: NDArray[np.void]  # of NODE, whose jump is `left[i] - i`
    missing_right: NDArray[np.bool_]
    value_index: NDArray[np.uint32]
    roots: NDArray[np.int64]
    values: Floats
    features: Features
    classes: Classes = ()
    target_name: str | None = None
    leaf_targets: NDArray[np.uint32] = field(default_factory=lambda: own_targets(0, 0))

    @staticmethod
    def load(path: str | Path) -> "Forest":
        """Read a file that `save` wrote. A damaged one raises `TickpackError`."""
        from tickpack.trees import model_file

        return model_file.load(Path(path))

    def save(self, path: str | Path) -> None:
        from tickpack.trees import model_file

        model_file.save(self, Path(path))

    def __repr__(self) -> str:
        return f"<Forest of {self.n_trees} trees and {len(self.nodes):,} nodes, on {self.n_features} features>"

    @property
    def n_trees(self) -> int:
        return len(self.roots)

    @property
    def n_features(self) -> int:
        return self.features.count

    @property
    def feature(self) -> NDArray[np.uint32]:
        return self.nodes["feature"]

    @property
    def threshold(self) -> Floats:
        return self.nodes["threshold"]

    @property
    def left(self) -> NDArray[np.int64]:
        return np.asarray(np.arange(len(self.nodes), dtype=np.int64) + self.nodes["jump"])

    @property
    def is_leaf(self) -> NDArray[np.bool_]:
        return np.asarray(self.nodes["jump"] == 0)

    def splits_by_level(self) -> Iterator[NDArray[np.int64]]:
        """The nodes of all trees that split at depth 0, then at depth 1, and so on."""
        level, jump = self.roots, self.nodes["jump"]
        while len(splits := level[jump[level] > 0]):
            yield splits
            level = np.add.outer(splits + jump[splits], [0, 1]).ravel()

    @property
    def depth(self) -> int:
        """The most steps from a root to a leaf."""
        return sum(1 for _ in self.splits_by_level())

    def span(self, tree: int) -> slice:
        """Where a tree's nodes are."""
        return slice(self.roots[tree], self.roots[tree + 1] if tree + 1 < self.n_trees else len(self.nodes))

    def tree(self, index: int) -> "Forest":
        """One tree, as a forest that shares this one's arrays and reads an encoded matrix."""
        span, plain = self.span(index), Features(self.n_features)
        arrays = self.nodes[span], self.missing_right[span], self.value_index[span], np.zeros(1, np.int64)
        return Forest(*arrays, self.values, plain, self.classes, leaf_targets=self.leaf_targets)

    def for_encoded(self) -> "Forest":
        """The same forest, which takes every number for a code without looking."""
        return replace(self, features=Features(self.n_features))

    def predict(self, X: Any, threads: int = 1) -> NDArray[Any]:
        """Each row's number or likeliest class, with a column for each output if there are several."""
        return self.decide(self.mean(X, threads))

    def predict_proba(self, X: Any, threads: int = 1) -> Floats | list[Floats]:
        """Each row's probability of each class; a list of these if there are several outputs."""
        if not self.classes:
            raise TickpackError("a regression forest has no class probabilities")
        mean = self.mean(X, threads)
        return mean if len(self.classes) == 1 else self.by_output(mean)

    def spread(self, X: Any, threads: int = 1) -> Floats:
        """The standard deviation of the trees' predictions, shaped like their mean."""
        return self._summarise(X, threads, self.values[..., None], _deviation)

    def quantiles(self, X: Any, q: ArrayLike, threads: int = 1) -> Floats:
        """Quantiles of the training targets that share a leaf with each row. A list of `q` adds a last axis.

        This is Meinshausen's quantile regression forest, on a sample of each leaf. Without samples, as for classes,
        they are quantiles of the trees' predictions.
        """
        levels = np.asarray(q, np.float64)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise TickpackError(f"quantiles must be a number or a list of numbers from 0 to 1, not {q!r}")
        ordered, places = self._ranked_targets
        return self._summarise(X, threads, places, partial(_quantiles, levels, ordered))

    def apply(self, X: Any, threads: int = 1) -> NDArray[np.int64]:
        """The leaf that each row reaches in each tree, as an index into the forest's arrays."""
        return self._leaves(self._encode(X), threads)

    def mean(self, X: Any, threads: int = 1) -> Floats:
        """The mean row of `values` for each row of X. Trees are added in order, so threads change no digit."""
        X = self._encode(X)
        mean = np.zeros((X.shape[0], self.values.shape[1]))
        self._walk(X, mean, _NO_LEAVES, threads)
        return mean

    def by_output(self, mean: Floats) -> list[Floats]:
        """Part the columns of class probabilities by output."""
        return np.split(mean, np.cumsum([len(labels) for labels in self.classes[:-1]], dtype=np.int64), axis=1)

    def decide(self, mean: Floats) -> NDArray[Any]:
        """The predictions that rows like those of `values` stand for."""
        if not self.classes:
            return mean[:, 0] if mean.shape[1] == 1 else mean
        if len(self.classes) == 1:
            return np.asarray(self.classes[0].take(mean.argmax(1)))
        shares = self.by_output(mean)
        return np.column_stack([labels[share.argmax(1)] for labels, share in zip(self.classes, shares, strict=True)])

    def _encode(self, X: Any) -> Matrix:
        is_ready = type(X) is np.ndarray and X.ndim == 2 and X.shape[1] == self.features.count and X.dtype in _FLOATS
        return X if is_ready and X.flags.c_contiguous and self.features.takes_floats else self.features.encode(X)

    def _leaves(self, X: Matrix, threads: int) -> NDArray[np.int64]:
        leaves = np.empty((X.shape[0], self.n_trees), np.int64)
        self._walk(X, _NO_MEAN, leaves, threads)
        return leaves

    @cached_property
    def _ranked_targets(self) -> tuple[Floats, NDArray[np.uint32]]:
        """Each output's targets in order, and where each value's are among them. Places sort faster than floats."""
        own = own_targets(len(self.values), 1)
        drawn = self.leaf_targets if self.leaf_targets.size and (self.leaf_targets != own).any() else own
        rows = np.flatnonzero(np.bincount(drawn.ravel()))
        order = rows[self.values[rows].argsort(axis=0)]
        places = np.empty(self.values.shape, np.uint32)
        np.put_along_axis(places, order, np.arange(order.size, dtype=np.uint32).reshape(order.shape), axis=0)
        return np.take_along_axis(self.values, order, 0).ravel(), np.ascontiguousarray(places[drawn].swapaxes(1, 2))

    def _summarise(self, X: Any, threads: int, votes: NDArray[Any], statistic: Callable[[Any], Floats]) -> Floats:
        """`votes` has a few for each row and column of `values`. `statistic` takes all trees' and may alter them."""

        def summarise(rows: slice) -> Floats:
            leaves, parts = self._leaves(X[rows], 1), []
            for chunk in _slices(len(leaves), VOTES_PER_CHUNK // (self.n_trees * votes[0].size)):
                cast = votes.take(self.value_index.take(leaves[chunk]), axis=0).swapaxes(1, 2)
                parts.append(
                    statistic(np.ascontiguousarray(cast).reshape(*cast.shape[:2], self.n_trees * cast.shape[3]))
                )
            return np.concatenate(parts)

        X = self._encode(X)
        threads = max(1, min(threads, X.shape[0] * self.n_trees // PAIRS_PER_THREAD))
        shares = _slices(X.shape[0], min(PAIRS_PER_WALK // self.n_trees, -(-X.shape[0] // threads)))
        result = np.concatenate(list(threaded_map(summarise, shares, threads)))
        return result[:, 0] if not self.classes and self.values.shape[1] == 1 else result

    def _walk(self, X: Matrix, mean: Floats, leaves: NDArray[np.int64], threads: int) -> None:
        if threads > 1 and (threads := min(threads, X.shape[0] * self.n_trees // PAIRS_PER_THREAD)) > 1:
            shares = _slices(X.shape[0], -(-X.shape[0] // threads))
            list(threaded_map(lambda rows: self._walk(X[rows], mean[rows], leaves[rows], 1), shares, threads))
        elif not _walker()(
            (self.nodes, self.missing_right, self.value_index, self.roots, self.values), X, mean, leaves
        ):
            raise TickpackError("X contains infinity; use NaN for a missing value")


def own_targets(n_values: int, width: int) -> NDArray[np.uint32]:
    """The `leaf_targets` of values that are themselves targets."""
    return np.arange(n_values, dtype=np.uint32)[:, None].repeat(width, axis=1)


@cache
def _walker() -> Any:
    """Numba takes longer to import than a forest does to load, so it waits for the first prediction."""
    from tickpack.trees.walk import walk

    return walk


def _slices(length: int, step: int) -> list[slice]:
    """At least one, of at least one row each."""
    return [slice(start, start + max(1, step)) for start in range(0, max(1, length), max(1, step))]


def _quantiles(levels: Floats, ordered: Floats, votes: NDArray[np.uint32]) -> Floats:
    votes.sort()  # faster than np.quantile's partitions
    place = levels * (votes.shape[2] - 1)
    below, above = (ordered[votes[..., bound(place).astype(np.intp)]] for bound in (np.floor, np.ceil))
    return np.asarray(np.clip(below * (1 - place % 1) + above * (place % 1), below, above))


def _deviation(votes: Floats) -> Floats:
    size = np.ldexp(0.5, np.frexp(np.abs(votes).max(axis=2, keepdims=True))[1])  # so that squares stay in range
    votes /= size
    votes -= votes[..., :1].copy()  # so that equal votes give exactly 0
    votes -= votes.mean(axis=2, keepdims=True)
    return np.asarray(np.sqrt(np.vecdot(votes, votes) / votes.shape[2]) * size[..., 0])
