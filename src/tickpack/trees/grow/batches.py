"""Shares a forest's trees among joblib's workers. A tree depends on its seed alone, so the sharing changes nothing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from tickpack.trees.forest import NODE
from tickpack.trees.grow.sampling import Sampling
from tickpack.trees.grow.state import Grown, Inputs, Rules, Targets, Workspace
from tickpack.trees.grow.tree import grow_trees

ROWS_PER_BATCH = 200_000  # rows times trees: a fraction of a second, after which progress shows and Ctrl-C acts
VALUES_PER_BATCH = 1 << 25
TASKS_PER_WORKER = 4  # few, because each task sent to a cluster carries the training data


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    targets: Targets
    rules: Rules
    sampling: Sampling

    def batches(self, seeds: NDArray[np.uint64], multiple: int = 1) -> list[NDArray[np.uint64]]:
        rows = len(seeds) * len(self.targets.label)
        count = max(rows / ROWS_PER_BATCH, rows * self.targets.table.shape[1] / VALUES_PER_BATCH)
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
    # As an argument, Dask would send the job to one worker ahead of the tasks, and lose it if that worker died.
    task = partial(_grow_share, job)
    if verbose or not is_local:
        shares = np.array_split(seeds, min(len(seeds), workers * TASKS_PER_WORKER))
        parallel = joblib.Parallel(n_jobs, prefer="threads", verbose=verbose, return_as="generator", batch_size=1)
        yield from chain.from_iterable(parallel(map(joblib.delayed(task), shares)))
    elif workers == 1:
        yield from _grow_batches(job, seeds)
    else:
        pool = ThreadPoolExecutor(workers)  # joblib looks for results every 10 ms, which is a whole small fit
        try:
            yield from chain.from_iterable(pool.map(task, job.batches(seeds, workers)))
        finally:
            pool.shutdown(cancel_futures=True)


def _grow_share(job: Job, seeds: NDArray[np.uint64]) -> list[Grown]:
    return list(_grow_batches(job, seeds))


def _grow_batches(job: Job, seeds: NDArray[np.uint64]) -> Iterator[Grown]:
    inputs, targets = Inputs(*map(_read_only, job.inputs)), Targets(*map(_read_only, job.targets))
    work = Workspace.allocate(inputs, targets, job.sampling.is_weighted)
    for batch in job.batches(seeds):
        # Room for the largest possible trees costs nothing where it is never touched.
        n_rows = len(batch) * len(targets.label)
        out = Grown(
            nodes=np.empty(2 * n_rows, NODE),
            missing_right=np.empty(2 * n_rows, np.bool_),
            value_index=np.empty(2 * n_rows, np.uint32),
            roots=np.empty(len(batch), np.int64),
            values=np.empty((n_rows // 2, targets.table.shape[1])),
            rows=np.empty(2 * n_rows, np.uint32),
            weight=np.empty(2 * n_rows),
            loss=np.empty(2 * n_rows),
        )
        weights = job.sampling.tree_weights(batch, targets)
        n_nodes, n_values = grow_trees(inputs, targets, job.rules, work, _read_only(batch), _read_only(weights), out)
        lengths = {"roots": len(batch), "values": n_values}
        yield Grown(*(array[: lengths.get(name, n_nodes)] for name, array in out._asdict().items()))
        del out  # before the next is made


def _read_only(value: Any) -> Any:
    """Numba would compile again for each mix of writable and read-only arrays."""
    if isinstance(value, np.ndarray):
        value = value.view(np.ndarray)
        value.flags.writeable = False
    return value
