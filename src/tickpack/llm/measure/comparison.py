"""One workload on the engine and in the simulator, under each of some policies."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from typing import Any, NamedTuple

from tickpack.common.errors import TickpackError
from tickpack.llm.engine import Engine
from tickpack.llm.engine.step_times import with_margin
from tickpack.llm.measure.noise import OtherLoad
from tickpack.llm.measure.replay import Measured, replay
from tickpack.llm.measure.traffic import offered_load, twin
from tickpack.llm.scheduler.loading import load_policy
from tickpack.llm.scheduler.slo import Limits
from tickpack.llm.sim import Progress, Result, Workload, simulate
from tickpack.llm.sim.result import distribution_ms, relative_errors
from tickpack.llm.timing.step_model import StepModel

MAX_REQUESTS = 1_000_000
LATENCIES = {"ttft_ms": "ttft", "tpot_ms": "tpot", "itl_ms": "gaps", "e2e_ms": "e2e"}


class Run(NamedTuple):
    measured: Measured
    simulated: Result
    other_load: float


@dataclass(frozen=True)
class Comparison:
    name: str
    load: float | None
    limits: Limits
    runs: dict[str, Run]  # by policy

    def summary(self) -> dict[str, Any]:
        """What `llm validate --json` prints. An error is simulated over measured, less one."""
        simulated = next(iter(self.runs.values())).simulated
        return {
            "model": self.name,
            "requests": len(simulated.workload),
            "rejected": len(simulated.rejections),
            "load": self.load,
            "limits": {"ttft_p99_ms": self.limits.ttft * 1e3, "itl_p99_ms": self.limits.itl * 1e3},
            "settings": asdict(simulated.deployment.settings),
            "policies": {policy: self._score(run) for policy, run in self.runs.items()},
        }

    def _score(self, run: Run) -> dict[str, Any]:
        measured, simulated = (
            {key: distribution_ms(getattr(side, name)) for key, name in LATENCIES.items()}
            for side in (run.measured, run.simulated)
        )
        tails = {"ttft_ms": self.limits.ttft, "itl_ms": self.limits.itl}
        holds = all((measured[key]["p99"] or 0) <= limit * 1e3 for key, limit in tails.items())
        scores = {"measured": measured, "simulated": simulated, "error": relative_errors(simulated, measured)}
        return scores | {"holds": holds, "other_load": run.other_load}


def compare(
    engine: Engine,
    workload: Workload,
    step_model: StepModel,
    policies: Sequence[str] = ("fcfs",),
    limits: Limits | None = None,
    progress: Progress | None = None,
) -> Comparison:
    if len(workload) > MAX_REQUESTS:
        raise TickpackError(f"the engine replays at most {MAX_REQUESTS:,} requests, not {len(workload):,}")
    limits = limits or Limits()
    deployment = replace(twin(engine, step_model), limits=with_margin(limits, step_model))
    predictions = {policy: simulate(workload, replace(deployment, policy=policy)) for policy in policies}
    load, runs, ended = offered_load(engine, workload, step_model), {}, count(1)

    def finished() -> None:
        if progress:
            progress(next(ended), len(predictions) * len(workload))

    engine.warm_up()
    for policy, simulated in predictions.items():
        engine.reset(load_policy(policy, step_model.seconds, deployment.limits))
        others = OtherLoad()
        runs[policy] = Run(replay(engine, workload, finished), simulated, others.share())
    return Comparison(engine.name, load, limits, runs)
