"""Fitting a trace to an engine, which is far slower than the servers that it was recorded on."""

from dataclasses import replace

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.llm.engine import Engine
from tickpack.llm.sim import Deployment, Workload, simulate
from tickpack.llm.timing.step_model import StepModel


def twin(engine: Engine, step_model: StepModel) -> Deployment:
    """The engine, as the simulator sees it."""
    return Deployment(step_model, engine.settings, async_scheduling=False)


def offered_load(engine: Engine, workload: Workload, step_model: StepModel) -> float | None:
    """The arrival rate as a share of the most that the engine can serve; None if all arrive at once."""
    at_once = simulate(replace(workload, arrivals=0 * workload.arrivals), twin(engine, step_model))
    if len(at_once.rejections) == len(workload):
        raise TickpackError(f"every request is refused: the first is {at_once.rejections[0]}")
    span = np.ptp(workload.arrivals)
    return float(np.nanmax(at_once.e2e) / span) if span else None


def at_load(engine: Engine, workload: Workload, step_model: StepModel, load: float) -> Workload:
    if (recorded := offered_load(engine, workload, step_model)) is None:
        raise TickpackError("the requests all arrive at once, so their rate cannot be scaled")
    return workload.faster(load / recorded)


def first_requests(workload: Workload, requests: int) -> Workload:
    return workload.subset(np.arange(min(requests, len(workload))))
