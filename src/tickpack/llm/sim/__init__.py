"""The trace simulator: the real scheduler on a virtual clock."""

from tickpack.llm.sim.deployment import Deployment, deploy
from tickpack.llm.sim.fleet import Progress, simulate
from tickpack.llm.sim.result import Result
from tickpack.llm.sim.traces import read_trace
from tickpack.llm.sim.workload import Workload, synthetic

__all__ = ["Deployment", "Progress", "Result", "Workload", "deploy", "read_trace", "simulate", "synthetic"]
