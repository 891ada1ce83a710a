"""Hand-laid-out kernels compute what their plain kernels do, and mistakes name the author's line."""

import re
from collections import Counter
from pathlib import Path

import pytest

from tickpack.vliw import Consumed, In, InOut, Machine, Out, kernel, load_machine, where
from tickpack.vliw.check.differential import compare
from tickpack.vliw.expert import Records, Table, Words, lays_out
from tickpack.vliw.lang.errors import KernelError

MACHINES = [load_machine("default"), load_machine("dsp"), Machine(lanes=4, slots={"alu": 2, "valu": 1})]


def verdict(by_hand, machine=MACHINES[0], **shape):
    return compare(by_hand.bind(shape), by_hand.build(shape, machine, compare=False).program, cases=16)


def test_the_manual_example_runs():
    page = (Path(__file__).parents[3] / "docs" / "vliw-expert.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})


@kernel
def pick(table: In, x: InOut):
    at = x[:] & 15
    x[:] = where(x[:] >> 31, table[at + 1], table[at]) + table[at] * (table[at + 3] ^ x[:]) - table[x[:] >> 28]


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
@pytest.mark.parametrize("keep", [2, 3, 4])
def test_records_keep_their_first_words(keep, machine):
    @lays_out(pick)
    def by_hand(code, table, x):
        value, mixed = code.vload(x.address), code.window(code.lanes)
        records = Records(
            value & 15, range(19), keep, lambda lane, record: code.apply("^", record[3], value[lane], into=mixed[lane])
        )
        total = code.madd(records[0] | 0, mixed, records.select(value >> 31, 1, 0) - code.load(value >> 28, range(16)))
        code.store(x.address, total)

    assert verdict(by_hand, machine, table=48, x=machine.lanes).passed


@kernel
def by_bit(spare: Consumed, pairs: In, x: InOut):
    x[:] = where(x[:] & 1, pairs[0], pairs[1]) + x[:]


@lays_out(by_bit)
def by_stores(code, spare, pairs, x):
    value, pair = code.vload(x.address), code.vload(pairs.address)
    last = code.lanes - 1
    address = (value & 1) + (last - 1)

    def prepare(lane):
        code.store(last, pair[1])
        code.store(address[lane], pair[0], range(last - 1, last + 1))

    records = Records(Words.join([code.constant(0)] * code.lanes), None, 1, prepare=prepare, from_end=True)
    code.store(x.address, records[last] + value)


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_the_last_store_wins(machine):
    assert verdict(by_stores, machine, spare=machine.lanes, pairs=machine.lanes, x=machine.lanes).passed


def test_stores_that_may_meet_share_a_bundle():
    bundles = by_stores.compile(spare=8, pairs=8, x=8).bundles
    assert sum(len(bundle.get("store", ())) == 2 for bundle in bundles) >= 7


@kernel
def shuffle(a: In, spare: Consumed, out: Out):
    out[0::2], out[1::2] = a[::-1] + a[0], 7 - a[:]


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
def test_a_table_lays_words_out_in_any_order(machine):
    @lays_out(shuffle)
    def by_hand(code, a, spare, out):
        words = Words.join(code.vload(start) for start in range(0, a.length, code.lanes))
        first, table = code.splat(words[0], through=spare.address), Table(code, out.address)
        for k, word in enumerate(words):
            code.apply("+", words[-1 - k], first[k % code.lanes], into=table[out.address + 2 * k])
            code.apply("-", 7, word, into=table[out.address + 2 * k + 1])
            table.store(below=out.address + 2 * k)
        table.store()

    assert verdict(by_hand, machine, a=2 * machine.lanes, spare=machine.lanes, out=4 * machine.lanes).passed


@kernel
def double(a: In, out: Out):
    out[:] = a[:] * 2


def test_a_number_that_was_computed_is_not_loaded():
    @lays_out(double)
    def by_hand(code, a, out):
        ones = code.splat(1)
        code.apply("+", ones, ones)
        code.apply("+", code.series(0, 8), 64)
        for start in range(0, 64, 8):
            code.store(out.address + start, code.vload(start) * 2)

    names = Counter(op.name for op in by_hand.code({"a": 64, "out": 64}).body[0])
    assert (names["const"], names["vbroadcast"]) == (5, 1)
    assert verdict(by_hand, a=64, out=64).passed


def test_a_shared_word_of_a_window_serves_as_an_address():
    @lays_out(double)
    def by_hand(code, a, out):
        code.share(code.constant(out.address, into=code.window(8)[3]))
        code.store(out.address, code.vload(0) * 2)

    assert [op.constant for op in by_hand.code({"a": 8, "out": 8}).body[0] if op.name == "const"] == [8, 0, 2]
    assert verdict(by_hand, a=8, out=8).passed


def test_a_wrong_layout_fails_the_comparison():
    @lays_out(double)
    def by_hand(code, a, out):
        code.store(out.address, code.vload(0) << 2)

    assert not verdict(by_hand, a=8, out=8).passed


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda code, v: code.store(0, v), "reaches a, which is In"),
        (lambda code, v: code.store(9, v), "not all within"),
        (lambda code, v: code.store(8, v[:3]), "one word, or 8 packed"),
        (lambda code, v: code.load(v), "needs a reach"),
        (lambda code, v: code.madd(v[::-1], 2, 3), "must be packed"),
        (lambda code, v: code.vload(0, into=v[::-1]), "packed words"),
        (lambda code, v: v + v[:3], "equally many"),
        (lambda code, v: v // 0, "division by 0"),
        (lambda code, v: code.apply("**", v, v), "no operation"),
        (lambda code, v: code.apply("+", v, v, into=code.splat(5)), "shared constant"),
        (lambda code, v: code.apply("+", v, v, into=v[0]), "must have 8"),
        (lambda code, v: Records(v, range(8), keep=2)[2], "only 2 are kept"),
        (lambda code, v: bool(v), "use select"),
        (lambda code, v: v[8], "IndexError"),
    ],
)
def test_a_mistake_names_its_line(mistake, message):
    by_hand = lays_out(double)(lambda code, a, out: mistake(code, code.vload(0)))
    with pytest.raises(KernelError, match=message) as caught:
        by_hand.compile(a=8, out=8)
    assert caught.value.line[:2] == (__file__, mistake.__code__.co_firstlineno)
