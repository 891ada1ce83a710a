"""Replaying a workload on a deployment."""

from array import array
from collections.abc import Iterator

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler import Settings
from tickpack.llm.sim.deployment import Deployment
from tickpack.llm.sim.gaps import Gaps
from tickpack.llm.sim.records import RUN, STALL, RequestRecords
from tickpack.llm.sim.replica import Replica
from tickpack.llm.sim.result import Result
from tickpack.llm.sim.routing import ROUTERS
from tickpack.llm.sim.workload import Ints, Workload

PAUSES, LEAST_BETWEEN_PAUSES = 256, 48  # how often a run yields, and after how many requests at the soonest


class Simulation:
    def __init__(self, workload: Workload, deployment: Deployment) -> None:
        if deployment.routing not in ROUTERS:
            raise TickpackError(f"routing must be one of {', '.join(ROUTERS)}, not {deployment.routing!r}")
        self.workload, self._deployment = workload, deployment
        self.records = RequestRecords(workload)
        self.order, self.rejections = triage(workload, deployment.settings)
        self._replicas = [Replica(workload, deployment, self.records) for _ in range(deployment.replicas)]
        self._reported = [(0, 0)] * deployment.replicas

    @property
    def finished(self) -> int:
        return sum(replica.finished for replica in self._replicas)

    def run(self) -> Iterator[float]:
        """Run to the end, and yield the virtual time now and then."""
        time = 0.0
        if self.workload.concurrency:
            self._start_clients(self.workload.concurrency)
        else:
            for time in self._route():
                yield time
        start = time
        while any(replica.load for replica in self._replicas):
            time += 1 + (time - start) / 8
            self._advance(time)
            yield time

    def new_gaps(self) -> Gaps:
        """The gaps between tokens since the last call."""
        runs, stalls = array("d"), array("d")
        for replica, (old_runs, old_stalls) in zip(self._replicas, self._reported, strict=True):
            runs += replica.runs[old_runs:]
            stalls += replica.stalls[old_stalls:]
        self._reported = [(len(replica.runs), len(replica.stalls)) for replica in self._replicas]
        return Gaps.of([np.frombuffer(runs, RUN)], np.frombuffer(stalls, STALL))

    def result(self) -> Result:
        """Of the run so far. It shares the replicas' records, so the run cannot go on."""
        runs = [np.frombuffer(replica.runs, RUN) for replica in self._replicas]
        stalls = np.concatenate([np.frombuffer(replica.stalls, STALL) for replica in self._replicas])
        return Result(self.workload, self._deployment, self.records, self.rejections, runs, stalls)

    def _route(self) -> Iterator[float]:
        router = ROUTERS[self._deployment.routing](self.workload, self._replicas)
        arrival, watches = self.records.arrival, router.watches_replicas and len(self._replicas) > 1
        stride = max(len(self.order) // PAUSES, LEAST_BETWEEN_PAUSES)
        for first in range(0, len(self.order), stride):
            for index in self.order[first : first + stride].tolist():
                if watches:
                    self._advance(arrival[index])
                self.records.replica[index] = number = router.choose(index)
                self._replicas[number].submit(index)
            self._advance(arrival[index])
            yield arrival[index]

    def _start_clients(self, clients: int) -> None:
        """A client stays with one replica, which is where any router would send an equal request."""
        for place, index in enumerate(self.order.tolist()):
            self.records.replica[index] = number = place % clients % len(self._replicas)
            (self._replicas[number].submit if place < clients else self._replicas[number].unsent.append)(index)

    def _advance(self, time: float) -> None:
        for replica in self._replicas:
            if replica.due < time:
                replica.advance(time)


def triage(workload: Workload, settings: Settings) -> tuple[Ints, dict[int, str]]:
    """The requests to serve, by arrival, and why each other is rejected.

    As vLLM's server does, it refuses at the door what could not run to its end, rather than cut it short.
    """
    inputs, outputs = workload.input_tokens, workload.output_tokens
    is_long = (inputs + outputs > settings.longest_sequence) | (not settings.enable_chunked_prefill)
    causes = ((row, settings.refusal(inputs.item(row), outputs.item(row))) for row in np.flatnonzero(is_long).tolist())
    rejections = {row: cause for row, cause in causes if cause}
    order = np.argsort(workload.arrivals, kind="stable")
    return order[~np.isin(order, list(rejections))], rejections
