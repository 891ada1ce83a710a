import json
import random
from collections import Counter

import pytest
from vliw_support.programs import random_memory, random_program

from tickpack.vliw.machine import ENGINES, Machine, Origin, Program
from tickpack.vliw.report import dataflow, profile, stalls, summarise
from tickpack.vliw.report.diff import Diff
from tickpack.vliw.report.perfetto import write_perfetto
from tickpack.vliw.report.tables import profile_text
from tickpack.vliw.report.viewer import viewer_page


def bounds(bundles, machine=None, memory=()):
    return {bound.limit: bound.cycles for bound in summarise(Program(bundles, machine or Machine()), memory).bounds}


def reasons(bundles, engine="load"):
    found = profile(Program(bundles), [0] * 8)
    return {each.reason: each.slots for each in stalls.explain_empty_slots(found.trace, found.dataflow, engine)}


def test_vector_work_is_pooled_with_the_alu_unless_it_cannot_be_split():
    adds = bounds([{"valu": [("+", 8 * slot, 100, 100) for slot in range(6)]}] * 100)
    assert (adds["valu+alu"], adds["valu"]) == (80, 0)
    assert bounds([{"valu": [("multiply_add", 8 * slot, 100, 100, 100) for slot in range(6)]}] * 100)["valu"] == 100


def test_the_critical_path_goes_lane_by_lane_and_through_memory():
    deepen = [{"alu": [("+", lane, lane, lane)]} for lane in (0, 1) for _ in range(3)]
    assert bounds([*deepen[:3], {"valu": [("+", 0, 0, 0)]}, *deepen[3:]])["critical path"] == 4
    assert bounds([{"store": [("store", 0, 1)]}, {"load": [("load", 1, 0)]}] * 3, memory=[0])["critical path"] == 6


def test_the_critical_path_counts_the_quicker_of_the_vector_and_scalar_forms():
    multiply = [{"valu": [("*", 0, 0, 0)]}, *[{"alu": []}] * 3]
    assert bounds(multiply * 3, Machine(latencies={"valu": 4, "alu": 2}))["critical path"] == 2 + 2 + 1


def test_each_reason_for_an_empty_slot():
    late = {"load": [("const", 1, 0), ("const", 2, 0)]}
    assert reasons([{"alu": []}, late]) == {stalls.ORDER: 2}
    assert reasons([{"flow": [("jump", 1)]}, late]) == {stalls.JUMP: 2}
    assert reasons([{"alu": []}, {**late, "alu": [("+", 0, 1, 2)]}]) == {stalls.SCRATCH: 2}
    waiting = [{"alu": [("+", 0, 0, 0)]}, {"load": [("load", 1, 0)]}]
    assert reasons(waiting) == {stalls.WAITING + "alu": 2, stalls.FINISHED: 1}


def test_phases_traffic_and_advice():
    full = {"load": [("vload", 8, 0), ("vload", 16, 0)]}
    found = profile(Program([{"alu": []}] * 5 + [full] * 40 + [{"store": [("vstore", 0, 8)]}] * 3), [0] * 8)
    assert [(phase.cycles, phase.use["load"]) for phase in found.phases] == [(5, 0), (40, 1), (3, 0)]
    assert found.summary.verdict() == "48 cycles: 8 (20.0%) above the lower bound of 40. The limit is load."
    assert list(found.to_dict()["memory"].values()) == [640, 8, 24, 8]
    assert [advice.saves for advice in found.advice] == [38, 38, 5, 3]
    assert "79 operations whose results are never read" in found.advice[1].text


def test_a_loop_is_charged_to_its_lines_with_overhead_apart():
    work, loop = Origin(__file__, 1, 0), Origin(__file__, 2, -1, "loop")
    bundles = [
        {"load": [("const", 0, 30), ("const", 1, 1)]},
        {"valu": [("+", 8, 8, 8)] * 6, "alu": [("-", 0, 0, 1)], "flow": [("cond_jump", 0, 1)]},
    ]
    origins = [{"load": [loop] * 2}, {"flow": [loop], "alu": [loop], "valu": [work] * 6}]
    found = profile(Program(bundles, Machine(slots={"flow": 2}), origins), [])
    assert [(cost.source.text, cost.cycles["valu+alu"]) for cost in found.lines] == [("import json", 31 * 48 / 60)]
    assert [(cost.source.overhead, sum(cost.slots.values())) for cost in found.overhead] == [("loop", 2 + 62)]


@pytest.mark.parametrize("limit", [dataflow.MAX_DETAILED_ISSUES, 40])
def test_the_accounts_of_any_program_add_up(limit, monkeypatch):
    monkeypatch.setattr(dataflow, "MAX_DETAILED_ISSUES", limit)
    for seed in range(40):
        program = random_program(seed)
        found = profile(program, random_memory(random.Random(seed)))
        report = json.loads(json.dumps(found.to_dict(), allow_nan=False))
        executed = [program.bundles[bundle] for bundle in found.trace.path]
        assert report["slots"] == {engine: sum(len(each.get(engine, ())) for each in executed) for engine in ENGINES}
        assert report["bound"] <= report["cycles"] == sum(phase["cycles"] for phase in report["phases"])
        explained = Counter()
        for empty in found.empty_slots:
            explained[empty.engine] += empty.slots
        for engine in found.busiest.split("+"):
            detailed = executed[: report["detailed_cycles"]]
            assert explained[engine] == sum(program.machine.slots[engine] - len(b.get(engine, ())) for b in detailed)
        assert ("cover the first" in profile_text(found)) == (report["detailed_cycles"] < report["cycles"])


@pytest.mark.parametrize("bundles", [[], [{}], [{"alu": []}]])
def test_a_program_that_does_nothing_has_every_view(bundles, tmp_path):
    found = profile(Program(bundles), [])
    assert found.summary.bound == 0
    assert found.summary.verdict() in profile_text(found)
    assert found.summary.verdict() in viewer_page(found)
    assert write_perfetto(found, tmp_path / "trace.json") == found.summary.cycles
    assert "both take" in Diff(found, found).text()


def test_perfetto_has_one_track_a_slot(tmp_path):
    program = random_program(1)
    found = profile(program, random_memory(random.Random(1)), name='a "name"')
    write_perfetto(found, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert len(tracks) == sum(program.machine.slots.values())
    assert [(event["ts"], tracks[event["tid"]], event["name"]) for event in events if event["ph"] == "X"] == [
        (cycle, f"{engine} {position}", slot[0])
        for cycle, bundle in enumerate(found.trace.path)
        for engine, slots in program.bundles[bundle].items()
        for position, slot in enumerate(slots)
        if engine != "debug"
    ]


def test_a_diff_shows_what_changed():
    scalar = profile(Program([{"alu": [("+", lane, 8, 8)]} for lane in range(8)]), [])
    change = Diff(scalar, profile(Program([{"valu": [("+", 0, 8, 8)]}]), []))
    assert change.verdict() == "B is 7 cycles faster (8.00x): 1 against 8."
    assert change.to_dict()["change"]["operations"] == {"alu +": -8, "valu +": 1}


def test_a_chain_goes_through_the_workspace():
    far = 1 << 20
    bundles = [{"load": [("const", 0, far)]}, *[{"store": [("store", 0, 1)]}, {"load": [("load", 1, 0)]}] * 3]
    found = profile(Program(bundles, workspace=far), [0])
    assert found.dataflow.critical_path == 7
