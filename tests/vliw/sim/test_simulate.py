import gzip
import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from vliw_support.interpreter import BINARY, interpret
from vliw_support.programs import random_memory, random_program

from tickpack.common.errors import TickpackError
from tickpack.vliw.ir import arrays
from tickpack.vliw.machine import DEFAULT_MACHINE, FLOAT_OPERATIONS, Machine, Program
from tickpack.vliw.sim import Fault, simulate, simulate_many


def outcome(run):
    return run.cycles, run.memory.tolist(), run.scratch.tolist(), run.trace_writes


def test_every_conformance_case_matches_the_original():
    with gzip.open(Path(__file__).parent / "data" / "conformance.jsonl.gz") as stream:
        cases = [json.loads(line) for line in stream]
    assert len(cases) == 120
    for case in cases:
        program = Program.from_bundles(case["program"])
        expected = case["cycles"], case["final_memory"], case["final_scratch"], case["trace_writes"]
        for cycles, memory, scratch, log in (
            outcome(simulate(program, case["memory"])),
            interpret(program.bundles, case["memory"], DEFAULT_MACHINE),
        ):
            assert (cycles, memory, scratch[:72], log) == expected


def test_random_programs_on_random_machines_match_the_interpreter():
    for seed in range(300):
        program, memory = random_program(seed), random_memory(random.Random(seed))
        assert outcome(simulate(program, memory)) == interpret(program.bundles, memory, program.machine), seed


@pytest.mark.parametrize("branches", [False, True])
def test_many_runs_match_single_runs(branches):
    rng = random.Random(0)
    memories = np.array([random_memory(rng) for _ in range(70)], dtype=np.uint32)
    before = memories.copy()
    for seed in range(40):
        program = random_program(seed, branches)
        cycles, ends = simulate_many(program, memories)
        runs = [simulate(program, memory) for memory in memories]
        assert cycles.tolist() == [run.cycles for run in runs]
        assert np.array_equal(ends, [run.memory for run in runs])
    assert np.array_equal(memories, before)


def test_runs_part_at_an_indirect_jump():
    store = {"store": [("store", 1, 0)], "flow": [("halt",)]}
    program = Program([{"load": [("load", 0, 0)]}, {"flow": [("jump_indirect", 0)]}, {"alu": []}, store])
    assert simulate_many(program, [[2], [2], [3], [2**32 - 1]]).cycles.tolist() == [4, 4, 3, 2]


def test_a_fault_among_many_runs_names_its_row():
    memories = np.zeros((100, 4), dtype=np.uint32)
    memories[[77, 90], 0] = 4
    with pytest.raises(Fault, match="memory address 4") as caught:
        simulate_many(Program([{"load": [("load", 0, 0)]}] * 2), memories)
    assert caught.value.run == 77


def test_a_slow_result_lands_late_and_drains_for_free():
    bundles = [{"load": [("const", 1, 7)]}, *[{"flow": [("trace_write", 1)]}] * 3, {"store": [("store", 0, 1)]}]
    machine = Machine(latencies={"load": 3, "store": 9})
    run = simulate(Program(bundles), [0], machine)
    assert (run.cycles, run.trace_writes, run.memory.tolist()) == (5, [0, 0, 7], [7])
    assert simulate(Program(bundles), [0]).trace_writes == [7, 7, 7]


def test_a_run_stopped_at_every_cycle_ends_the_same():
    for seed in range(10):
        program, memory = random_program(seed), random_memory(random.Random(seed))
        run = simulate(program, memory, stop_at=0)
        while run.status != "finished":
            run.resume(stop_at=run.cycles + 1)
        assert outcome(run) == outcome(simulate(program, memory))


def test_pauses_stop_a_run_only_when_on():
    program = Program([{"flow": [("pause",)], "load": [("const", 0, 5)]}, {"load": [("const", 0, 6)]}])
    assert simulate(program, []).status == "finished"
    run = simulate(program, [], pauses=True)
    assert (run.status, run.cycles, run.scratch[0]) == ("paused", 1, 5)
    assert (run.resume().status, run.cycles, run.scratch[0]) == ("finished", 2, 6)


def test_compares_see_the_state_before_their_bundle():
    keys = [["lane", lane] for lane in range(8)]
    bundles = [
        {"load": [["const", 0, 5]]},
        {"load": [["const", 0, 6]], "debug": [["compare", 0, "x"], ["comment", 1.5]]},
        {"debug": [["vcompare", 0, keys]]},
    ]
    program = Program.from_bundles(bundles)
    expected = {"x": 5, **{("lane", lane): 0 for lane in range(8)}, ("lane", 0): 6}
    assert simulate(program, [], expected=expected).cycles == 2
    with pytest.raises(Fault, match=r"bundle 2, debug slot 0.*word 3 is 0, but 9 is expected"):
        simulate(program, [], expected=expected | {("lane", 3): 9})
    with pytest.raises(Fault, match="no value is expected under the key 'x'"):
        simulate(program, [], expected={})


def test_a_log_longer_than_its_buffer_is_kept_whole():
    loop = [{"flow": [("trace_write", 0)], "alu": [("-", 0, 0, 1)]}, {"flow": [("cond_jump_rel", 0, -2)]}]
    run = simulate(Program([{"load": [("const", 0, 20_000), ("const", 1, 1)]}, *loop]), [], record=True)
    assert run.trace_writes == list(range(20_000, 0, -1))
    assert run.path.tolist() == [0] + [1, 2] * 20_000


@pytest.mark.parametrize(
    ("bundle", "message"),
    [
        ({"flow": [("pause",)] * 2}, "flow slot 1 ['pause']: too many slots"),
        ({"fpu": []}, "unknown engine 'fpu'"),
        ({"alu": [("multiply_add", 0, 0, 0, 0)]}, "unknown operation"),
        ({"alu": [("+", 0, 0)]}, "takes 3 operands, not 2"),
        ({"load": [("const", 0, 1.0)]}, "1.0 is not an integer"),
        ({"alu": [("+", 0, 0, 0), ("+", 0, -1, 0)]}, "alu slot 1 ['+', 0, -1, 0]: scratch address -1 is out"),
        ({"valu": [("+", 1529, 0, 0)]}, "scratch address 1536 is out"),
        ({"alu": [("+", 2**64, 0, 0)]}, "out of range"),
        ({"load": [("load_offset", 1530, 0, 6)]}, "scratch address 1536 is out"),
        ({"load": [("vload", 0, 0)]}, "memory address 7 is out of range"),
        ({"store": [("vstore", 0, 0)]}, "memory address 7 is out of range"),
        ({"alu": [("+", 0, 0, 0)], "valu": [("cdiv", 0, 0, 0)]}, "valu slot 0 ['cdiv', 0, 0, 0]: division by zero"),
        ({"flow": [("jump", -1)]}, "negative"),
        ({"flow": [("jump", 1)]}, "cycle limit of 1,000"),
    ],
)
def test_a_fault_names_its_bundle_and_cause(bundle, message):
    with pytest.raises(Fault, match=f"^bundle 1.*{re.escape(message)}"):
        simulate(Program([{}, bundle]), [0] * 7, max_cycles=1000)


@pytest.mark.parametrize(
    "memory", [[0, -1], [0, 2**32], [0, 2**70], [0, 1.5], [0, np.nan], [0, "1"], [0, None], [0, [1]], 3, {}]
)
def test_memory_that_is_not_words_is_refused(memory):
    with pytest.raises(TickpackError, match=r"memory (word 1 is|must be a list)"):
        simulate(Program([]), memory)


@pytest.mark.parametrize("op", FLOAT_OPERATIONS)
def test_float_instructions_agree_in_the_simulator_the_graph_and_plain_python(op):
    numbers = np.array([0.0, -0.0, 1, -1.5, 1e-40, 3e38, 2**31, -(2**31), np.inf, -np.inf, np.nan], np.float32)
    words = [*numbers.view(np.uint32).tolist(), 0xFF800001, *np.random.default_rng(0).integers(0, 2**32, 20).tolist()]
    pairs = np.array([(a, b) for a in words for b in words], np.uint32)
    bundles = [{"load": [("const", 1, 1)]}, {"load": [("load", 2, 0), ("load", 3, 1)]}, {"alu": [(op, 2, 2, 3)]}]
    program = Program([*bundles, {"store": [("store", 0, 2)]}], Machine(float32=True))
    expected = [BINARY[op](a, b) % 2**32 for a, b in pairs.tolist()]
    assert simulate_many(program, pairs).memory[:, 0].tolist() == arrays.BINARY[op](*pairs.T).tolist() == expected
    with pytest.raises(Fault, match="no float instructions"):
        simulate(program, [0, 0], Machine())
