"""`simulate`, `profile`, `diff` and `explore` on users' own files."""

import json
import sys

import pytest
from typer.testing import CliRunner

from tickpack.cli.main import app

DOUBLE = [{"load": [["load", 1, 0]]}, {"alu": [["+", 1, 1, 1]]}, {"store": [["store", 0, 1]], "flow": [["pause"]]}]
BUILDER = """
class KernelBuilder:
    def build_kernel(self, height, nodes, batch, rounds):
        print("building")
        self.instrs = [{"alu": [("+", 0, 0, 0)] * height}] * (batch * rounds)
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "double.json").write_text(json.dumps(DOUBLE))
    (tmp_path / "image.json").write_text("\ufeff[21,\r\n 5.0]\r\n", encoding="utf-8")


def test_simulate_runs_stops_and_saves(tickpack, tmp_path):
    start = ("vliw", "simulate", "double.json", "--memory", "image.json")
    result = json.loads(tickpack(*start, "--save-memory", "end.json", "--json").stdout)
    assert (result["cycles"], result["memory"], result["scratch"][:2]) == (3, [42, 5], [0, 42])
    assert json.loads((tmp_path / "end.json").read_text()) == [42, 5]
    stopped = " ".join(tickpack(*start, "--stop-at", 1, "--scratch", "1:3").stdout.split())
    assert stopped == "stopped after 1 cycles next bundle: 1: alu s1 = s1 + s1 scratch: 1: 21 0"


def test_a_program_is_profiled_into_every_view(tickpack, tmp_path):
    views = ("--html", "page.html", "--perfetto", "trace.json", "--json")
    report = json.loads(tickpack("vliw", "profile", "double.json", "--memory", "image.json", *views).stdout)
    assert (report["cycles"], report["bound"], report["limit"]) == (3, 3, "critical path")
    assert report["slots"] == {"alu": 1, "valu": 0, "load": 1, "store": 1, "flow": 1}
    assert "3 cycles" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_a_kernel_builder_takes_its_shape_from_the_header(tickpack, tmp_path):
    (tmp_path / "perf_takehome.py").write_text(BUILDER)
    (tmp_path / "tree.json").write_text(json.dumps([3, 7, 4, 2, 7, 14, 18] + [0] * 15))
    sides = ("perf_takehome.py", "perf_takehome.py", "--b-set", "rounds=1")
    report = json.loads(tickpack("vliw", "diff", *sides, "--memory", "tree.json", "--json").stdout)
    assert (report["a"]["cycles"], report["a"]["slots"]["alu"], report["change"]["totals"]["cycles"]) == (12, 24, -8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulate double.json", "bundle 0, load slot 0 ['load', 1, 0]: memory address 0 is out of range"),
        ("simulate image.json", "image.json: bundle 0 must map engines"),
        ("profile double.json --html page.html", "give --memory IMAGE.json or --kernel NAME"),
        ("explore fir --sweep lanes=4;8 --html page.html", "lanes takes whole numbers with commas"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(tickpack, tmp_path, arguments, message):
    [line] = tickpack("vliw", *arguments.split(), ok=False).stderr.splitlines()
    assert message in line
    assert not (tmp_path / "page.html").exists()


COUNT_DOWN = """
from tickpack.vliw import InOut, assume, kernel, while_loop

@kernel(sizes=lambda: {"x": 16})
def count_down(x: InOut):
    assume(x < 200)
    x[:] = while_loop(lambda x: x > 5, lambda x: x - 3, x[:])
"""


@pytest.mark.parametrize("command", [["run"], ["profile"], ["tune", "--trials", "1", "--jobs", "1"]])
def test_cycles_that_depend_on_the_data_come_with_their_range(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "down.py").write_text(COUNT_DOWN)
    arguments = ["vliw", *command, "down.py"]
    report = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    least, _, most, inputs = report["cycle_range"].values()
    assert 5 * least < most and least <= report["cycles"] <= most
    assert f"depend on the data: {least:,} to {most:,} on {inputs} inputs" in CliRunner().invoke(app, arguments).stdout
