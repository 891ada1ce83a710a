"""The words after a program's buffers: taken last, limited on request, and added by the simulator."""

import json
import re

import numpy as np
import pytest
from vliw_support.builds import checked

from tickpack.common.errors import TickpackError
from tickpack.vliw import Consumed, In, InOut, Out, Program, constant, kernel, simulate, simulate_many
from tickpack.vliw.machine import Machine

SMALL = Machine(slots={"alu": 2, "valu": 1, "load": 1, "store": 1}, scratch=256)
N = 2000


def transpose(x: InOut, spare: Consumed):
    x[:] = x.reshape(-1, 40).T.ravel()


def substitute(x: InOut, spare: Consumed):
    x[:] = constant([k * k for k in range(256)])[x & 255]


def crowded(x: InOut, spare: Consumed):
    words = x[:120]
    for _ in range(20):
        words = (words ^ words[::-1] >> 7) * 77 + words.sum()
    x[:240] = np.concatenate([words + x[120:240], words[::-1] ^ x[:120]])


@pytest.mark.parametrize("function", [transpose, substitute])
def test_dead_memory_is_taken_first(function):
    assert checked(kernel(function), SMALL, x=N, spare=1).program.workspace > 0
    assert checked(kernel(function), SMALL, x=N, spare=N).program.workspace == 0


@pytest.mark.parametrize("allowed", [0, 3])
@pytest.mark.parametrize(("function", "length"), [(transpose, N), (substitute, 300)])
def test_a_refusal_names_the_words_that_succeed(function, length, allowed):
    with pytest.raises(TickpackError, match=r"needs [\d,]+ more words") as refusal:
        checked(kernel(workspace=allowed)(function), SMALL, x=length, spare=1)
    more = int(re.search(r"needs ([\d,]+)", str(refusal.value))[1].replace(",", ""))
    build = checked(kernel(workspace=allowed + more)(function), SMALL, x=length, spare=1)
    assert build.program.workspace == allowed + more


def test_spills_do_without_it_where_they_can():
    assert checked(kernel(workspace=0)(crowded), SMALL, x=240, spare=400).program.workspace == 0


def test_with_no_workspace_a_value_is_computed_twice():
    def normalise(x: In, out: Out):
        mixed = x[:]
        for _ in range(6):
            mixed = (mixed ^ mixed >> 15) * 0x85EBCA6B
        out[:] = mixed - mixed.sum()

    free, limited = (checked(kernel(workspace=words)(normalise), SMALL, x=N, out=N) for words in (None, 0))
    assert limited.program.workspace == 0
    assert free.cycles < 0.7 * limited.cycles


def test_the_simulator_adds_it_and_a_saved_program_remembers_it(tmp_path):
    program = checked(kernel(transpose), SMALL, x=N, spare=1).program
    program.save(tmp_path / "program.json")
    loaded, memory = Program.load(tmp_path / "program.json", SMALL), np.arange(N + 1)
    assert (loaded, loaded.workspace) == (program, program.workspace)
    assert isinstance(json.loads((tmp_path / "program.json").read_text()), list)
    for end in (simulate(loaded, memory).memory, simulate_many(loaded, [memory] * 3).memory[2]):
        assert len(end) == N + 1
        assert (end[:N] == memory[:N].reshape(-1, 40).T.ravel()).all()


@pytest.mark.parametrize("words", [-1, 2.5, "all"])
def test_a_limit_is_a_number_of_words(words):
    with pytest.raises(TickpackError, match="workspace must be"):
        kernel(workspace=words)
