"""One kernel on many machines: cycles against each machine parameter."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.common.pages import render_page
from tickpack.vliw.kernel import Kernel
from tickpack.vliw.machine import DEFAULT_MACHINE, ENGINES, Machine
from tickpack.vliw.machine.description import MAX_LANES, MAX_SCRATCH, MAX_SLOTS
from tickpack.vliw.options import Options
from tickpack.vliw.report.layout import Table, bar, document
from tickpack.vliw.report.measure import Measurement, Report, Variant, measure_all
from tickpack.vliw.report.sweep_charts import KEY, Result, sweep_charts

MAX_MACHINES = 1000

Sweeps = Mapping[str, Sequence[int]]
"""The values to try for each key of the machine file."""


@dataclass(frozen=True)
class Point:
    parameter: str
    """The setting that it is plotted against."""
    settings: dict[str, int]
    """What differs from the base machine."""
    measured: Measurement


@dataclass(frozen=True)
class Exploration:
    machine: Machine
    base: Measurement
    points: list[Point]

    @property
    def measurements(self) -> list[Measurement]:
        return [self.base, *(point.measured for point in self.points)]

    def verdict(self) -> str:
        base = f"{self.base.cycles:,} cycles" if self.base.verified else self.base.problem
        best = min(self.points, key=lambda point: point.measured.cycles or math.inf)
        settings = " ".join(f"{key}={value}" for key, value in best.settings.items())
        is_faster = (best.measured.cycles or math.inf) < (self.base.cycles or math.inf)
        finding = (
            f"The fastest tried: {best.measured.cycles:,}, with {settings}."
            if is_faster
            else "No machine tried is faster."
        )
        return f"The {self.machine.name} machine: {base}. {finding}{self.base.caveat}"

    def tables(self, bars: bool = False) -> list[Table]:
        most = max(measured.cycles or 1 for measured in self.measurements)
        tables = []
        for parameter, points in self._panels().items():
            keys = list(points[0].settings)
            rows = [
                [
                    *(str(point.settings[key]) for key in keys),
                    bar((point.measured.cycles or 0) / most) if bars else "",
                    *point.measured.cells(),
                ]
                for point in points
            ]
            columns = [*(f">{key}" for key in keys), "", ">cycles", ">bound", "limit"]
            tables.append(Table(f"Cycles against {parameter}", columns, rows))
        return tables

    def text(self, title: str) -> str:
        return document(f"{self.verdict()}\n{title}", self.tables(bars=True))

    def page(self, title: str) -> str:
        base = Result(self._base_settings(), self.base)
        sweeps = [[Result(point.settings, point.measured) for point in points] for points in self._panels().values()]
        context = {"title": title, "verdict": self.verdict(), "tables": self.tables()}
        return render_page(__package__, "chart.html", charts=sweep_charts(sweeps, base), key=KEY, **context)

    def to_dict(self) -> dict[str, Any]:
        points = [{"settings": point.settings, **asdict(point.measured)} for point in self.points]
        return {"base": {"settings": self.machine.settings(), **asdict(self.base)}, "points": points}

    def _base_settings(self) -> dict[str, int]:
        """The base machine's value for each swept key. An engine whose operations differ in latency has none."""
        keys, values = {key for point in self.points for key in point.settings}, {1, *self.machine.latencies.values()}
        latencies = {
            key: value
            for key, value in product(keys, values)
            if key.startswith("latency.") and self.machine.with_settings({key: value}) == self.machine
        }
        return self.machine.settings() | latencies

    def _panels(self) -> dict[str, list[Point]]:
        panels = defaultdict(list)
        for point in self.points:
            panels[point.parameter].append(point)
        return panels


def default_sweeps(machine: Machine) -> Sweeps:
    """Half and twice of each engine's slots, the lanes and the scratch."""
    limits = {**{f"slots.{engine}": MAX_SLOTS for engine in ENGINES}, "lanes": MAX_LANES, "scratch": MAX_SCRATCH}
    now = machine.settings()
    return {key: [max(now[key] // 2, 1), now[key], min(now[key] * 2, limit)] for key, limit in limits.items()}


def explore(
    kernel: Kernel,
    shape: Mapping[str, Any],
    sweeps: Sweeps | None = None,
    machine: Machine = DEFAULT_MACHINE,
    grid: bool = False,
    disabled: frozenset[str] = frozenset(),
    jobs: int = -1,
    report: Report = lambda done, total: None,
) -> Exploration:
    """Vary one parameter of `machine` at a time or, with `grid`, try every combination. No tuning record is used."""
    sweeps = {key: sorted(set(values)) for key, values in (sweeps or default_sweeps(machine)).items()}
    count = (math.prod if grid else sum)(list(map(len, sweeps.values())))
    if not 0 < count <= MAX_MACHINES:
        raise TickpackError(f"that is {count:,} machines; a sweep takes from 1 to {MAX_MACHINES:,}")
    if grid:
        changes = [(next(iter(sweeps)), dict(zip(sweeps, each, strict=True))) for each in product(*sweeps.values())]
    else:
        changes = [(key, {key: value}) for key, values in sweeps.items() for value in values]
    machines = [machine, *(machine.with_settings(settings) for _, settings in changes)]
    variants = [Variant(each, Options(disabled=disabled)) for each in machines]
    base, *measurements = measure_all(kernel, shape, variants, jobs, report)
    points = [Point(*change, measured) for change, measured in zip(changes, measurements, strict=True)]
    return Exploration(machine, base, points)
