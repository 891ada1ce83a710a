"""`cases.json` holds five memory images of the task, with their answers."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from vliw_support.gallery_builds import default_program

from tickpack.vliw import Program, simulate
from tickpack.vliw.check.differential import compare
from tickpack.vliw.gallery.tree_hash.plain import tree_hash, tree_hash_indices, tree_hash_values

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())
SCORED, *SMALL = CASES

KERNELS = (tree_hash, tree_hash_indices, tree_hash_values)


def shape_of(case):
    return {name: case[name] for name in ("height", "rounds", "batch")}


def check_contract(kernel, case, memory):
    batch, memory = case["batch"], memory.tolist()
    assert memory[-batch:] == case["final_values"]
    if kernel is not tree_hash_values:
        assert memory[-2 * batch : -batch] == case["final_indices"]
    if kernel is tree_hash:
        assert memory[: -2 * batch] == case["memory"][: -2 * batch]


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(shape_of(case)))
def test_eager_mode_gives_the_answers(case):
    end = tree_hash.bind(shape_of(case)).run(np.array([case["memory"]], dtype=np.uint32))[0]
    check_contract(tree_hash, case, end)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_the_scored_shape_gives_the_answers(kernel):
    program = default_program(kernel.name.replace("_", "-"))
    check_contract(kernel, SCORED, simulate(program, SCORED["memory"]).memory)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.parametrize("case", SMALL, ids=lambda case: str(shape_of(case)))
def test_small_shapes_give_the_answers(kernel, case):
    check_contract(kernel, case, simulate(kernel.compile(**shape_of(case)), case["memory"]).memory)


@pytest.mark.parametrize(("height", "rounds", "batch"), [(0, 1, 1), (5, 0, 9), (1, 7, 3), (4, 7, 2003)])
def test_awkward_shapes(height, rounds, batch):
    shape = {"height": height, "rounds": rounds, "batch": batch}
    assert compare(tree_hash.bind(shape), tree_hash.compile(**shape), cases=8).mismatch is None


@pytest.fixture
def one_line_solution(tmp_path):
    path = tmp_path / "perf_takehome.py"
    path.write_text("from tickpack.vliw.gallery.tree_hash.harness import KernelBuilder\n")
    return path


def test_a_one_line_file_serves_the_original_harness(one_line_solution):
    case = SMALL[0]
    builder = runpy.run_path(one_line_solution)["KernelBuilder"]()
    builder.build_kernel(case["height"], case["memory"][1], case["batch"], case["rounds"])
    check_contract(tree_hash_values, case, simulate(Program.from_bundles(builder.instrs), case["memory"]).memory)
    assert builder.debug_info().scratch_map == {}


def test_verify_holds_a_solution_to_the_chosen_contract(tickpack, one_line_solution):
    arguments = ["height=3", "rounds=5", "batch=8", "--program", one_line_solution]
    assert "PASS" in tickpack("vliw", "verify", "tree-hash-values", *arguments).stdout
    assert "indices[" in tickpack("vliw", "verify", "tree-hash", *arguments, ok=False).stdout


def test_the_main_job_reports_its_speed_up(tickpack):
    output = tickpack("vliw", "run", "tree-hash").stdout
    for expected in ("cycles", "over the starter's 147,734", "lower bound", "valu", "PASS"):
        assert expected in output
