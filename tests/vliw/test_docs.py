"""The tutorial's commands and the manual's examples, run as they are written."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tickpack.cli.main import app
from tickpack.vliw.machine import load_machine
from tickpack.vliw.passes import ARRAY_PASSES, BACK_END, LOOP_PASSES

DOCS = Path(__file__).parents[2] / "docs"
PAGES = [f"vliw-{topic}.md" for topic in ("language", "types", "running", "native", "profiling", "machine", "compiler")]
SLOW_OR_WITHOUT_FILES = ("tree-hash", "explore", "ladder", "before.py")


def blocks(page, language):
    found = re.findall(r"```(\w*)\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)
    return [text for kind, text in found if kind == language]


def test_the_tutorial_reaches_its_bound(tickpack, tmp_path):
    text = (DOCS / "vliw-tutorial.md").read_text(encoding="utf-8")
    for name, source in zip(
        re.findall(r"Save this as `(.*?)`", text), blocks("vliw-tutorial.md", "python"), strict=True
    ):
        (tmp_path / name).write_text(source)
    outputs = []
    for line in "".join(blocks("vliw-tutorial.md", "sh")).splitlines():
        if line.startswith("# "):
            assert line[2:] in outputs[-1]
        else:
            outputs.append(tickpack(*shlex.split(line)[1:]).stdout)
    verdicts = [re.match(r"([\d,]+) cycles: ([\d,]+) ", output) for output in outputs]
    (first, first_gap), (last, last_gap) = [[int(n.replace(",", "")) for n in v.groups()] for v in verdicts if v]
    assert first_gap < first / 10 and last_gap < last / 10 and last < first / 5
    assert "<svg" in (tmp_path / "ladder.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("lookup.py").write_text(blocks("../README.md", "python")[0])
    for example in blocks(page, "python"):
        exec(example, {})
    for line in "".join(blocks(page, "")).splitlines():
        if line.startswith("tickpack "):
            only_parse = ["--help"] * any(word in line for word in SLOW_OR_WITHOUT_FILES)
            done = CliRunner().invoke(app, shlex.split(line)[1:] + only_parse, catch_exceptions=False)
            assert done.exit_code == 0, f"{line}\n{done.output}"


def test_the_example_machine_file_loads(tmp_path):
    (tmp_path / "example.toml").write_text(blocks("vliw-machine.md", "toml")[0])
    machine = load_machine(tmp_path / "example.toml")
    assert [machine.name, machine.latency("valu", "+"), machine.latency("valu", "*")] == ["mine", 2, 4]


def test_the_manual_lists_the_passes_in_order():
    rows = re.findall(r"^\| `([a-z-]+)` \| (.*) \|$", (DOCS / "vliw-compiler.md").read_text(encoding="utf-8"), re.M)
    assert rows == [(each.name, each.summary) for each in (*ARRAY_PASSES, *LOOP_PASSES, *BACK_END)]
