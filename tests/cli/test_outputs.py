"""What holds for every command that writes."""

import py_compile
import signal
import subprocess
import sys

import numpy as np
import pytest

KERNEL = """
from neighbour import STEP
from tickpack.vliw import In, Out, kernel
@kernel
def f(x: In, y: Out): y[:] = x[:] + STEP
"""


@pytest.mark.parametrize(
    "output", [["--emit", "k.py"], ["--save-memory=link.py"], ["--output", "y=./x.npy"], ["--emit", "neighbour.py"]]
)
def test_no_input_is_overwritten(tickpack, tmp_path, output):
    (tmp_path / "k.py").write_text(KERNEL)
    (tmp_path / "link.py").symlink_to("k.py")
    (tmp_path / "neighbour.py").write_text("STEP = 1")
    py_compile.compile(tmp_path / "neighbour.py")
    np.save(tmp_path / "x.npy", np.arange(8))
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    refusal = tickpack("vliw", "run", "k.py:f", "y=8", "--input", "x=x.npy", *output, ok=False)
    assert "would overwrite an input" in refusal.stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


def test_an_old_output_is_replaced_but_not_by_two_outputs(tickpack, tmp_path):
    (tmp_path / "out.json").write_text("old")
    refusal = tickpack("vliw", "run", "fir", "length=64", "--emit", "out.json", "--save-memory", "out.json", ok=False)
    assert "would overwrite another output" in refusal.stderr
    assert "load" in (tmp_path / "out.json").read_text()


def test_sigterm_leaves_no_temporary_file(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\nfrom tickpack.common.files import replacing\n"
        "with replacing('out'):\n    print('writing', flush=True)\n    time.sleep(60)"
    )
    command = [sys.executable, "-m", "tickpack", "vliw", "run", "slow.py:f"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "writing\n"
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["slow.py"]
