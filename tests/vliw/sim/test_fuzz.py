"""Whatever a file holds, the answer is a result or a one-line error."""

import io
import json
from contextlib import contextmanager

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tickpack.cli.vliw.arguments import parse_shape
from tickpack.cli.vliw.arrays import load_array
from tickpack.common.errors import TickpackError
from tickpack.vliw.machine import ENGINES, INSTRUCTIONS, Program
from tickpack.vliw.sim import load_image, simulate

anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)
operands = st.integers(-2, 12) | st.sampled_from([1535, 1536, 2**32, 2**63 - 1, -(2**63), 2**64])
well_formed = st.sampled_from(list(INSTRUCTIONS.values())).flatmap(
    lambda kind: st.tuples(st.just(kind.operation), *[operands] * len(kind.roles)).map(lambda s: {kind.engine: [s]})
)
slots = st.tuples(st.sampled_from(["+", "const", "compare", "vcompare"]), operands | anything, anything) | anything
malformed = st.dictionaries(st.sampled_from([*ENGINES, "debug", "debug", "ALU"]), st.lists(slots, max_size=2))


@contextmanager
def succeeding_or_refused():
    try:
        yield
    except TickpackError as error:
        assert "\n" not in str(error)


@settings(max_examples=300)
@given(st.lists(well_formed, max_size=3) | st.lists(malformed | anything, max_size=2) | anything)
def test_any_program_runs_or_is_refused_in_one_line(bundles):
    with succeeding_or_refused():
        program = Program.from_bundles(bundles)
        program.assembly()
        assert simulate(program, [1] * 9, max_cycles=50, expected={}).cycles <= 50


@given(st.lists(operands | anything, max_size=3) | anything)
@example(["text" * 100_000, *range(100_000)])
def test_any_memory_image_loads_as_it_is_or_is_refused(tmp_path_factory, words):
    path = tmp_path_factory.getbasetemp() / "image.json"
    path.write_text(json.dumps(words))
    with succeeding_or_refused():
        assert load_image(path).tolist() == words


@given(st.integers(0, 150), st.integers(0, 3), st.binary(max_size=2) | st.sampled_from([b"9" * 12, b"-", b"U", b"O"]))
def test_any_damaged_array_file_loads_or_is_refused(tmp_path_factory, position, removed, inserted):
    stream, path = io.BytesIO(), tmp_path_factory.getbasetemp() / "array.npy"
    np.save(stream, np.arange(6).reshape(2, 3))
    path.write_bytes(stream.getvalue()[:position] + inserted + stream.getvalue()[position + removed :])
    with succeeding_or_refused():
        assert load_array(str(path)).dtype == np.uint32


@given(st.lists(st.text("n=01²-.e,j_()[]{}:'\n\0", max_size=8).map("n=".__add__) | st.text(max_size=3), max_size=2))
def test_any_shape_can_be_printed_as_json_or_is_refused(words):
    with succeeding_or_refused():
        assert len(json.loads(json.dumps(parse_shape(words), allow_nan=False))) == len(words)
