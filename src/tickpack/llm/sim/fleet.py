"""Running a whole simulation. Replicas that take turns never affect each other, so they can run on many cores."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tickpack.llm.sim.deployment import Deployment
from tickpack.llm.sim.records import RequestRecords
from tickpack.llm.sim.result import Result
from tickpack.llm.sim.simulation import Simulation, triage
from tickpack.llm.sim.workload import Workload

Progress = Callable[[float, float], None]  # told how much is done, of how much
MANY_REQUESTS = 40_000  # fewer take less time than starting other processes
MOST_GROUPS = 16


def simulate(workload: Workload, deployment: Deployment, progress: Progress | None = None, jobs: int = -1) -> Result:
    """The result is the same for any number of `jobs`."""
    takes_turns = deployment.routing == "round-robin" and deployment.replicas > 1
    are_coupled = workload.is_closed_loop or deployment.prefill_replicas
    if takes_turns and not are_coupled and jobs != 1 and len(workload) >= MANY_REQUESTS:
        return _simulate_apart(workload, deployment, progress, jobs)
    simulation = Simulation(workload, deployment)
    for _ in simulation.run():
        if progress:
            progress(simulation.finished, len(workload))
    return simulation.result()


def _simulate_apart(workload: Workload, deployment: Deployment, progress: Progress | None, jobs: int) -> Result:
    from joblib import Parallel, delayed

    order, rejections = triage(workload, deployment.settings)
    if len(order) < deployment.replicas:
        return simulate(workload, deployment, progress, jobs=1)
    groups = np.array_split(np.arange(deployment.replicas), min(deployment.replicas, MOST_GROUPS))
    shares = [order[np.isin(np.arange(len(order)) % deployment.replicas, group)] for group in groups]
    parts = Parallel(n_jobs=jobs, return_as="generator")(
        delayed(simulate)(workload.subset(rows), replace(deployment, replicas=len(group)), jobs=1)
        for group, rows in zip(groups, shares, strict=True)
    )
    records, runs, stalls = RequestRecords(workload), [], []
    for group, rows, part in zip(groups, shares, parts, strict=True):
        for name, column in vars(part.records).items():
            np.asarray(getattr(records, name))[rows] = column
        np.asarray(records.replica)[rows] += group[0]
        runs += part.runs
        stalls.append(part.stalls)
        if progress:
            progress(len(runs), deployment.replicas)
    return Result(workload, deployment, records, rejections, runs, np.concatenate(stalls))
