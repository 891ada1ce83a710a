"""`run`, `verify` and `list`, as a user calls them."""

import json

import numpy as np
import pytest

KERNELS = """
from tickpack.vliw import In, InOut, kernel, where

print("chatter")

@kernel
def lookup(table: In, state: InOut, *, rounds: int):
    x = state[:]
    for _ in range(rounds):
        x = table[x]
    state[:] = x

@kernel
def branchy(x: InOut):
    if x[0]:
        x[:] = 0

@kernel
def rebinds(x: InOut):
    x = x + 1
"""
LOOKUP = ("kernels.py:lookup", "table=5", "state=11", "rounds=2")


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    (tmp_path / "broken.py").write_text("def (")
    (tmp_path / "exits.py").write_text("raise SystemExit")
    (tmp_path / "text.npy").write_text("1,2,3")
    np.save(tmp_path / "table.npy", [3, 0, 4, 1, 2])
    np.save(tmp_path / "state.npy", np.array([[0, 1], [2, 3]], dtype=np.int16))
    np.save(tmp_path / "floats.npy", np.ones(5))


def test_run_on_the_users_arrays(tickpack, tmp_path):
    given = ["--input", "table=table.npy", "--input", "state=state.npy", "--output", "state=result.npy"]
    saved = ["--emit", "program.json", "--save-memory", "memory.json", "--json"]
    report = json.loads(tickpack("vliw", "run", "kernels.py:lookup", "rounds=2", *given, *saved).stdout)
    assert np.load(tmp_path / "result.npy").tolist() == [1, 3, 2, 0]
    assert report["correct"]
    assert report["cases"] > 1
    assert 0 < report["bound"] <= report["cycles"]
    again = tickpack("vliw", "simulate", "program.json", "--memory", "memory.json", "--json")
    assert json.loads(again.stdout)["cycles"] == report["cycles"]


def test_run_takes_a_machine_and_shows_a_pass(tickpack):
    output = tickpack("vliw", "run", *LOOKUP, "--machine", "dsp", "--dump", "trace", "--no-records").stdout
    for expected in ("# after trace", "table@0[state@0]", "on the dsp machine", "PASS"):
        assert expected in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fer"], "Did you mean fir?"),
        (["absent.py:f"], "no file absent.py"),
        (["broken.py:f"], "SyntaxError"),
        (["exits.py:f"], "exits.py:1: SystemExit"),
        (["kernels.py:absent"], "its kernels are: lookup, branchy"),
        (["kernels.py:lookup", "table=5"], "needs state=N rounds=N"),
        (["kernels.py:branchy", "x=4"], "kernels.py:15: a kernel value is not known"),
        (["fir", "length"], "expected NAME=VALUE"),
        (["fir", "length=-40"], "1 or more"),
        (["fir", "length=1e6"], "length must be a whole number"),
        (["fir", "length=99999999999"], "past the limit"),
        ([*LOOKUP, "--input", "table=text.npy"], "text.npy is not an array"),
        ([*LOOKUP, "--input", "table=floats.npy"], "32-bit integers"),
        ([*LOOKUP, "--input", "state=table.npy"], "state has 11 words"),
        ([*LOOKUP, "--output", "stat=x.npy"], "one of table, state"),
        ([*LOOKUP, "--disable", "nothing"], "nothing"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(tickpack, tmp_path, arguments, message):
    done = tickpack("vliw", "run", *arguments, "--emit", "program.json", ok=False)
    (line,) = done.stderr.replace("chatter\n", "").splitlines()
    assert message in line
    assert not done.stdout
    assert not (tmp_path / "program.json").exists()


def test_a_kernel_that_writes_nothing_gets_a_notice(tickpack):
    assert "changes no memory" in tickpack("vliw", "run", "kernels.py:rebinds", "x=8").stderr


def test_verify_also_tries_other_shapes(tickpack):
    report = json.loads(tickpack("vliw", "verify", *LOOKUP, "--json").stdout)
    assert report["correct"]
    assert report["checks"][0]["cases"] == 10_000
    assert len({str(check["shape"]) for check in report["checks"]}) == 4


def test_verify_saves_the_input_on_which_a_program_fails(tickpack, tmp_path):
    clashing = [{"load": [["const", 1, 0], ["const", 1, 7]]}, {"store": [["store", 0, 1]]}]
    (tmp_path / "wrong.json").write_text(json.dumps(clashing))
    output = tickpack("vliw", "verify", *LOOKUP, "--program", "wrong.json", ok=False).stdout
    for expected in ("state[", "overwrites table", "bundle 0 writes scratch word 1 twice", "FAIL"):
        assert expected in output
    assert len(json.loads((tmp_path / "failing-input.json").read_text())) == 16


def test_list_shows_the_gallery(tickpack):
    assert "fir length=1024 taps=16\n    A FIR filter" in tickpack("vliw", "list").stdout
    assert "crc32" in [entry["name"] for entry in json.loads(tickpack("vliw", "list", "--json").stdout)]
