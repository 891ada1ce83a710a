import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickpack.common.errors import TickpackError
from tickpack.vliw.machine import DEFAULT_MACHINE, INSTRUCTIONS, Machine, Program, load_machine

FILE = """\
name = "mine"
lanes = 4

[slots]
alu = 3

[latency]
store = 2

[latency.load]
const = 1
default = 5
"""
MINE = Machine(lanes=4, slots={"alu": 3}, latencies={"store": 2, "load": 5, "load.const": 1})


@pytest.fixture(scope="module")
def load_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("machines") / "machine.toml"

    def load(text):
        path.write_bytes(text.encode())
        return load_machine(path)

    return load


def test_shipped_machines():
    assert load_machine("default") == DEFAULT_MACHINE
    assert load_machine("narrow").lanes == 4
    dsp = load_machine("DSP")
    assert [dsp.latency("load", "vload"), dsp.latency("load", "const"), dsp.latency("valu", "*")] == [4, 1, 3]
    assert {dsp: "found"}[pickle.loads(pickle.dumps(dsp))] == "found"


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE, FILE.replace("\n", "\r\n\r\n"), FILE.upper()])
def test_a_file_as_people_save_it(load_text, text):
    machine = load_text(text)
    assert machine == MINE
    assert (machine.name.lower(), machine.slots["valu"], machine.latency("load", "const")) == ("mine", 6, 1)


def test_settings_rebuild_the_machine_and_can_lower_a_latency():
    assert DEFAULT_MACHINE.with_settings(MINE.settings()) == MINE
    assert MINE.with_settings({"latency.load": 1, "latency.store": 1}).latencies == {}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("lane = 4", "'lane'"),
        ("lanes = 0", "lanes must"),
        ("lanes = true", "lanes must"),
        ("scratch = 1e3", "scratch must"),
        ("scratch = 99999999999", "scratch must"),
        ("slots = 3", "'slots'"),
        ("[slots]\nfpu = 1", "slots.fpu"),
        ("[slots]\nalu = '2'", "slots.alu must"),
        ("[latency]\nfpu = 2", "latency.fpu"),
        ("[latency.flow]\ncond_jump = 2", "latency.flow.cond_jump would have no effect"),
        ("[latency.valu]\nfadd = 2", "no effect without float32"),
        ("float32 = 1", "true or false"),
        ("[latency.alu]\nmul = 2", "latency.alu.mul"),
        ("[latency]\nload = 0", "latency.load must"),
        ("lanes = 4\nLanes = 8", "lanes is given twice"),
        ("lanes: 4", "line 1"),
        ("", "sets nothing"),
        pytest.param("a" + ".a" * 100_000 + " = 1", "limit of 16 kB", id="a long key"),
    ],
)
def test_a_bad_file_names_its_key(load_text, text, named):
    with pytest.raises(TickpackError, match=re.escape(named)):
        load_text(text)


@given(
    st.lists(st.sampled_from([*FILE.splitlines(), "[[slots]]", "alu = [1]", "default = {}", '"" = 1', "name.a = 1"]))
)
def test_any_file_loads_or_is_refused_in_one_line(load_text, lines):
    try:
        assert load_text("\n".join(lines)).lanes in (4, 8)
    except TickpackError as error:
        assert "\n" not in str(error)


def test_reads_and_writes_come_from_the_table():
    offset, store = INSTRUCTIONS["load", "load_offset"], INSTRUCTIONS["store", "vstore"]
    assert offset.reads(("load_offset", 8, 16, 3), 8) == [range(19, 20)]
    assert offset.writes(("load_offset", 8, 16, 3), 8) == [range(11, 12)]
    assert (store.reads(("vstore", 1, 4), 4), store.writes(("vstore", 1, 4), 4)) == ([range(1, 2), range(4, 8)], [])


def test_a_program_survives_a_file_and_reads_as_assembly(tmp_path):
    program = Program([{"valu": [("+", 0, 8, 16)], "load": [("const", 1, 2**31)]}, {"flow": [("cond_jump", 1, 0)]}])
    program.save(tmp_path / "program.json")
    assert Program.load(tmp_path / "program.json") == program == Program.from_bundles(program.to_bundles())
    assert program.assembly().splitlines() == [
        "     0: valu  s0:8 = s8:16 + s16:24",
        "        load  s1 = const 0x80000000",
        "     1: flow  cond_jump s1, @0",
    ]
