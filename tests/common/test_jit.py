import os
import subprocess
import sys
import tempfile

import pytest

from tickpack.common.caches import cache_folder

CALLER = """
from tickpack.common.jit import cached_njit
from loops.inside import (
    callee,
)
@cached_njit()
def ask(): return callee.value()
"""
CALLEE = "from numba import njit\nfrom loops.constants import VALUE\n@njit\ndef value(): return VALUE"


@pytest.fixture
def ask(tmp_path):
    """Run a compiled function in a new process: its result, and how often it was found in a cache."""
    (tmp_path / "loops/inside").mkdir(parents=True)
    (tmp_path / "loops/caller.py").write_text(CALLER)
    (tmp_path / "loops/inside/callee.py").write_text(CALLEE)

    def run(value, **variables):
        (tmp_path / "loops/constants.py").write_text(f"VALUE = {value}")
        script = "from loops.caller import ask; print(ask(), len(ask.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": ""} | {name: str(each) for name, each in variables.items()}
        return subprocess.check_output(
            [sys.executable, "-Bc", script], cwd=tmp_path, env=environment, text=True
        ).strip()

    return run


def test_editing_a_constant_two_imports_away_compiles_the_function_again(ask):
    assert [ask(1), ask(1), ask(2)] == ["1 0", "1 1", "2 0"]


def test_with_nowhere_to_write_the_cache_is_temporary_or_absent(ask, tmp_path):
    blocked = tmp_path / "loops/__pycache__"
    blocked.touch()  # a file in the way stops root too, as permissions would not
    places = {"HOME": blocked, "XDG_CACHE_HOME": blocked, "TMPDIR": tmp_path}
    assert [ask(1, **places), ask(1, **places)] == ["1 0", "1 1"]
    (tmp_path / f"tickpack-{os.getuid()}").chmod(0o777)
    assert ask(1, **places) == "1 0"


def test_a_cache_folder_is_private_and_no_link(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert cache_folder("code") == tmp_path / "home/tickpack/code"
    assert (tmp_path / "home/tickpack").stat().st_mode & 0o777 == 0o700
    (tmp_path / "home/tickpack").chmod(0o770)
    (tmp_path / f"tickpack-{os.getuid()}").symlink_to(tmp_path / "home")
    assert cache_folder("code") is None
