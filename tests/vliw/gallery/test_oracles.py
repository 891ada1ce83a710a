"""Each gallery kernel, eager and compiled, against an answer that owes nothing to tickpack.vliw."""

import hashlib
import math
import zlib
from fractions import Fraction

import numpy as np
import pytest
from scipy import linalg, ndimage
from scipy.sparse import csgraph

from tickpack.common.errors import TickpackError
from tickpack.trees import ExtraTreesClassifier
from tickpack.vliw import gallery, simulate
from tickpack.vliw.gallery import forest, probe
from tickpack.vliw.gallery.crc32 import crc_table

RFC_8439_BLOCK = (  # section 2.3.2
    "10f1e7e4d13b5915500fdd1fa32071c4c7d1f4c733c068030422aa9ac3d46c4e"
    "d2826446079faa0914c2d705d98b02a2b5129cd1de164eb9cbd083e8a2503c4e"
)
XXHASH64 = {  # by length, from the reference library 0.8.1, of the messages and the seed in `test_xxhash64`
    1: [0xAFFD9D6BD53CF137, 0xB354D1086A6096BA],
    7: [0xF603E96423E47557, 0xADD487C3A3D550F1],
    15: [0x01D481C21636E549, 0xC830F5C79A858CC2],
    32: [0x72FD4A60D624D19C, 0x04452619AE141D07],
    77: [0xE7E8CEBB9BF22364, 0x7C32FFA8369C2126],
}


def words(*shape, below=2**32):
    return np.random.default_rng(sum(shape)).integers(0, below, shape, dtype=np.uint32)


def result(name, shape, *inputs):
    """The kernel's last buffer, on which eager mode and the simulator must agree."""
    kernel = gallery.kernels()[name]
    instance = kernel.bind(shape)
    start = np.concatenate([np.ravel(array) for array in inputs]).astype(np.uint32)
    start = np.concatenate([start, words(instance.memory_size - len(start))])
    last = slice(instance.buffers[-1].address, None)
    eager = instance.run(start[np.newaxis])[0, last]
    assert simulate(kernel.compile(**shape), start).memory[last].tolist() == eager.tolist()
    return eager


def typed_result(name, shape, *inputs):
    """The same for a kernel whose buffers have types."""
    kernel = gallery.kernels()[name]
    instance = kernel.bind(shape)
    start = words(instance.memory_size)
    for storage, array in zip(instance.storages, inputs, strict=False):
        storage.elements(start)[:] = np.ravel(array)
    eager, compiled = (
        instance.run(start[np.newaxis])[0],
        simulate(kernel.compile(gallery.machine_for(kernel), **shape), start),
    )
    assert compiled.memory[: len(start)].tolist() == eager.tolist()
    return instance.storages[-1].elements(eager)


def test_conv_int8():
    rng = np.random.default_rng(0)
    image, weights = rng.integers(-128, 128, (4, 5, 3)), rng.integers(-128, 128, (3, 3, 3, 5))
    biases, scales = rng.integers(-9999, 9999, 5), rng.integers(2**21, 2**24, 5)
    expected = []
    for y, x, k in np.ndindex(2, 3, 5):
        total = int(biases[k] + (image[y : y + 3, x : x + 3] * weights[..., k]).sum())
        expected.append(min(max(math.floor(Fraction(total * int(scales[k]), 2**31) + Fraction(1, 2)), -128), 127))
    shape = {"height": 2, "width": 3, "channels": 3, "filters": 5}
    assert typed_result("conv-int8", shape, image, weights, biases, scales).tolist() == expected


@pytest.mark.parametrize("length", XXHASH64)
def test_xxhash64(length):
    messages = [(i * i * 7 + i) % 256 for i in range(2 * length)]
    hashes = typed_result("xxhash64", {"batch": 2, "length": length}, messages, [0x0123456789ABCDEF])
    assert hashes.tolist() == XXHASH64[length]


def test_softmax():
    logits = (np.random.default_rng(0).standard_normal((3, 37)) * 4 + 100).astype(np.float32)
    expected = [math.exp(x) / math.fsum(map(math.exp, row)) for row in logits.tolist() for x in row]
    np.testing.assert_allclose(typed_result("softmax", {"rows": 3, "columns": 37}, logits), expected, rtol=2e-6)


def test_sha256():
    messages = words(3, 13)
    expected = b"".join(hashlib.sha256(row.astype(">u4").tobytes()).digest() for row in messages)
    assert result("sha256", {"rows": 3}, messages).astype(">u4").tobytes() == expected


def test_speck():
    key, plain = [0x03020100, 0x0B0A0908, 0x13121110, 0x1B1A1918], [0x3B726574, 0x7475432D]
    assert result("speck", {"blocks": 3}, key, plain * 3).tolist() == [0x8C6FA548, 0x454E028B] * 3


def test_sobel():
    image = words(13, 13, below=64).astype(int)
    expected = np.minimum(abs(ndimage.sobel(image, 0)) + abs(ndimage.sobel(image, 1)), 255)
    assert (result("sobel", {"side": 13}, image) == expected[1:-1, 1:-1].ravel()).all()


def test_walsh():
    signal = words(64)
    assert (result("walsh", {"bits": 6}, signal) == linalg.hadamard(64) @ signal % 2**32).all()


def test_floyd_warshall():
    roads = (1 + words(9, 9, below=99)) * (1 - np.eye(9, dtype=int))
    assert (result("floyd-warshall", {"towns": 9}, roads) == csgraph.dijkstra(roads).ravel()).all()


def test_fir():
    samples, weights = words(107), words(7)
    expected = np.convolve(samples, weights, "valid")
    assert (result("fir", {"length": 101, "taps": 7}, samples, weights) == expected).all()


def test_matmul():
    a, b = words(5, 7), words(7, 19)
    assert (result("matmul", {"rows": 5, "inner": 7, "columns": 19}, a, b) == (a @ b).ravel()).all()


def test_crc32():
    messages = words(21, 3).astype("<u4")
    expected = [zlib.crc32(message.tobytes()) for message in messages]
    assert result("crc32", {"batch": 21, "words": 3}, crc_table(), messages).tolist() == expected


def test_chacha20():
    key = np.frombuffer(bytes(range(32)), "<u4")
    nonce = np.frombuffer(bytes.fromhex("000000090000004a00000000"), "<u4")
    stream = result("chacha20", {"blocks": 3}, key, [2**32 - 1], nonce)
    assert stream[32:].astype("<u4").tobytes().hex() == RFC_8439_BLOCK


@pytest.mark.parametrize("entries", [1, 2, 64, 100])
def test_binary_search(entries):
    table, keys = np.sort(words(entries, below=50)) + 1, np.arange(53)
    assert (result("binary-search", {"entries": entries, "batch": 53}, table, keys) == table.searchsorted(keys)).all()


def test_histogram():
    samples = words(333, below=11)
    assert (result("histogram", {"length": 333, "bins": 12}, samples) == np.bincount(samples, minlength=12)).all()


def test_hash_probe():
    given = probe.inputs(np.random.default_rng(0), bits=7, batch=150)
    slots = {key: slot for slot, key in enumerate(given["table"].tolist())}
    expected = [slots.get(key, probe.ABSENT) for key in given["keys"].tolist()]
    assert 0 < expected.count(probe.ABSENT) < 150
    assert result("hash-probe", {"bits": 7, "batch": 150}, *given.values()).tolist() == expected


def test_prefix_sum():
    values = words(333)
    assert (result("prefix-sum", {"length": 333}, values) == values.cumsum(dtype=np.uint32)).all()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = np.array(["ash", "elm", "oak"])[(X[:, 0] > 0).astype(int) + (X[:, 1] + X[:, 2] > 0)]
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def test_a_compiled_forest_gives_the_classes_of_the_cpu(data):
    X, y = data
    model = ExtraTreesClassifier(5, max_depth=4, min_samples_split=30, random_state=0).fit(X[:200], y[:200])
    expected = model.predict(X[200:])
    assert len(set(expected)) == 3
    assert forest.classify(model.forest_, X[200:]).tolist() == expected.tolist()


def test_a_forest_that_is_too_deep_is_refused():
    with pytest.raises(TickpackError, match="max_depth"):
        forest.forest.bind({"depth": 40})
