"""The verifier refuses each kind of broken graph, and the printer shows a sound one."""

import pytest

from tickpack.vliw.ir.graph import Buffer, Builder, Graph, Line, Repeat, Role, Write, run
from tickpack.vliw.ir.text import format_graph
from tickpack.vliw.ir.verify import MalformedGraph, verify

A, OUT = Buffer("a", Role.IN, 0, 8), Buffer("out", Role.OUT, 8, 8)


def looped(value, buffer=OUT, where=None):
    """A loop that doubles `a`, and then a write of what `value` makes of the builder and the loop's state."""
    build = Builder()
    state = build.node("carried", data=(1, 0), length=8)
    loop = Repeat(1, 2, 5, (build.memory(A, 0),), (), (build.node("<<", state, build.const(1)),), Line())
    return Graph(build, (A, OUT), (loop, Write(3, buffer, where or run(0, 8), value(build, state), Line())))


def result(build, _):
    return build.node("&", build.node("result", data=(1, 0), length=8), build.const(15))


def test_sound_graph_is_printed():
    verify(looped(result))
    assert format_graph(looped(result)).splitlines()[2:] == [
        "@1: repeat 5 from (a@0)",
        "  %0 = carried((1, 0))  # 8 words",
        "  %1 = %0 << 1  # 8 words, 0 to 0xFFFFFFFE",
        "@2: next (%1)",
        "%2 = result((1, 0))  # 8 words",
        "%3 = %2 & 15  # 8 words, 0 to 15",
        "@3: out[from 0, 8 by 1] = %3",
    ]


@pytest.mark.parametrize(
    ("graph", "fault"),
    [
        (looped(lambda b, state: b.node("+", state, b.const(1))), "outside its loop"),
        (looped(lambda b, _: b.memory(OUT, 3)), "before point 3"),
        (looped(lambda b, _: b.view(b.memory(A, 0), run(1, 8))), "out of range"),
        (looped(lambda b, _: b.node("+", b.memory(A, 0), b.node("arange", length=4))), "lengths"),
        (looped(lambda b, _: b.node("arange", length=4)), "wrong length"),
        (looped(lambda b, _: b.node("result", data=(1, 0), length=1)), "does not match its loop"),
        (looped(result, buffer=A), "In buffer"),
        (looped(result, where=run(1, 8)), "out of range"),
    ],
)
def test_broken_graph_is_refused(graph, fault):
    with pytest.raises(MalformedGraph, match=fault):
        verify(graph)
