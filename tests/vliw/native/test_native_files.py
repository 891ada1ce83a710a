"""The disk cache, the command line, and an object file in a C program."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tickpack.vliw import In, Out, kernel
from tickpack.vliw.native import call


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """It lists them, and gives the test an empty cache."""
    done, compile_object = [], call.compile_object
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(call, "compile_object", lambda *given: done.append(given) or compile_object(*given))
    return done


def scaled_by(factor):
    @kernel
    def scale(x: In, out: Out):
        out[:] = x * factor

    out = np.zeros(3, np.uint32)
    scale.native()(np.arange(3, dtype=np.uint32), out)
    return out.tolist()


def test_the_cache_knows_a_kernel_by_its_graph(compilations):
    assert [scaled_by(factor) for factor in (2, 3, 2)] == [[0, 2, 4], [0, 3, 6], [0, 2, 4]]
    assert len(compilations) == 2


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-100], lambda code: code[:-99] + code[-98:]])
def test_a_damaged_entry_is_replaced(compilations, tmp_path, damage):
    scaled_by(2)
    (entry,) = (tmp_path / "tickpack/native").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert scaled_by(2) == scaled_by(2) == [0, 2, 4] and len(compilations) == 2


def test_an_entry_that_cannot_be_written_costs_only_time(compilations, tmp_path):
    scaled_by(2)
    (entry,) = (tmp_path / "tickpack/native").iterdir()
    entry.unlink()
    entry.mkdir()
    assert scaled_by(2) == scaled_by(2) == [0, 2, 4] and len(compilations) == 3


KERNEL = """
import numpy as np
from tickpack.vliw import *
@kernel
def permute(signed: In[np.int16], order: In, x: InOut[np.float32], *, gain: int = 2):
    x[:] = x[order] * gain + signed[:].astype(np.float32)
"""
PROGRAM = r"""
#include <stdio.h>
#include "permute.h"
int16_t small[9000]; uint32_t order[9000]; float x[9000];
int main(void) {
    for (int i = 0; i < 9000; i++) { small[i] = -i; order[i] = 8999 - i; x[i] = i; }
    printf("%d", permute(small, order, x));
    for (int i = 0; i < 9000; i++) if (x[i] != (8999 - i) * 2 - i) return 1;
    order[77] = 9000;
    printf(" %d", permute(small, order, x));
}
"""


def test_a_c_program_calls_an_emitted_object(tickpack, tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "main.c").write_text(PROGRAM)
    shape = ["signed=9000", "order=9000", "x=9000"]
    done = tickpack("vliw", "run", "kernel.py", *shape, "--target", "native", "--emit", "permute.o", "--json")
    report = json.loads(done.stdout)
    assert report["correct"] and report["seconds"] > 0 and report["header"] == "permute.h"
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "permute.o", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True) == "0 1"
    assert "1  kernel.py:6: an index is out of range" in (tmp_path / "permute.h").read_text()


def test_run_takes_and_saves_arrays(tickpack, tmp_path):
    np.save(tmp_path / "in.npy", np.arange(50))
    arguments = ["vliw", "run", "prefix-sum", "length=50", "--target", "native"]
    assert "PASS" in tickpack(*arguments, "--input", "values=in.npy", "--output", "values=out.npy").stdout
    assert np.load(tmp_path / "out.npy").tolist() == np.arange(50).cumsum().tolist()
    assert "--machine is for the simulator" in tickpack(*arguments, "--machine", "dsp", ok=False).stderr


SCATTERED_MEMORY = """
import mmap
import numpy as np
from tickpack.vliw import InOut, constant, kernel
from tickpack.vliw.native import entry

def reserve(size):
    return mmap.mmap(-1, size, prot=0, flags=mmap.MAP_PRIVATE)

def load_among_holes(*arguments, load=entry.load_function):
    filled = [reserve(1 << bits) for bits in (30, 26, 22, 18, 15, 12) for _ in range(100 if bits > 20 else 2000)]
    holes = [filled.append(reserve((3 << 30) + 4096)) or reserve(4096) for _ in range(9)]
    for hole in holes[:-1]:
        hole.close()
    return load(*arguments)

@kernel
def digits(a: InOut):
    a[:] = constant([3, 1, 4, 1, 5, 9, 2, 6] * 20)[a % 160]

entry.load_function, a = load_among_holes, np.arange(1000, dtype=np.uint32)
digits.native()(a)
print(*a[:4])
"""


def test_code_loads_though_the_free_pages_are_gigabytes_apart(tmp_path):
    (tmp_path / "scattered.py").write_text(SCATTERED_MEMORY)
    assert subprocess.check_output([sys.executable, tmp_path / "scattered.py"], text=True) == "3 1 4 1\n"
