"""Time the gallery as native code beside Numba loops, NumPy and, if it is installed, jax.jit, all on one core.

python benchmarks/vliw_native.py [KERNEL]... [--numba-only]
"""

import argparse
import functools
import importlib.util
import os
import statistics
import tempfile
import time

import native_peers
import numpy as np

from tickpack.vliw import gallery
from tickpack.vliw.native.call import NativeCode

# A shape that fits the second-level cache, and one that does not. The last buffer holds the result.
SHAPES = {
    "binary-search": ({"entries": 1000, "batch": 8192}, {"entries": 1_000_000, "batch": 500_000}),
    "chacha20": ({"blocks": 1024}, {"blocks": 200_000}),
    "conv-int8": ({"height": 32, "width": 32, "filters": 32}, {"height": 256, "width": 256, "filters": 32}),
    "crc32": ({"batch": 4096}, {"batch": 1_000_000}),
    "fir": ({"length": 16_384}, {"length": 4_000_000}),
    "floyd-warshall": ({"towns": 100}, {"towns": 600}),
    "forest": ({"batch": 2048}, {"batch": 200_000}),
    "hash-probe": ({"bits": 14, "batch": 32_768}, {"bits": 20, "batch": 1_000_000}),
    "histogram": ({"length": 65_536}, {"length": 8_000_000}),
    "matmul": ({"rows": 64, "inner": 64, "columns": 64}, {"rows": 2048, "inner": 128, "columns": 256}),
    "prefix-sum": ({"length": 65_536}, {"length": 12_000_000}),
    "sha256": ({"rows": 1024}, {"rows": 100_000}),
    "sobel": ({"side": 200}, {"side": 2000}),
    "softmax": ({"rows": 256, "columns": 128}, {"rows": 4096, "columns": 1024}),
    "speck": ({"blocks": 8192}, {"blocks": 2_000_000}),
    "tree-hash": ({"batch": 4096}, {"height": 20, "rounds": 32, "batch": 250_000}),
    "walsh": ({"bits": 14}, {"bits": 22}),
    "xxhash64": ({"batch": 4096}, {"batch": 500_000}),
}
TOO_LONG_FOR_JAX = ["sha256"]  # its unrolled rounds had not finished after 40 s


def best_seconds(run, seconds=0.05):
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return min(times)


def contenders(kernel, arrays, parameters, numba_only):
    """Each works on `arrays`, or returns the result."""
    loops, whole = (getattr(native_peers, f"{kernel.name}_{kind}") for kind in ("loops", "arrays"))
    yield "native", functools.partial(kernel.native(), *arrays, **parameters)
    yield "Numba", functools.partial(loops, *arrays, *parameters.values())
    if not numba_only:
        yield "NumPy", functools.partial(whole, np, *arrays, **parameters)
    if not numba_only and importlib.util.find_spec("jax") and kernel.name not in TOO_LONG_FOR_JAX:
        import jax

        jax.config.update("jax_enable_x64", any(array.itemsize == 8 for array in arrays) or "conv" in kernel.name)
        jitted = jax.jit(functools.partial(whole, jax.numpy, **parameters))
        on_device = [jax.numpy.array(array) for array in arrays]
        yield "jax.jit", lambda: jitted(*on_device).block_until_ready()


def random_arrays(instance):
    """Inputs that keep the kernel's promises. The sampler would run eager mode, which is slow at these sizes."""
    rng, shape = np.random.default_rng(0), instance.shape
    limits = {"features": shape.get("columns"), "samples": shape.get("bins"), "image": "side" in shape and 256}
    limits |= {"scales": 2**23, "biases": 2**14, "distances": 1000}

    def drawn(name, length, dtype):
        if dtype.kind == "f":
            return rng.standard_normal(length, dtype)
        return rng.integers(0, limits.get(name) or np.iinfo(dtype).max, length, dtype)

    arrays = {each.name: drawn(each.name, each.length, each.dtype) for each in instance.storages}
    if instance.definition.name == "hash_probe":
        arrays |= {name: words.astype(np.uint32) for name, words in instance.definition.inputs(rng, **shape).items()}
    if instance.definition.name == "binary_search":
        arrays["table"].sort()
    return list(arrays.values())


def measure(kernel, shape, numba_only):
    instance, seconds, expected = kernel.bind(shape), {}, None
    for name in ("compile", "cached"):
        started = time.perf_counter()
        NativeCode(instance)
        seconds[name] = time.perf_counter() - started
    start = random_arrays(instance)
    arrays = [array.copy() for array in start]
    for name, run in contenders(kernel, arrays, instance.parameters, numba_only):
        returned = run()
        result = np.array(arrays[-1] if returned is None else returned).ravel()
        expected = result if expected is None else expected
        if not (np.allclose if result.dtype.kind == "f" else np.array_equal)(result, expected):
            raise SystemExit(f"{name} and native code differ on {kernel.name}")
        seconds[name] = best_seconds(run)
        for array, first in zip(arrays, start, strict=True):
            array[:] = first
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=list(SHAPES))
    parser.add_argument("--numba-only", action="store_true")
    options, ratios = parser.parse_args(), {}
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Kernel | Shape | Native, us | Numba | NumPy | jax.jit | Compile, s | Cached, ms |\n" + "|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        for name in options.kernels:
            for shape in SHAPES[name]:
                seconds = measure(gallery.kernels()[name], shape, options.numba_only)
                cells = [
                    f"`{name}`",
                    " ".join(f"{key}={n}" for key, n in shape.items()),
                    f"{seconds['native'] * 1e6:,.0f}",
                ]
                for peer in ("Numba", "NumPy", "jax.jit"):
                    if peer in seconds:
                        ratios.setdefault(peer, []).append(seconds[peer] / seconds["native"])
                    cells.append(f"{ratios[peer][-1]:.2f}" if peer in seconds else "")
                print(
                    "|",
                    " | ".join([*cells, f"{seconds['compile']:.2f}", f"{seconds['cached'] * 1e3:.0f}"]),
                    "|",
                    flush=True,
                )
        for peer, each in ratios.items():
            print(f"Against {peer}: geometric mean {statistics.geometric_mean(each):.2f}, least {min(each):.2f}")
        tiny, word = gallery.kernels()["prefix-sum"].native(), np.zeros(1, np.uint32)
        print(f"A call on one word takes {best_seconds(lambda: tiny(word)) * 1e6:.1f} us")


if __name__ == "__main__":
    main()
