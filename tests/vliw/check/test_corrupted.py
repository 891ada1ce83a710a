"""The dataflow checker catches deliberately corrupted programs."""

import random
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import pytest

from tickpack.vliw import DEFAULT_MACHINE, In, InOut, Out, Program, kernel, load_machine, pipeline, repeat, where
from tickpack.vliw.check.dataflow import DataflowError, check_dataflow
from tickpack.vliw.check.differential import compare
from tickpack.vliw.ir.graph import Line
from tickpack.vliw.ir.words import Access, Block, Code, Loop, Op, Tag, Word


@kernel
def mix(table: In, a: InOut, out: Out):
    x = a[:]
    x = where(x & 1, x * 5 + table[x >> 26], x ^ 0x1234) >> 1
    out[:], a[:] = x, x + 9


@kernel
def count(keys: In, bins: InOut):
    for k in range(len(keys)):
        bins[keys[k] & 3] += 1


@kernel
def nested(a: InOut):
    a[:] = repeat(300, lambda i, x: repeat(200, lambda j, y: (y ^ y >> 3) + j, x) ^ i, a[:])


BUILDS = {
    "straight": (mix, {"table": 64, "a": 45, "out": 45}, "default"),
    "slow machine": (mix, {"table": 64, "a": 45, "out": 45}, "dsp"),
    "pipelined": (mix, {"table": 64, "a": 9_003, "out": 9_003}, "dsp"),
    "scatters": (count, {"keys": 6, "bins": 4}, "default"),
    "nested": (nested, {"a": 8}, "default"),
}


@cache
def checked(name):
    """What the pipeline gave the checker."""
    function, shape, machine = BUILDS[name]
    with patch.object(pipeline, "check_dataflow", wraps=check_dataflow) as checker:
        function.build(shape, load_machine(machine), records=False)
    return checker.call_args.args


def corrupt(rng, program, tags):
    """Change an operand or an operation; or drop, repeat or move a slot with its tag; or drop a bundle."""
    bundles, tags = program.to_bundles(), [{engine: list(row) for engine, row in b.items()} for b in tags]
    index, engine, position, slot = rng.choice(list(program.slots()))
    fault = rng.choice(["operand", "operand", "operation", "drop", "repeat", "move", "move", "bundle"])
    if fault == "operand":
        k = rng.randrange(1, len(slot))
        bundles[index][engine][position] = (*slot[:k], slot[k] + rng.choice([-8, -1, 1, 8]), *slot[k + 1 :])
    elif fault == "operation":
        bundles[index][engine][position] = ("cdiv", *slot[1:])
    elif fault == "bundle":
        del bundles[index], tags[index]
    else:
        target = min(max(index + rng.choice([-3, -1, 1, 3]), 0), len(bundles) - 1)
        for rows in (bundles, tags):
            item = rows[index][engine][position] if fault == "repeat" else rows[index][engine].pop(position)
            if fault != "drop":
                rows[target].setdefault(engine, []).append(item)
    return Program(bundles, program.machine), tags


@pytest.mark.parametrize("name", BUILDS)
def test_a_corrupted_program_is_caught_or_still_right(name):
    code, program, tags = checked(name)
    has_loop = any(isinstance(part, Loop) for part in code.body)
    assert has_loop == (name in ("pipelined", "nested"))
    trials = 20 if has_loop else 80
    instance, rng, caught = BUILDS[name][0].bind(BUILDS[name][1]), random.Random(name), 0
    for _ in range(trials):
        changed, changed_tags = corrupt(rng, program, tags)
        try:
            check_dataflow(code, changed, changed_tags)
        except DataflowError:
            caught += 1
        else:
            assert compare(instance, changed, cases=2).mismatch is None
    assert caught >= 0.7 * trials


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"latency.load": 2}, "holds"),
        ({"slots.load": 1}, "more than the machine has"),
        ({"scratch": 16}, "out of range"),
    ],
)
def test_the_limits_of_the_machine_are_held_to(settings, fault):
    code, program, tags = checked("straight")
    with pytest.raises(DataflowError, match=fault):
        check_dataflow(code, replace(program, machine=program.machine.with_settings(settings)), tags)


def check_by_hand(body, rows, machine=DEFAULT_MACHINE):
    """Each row is a bundle, as pairs of an operation and its slot."""
    bundles, tags = [{"alu": []} for _ in rows], [{"alu": []} for _ in rows]
    for bundle, bundle_tags, row in zip(bundles, tags, rows, strict=True):
        for op, slot in row:
            engine = "flow" if slot[0] == "add_imm" else op.engine
            bundle.setdefault(engine, []).append(slot)
            bundle_tags.setdefault(engine, []).append(Tag(op))
    check_dataflow(Code((), body), Program(bundles, machine), tags)


ADDRESS, LOADED, COUNTER = (Word(Block(1)) for _ in range(3))
POINT = Op("load", "const", ADDRESS, (), 1, Line(), 5), ("const", 0, 5)


def load(*access):
    return Op("load", "load", LOADED, (ADDRESS,), 1, Line(), access=Access(*access)), ("load", 1, 0)


def store(*access):
    return Op("store", "store", None, (ADDRESS, ADDRESS), 1, Line(), access=Access(*access)), ("store", 0, 0)


@pytest.mark.parametrize(
    ("first", "second", "cycles", "latency", "is_right"),
    [
        (store(5, 5), load(5, 5), (0, 1), 1, True),
        (store(5, 5), load(5, 5), (0, 0), 1, False),
        (store(5, 5), load(5, 5), (0, 1), 2, False),
        (store(5, 5), load(6, 9, 0, True), (1, 0), 1, True),
        (store(5, 5), load(2, 9, 0, True), (1, 0), 1, False),
        (load(5, 5), store(5, 5), (0, 0), 1, True),
        (load(5, 5), store(5, 5), (1, 0), 1, False),
        (store(5, 5), store(5, 5), (0, 0), 1, True),
        (store(5, 5), store(5, 5), (1, 0), 1, False),
    ],
)
def test_memory_keeps_its_order(first, second, cycles, latency, is_right):
    rows = [
        [POINT],
        *([slot for slot, cycle in zip((first, second), cycles, strict=True) if cycle == k] for k in (0, 1)),
    ]
    arguments = [[POINT[0], first[0], second[0]]], rows, DEFAULT_MACHINE.with_settings({"latency.store": latency})
    if is_right:
        check_by_hand(*arguments)
    else:
        with pytest.raises(DataflowError, match="overtakes"):
            check_by_hand(*arguments)


def test_accesses_that_meet_only_late_in_a_loop_keep_their_order():
    def check(count):
        start = Op("load", "const", COUNTER, (), 1, Line(), count - 1), ("const", 2, count - 1)
        jump = Op("flow", "cond_jump", None, (COUNTER,), 1, Line()), ("cond_jump", 2, 1)
        step = Op("alu", "-", COUNTER, (COUNTER, ADDRESS), 1, Line()), ("-", 2, 2, 0)
        rising, falling = store(0, 0, 1, False, (0, count - 1)), load(1000, 1000, -1, False, (1001 - count, 1000))
        loop = Loop(count, [[rising[0], falling[0]]], jump[0], step[0])
        check_by_hand([[POINT[0], start[0]], loop, []], [[POINT, start], [falling], [rising, jump, step]])

    check(500)
    with pytest.raises(DataflowError, match="overtakes"):
        check(501)


def test_a_constant_may_be_added_only_to_a_word_that_stays_0():
    check_by_hand([[POINT[0]]], [[(POINT[0], ("add_imm", 0, 9, 5))]])
    with pytest.raises(DataflowError, match="taken for 0"):
        check_by_hand([[POINT[0]]], [[(POINT[0], ("add_imm", 0, 0, 5))]])
