"""A run's memory traffic and live scratch, and how they and the engines' use change over time."""

from dataclasses import dataclass

import numpy as np

from tickpack.vliw.machine import ENGINES
from tickpack.vliw.report.dataflow import Dataflow
from tickpack.vliw.report.trace import Trace

_TIMELINE_POINTS = 600


@dataclass(frozen=True)
class Traffic:
    words_loaded: int
    distinct_loaded: int
    words_stored: int
    distinct_stored: int


@dataclass(frozen=True)
class Scratch:
    size: int
    peak_live: int
    mean_live: float


@dataclass(frozen=True)
class Timeline:
    """One point for each `step` cycles: each engine's mean use, and the most words live."""

    step: int
    use: dict[str, list[float]]
    live_scratch: list[int]


@dataclass(frozen=True)
class Footprint:
    memory: Traffic
    scratch: Scratch
    timeline: Timeline


def measure_footprint(trace: Trace, dataflow: Dataflow) -> Footprint:
    table, live = trace.table, dataflow.live
    words = trace.runs * table.lanes
    loaded, stored = int(words[table.loads].sum()), int(words[table.stores].sum())
    return Footprint(
        Traffic(loaded, dataflow.distinct_loaded, stored, dataflow.distinct_stored),
        Scratch(trace.machine.scratch, int(live.max(initial=0)), float(live.sum() / max(trace.cycles, 1))),
        _timeline(trace, dataflow),
    )


def _timeline(trace: Trace, dataflow: Dataflow) -> Timeline:
    step = max(1, -(-trace.cycles // _TIMELINE_POINTS))
    starts = np.arange(0, trace.cycles, step)
    spans = np.diff(starts, append=trace.cycles)
    use = {}
    for number, engine in enumerate(ENGINES):
        filled = np.add.reduceat(trace.by_cycle(trace.table.engine == number), starts)
        use[engine] = (filled / (spans * trace.machine.slots[engine])).round(3).tolist()
    return Timeline(step, use, np.maximum.reduceat(dataflow.live, starts).tolist())
