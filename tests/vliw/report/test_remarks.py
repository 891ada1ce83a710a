"""The profile of a kernel holds the program to the work that the source asks for."""

from dataclasses import replace

import pytest
from vliw_support.trials import QUICK

from tickpack.vliw import (
    DEFAULT_MACHINE,
    Consumed,
    In,
    InOut,
    Machine,
    Out,
    Program,
    arange,
    kernel,
    pipeline,
    repeat,
    where,
    while_loop,
)
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.ir import remarks
from tickpack.vliw.ir.graph import Line
from tickpack.vliw.machine import Origin
from tickpack.vliw.pipeline import Build, compile_graph
from tickpack.vliw.report import profile
from tickpack.vliw.report.as_written import Work, work_by_line, work_on
from tickpack.vliw.report.tables import profile_text
from tickpack.vliw.report.viewer import viewer_page


@pytest.mark.parametrize(
    ("body", "work"),
    [
        (lambda a, b: a[:] * 3 + b[:] ^ a[:], Work(arithmetic=128, read=128)),
        (lambda a, b: where(a[:] < 5, a[:], 7), Work(arithmetic=64, selects=64, read=64)),
        (lambda a, b: b[a[:] & 63], Work(arithmetic=64, gathered=64, read=64)),
        (lambda a, b: b[arange(64) * 0 + (a[0] & 63)], Work(read=64)),
        (lambda a, b: a[:] + b[:].max(), Work(arithmetic=128, selects=64, read=128)),
        (lambda a, b: repeat(6400, lambda x: x ^ (b[:] >> 1), a[:]), Work(arithmetic=64 * 6400 + 64, read=128)),
    ],
)
def test_the_work_as_written(body, work):
    @kernel
    def wrapped(a: In, b: In, out: Out):
        out[:] = body(a, b)

    by_line = work_by_line(wrapped.trace({"a": 64, "b": 64, "out": 64}))
    assert sum(by_line.values(), Work()) == replace(work, written=64)


def test_selects_are_shared_between_flow_and_arithmetic():
    assert Work(arithmetic=600, selects=8).cycles(DEFAULT_MACHINE) == 10
    assert Work(selects=380).cycles(DEFAULT_MACHINE) == 10


@kernel
def look_up(table: In, x: InOut):
    x[:] = table[x >> 24]


def test_a_program_at_its_own_bound_is_not_flattered():
    graph = look_up.trace({"table": 256, "x": 64})
    line = graph.statements[0].line
    bundles = [{"flow": [("vselect", 8, 0, 0, 0)]}] * (255 * 8)
    program = Program(bundles, origins=[{"flow": [Origin(line.file, line.number)]}] * len(bundles))
    found = profile(program, [0] * 320, build=Build(program, graph.buffers, len(bundles), {"trace": graph}))
    assert found.summary.gap == 0
    assert profile_text(found).startswith("2,040 cycles: 56.7 times the 36 that the work as written needs.")
    assert found.to_dict()["source_cycles"] == 36
    assert [(each["line"], each["text"]) for each in found.to_dict()["remarks"]] == [
        (line.number, "This lookup became 255 selects for each vector.")
    ]
    assert "became 255 selects" in viewer_page(found)
    assert any(advice.text.endswith("index the buffer.") for advice in found.advice)


def test_spills_are_remarked_on_and_the_advice_is_for_the_author():
    @kernel
    def centre(x: InOut, room: Consumed):
        w = x[:]
        for _ in range(8):
            w = (w ^ (w >> 7)) * 77 + w.sum()
        x[:] = w

    shape = {"x": 256, "room": 512}
    build = centre.build(shape, Machine(scratch=160), QUICK.without(["roll"]))
    found = profile(build.program, Sampler(centre.bind(shape)).draw(1).starts[0], build=build)
    assert "spill" in {each.remark.kind for each in found.remarks}
    for word in ("overhead", "ramp-up", "Issue", "software-pipeline", "multiply_add"):
        assert not any(word in advice.text for advice in found.advice)


def test_a_build_keeps_what_its_passes_say_but_not_what_they_tried(monkeypatch):
    def remark_and_compile(*arguments):
        with remarks.collecting():
            remarks.remark(Line("tried.py", 1), "serial", "Only tried.")
        for _ in range(2):
            remarks.remark(Line("kept.py", 2), "serial", "These may alias.", "Use two buffers.")
        return compile_graph(*arguments)

    monkeypatch.setattr(pipeline, "compile_graph", remark_and_compile)
    build = look_up.build({"table": 256, "x": 8})
    assert build.remarks == (remarks.Remark("kept.py", 2, "serial", "These may alias.", "Use two buffers."),)
    text = profile_text(profile(build.program, [0] * 264, build=build))
    assert "These may alias." in text and "kept.py:2: Use two buffers." in text


def test_the_work_of_a_loop_is_what_its_data_need():
    @kernel
    def count_down(x: InOut):
        x[:] = while_loop(lambda x: x != 0, lambda x: x - 1, x[:])

    graph = count_down.trace({"x": 8})
    one, eight = (sum(work_on(graph, words).values(), Work()).selects for words in ([0] * 7 + [120], [120] * 8))
    assert (one, eight) == (120, 960)
    assert work_on(graph, [10**9] * 8) == {}
