import json
from dataclasses import replace
from itertools import product

import pytest

from tickpack.common.errors import TickpackError
from tickpack.vliw import In, Out, Program, kernel
from tickpack.vliw.kernel import Kernel
from tickpack.vliw.machine import DEFAULT_MACHINE
from tickpack.vliw.passes import PASSES, RUNGS
from tickpack.vliw.report import measure
from tickpack.vliw.report.explore import Exploration, Point, explore
from tickpack.vliw.report.ladder import BASELINE, climb
from tickpack.vliw.report.measure import Measurement

SHAPE = {"x": 64, "y": 64}


@kernel
def mix(x: In, y: Out) -> None:
    value = x[:]
    for _ in range(3):
        value = (value + (value << 3)) ^ (value >> 5)
    y[:] = value


def test_the_ladder_climbs_from_scalar_code_to_the_default_build():
    ladder = climb(mix, SHAPE, jobs=1)
    rungs = json.loads(json.dumps(ladder.to_dict()))["rungs"]
    assert [rung["name"] for rung in rungs] == [BASELINE, *RUNGS]
    assert sorted(name for rung in rungs for name in rung["passes"]) == sorted(each.name for each in PASSES)
    assert all(rung["verified"] for rung in rungs)
    assert rungs[0]["cycles"] >= 64 * (3 * 4 + 2)
    assert rungs[-1]["cycles"] == len(mix.compile(**SHAPE))
    assert sum(rung["gained"] for rung in rungs[1:]) == rungs[0]["cycles"] - rungs[-1]["cycles"]
    assert "<b>" not in ladder.page("<b>")


def test_an_unknown_pass_is_an_error_not_a_ladder_of_refusals():
    with pytest.raises(TickpackError, match=r"^there is no pass 'nonsense'"):
        climb(mix, SHAPE, disabled=frozenset({"nonsense"}), jobs=1)


def test_a_wrong_build_gets_no_figure(monkeypatch):
    idle = replace(mix.build(SHAPE), program=Program([{"alu": []}]))
    monkeypatch.setattr(Kernel, "build", lambda *arguments, **keywords: idle)
    ladder = climb(mix, SHAPE, jobs=1)
    assert not any(each.verified or each.refused or each.cycles for each in ladder.measurements)
    assert "WRONG" in ladder.text("mix")


def test_a_rung_past_the_cycle_limit_is_refused_not_wrong(monkeypatch):
    monkeypatch.setattr(measure, "MAX_CYCLES", 500)
    baseline, *_, top = climb(mix, SHAPE, jobs=1).measurements
    assert baseline.refused and "too long" in baseline.problem
    assert top.verified


def test_exploring_one_key_at_a_time_lists_what_does_not_fit():
    found = explore(mix, SHAPE, {"lanes": [8, 2], "scratch": [1]}, jobs=1)
    narrow, usual, tiny = (point.measured for point in found.points)
    assert narrow.cycles > usual.cycles == found.base.cycles
    assert tiny.refused
    assert "scratch" in tiny.problem
    assert "<svg" in found.page("mix")
    assert "No machine tried is faster" in found.text("mix")


def test_a_grid_tries_every_combination():
    found = explore(mix, SHAPE, {"slots.valu": [1, 2], "latency.load": [1, 9]}, grid=True, jobs=1)
    cycles = {tuple(point["settings"].values()): point["cycles"] for point in found.to_dict()["points"]}
    assert cycles[2, 1] < cycles[1, 1] < cycles[1, 9] > cycles[2, 9]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_charts_of_many_machines_are_legible_and_mark_the_base(open_page, check_legible, scheme):
    base = Measurement(verified=True, cycles=50, bound=40)
    grid = {"scratch": [128 << n for n in range(8)], "slots.load": [1, 2, 4], "latency.load": [1, 9]}
    changes = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    points = [Point("scratch", each, replace(base, cycles=10**6 // each["scratch"])) for each in changes]
    page = open_page(Exploration(DEFAULT_MACHINE, base, points).page("mix"), width=800, scheme=scheme)
    check_legible(page, scheme)
    charts = page.locator("svg")
    assert [chart.locator("text", has_text="latency.load=").text_content()[-1] for chart in charts.all()] == ["1", "9"]
    assert [chart.locator("use[style^='stroke: #000000; stroke-linejoin']").count() for chart in charts.all()] == [1, 0]


@pytest.mark.parametrize(
    ("sweeps", "message"),
    [
        ({"slots.fpu": [1]}, "slots.fpu"),
        ({"lanes": [0]}, "lanes must"),
        ({"scratch": range(1, 2000)}, "1,999 machines"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_build(sweeps, message):
    with pytest.raises(TickpackError, match=message):
        explore(mix, SHAPE, sweeps, jobs=1)
