import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tickpack.vliw import InOut, gallery, kernel
from tickpack.vliw.machine import DEFAULT_MACHINE
from tickpack.vliw.options import Options, Tuning
from tickpack.vliw.records import Record, digest, load_record
from tickpack.vliw.tune import tune

SHAPE = {"x": 64}
SERIAL = Options(frozenset({"interleave"}))
RELEASED = Path(__file__).with_name("released_records")


def mixer(shift):
    @kernel
    def mix(x: InOut):
        x[:] = (x[:] ^ (x[:] >> shift)) * 77 + x[::-1]

    return mix


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TICKPACK_RECORDS", str(tmp_path / "records"))


@pytest.fixture
def saved():
    tuning = Tuning(seed=5, load_share=0.5)
    build = mixer(3).build(SHAPE, options=Options(tuning=tuning))
    return mixer(3).record_key(SHAPE, DEFAULT_MACHINE).save(Record(tuning, build.cycles, digest(build.program)))


def test_a_record_is_replayed_only_for_its_shape_and_when_wanted(saved):
    assert mixer(3).build(SHAPE).record == saved
    assert mixer(3).build(SHAPE, records=False).record is None
    assert mixer(3).build({"x": 72}).record is None


def test_a_record_of_an_older_program_is_still_replayed(saved):
    build = mixer(4).build(SHAPE)
    assert (build.record, build.notices) == (saved, ())


def test_a_record_that_has_become_slower_is_reported_and_left_out(saved):
    class Changed(type(mixer(3))):
        def build_afresh(self, shape, machine, options):
            return super().build_afresh(shape, machine, options if options == Options() else SERIAL)

    build = Changed(mixer(3).function).build(SHAPE)
    assert (build.record, build.program) == (None, mixer(3).build(SHAPE, records=False).program)
    assert "stale" in build.notices[0]


def test_the_faster_of_two_saved_records_survives():
    key = mixer(3).record_key(SHAPE, DEFAULT_MACHINE)
    records = [Record(Tuning(seed=cycles), cycles, "0") for cycles in (12, 10, 13, 11) * 4]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(key.save, records))
    assert key.own_record().cycles == 10


def test_tuning_replaces_a_record_that_claims_more_than_it_now_gives():
    slow = Handicapped(mixer(3).function)
    path = slow.record_key(SHAPE, DEFAULT_MACHINE).save(Record(Tuning(), 1, "0"))
    assert tune(slow, SHAPE, trials=2, jobs=1).cycles == load_record(path).cycles > 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda record: "{",
        lambda record: "[]",
        lambda record: json.dumps(record | {"format": 2}),
        lambda record: json.dumps(record | {"tuning": {"effort": 1e9}}),
        lambda record: json.dumps(record | {"tuning": {"seed": "five"}}),
        lambda record: json.dumps(record | {"tuning": 7}),
    ],
)
def test_a_damaged_record_is_reported_and_the_build_goes_on(saved, damage):
    saved.write_text(damage(json.loads(saved.read_text())))
    build = mixer(3).build(SHAPE)
    assert build.program == mixer(3).build(SHAPE, records=False).program
    assert saved.name in build.notices[0]


def test_format_1_keeps_opening(tmp_path):
    path = tmp_path / "record.json"
    tuning = {"seed": 7, "effort": 2.0, "flow_share": 0.97, "load_share": 0.95, "plan": 1}
    path.write_text(json.dumps({"format": 1, "tuning": tuning | {"retired": 3}, "cycles": 880, "digest": "0"}))
    assert load_record(path) == Record(Tuning(**tuning), 880, "0")


class Handicapped(type(mixer(3))):
    """Its untuned build is slow, so that any trial improves on it."""

    def build_afresh(self, shape, machine, options):
        return super().build_afresh(shape, machine, SERIAL if options == Options() else options)


def test_a_record_from_the_released_compiler_is_replayed(tmp_path):
    shutil.copytree(RELEASED, tmp_path / "records")
    search, shape = gallery.kernels()["binary-search"], {"entries": 100, "batch": 64}
    build = Handicapped(search.function, search.sizes).build(shape)
    record = load_record(build.record)
    assert build.program == search.build(shape, options=Options(tuning=record.tuning)).program
    assert build.cycles <= record.cycles


def test_tuning_saves_its_best_and_repeats():
    slow = Handicapped(mixer(3).function)
    outcome = tune(slow, SHAPE, trials=10, jobs=1)
    assert (outcome.trials, slow.build(SHAPE).cycles) == (10, outcome.cycles)
    assert outcome.cycles < outcome.untuned
    first = outcome.record.read_text()
    outcome.record.unlink()
    assert tune(slow, SHAPE, trials=10, jobs=1).record.read_text() == first


def test_an_interrupt_keeps_the_best_so_far():
    def interrupt(outcome):
        if outcome.trials == 2:
            raise KeyboardInterrupt

    slow = Handicapped(mixer(3).function)
    outcome = tune(slow, SHAPE, jobs=1, report=interrupt)
    assert outcome.interrupted
    assert slow.build(SHAPE).record == outcome.record is not None


def test_the_command_stops_on_time(tickpack):
    result = json.loads(tickpack("vliw", "tune", "crc32", "--time", "0.1s", "--jobs", 1, "--json").stdout)
    assert result["cycles"] <= result["untuned"]
    assert "not a time" in tickpack("vliw", "tune", "crc32", "--time", "soon", ok=False).stderr
