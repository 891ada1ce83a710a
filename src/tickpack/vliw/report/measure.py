"""Compiles, verifies and measures many builds of one kernel, side by side."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from typing import Any

import joblib

from tickpack.common.errors import TickpackError
from tickpack.vliw.check.differential import compare
from tickpack.vliw.kernel import Kernel
from tickpack.vliw.machine import Machine
from tickpack.vliw.options import Options
from tickpack.vliw.report.summary import summarise
from tickpack.vliw.sim import MAX_CYCLES

Report = Callable[[float, float], None]

_REFUSED = "refused: "
_CASES = 16
_WORDS_IN_ALL = 1_000_000


@dataclass(frozen=True)
class Variant:
    machine: Machine
    options: Options = field(default_factory=Options)
    records: bool = False


@dataclass(frozen=True)
class Measurement:
    """A build that was refused or is wrong has a `problem` and no figures."""

    verified: bool = False
    problem: str | None = None
    refused: bool = False
    cycles: int | None = None
    bound: int | None = None
    limit: str | None = None
    bundles: int | None = None
    depends_on_data: bool = False

    @property
    def caveat(self) -> str:
        return " The cycles depend on the data; all are for the same random input." if self.depends_on_data else ""

    def cells(self) -> list[str]:
        """For a table's columns of cycles, bound and limit."""
        if self.problem:
            return ["-", "-", self.problem]
        return [f"{self.cycles:,}", f"{self.bound:,}", self.limit or ""]


def measure_all(
    kernel: Kernel, shape: Mapping[str, Any], variants: Sequence[Variant], jobs: int, report: Report
) -> list[Measurement]:
    distinct = list(dict.fromkeys(variants))
    tasks = (joblib.delayed(_measure)(kernel, dict(shape), variant) for variant in distinct)
    found: dict[Variant, Measurement] = {}
    report(0, len(distinct))
    for variant, result in zip(distinct, joblib.Parallel(jobs, return_as="generator")(tasks), strict=True):
        found[variant] = result
        report(len(found), len(distinct))
    if all(result.refused for result in found.values()):
        raise TickpackError(str(found[variants[-1]].problem).removeprefix(_REFUSED))
    return [found[variant] for variant in variants]


def _measure(kernel: Kernel, shape: dict[str, Any], variant: Variant) -> Measurement:
    with redirect_stdout(sys.stderr):  # a worker shares its parent's stdout, which is for results alone
        instance = kernel.bind(shape)
        try:
            build = kernel.build(shape, variant.machine, variant.options, variant.records, compare=False)
        except TickpackError as error:
            return Measurement(problem=f"{_REFUSED}{error}", refused=True)
        if build.cycles > MAX_CYCLES:
            return Measurement(problem=f"{_REFUSED}{build.cycles:,} cycles is too long to simulate", refused=True)
        cases = min(_CASES, 1 + _WORDS_IN_ALL // instance.memory_size, MAX_CYCLES // max(build.cycles, 1))
        program = build.program
        verdict = compare(instance, program, cases)
    if verdict.mismatch or not verdict.first:
        return Measurement(problem=f"WRONG: {verdict.mismatch and verdict.mismatch.description}")
    summary = summarise(program, verdict.first.starts[0])
    return Measurement(
        True,
        cycles=summary.cycles,
        bound=summary.bound,
        limit=summary.limit,
        bundles=len(program),
        depends_on_data=build.branches,
    )
