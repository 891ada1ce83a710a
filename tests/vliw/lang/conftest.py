import numpy as np
import pytest

from tickpack.vliw import In, Out, kernel
from tickpack.vliw.ir.evaluate import evaluate


@pytest.fixture
def compute():
    """The flat words of `function(*buffers)`, on which eager mode and the traced graph must agree."""

    def run(function, *arrays, size):
        a, b, c = (np.array(array, dtype=np.uint32).ravel() for array in (*arrays, [0], [0], [0])[:3])

        @kernel
        def wrapped(a: In, b: In, c: In, out: Out):
            out[:] = function(*(a, b, c)[: len(arrays)])

        out = np.zeros(size, dtype=np.uint32)
        wrapped(a, b, c, out)
        graph = wrapped.trace({"a": len(a), "b": len(b), "c": len(c), "out": size})
        assert evaluate(graph, np.concatenate([a, b, c, ~out]))[-size:].tolist() == out.tolist()
        return out.tolist()

    return run
