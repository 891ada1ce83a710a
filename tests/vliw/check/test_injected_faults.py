"""Put a fault in one stage of the compiler at a time. The build itself must notice."""

import pytest
from vliw_support.trials import QUICK

from tickpack.common.errors import TickpackError
from tickpack.vliw import DEFAULT_MACHINE, Consumed, In, InOut, Machine, Out, assume, kernel, pipeline, repeat
from tickpack.vliw.backend import dependences
from tickpack.vliw.check import spot_check
from tickpack.vliw.check.dataflow import DataflowError
from tickpack.vliw.check.spot_check import WrongBuildError
from tickpack.vliw.ir.words import Access, Code, Op, runs


@kernel(sizes=lambda: {"a": 100_000})
def mix(a: InOut):
    a[:] = (a[:] ^ a[:] >> 3) * 5 + 1


@kernel(sizes=lambda: {"x": 256, "room": 256})
def centre(x: InOut, room: Consumed):
    w = x[:]
    for _ in range(30):
        w = (w ^ (w >> 7)) * 77
    x[:] = w - w.sum()


@kernel(sizes=lambda: {"keys": 12, "bins": 4})
def count(keys: In, bins: InOut):
    for k in range(len(keys)):
        bins[keys[k] & 3] += 1


@pytest.fixture
def unhurried(monkeypatch):
    """Whether a build has time to compare must not depend on how fast this computer is."""
    check = spot_check.spot_check
    monkeypatch.setattr(spot_check, "spot_check", lambda *arguments: check(*arguments[:-1], 60))


def inject(monkeypatch, change, *, in_lowering=False):
    """Change each run of the word code, just before or just after the checker takes its copy."""
    remember = Code.remember

    def faulty(code):
        if code.lowered is None:
            if not in_lowering:
                remember(code)
            for run, _ in runs(code.body):
                change(run)
            remember(code)

    monkeypatch.setattr(Code, "remember", faulty)


def build(function, machine=DEFAULT_MACHINE, off=(), compare=False):
    return function.build({}, machine, QUICK.without(off), compare=compare)


@pytest.mark.parametrize("is_labelled", [False, True])
def test_a_reload_from_the_wrong_address(monkeypatch, is_labelled):
    reloads, make = [], Op.__init__

    def faulty(op, *fields, **named):
        make(op, *fields, **named)
        if op.name == "vload" and op.line.overhead == "spill":
            reloads.append((op.sources, op.access))
            if len(reloads) == 2:
                op.sources, op.access = reloads[0][0], reloads[0][1] if is_labelled else op.access

    monkeypatch.setattr(Op, "__init__", faulty)
    with pytest.raises(DataflowError, match="changed what ends up in x" if is_labelled else "is at address"):
        build(centre, Machine(scratch=160), off=["roll"])


def test_a_loop_that_stops_one_short(monkeypatch):
    def change(run):
        for op in run:
            op.constant -= op.name == "const" and op.line.overhead == "loop"

    inject(monkeypatch, change, in_lowering=True)
    with pytest.raises(DataflowError, match="does not make"):
        build(mix)


def test_a_wrong_stride(monkeypatch):
    def change(run):
        for op in run:
            if op.name == "const" and not op.stream and op.line.overhead == "constant" and op.constant in strides:
                op.constant -= 8

    strides = {node.data.stride for node in build(mix).graphs["nest"].nodes() if node.op == "offset"}
    inject(monkeypatch, change, in_lowering=True)
    with pytest.raises(DataflowError, match="moves by"):
        build(mix)


def test_an_order_that_moves_stores_past_loads(monkeypatch):
    inject(monkeypatch, lambda run: run.sort(key=lambda op: op.engine == "store"))
    with pytest.raises(DataflowError, match="changed what ends up in bins"):
        build(count)


def test_a_scheduler_that_ignores_memory(monkeypatch):
    monkeypatch.setattr(dependences._Memory, "wait", lambda *_: None)
    with pytest.raises(DataflowError, match="overtakes"):
        build(count)


def test_a_gather_that_says_it_touches_other_words(monkeypatch, unhurried):
    def change(run):
        for op in run:
            if op.access and op.access.dynamic and op.engine == "load":
                op.access = Access(0, 0, dynamic=True)

    assert count.build({}).compared == 5
    inject(monkeypatch, change, in_lowering=True)
    with pytest.raises(WrongBuildError, match="first in back end: bins"):
        count.compile()


def test_tiles_that_overwrite_what_the_next_reads(monkeypatch, unhurried):
    @kernel
    def shift(a: InOut, *, tile: int):
        for start in range(0, len(a) - 3, tile):
            a[start + 3 : start + 3 + tile] = a[start : start + tile] * 3

    def faulty(graph, *rest):
        return compile_graph(shift.trace({"a": 99, "tile": 32}), *rest)

    compile_graph = pipeline.compile_graph
    monkeypatch.setattr(pipeline, "compile_graph", faulty)
    with pytest.raises(WrongBuildError, match=r"a\[35\]"):
        shift.compile(a=99, tile=96)


def test_a_kernel_that_changes_between_calls_is_named_as_the_cause(unhurried, capsys):
    calls = []

    @kernel
    def fickle(a: InOut):
        calls.append(print("called"))
        a[:] += len(calls)

    with pytest.raises(TickpackError, match="something else each time"):
        fickle.compile(a=8)
    assert capsys.readouterr().out == "called\n"


def test_a_build_does_not_compare_if_that_is_slow_or_there_are_no_inputs(unhurried):
    @kernel
    def long(a: InOut):
        a[:] = repeat(10**7, lambda x: x * 5 ^ x >> 3, a[:])

    @kernel
    def picky(x: In, y: Out):
        assume(x * x * 0x9E3779B9 == 4 * 0x9E3779B9 * 12345**2 & 0xFFFFFFFF)
        y[:] = x

    assert long.build({"a": 1}).compared == picky.build({"x": 8, "y": 8}).compared == 0
