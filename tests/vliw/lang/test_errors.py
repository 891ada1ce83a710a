from functools import partial

import numpy as np
import pytest

from tickpack.common.errors import TickpackError
from tickpack.vliw import Consumed, In, InOut, KernelError, Out, arange, assume, kernel, repeat, where


def kernel_around(mistake):
    @kernel
    def mistaken(a: In, b: InOut, out: Out):
        mistake(a, b, out)
        out[:] = 0

    return mistaken


def run_eagerly(mistaken):
    mistaken(np.arange(4), np.arange(4), np.arange(4))


def trace(mistaken):
    mistaken.trace({"a": 4, "b": 4, "out": 4})


def check_error(mistake, message, mode):
    with pytest.raises(KernelError, match=message) as caught:
        mode(kernel_around(mistake))
    assert str(caught.value).startswith(f"{__file__}:{mistake.__code__.co_firstlineno}: ")


@pytest.mark.parametrize("mode", [run_eagerly, trace])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda a, b, out: 1 if a[0] < 3 else 2, r"where\(condition"),
        (lambda a, b, out: max(a[0], a[1]), "maximum"),
        (lambda a, b, out: a[:] + b[1:], "cannot combine 4 words with 3 words"),
        (lambda a, b, out: a[4], "index 4 is out of range for 4 words"),
        (lambda a, b, out: a[[0, -5]], "index -5 is out of range"),
        (lambda a, b, out: a[b[0] :], r"buffer\[value \+ arange"),
        (lambda a, b, out: [1, 2][a[0]], r"constant\(list\)"),
        (lambda a, b, out: np.arange(4)[a[:]], r"constant\("),
        (lambda a, b, out: a[0, 0], "too many indices"),
        (lambda a, b, out: a[np.ones(3, bool)], "mask needs one entry for each of the 4"),
        (lambda a, b, out: b.__setitem__(a < 2, a), "under a mask, write one number"),
        (lambda a, b, out: a[(a >= 1) & (b != 2)].max(), r"not known.*where\(mask"),
        (lambda a, b, out: b.__setitem__(a < 2, a[a > 1]), r"not known.*where\(mask"),
        (lambda a, b, out: b.__setitem__(slice(2), a[a < 2]), r"not known.*where\(mask"),
        (lambda a, b, out: b + a[a < 2], r"not known.*where\(mask"),
        (lambda a, b, out: np.clip(a, -128, 127), r"unsigned, so -128.*view\(np.int32\)"),
        (lambda a, b, out: a > -1, "unsigned, so -1"),
        (lambda a, b, out: a // -2, "unsigned, so -2"),
        (lambda a, b, out: a % [3, 3, 3, -3], "unsigned, so -3"),
        (lambda a, b, out: a >> np.int64(-1), "unsigned, so -1"),
        (lambda a, b, out: 2**32 // a, "4294967296 does not fit"),
        (lambda a, b, out: np.maximum(a, 2**32), "4294967296 does not fit"),
        (lambda a, b, out: np.searchsorted(a, 2**32), "4294967296 does not fit"),
        (lambda a, b, out: [row.__iadd__(1) for row in b.reshape(2, 2)], "snapshot that nothing reads"),
        (lambda a, b, out: b[1:].__iadd__(1).__imul__(2), "snapshot that nothing reads"),
        (lambda a, b, out: [(x := a + 1).__iadd__(1), x * 2], "snapshot that nothing reads"),
        (lambda a, b, out: repeat(200, lambda x: x.__iadd__(1), b[:]), "snapshot that nothing reads"),
        (lambda a, b, out: repeat(3, lambda s: s[1].fill(s[0] + 1) or s[::-1], (a[:], b[:])), "snapshot that nothing"),
        (lambda a, b, out: np.bincount(a), "needs minlength"),
        (lambda a, b, out: np.sin(a), "np.sin does not work"),
        (lambda a, b, out: np.take(a, b, mode="wrap"), "np.take does not take.*mode"),
        (lambda a, b, out: np.zeros(4, np.uint32).__iadd__(a), "in place"),
        (lambda a, b, out: np.sort(arange(65)), "at most 64"),
        (lambda a, b, out: repeat(2, partial(a.copy().fill, 1)), "from outside"),
        (lambda a, b, out: a * 0.5, "only float32"),
        (lambda a, b, out: a / 2, "use //"),
        (lambda a, b, out: a % 0, "division by zero"),
        (lambda a, b, out: a.reshape(3, -1), "cannot reshape"),
        (lambda a, b, out: a.sum(axis=1), "no axis 1"),
        (lambda a, b, out: a.__setitem__(0, 1), "a is In"),
        (lambda a, b, out: b[:].__setitem__(0, 1), "snapshot"),
        (lambda a, b, out: b.__setitem__(slice(3), a), "cannot write 4 words to 3 of b"),
        (lambda a, b, out: out[1], "has not been written"),
        (lambda a, b, out: assume(len(a) == 5), "assumption"),
        (lambda a, b, out: arange(10**12), "past the limit"),
        (lambda a, b, out: repeat(10**12, lambda: None), "past repeat's limit"),
        (lambda a, b, out: repeat(2, lambda x: x[0], (a, b)), "a tuple of 2"),
        (lambda a, b, out: repeat(2, lambda: 1, 0), r"must take \(state\)"),
        (lambda a, b, out: repeat(2, (leaked := []).append) or leaked[0] + 1, "has ended"),
        (lambda a, b, out: a.nothing, "AttributeError"),
    ],
)
def test_a_mistake_names_its_line(mistake, message, mode):
    check_error(mistake, message, mode)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda a, b, out: where(b < 3, a[b + 1], 0), r"index 4 is out of range.*a\.get\(indices, default\)"),
        (lambda a, b, out: a[b - 1], "index 4294967295 is out of range"),
        (lambda a, b, out: a.reshape(2, 2)[0, b[2]], "out of range for its axis"),
        (lambda a, b, out: b.__setitem__(a * 2, 0), "index 4 is out of range"),
        (lambda a, b, out: where(b, a // b, 0), "division by zero"),
        (lambda a, b, out: assume(a < 3), "does not hold, at position 3"),
        (lambda a, b, out: out.__setitem__(a[:3], 0) or out[b], "has not been written"),
    ],
)
def test_eager_mode_checks_what_depends_on_the_data(mistake, message):
    check_error(mistake, message, run_eagerly)
    trace(kernel_around(mistake))


@pytest.mark.parametrize("mode", [run_eagerly, trace])
def test_every_word_of_an_out_buffer_must_be_written(mode):
    @kernel
    def forgetful(a: In, b: InOut, out: Out):
        out[::2] = 1

    with pytest.raises(KernelError, match=r"out\[1\] is never written"):
        mode(forgetful)


def test_an_endless_trace_is_refused(monkeypatch):
    monkeypatch.setattr("tickpack.vliw.lang.tracing.MAX_TRACED_OPERATIONS", 100)
    check_error(lambda a, b, out: [a + 1 for _ in range(10**9)], "roll a long loop with repeat", trace)


def test_a_buffer_needs_its_annotation():
    with pytest.raises(KernelError, match="annotate b as In"):

        @kernel
        def unannotated(a: "In", b): ...


@kernel
def scale(source: Consumed, target: Out, *, factor: int, offset=0):
    target[:] = source * factor + offset
    source[:] = 0


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"source": 4}, "needs target=N factor=N"),
        ({"source": 4, "target": 4, "factor": 1, "fctor": 1}, "has no 'fctor'"),
        ({"source": -4, "target": 4, "factor": 1}, "length of source"),
        ({"source": 4, "target": 4, "factor": "two"}, "factor must be a whole number"),
        ({"source": 10**15, "target": 4, "factor": 1}, "past the limit"),
    ],
)
def test_bad_shapes(shape, message):
    with pytest.raises(TickpackError, match=message):
        scale.trace(shape)


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        ([0.5], [0], "32-bit integers"),
        ([2**32], [0], "do not fit"),
        ([1], np.zeros(1, np.uint8), "writable NumPy array"),
        ([1], (0,), "writable NumPy array"),
    ],
)
def test_bad_arrays(source, target, message):
    with pytest.raises(TickpackError, match=message):
        scale(source, target, factor=2)


def test_arrays_of_any_layout_and_sign_are_words():
    source, target = np.array([[1, -2], [3, 4]]), np.zeros((2, 4), np.int32)[:, ::2]
    scale(source, target=target, factor=-1)
    assert target.tolist() == [[-1, 2], [-3, -4]]
    assert source.tolist() == [[1, -2], [3, 4]]


def test_one_kernel_can_call_another():
    @kernel
    def twice(a: Consumed, b: Consumed, out: Out):
        scale(a, b, factor=2)
        scale(b, out, factor=3, offset=1)

    out = [0, 0]
    twice([1, 2], [0, 0], out)
    assert out == [7, 13]
