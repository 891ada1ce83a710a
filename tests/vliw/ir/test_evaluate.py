"""The operations that only passes make. The language's tests cover those that tracing makes."""

import pytest

from tickpack.vliw.ir.evaluate import BrokenGraph, evaluate
from tickpack.vliw.ir.graph import Buffer, Builder, Graph, Line, Role, Write, run

SPARE, DATA, OUT = Buffer("spare", Role.CONSUMED, 0, 4), Buffer("data", Role.IN, 4, 2), Buffer("out", Role.OUT, 6, 2)
TABLE = Buffer("table", Role.TABLE, 1, 3)


def output(make):
    """What `make(builder, table, data)` gives once 10, 11 and 12 lie at addresses 1 to 3. The data are 1 and 0."""
    builder = Builder()
    fill = Write(1, TABLE, run(0, 3), builder.node("literal", data=(10, 11, 12), length=3), Line())
    wipe = Write(2, SPARE, run(0, 4), builder.const(0), Line())
    value = make(builder, builder.memory(TABLE, 1), builder.memory(DATA, 0))
    graph = Graph(builder, (SPARE, DATA, OUT), (fill, wipe, Write(3, OUT, run(0, 2), value, Line())))
    return evaluate(graph, [9, 9, 9, 9, 1, 0, 7, 7])[-2:].tolist()


def record(builder, table):
    return builder.node("record", table, builder.const(1), data=(1, 3, 2, 2, ()), length=1)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda b, table, data: b.node("fetch", table, b.node("+", data, b.const(2)), data=(2, 3), length=2), [12, 11]),
        (lambda b, table, data: record(b, table), [12, 12]),
        (lambda b, table, data: b.node("child", record(b, table), data, data=(0, 1)), [11, 10]),
        (lambda b, table, data: b.node("field", record(b, table), data=1), [11, 11]),
        (lambda b, table, data: b.node("madd", data, b.const(-1), b.const(5)), [4, 5]),
        (lambda b, table, data: b.node("either", data, b.node("*", data, data), data=((0, 1), 1)), [1, 0]),
    ],
)
def test_values(make, expected):
    assert output(make) == expected


@pytest.mark.parametrize(
    "make",
    [
        lambda b, table, data: b.node("bounded", data, data=(1, 5)),
        lambda b, table, data: b.node("fetch", table, data, data=(0, 3), length=2),
        lambda b, table, data: b.node("either", data, b.node("+", data, data), data=((0, 1), 1)),
        lambda b, table, data: b.memory(OUT, 3),
    ],
)
def test_broken_promises(make):
    with pytest.raises(BrokenGraph):
        output(make)
