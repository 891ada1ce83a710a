"""Replicas behind one router. A deployment is one such tier, or one that prefills and one that decodes."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from heapq import heappop, heappush
from math import inf

import numpy as np

from tickpack.llm.sim.deployment import Deployment
from tickpack.llm.sim.records import RequestRecords
from tickpack.llm.sim.replica import Replica
from tickpack.llm.sim.routing import ROUTERS
from tickpack.llm.sim.workload import Workload
from tickpack.llm.timing.step_model import StepModel

Ended = Callable[[int], None] | None  # told of each request once its end is on record


class Tier:
    def __init__(self, workload: Workload, deployment: Deployment, records: RequestRecords, ended: Ended) -> None:
        self.records = records
        self.replicas = [Replica(workload, deployment, records, ended) for _ in range(deployment.replicas)]
        self._router = ROUTERS[deployment.routing](workload, self.replicas)
        self._watches = self._router.watches_replicas and len(self.replicas) > 1
        self._expected: list[tuple[float, int]] = []

    @property
    def due(self) -> float:
        """Nothing happens here before this time, unless a request arrives."""
        return min(self._expected[0][0] if self._expected else inf, *(replica.due for replica in self.replicas))

    def route(self, index: int) -> None:
        """Requests must come in order of arrival."""
        if self._watches:
            self._step(self.records.arrival[index])
        self.records.replica[index] = number = self._router.choose(index)
        self.replicas[number].submit(index)

    def expect(self, index: int, time: float) -> None:
        """Route a request when this time comes."""
        self.records.arrival[index] = time
        heappush(self._expected, (time, index))

    def advance(self, time: float) -> None:
        while self._expected and self._expected[0][0] < time:
            self.route(heappop(self._expected)[1])
        self._step(time)

    def _step(self, time: float) -> None:
        for replica in self.replicas:
            if replica.due < time:
                replica.advance(time)


def tiers(workload: Workload, deployment: Deployment, records: RequestRecords, ended: Ended) -> list[Tier]:
    """In the order in which a request passes them.

    A split works as with vLLM's KV connectors. A prefill replica serves the request for one token, which is dropped.
    The cache is then sent, and a decode replica computes the prompt's last token again, for the first of the output.
    """
    if not deployment.settings.enable_prefix_caching:
        workload = replace(workload, supplied=None)
    if not deployment.prefill_replicas:
        return [Tier(workload, deployment, records, ended)]
    prefilled = records.sharing(workload, "arrival", "scheduled", "cached_tokens", "preemptions")
    decoded = records.sharing(workload, "first_token", "end", "replica", "preemptions")
    link_free_at = [0.0] * deployment.prefill_replicas

    def transfer(index: int) -> None:
        sender, seconds = prefilled.replica[index], deployment.transfer_seconds(workload.input_tokens.item(index))
        link_free_at[sender] = max(link_free_at[sender], prefilled.end[index]) + seconds
        decoding.expect(index, link_free_at[sender])

    model, routing = deployment.step_model, "round-robin" if deployment.routing == "round-robin" else "least-loaded"
    receiving = _Receiving(**{field.name: getattr(model, field.name) for field in fields(model)})
    decoders = replace(deployment, step_model=receiving, routing=routing)
    decoding = Tier(replace(workload, supplied=workload.input_tokens - 1), decoders, decoded, ended)
    prefillers = replace(deployment, replicas=deployment.prefill_replicas)
    prompts = replace(workload, output_tokens=np.ones(len(workload), int))
    return [Tier(prompts, prefillers, prefilled, transfer), decoding]


class _Receiving(StepModel):
    """A prompt's last token alone runs as a decode, without the slower kernels of a step that has a prefill."""

    def seconds(self, decodes: int, context: int, longest: int, prefills: Sequence[tuple[int, int]]) -> float:
        joining = [cached for new, cached in prefills if new == 1]
        others = [chunk for chunk in prefills if chunk[0] > 1]
        return super().seconds(decodes + len(joining), context + sum(joining), max([longest, *joining]), others)
