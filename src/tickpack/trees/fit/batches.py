"""Shares a forest's trees among joblib's workers. A tree depends on its seed alone, so the sharing changes nothing."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from tickpack.trees.fit.sampling import Sampling
from tickpack.trees.grow.state import Grown, Inputs, Rules, Targets, Workspace
from tickpack.trees.grow.tree import grow_trees
from tickpack.trees.threads import threaded_map

ROWS_PER_BATCH = 12_000  # rows times trees: few, so that a batch stays in the cache and threads end together
TASKS_PER_WORKER = 4  # few, because each task sent to a cluster carries the training data


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    targets: Targets
    rules: Rules
    sampling: Sampling

    def batches(self, seeds: NDArray[np.uint64], multiple: int = 1) -> list[NDArray[np.uint64]]:
        count = len(seeds) * len(self.targets.label) / ROWS_PER_BATCH
        return np.array_split(seeds, min(len(seeds), int(np.ceil(count / multiple)) * multiple))


def threads_for(n_jobs: int | None) -> int:
    """How many threads `n_jobs` stands for on this machine."""
    n_jobs = n_jobs or joblib.parallel.get_active_backend(prefer="threads")[1] or 1
    return int(n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs))


def grow_forest(job: Job, seeds: NDArray[np.uint64], n_jobs: int | None, verbose: int) -> Iterator[Grown]:
    """Batches of trees, in the order of their seeds."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    is_local = getattr(backend, "uses_threads", False)
    workers = threads_for(n_jobs) if is_local else max(1, joblib.effective_n_jobs(n_jobs))
    if verbose or not is_local:
        shares = np.array_split(seeds, min(len(seeds), workers * TASKS_PER_WORKER))
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = joblib.Parallel(n_jobs, prefer="threads", verbose=verbose, return_as=return_as, batch_size=1)
        # As an argument, Dask would send the job to one worker ahead of the tasks, and lose it if that worker died.
        yield from chain.from_iterable(parallel(map(joblib.delayed(partial(_grow_share, job)), shares)))
    else:  # joblib looks for results every 10 ms, which is a whole small fit
        yield from threaded_map(_Grower(job), job.batches(seeds, workers), workers)


def _grow_share(job: Job, seeds: NDArray[np.uint64]) -> list[Grown]:
    return list(map(_Grower(job), job.batches(seeds)))


class _Grower(threading.local):
    """Grows batches, in a workspace that each thread keeps."""

    def __init__(self, job: Job) -> None:
        self._inputs, self._targets, self._rules = map(_read_only, (job.inputs, job.targets, job.rules))
        self._sampling = job.sampling
        self._work = Workspace.allocate(job.inputs, job.targets, job.sampling.is_weighted)

    def __call__(self, seeds: NDArray[np.uint64]) -> Grown:
        out, weights = Grown.allocate(self._targets, len(seeds)), self._sampling.tree_weights(seeds, self._targets)
        n_nodes, n_values = grow_trees(
            self._inputs, self._targets, self._rules, self._work, _read_only(seeds), _read_only(weights), out
        )
        lengths = {"roots": len(seeds), "values": n_values, "leaf_targets": n_values}
        return Grown(*(array[: lengths.get(name, n_nodes)] for name, array in out._asdict().items()))


def _read_only(value: Any) -> Any:
    """Numba would compile again for each mix of writable and read-only arrays."""
    if isinstance(value, tuple):
        return type(value)(*map(_read_only, value))
    if isinstance(value, np.ndarray):
        value = value.view(np.ndarray)
        value.flags.writeable = False
    return value
