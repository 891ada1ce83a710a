import pytest

from tickpack.vliw import gallery
from tickpack.vliw.check.differential import compare

# Cycles at each kernel's default shape. Lower a figure when the compiler gains.
MOST_CYCLES = {
    "binary-search": 0,
    "chacha20": 0,
    "crc32": 0,
    "fir": 0,
    "forest": 0,
    "histogram": 0,
    "matmul": 0,
    "prefix-sum": 0,
}


def test_every_kernel_has_a_figure():
    """Those of the tree-hash task are with its own tests."""
    assert set(MOST_CYCLES) == {name for name in gallery.kernels() if not name.startswith("tree-hash")}


@pytest.mark.parametrize("name", MOST_CYCLES)
def test_the_default_shape_is_right_and_no_slower(name):
    kernel = gallery.kernels()[name]
    verdict = compare(kernel.bind({}), kernel.compile(), cases=16)
    assert verdict.mismatch is None
    assert verdict.cycles <= MOST_CYCLES[name]
