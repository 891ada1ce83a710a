"""Splits a run into ramp-up, steady state and drain."""

from dataclasses import dataclass

import numpy as np

from tickpack.vliw.report.bounds import Resource, resources
from tickpack.vliw.report.trace import Trace, engine_use, slots_by_engine

RAMP_UP, STEADY_STATE, DRAIN = "ramp-up", "steady state", "drain"
_STEADY_SHARE = 0.85


@dataclass(frozen=True)
class Phase:
    name: str
    start: int
    cycles: int
    use: dict[str, float]
    lost: float
    """The cycles' worth of the busiest resource that went unused."""


def find_phases(trace: Trace, resource: Resource) -> list[Phase]:
    """The steady state is the stretch whose load has the greatest surplus over 85% of the mean load.

    A cycle's load is the use of every resource, each counted by how busy it is over the whole run.
    """
    work = trace.work(trace.runs)
    weights = np.sum([each.weights / each.capacity * each.cycles(work) for each in resources(trace.machine)], axis=0)
    load = trace.by_cycle(weights[trace.table.kind])
    surplus = np.concatenate([[0], np.cumsum(load - _STEADY_SHARE * load.sum() / max(trace.cycles, 1))])
    stop = int(np.argmax(surplus - np.minimum.accumulate(surplus))) or trace.cycles
    start = int(np.argmin(surplus[: stop + 1]))
    spans = {RAMP_UP: (0, start), STEADY_STATE: (start, stop), DRAIN: (stop, trace.cycles)}
    return [_phase(trace, resource, name, *span) for name, span in spans.items()]


def _phase(trace: Trace, resource: Resource, name: str, start: int, stop: int) -> Phase:
    work, cycles = trace.work(trace.runs_between(start, stop)), stop - start
    use = engine_use(trace.machine, slots_by_engine(work), cycles)
    return Phase(name, start, cycles, use, cycles - resource.cycles(work))
