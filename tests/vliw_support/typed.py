"""Holds a function of typed arrays to NumPy: in eager mode, as a graph of words, and if asked on the simulator."""

import inspect

import numpy as np

from tickpack.vliw import InOut, Machine, kernel, simulate
from tickpack.vliw.ir.evaluate import evaluate
from tickpack.vliw.ir.verify import verify
from tickpack.vliw.native.call import NativeCode
from tickpack.vliw.options import Options, Tuning

INTEGERS = [np.dtype(f"{sign}{size}") for size in (1, 2, 4, 8) for sign in "ui"]
WITH_FLOATS = Machine("floats", float32=True)


def numbers(dtype, *shape, seed=0):
    """Of every magnitude, with the type's edges among them."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return (rng.standard_normal(shape) * 10).astype(dtype)
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    drawn = rng.integers(least, most, shape, dtype, endpoint=True)
    smaller = drawn >> rng.integers(0, 8 * dtype.itemsize, shape).astype(dtype)
    edges = rng.choice(np.array([least, least + 1, most, most - 1, most // 2 + 1, 0, 1, -(least < 0)], dtype), shape)
    return np.choose(rng.choice([0, 0, 1, 1, 2], shape), [drawn, smaller, edges])


def as_kernel(function, arrays):
    """Each array is an `InOut` buffer of its type, and reaches `function` in its shape."""

    def body(*buffers):
        function(*(buffer.reshape(array.shape) for buffer, array in zip(buffers, arrays, strict=True)))

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    named = [inspect.Parameter(f"b{k}", kind, annotation=InOut[array.dtype]) for k, array in enumerate(arrays)]
    body.__signature__ = inspect.Signature(named)
    return kernel(body), {f"b{k}": array.size for k, array in enumerate(arrays)}


def image(arrays):
    """Packed as the manual says, with padding that is not 0."""
    return np.frombuffer(b"".join(each.tobytes() + b"\xa5" * (-each.nbytes % 4) for each in arrays), np.uint32)


def outcome(function, *arrays, machine=None):
    """The arrays as `function` leaves them. Every way to run it must give the same bytes."""
    wrapped, shape = as_kernel(function, arrays)
    eager = [array.copy() for array in arrays]
    wrapped(*eager)
    graph = wrapped.trace(shape)
    verify(graph)
    np.testing.assert_array_equal(evaluate(graph, image(arrays)), image(eager), "the graph differs from eager mode")
    if machine:
        native = NativeCode(wrapped.bind(shape), exact_nans=True).run_in_place(image(arrays).copy())
        np.testing.assert_array_equal(native, image(eager), "native code differs from eager mode")
        program = wrapped.build(shape, machine, Options(tuning=Tuning(effort=0.1)), compare=False).program
        np.testing.assert_array_equal(simulate(program, image(arrays)).memory[: graph.memory_size], image(eager))
    return eager


def check_writes(function, *arrays, machine=None):
    expected = [array.copy() for array in arrays]
    with np.errstate(all="ignore"):
        function(*expected)
    for ours, numpys in zip(outcome(function, *arrays, machine=machine), expected, strict=True):
        np.testing.assert_array_equal(ours, numpys)


def result(function, *arrays, dtype=None, machine=None):
    """What `function` returns on kernel values, and on NumPy's arrays. The type is NumPy's unless one is given."""
    with np.errstate(all="ignore"):
        expected = np.asarray(function(*(array.copy() for array in arrays)))
    expected = expected.astype(dtype or expected.dtype)
    stored = {"bool": np.uint8, "float64": np.float32}.get(expected.dtype.name, expected.dtype)

    def store(out, *buffers):
        value = function(*buffers)
        assert (value.dtype, value.shape) == (expected.dtype, expected.shape)
        out[: value.size] = value.ravel()

    ours = outcome(store, np.zeros(expected.size + 1, stored), *arrays, machine=machine)[0]
    return ours[:-1].reshape(expected.shape), expected.astype(stored)


def check(function, *arrays, **options):
    np.testing.assert_array_equal(*result(function, *arrays, **options))
