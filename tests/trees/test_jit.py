import subprocess
import sys


def test_editing_a_callee_in_another_file_compiles_its_entry_again(tmp_path):
    jit = "from tickpack.trees.compiled.jit import entry, inner\n"
    (tmp_path / "caller.py").write_text(jit + "from callee import value\n@entry\ndef ask(): return value()")
    script = "from caller import ask; print(ask(), len(ask.stats.cache_hits))"
    for value, expected in (1, "1 0"), (1, "1 1"), (2, "2 0"):
        (tmp_path / "callee.py").write_text(jit + f"@inner\ndef value(): return {value}")
        assert subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, text=True).strip() == expected
