"""How many GPUs the winner's kind of replica needs as the traffic grows or shrinks."""

from math import ceil
from typing import Any

from joblib import Parallel, delayed

from tickpack.llm.plan.question import Candidate, Question
from tickpack.llm.plan.trial import run_trial
from tickpack.llm.plan.walks import least
from tickpack.llm.sim import Progress

LOADS = (0.25, 0.5, 1, 1.5, 2, 3, 4)  # times the trace's arrival rate


def growth(
    question: Question, best: Candidate, jobs: int = -1, progress: Progress | None = None
) -> list[dict[str, Any]]:
    """For each load, the fewest GPUs that hold: as predicted, and with slow steps. None is more than `max_gpus`."""
    rows = []
    for row in Parallel(jobs, return_as="generator")(delayed(_at_load)(question, best, load) for load in LOADS):
        rows.append(row)
        if progress:
            progress(len(rows), len(LOADS))
    return rows


def _at_load(question: Question, best: Candidate, load: float) -> dict[str, Any]:
    each = best._replace(replicas=1).gpus
    most = question.max_gpus // each

    def holds(replicas: int, pessimistic: bool) -> bool:
        return run_trial(question, best._replace(replicas=replicas), rate=load, pessimistic=pessimistic).holds

    usual = best.replicas if load == 1 else least(lambda count: holds(count, False), ceil(best.replicas * load), most)
    slow = least(lambda count: count >= usual and holds(count, True), usual, most)
    counts = {"gpus": usual, "pessimistic_gpus": slow}
    return {"rate_scale": load} | {name: count * each if count <= most else None for name, count in counts.items()}
