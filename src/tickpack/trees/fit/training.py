"""Fits a forest: the one path that the estimators and the command line share."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tickpack.trees.fit.batches import Job, grow_forest
from tickpack.trees.fit.data import TrainingSet, make_inputs, with_codes
from tickpack.trees.fit.fitted import Assembly, Fitted, Origin
from tickpack.trees.fit.monotonic import make_monotonic
from tickpack.trees.fit.parameters import Parameters
from tickpack.trees.fit.sampling import Sampling
from tickpack.trees.forest import Floats

SAFE_EXPONENT = 100  # sums of squares of weighted numbers within 2**±100 stay well in range

Report = Callable[[int, int], None]  # trees done, trees in all


def no_report(done: int, total: int) -> None:
    pass


def draw_seeds(random: np.random.RandomState, n_trees: int) -> NDArray[np.uint64]:
    return random.randint(2**64, size=int(n_trees), dtype=np.uint64)


def fit_forest(
    data: TrainingSet,
    parameters: Parameters,
    seeds: NDArray[np.uint64],
    report: Report,
    earlier: Fitted | None = None,
) -> Fitted:
    """Grow a tree for each seed, after those that `earlier` has."""
    n_trees, done = len(seeds), earlier.forest.n_trees if earlier else 0
    seeds = seeds[done:]
    if earlier and not len(seeds):
        return earlier
    scale = _safe_scale(data.targets.table)
    job = _make_job(data, parameters, len(seeds), scale)
    assembly = Assembly(earlier, data, n_trees)
    for batch in grow_forest(job, seeds, parameters.n_jobs, parameters.verbose):
        assembly.add(batch._replace(values=batch.values / scale))
        del batch  # before the next is made
        report(assembly.trees_done, n_trees)
    origins = (earlier.origins if earlier else []) + [Origin(job.sampling, seed) for seed in seeds.tolist()]
    fitted = assembly.finish(data, origins)
    return make_monotonic(fitted, done, job.rules.directions) if job.rules.directions.any() else fitted


def _make_job(data: TrainingSet, parameters: Parameters, n_trees: int, scale: float) -> Job:
    rules = parameters.rules(data, scale)
    inputs = with_codes(make_inputs(data.matrix, data.weights > 0), rules, n_trees)
    weights, balances = data.weights * _safe_scale(data.weights), parameters.class_weight == "balanced_subsample"
    sampling = Sampling(weights, parameters.count_draws(data.weights), balances)
    return Job(inputs, data.targets._replace(table=data.targets.table * scale), rules, sampling)


def _safe_scale(values: Floats) -> float:
    """A power of two that brings extreme values near 1, losing no digit; 1 for ordinary values."""
    exponent = int(np.frexp(max(values.max(), -values.min()))[1])
    return 1.0 if abs(exponent) <= SAFE_EXPONENT else 2.0 ** -max(min(exponent, 1000), -1000)
