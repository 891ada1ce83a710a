"""The hand-laid-out kernels give the task's own answers, and say so when they cannot serve a shape."""

import json
from pathlib import Path

import pytest
from vliw_support.gallery_builds import default_program

from tickpack.common.errors import TickpackError
from tickpack.vliw import Machine, simulate
from tickpack.vliw.gallery.tree_hash.expert import tree_hash_values_expert

SCORED = json.loads(Path(__file__).with_name("cases.json").read_text())[0]


@pytest.mark.parametrize(("contract", "results"), [("values", ["values"]), ("indices", ["indices", "values"])])
def test_the_scored_shape_gives_the_answers(contract, results):
    expected = [word for name in results for word in SCORED[f"final_{name}"]]
    memory = simulate(default_program(f"tree-hash-{contract}-expert"), SCORED["memory"]).memory
    assert memory[-len(expected) :].tolist() == expected


@pytest.mark.parametrize("other", [{"height": 9}, {"rounds": 15}, {"batch": 128}, {"machine": Machine(lanes=16)}])
def test_other_shapes_are_refused(other):
    with pytest.raises(TickpackError, match="laid out by hand for"):
        tree_hash_values_expert.compile(**other)
