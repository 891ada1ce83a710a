"""Replaying a workload on a deployment."""

from collections.abc import Callable, Iterator

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.sim.deployment import Deployment
from tickpack.llm.sim.records import RUN, RequestRecords
from tickpack.llm.sim.replica import Replica
from tickpack.llm.sim.result import Result
from tickpack.llm.sim.routing import ROUTERS
from tickpack.llm.sim.workload import Workload

Progress = Callable[[float, float], None]
SLICES = 32


def simulate(workload: Workload, deployment: Deployment, progress: Progress | None = None) -> Result:
    simulation = Simulation(workload, deployment)
    for _ in simulation.run():
        if progress:
            progress(simulation.finished, len(workload))
    return simulation.result()


class Simulation:
    def __init__(self, workload: Workload, deployment: Deployment) -> None:
        if deployment.routing not in ROUTERS:
            raise TickpackError(f"routing must be one of {', '.join(ROUTERS)}, not {deployment.routing!r}")
        self._workload, self._deployment = workload, deployment
        self._records = RequestRecords(workload)
        self._replicas = [Replica(workload, deployment, self._records) for _ in range(deployment.replicas)]
        # As vLLM's server does, refuse at the door what could not run to its end, rather than cut it short.
        lengths = zip(workload.input_tokens.tolist(), workload.output_tokens.tolist(), strict=True)
        causes = (deployment.settings.refusal(*pair) for pair in lengths)
        self.rejections = {index: cause for index, cause in enumerate(causes) if cause}

    @property
    def finished(self) -> int:
        return int(np.isfinite(np.asarray(self._records.end)).sum())

    def run(self) -> Iterator[float]:
        """Run to the end, and yield the virtual time now and then."""
        order = np.argsort(self._workload.arrivals, kind="stable")
        order = order[~np.isin(order, list(self.rejections))]
        time = 0.0
        if self._workload.concurrency:
            self._start_clients(order.tolist(), self._workload.concurrency)
        else:
            for time in self._route(order):
                yield time
        while any(replica.load for replica in self._replicas):
            time = 1.1 * time + 1
            self._advance(time)
            yield time

    def result(self) -> Result:
        """Of the run so far."""
        runs = [np.array(replica.runs).view(RUN) for replica in self._replicas]
        stalls = np.concatenate([np.array(replica.stalls) for replica in self._replicas])
        return Result(self._workload, self._deployment, self._records, self.rejections, runs, stalls)

    def _route(self, order: np.ndarray) -> Iterator[float]:
        router = ROUTERS[self._deployment.routing](self._workload, self._replicas)
        arrival = self._records.arrival
        for part in np.array_split(order, min(SLICES, len(order))) if len(order) else ():
            for index in part.tolist():
                if router.watches_replicas and len(self._replicas) > 1:
                    self._advance(arrival[index])
                self._records.replica[index] = number = router.choose(index)
                self._replicas[number].submit(index)
            self._advance(arrival[index])
            yield arrival[index]

    def _start_clients(self, order: list[int], clients: int) -> None:
        """A client stays with one replica, which is where any router would send an equal request."""
        for place, index in enumerate(order):
            self._records.replica[index] = number = place % clients % len(self._replicas)
            (self._replicas[number].submit if place < clients else self._replicas[number].unsent.append)(index)

    def _advance(self, time: float) -> None:
        for replica in self._replicas:
            if replica.due < time:
                replica.advance(time)
