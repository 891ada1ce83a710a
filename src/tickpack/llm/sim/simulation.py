"""Replaying a workload on a deployment."""

from array import array
from collections import deque
from collections.abc import Iterator
from itertools import count
from math import inf, nextafter

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler import Settings
from tickpack.llm.sim.deployment import Deployment
from tickpack.llm.sim.gaps import Gaps
from tickpack.llm.sim.records import RUN, STALL, RequestRecords
from tickpack.llm.sim.result import Result
from tickpack.llm.sim.routing import ROUTERS
from tickpack.llm.sim.tiers import tiers
from tickpack.llm.sim.workload import Ints, Turns, Workload

PAUSES, LEAST_BETWEEN_PAUSES = 256, 48  # how often a run yields, and after how many requests at the soonest
EVENTS_BETWEEN_PAUSES = 1024


class Simulation:
    def __init__(self, workload: Workload, deployment: Deployment) -> None:
        if deployment.routing not in ROUTERS:
            raise TickpackError(f"routing must be one of {', '.join(ROUTERS)}, not {deployment.routing!r}")
        self.workload, self._deployment = workload, deployment
        self.records = RequestRecords(workload)
        self.order, self.rejections = triage(workload, deployment.settings)
        self._unsent: list[deque[int]] = []  # the requests that a number of clients have yet to send
        self._followers: dict[int, tuple[int, float]] = {}  # in a log of clients: who comes next, after what pause
        ended = self._send_unsent if workload.concurrency else self._send_follower if workload.turns else None
        self._tiers = tiers(workload, deployment, self.records, ended)
        self._replicas = [replica for tier in reversed(self._tiers) for replica in tier.replicas]
        self._reported = [(0, 0)] * len(self._replicas)

    @property
    def finished(self) -> int:
        return sum(replica.finished for replica in self._tiers[-1].replicas)

    def run(self) -> Iterator[float]:
        """Run to the end, and yield the virtual time now and then."""
        time, workload = 0.0, self.workload
        if workload.concurrency:
            self._start_clients(workload.concurrency)
        elif workload.turns:
            self._start_turns(workload.turns)
        else:
            for time in self._route():
                yield time
        if workload.turns or (workload.concurrency and len(self._tiers) > 1):
            yield from self._run_in_lockstep()
        start = time
        while self.finished < len(self.order):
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
        route, stride = self._tiers[0].route, max(len(self.order) // PAUSES, LEAST_BETWEEN_PAUSES)
        for first in range(0, len(self.order), stride):
            for index in self.order[first : first + stride].tolist():
                route(index)
            self._advance(time := self.records.arrival[index])
            yield time

    def _run_in_lockstep(self) -> Iterator[float]:
        """From one event to the next, since an end on one replica may bring an arrival on another."""
        for event in count(1):
            if (time := min(tier.due for tier in self._tiers)) == inf:
                return
            self._advance(nextafter(time, inf))
            if event % EVENTS_BETWEEN_PAUSES == 0:
                yield time

    def _start_clients(self, clients: int) -> None:
        """With no split, a client stays with one replica, which is where any router would send an equal request."""
        homes = 1 if len(self._tiers) > 1 else len(self._replicas)
        self._unsent = [deque() for _ in range(homes)]
        for place, index in enumerate(self.order.tolist()):
            if place < clients:
                self._send(index, self.records.arrival[index], place % homes)
            else:
                self._unsent[place % clients % homes].append(index)

    def _send_unsent(self, ended: int) -> None:
        home = self.records.replica[ended] % len(self._unsent)
        if self._unsent[home]:
            self._send(self._unsent[home].popleft(), self.records.end[ended], home)

    def _send(self, index: int, time: float, home: int) -> None:
        if len(self._tiers) > 1:
            self._tiers[0].expect(index, time)
        else:
            self.records.arrival[index], self.records.replica[index] = time, home
            self._replicas[home].submit(index)

    def _start_turns(self, turns: Turns) -> None:
        for index in self.order.tolist():
            before = turns.after.item(index)
            if before < 0 or before in self.rejections:
                self._tiers[0].expect(index, self.records.arrival[index])
            else:
                self._followers[before] = index, turns.pauses.item(index)

    def _send_follower(self, ended: int) -> None:
        if ended in self._followers:
            index, pause = self._followers.pop(ended)
            self._tiers[0].expect(index, self.records.end[ended] + pause)

    def _advance(self, time: float) -> None:
        for tier in self._tiers:
            tier.advance(time)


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
