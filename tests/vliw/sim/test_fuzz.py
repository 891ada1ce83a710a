"""Whatever a file holds, the answer is a result or a one-line error."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tickpack.common.errors import TickpackError
from tickpack.vliw.machine import ENGINES, INSTRUCTIONS, Program
from tickpack.vliw.sim import simulate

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


@settings(max_examples=300)
@given(st.lists(well_formed, max_size=3) | st.lists(malformed | anything, max_size=2) | anything)
def test_any_program_runs_or_is_refused_in_one_line(bundles):
    try:
        program = Program.from_bundles(bundles)
        program.assembly()
        cycles = simulate(program, [1] * 9, max_cycles=50, expected={}).cycles
    except TickpackError as error:
        assert "\n" not in str(error)
    else:
        assert cycles <= 50
