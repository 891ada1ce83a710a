"""Search the compiler's choices for the fewest cycles, and keep the best in a tuning record."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import joblib

from tickpack.vliw.backend.errors import DoesNotFitError
from tickpack.vliw.check.differential import CycleRange, compare
from tickpack.vliw.kernel import Kernel
from tickpack.vliw.lang.definition import Shape
from tickpack.vliw.machine import DEFAULT_MACHINE, Machine
from tickpack.vliw.options import Options, Tuning
from tickpack.vliw.pipeline import Build
from tickpack.vliw.records import Record, digest, load_record

GENERATION = 8  # trials that depend only on those before; fixed, so that the number of workers changes nothing
_PARENTS, _NEAR_BEST = 4, 1.01
_EFFORTS = (1.0, 2.0, 3.0)  # a replay takes as long as its trial did, so trials stay short


@dataclass
class Outcome:
    untuned: int
    """The cycles with nothing stored. If they depend on the data, each figure is a mean over the same few inputs."""
    cycles: int
    record: Path
    tried: list[int | None] = field(default_factory=list)
    """The cycles of each trial, or None if it did not fit."""
    interrupted: bool = False
    cycle_range: CycleRange | None = None
    """Of the best build, if its cycles depend on the data."""

    @property
    def trials(self) -> int:
        return len(self.tried)


def tune(
    kernel: Kernel,
    shape: Shape,
    machine: Machine = DEFAULT_MACHINE,
    *,
    seconds: float = float("inf"),
    trials: int | None = None,
    seed: int = 0,
    jobs: int = -1,
    report: Callable[[Outcome], None] = lambda outcome: None,
) -> Outcome:
    """Stop after `seconds` or `trials`, whichever is first, or at Ctrl-C. Each new best is saved at once."""
    deadline = time.monotonic() + seconds
    key = kernel.record_key(shape, machine)
    earlier = key.own_record()
    best = untuned = kernel.build(shape, machine, records=False)
    if key.paths():
        best = kernel.build(shape, machine)
    stored = load_record(best.record) if best.record else None
    replayed = Record(stored.tuning if stored else Tuning(), _cycles(kernel, shape, best), digest(best.program))
    # Saving what a stale record now gives spares later builds the comparison, and lets trials compete with the truth.
    is_current = stored == replayed and earlier in (None, stored)
    path = best.record if best.record and is_current else key.save(replayed, outdated=earlier)
    outcome = Outcome(_cycles(kernel, shape, untuned), replayed.cycles, path)
    report(outcome)
    try:
        for record in _search(kernel, shape, machine, random.Random(seed), jobs, trials, deadline):
            outcome.tried.append(record.cycles if record else None)
            if record is not None and record.cycles < outcome.cycles:
                outcome.cycles, outcome.record = record.cycles, key.save(record)
            report(outcome)
    except KeyboardInterrupt:
        outcome.interrupted = True
    if best.branches:
        outcome.cycle_range = _measured(kernel, shape, kernel.build(shape, machine, compare=False))
    return outcome


def _search(
    kernel: Kernel, shape: Shape, machine: Machine, rng: random.Random, jobs: int, trials: int | None, deadline: float
) -> Iterator[Record | None]:
    """Each generation varies the best so far. The first tries each plan for the gathers."""
    found: list[Record] = []
    done = 0
    with joblib.Parallel(n_jobs=jobs, return_as="generator", pre_dispatch="n_jobs", batch_size=1) as parallel:
        while done != trials and time.monotonic() < deadline:
            best = sorted(found, key=lambda record: record.cycles)[:_PARENTS]
            parents = [record.tuning for record in best if record.cycles <= best[0].cycles * _NEAR_BEST]
            tunings = [
                _vary(rng.choice(parents), rng) if parents else Tuning(seed=n, plan=n % 4) for n in range(GENERATION)
            ]
            wanted = tunings[: None if trials is None else trials - done]
            # Past the deadline no more are handed out, and those under way finish.
            calls = (joblib.delayed(_trial)(kernel, shape, machine, t) for t in wanted if time.monotonic() < deadline)
            for record in parallel(calls):
                done += 1
                found += [record] if record else []
                yield record


def _vary(tuning: Tuning, rng: random.Random) -> Tuning:
    def nudged(share: float) -> float:
        return round(min(max(share + rng.choice((0, 1)) * rng.gauss(0, 0.012), 0.5), 1.2), 4)

    return replace(
        tuning,
        seed=rng.randrange(2**32),
        effort=rng.choice(_EFFORTS),
        flow_share=nudged(tuning.flow_share),
        load_share=nudged(tuning.load_share),
        plan=tuning.plan if rng.random() < 0.9 else rng.randrange(4),
    )


def _trial(kernel: Kernel, shape: Shape, machine: Machine, tuning: Tuning) -> Record | None:
    try:
        build = kernel.build_afresh(shape, machine, Options(tuning=tuning))
    except DoesNotFitError:
        return None
    return Record(tuning, _measured(kernel, shape, build).mean, digest(build.program))


def _cycles(kernel: Kernel, shape: Shape, build: Build) -> int:
    return _measured(kernel, shape, build).mean if build.branches else build.cycles


def _measured(kernel: Kernel, shape: Shape, build: Build) -> CycleRange:
    verdict = compare(kernel.bind(shape), build.program, cases=8)
    assert verdict.passed, "tuning gave a wrong program"
    return CycleRange.of(verdict.all_cycles)
