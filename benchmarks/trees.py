"""Times tickpack's Extra Trees beside scikit-learn and, where installed, scikit-learn-intelex and onnxruntime.

    python benchmarks/trees.py fit predict one-row --threads 1 2 --dtypes float32 float64
    python benchmarks/trees.py size jit

Contestants take turns in one process, and each figure is the best of `--repeats`.
"""

import argparse
import importlib
import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1

LIBRARIES = {"tickpack": "tickpack.trees", "sklearn": "sklearn.ensemble", "intelex": "sklearnex.ensemble"}
PREDICTED_ROWS = 10_000


def classes(rows, features, count=2):
    return make_classification(rows, features, n_informative=min(features // 2, 20), n_classes=count, random_state=0)


def numbers(rows, features):
    return make_friedman1(rows, features, noise=1.0, random_state=0)


def whole_numbers(rows, features):
    X, y = classes(rows, features, 26)
    return X.round(), y


def mostly_zeros(rows, features):
    X, y = classes(rows, features)
    return np.expm1(np.maximum(X / X.std(axis=0) - 0.8, 0)).round(2), y


def with_gaps(rows, features):
    X, y = classes(rows, features)
    return np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X), y


def pixels(rows, features):
    random = np.random.default_rng(0)
    y = random.integers(10, size=rows)
    X = 40 * random.normal(size=(10, features))[y] + random.normal(-60, 120, (rows, features))
    return X.clip(0, 255).round(), y


def long_tails(rows, features):
    logs = np.random.default_rng(0).normal(0, 2, (rows, features + 1))
    return np.exp(logs[:, 1:]), logs[:, 0] / 2 + logs[:, 1:4].sum(axis=1) > 0


def five_outputs(rows, features):
    X, y = numbers(rows, features)
    return X, np.column_stack([y, np.sin(6 * X[:, :4]) + X[:, 4:8]])


def words(rows, features):
    """Counts of 120 words a row, by Zipf's law. Each of four classes spells a fifth of them in its own way."""
    random = np.random.default_rng(0)
    y, row = random.integers(4, size=rows), np.arange(rows).repeat(120)
    word = (features ** random.random(len(row))).astype(np.int32)
    word = np.where(random.random(len(row)) < 0.2, (word + 37 * y[row]) % features, word)
    return sparse.csr_matrix((np.ones(len(row)), (row, word)), (rows, features)), y


class Case(NamedTuple):
    make: Callable
    rows: int
    features: int
    trees: int
    parameters: tuple = ()


CASES = {
    "class-small": Case(classes, 1_000, 20, 100),
    "class-medium": Case(classes, 50_000, 50, 20),
    "class-large": Case(classes, 200_000, 28, 10),
    "class-wide": Case(classes, 2_000, 2_000, 50),
    "number-small": Case(numbers, 1_000, 10, 100),
    "number-medium": Case(numbers, 20_000, 8, 20),
    "number-large": Case(numbers, 50_000, 50, 6),
    "number-wide": Case(numbers, 2_000, 1_000, 6),
    "class-words": Case(words, 10_000, 50_000, 10),
    "class-26": Case(whole_numbers, 20_000, 16, 20),
    "class-zeros": Case(mostly_zeros, 5_000, 57, 50),
    "class-pixels": Case(pixels, 10_000, 784, 10),
    "class-tails": Case(long_tails, 30_000, 16, 10),
    "class-gaps": Case(with_gaps, 20_000, 30, 20),
    "class-entropy": Case(classes, 20_000, 30, 20, (("criterion", "entropy"),)),
    "class-leaf-5": Case(classes, 20_000, 30, 20, (("min_samples_leaf", 5),)),
    "class-depth-8": Case(classes, 20_000, 30, 50, (("max_depth", 8),)),
    "class-bootstrap": Case(classes, 20_000, 30, 20, (("bootstrap", True),)),
    "class-weights": Case(classes, 20_000, 30, 20, (("class_weight", {0: 1, 1: 2.5}),)),
    "number-leaf-5": Case(numbers, 20_000, 20, 10, (("min_samples_leaf", 5),)),
    "number-leaf-50": Case(numbers, 50_000, 20, 10, (("min_samples_leaf", 50),)),
    "number-depth-8": Case(numbers, 50_000, 20, 10, (("max_depth", 8),)),
    "number-leaves": Case(numbers, 20_000, 10, 5, (("max_leaf_nodes", 10_000),)),
    "number-outputs": Case(five_outputs, 20_000, 20, 10),
}


def installed(module):
    return importlib.util.find_spec(module.partition(".")[0]) is not None


def make_data(case, dtype, extra_rows=0):
    make, rows, features, *_ = CASES[case]
    X, y = make(rows + extra_rows, features)
    X = X.astype(dtype) if sparse.issparse(X) else np.ascontiguousarray(X, dtype)
    return X[:rows], y[:rows], X[rows:]


def make_estimator(library, case, threads=1, trees=None):
    name = "ExtraTreesClassifier" if case.startswith("class") else "ExtraTreesRegressor"
    estimator = getattr(importlib.import_module(LIBRARIES[library]), name)
    return estimator(trees or CASES[case].trees, n_jobs=threads, random_state=0, **dict(CASES[case].parameters))


def libraries():
    return [name for name, module in LIBRARIES.items() if installed(module)]


def fit_for_prediction(library, case):
    X, y, _ = make_data(case, "float32", PREDICTED_ROWS)
    return make_estimator(library, case, trees=100).fit(X, y)


def race(title, contestants, repeats, clock, calls=1):
    """Print each contestant's best time, and tickpack's lead over the fastest of the others."""
    best = dict.fromkeys(contestants, np.inf)
    for _ in range(repeats):
        for name, run in contestants.items():
            count = 1 if name in ("sklearn", "intelex") else calls
            start = clock()
            for _ in range(count):
                run()
            best[name] = min(best[name], (clock() - start) / count)
    lead = min(seconds for name, seconds in best.items() if name != "tickpack") / best["tickpack"]
    times = "  ".join(f"{name} {seconds * 1e3:.4g} ms" for name, seconds in best.items())
    print(f"{title:42} {lead:5.1f}x  {times}", flush=True)


def onnx_graph(case, fit):
    """scikit-learn's forest, converted."""
    from skl2onnx import to_onnx

    model, row = fit("sklearn", case), np.zeros((1, CASES[case].features), np.float32)
    return to_onnx(model, row, options={"zipmap": False} if hasattr(model, "classes_") else None).SerializeToString()


def onnx_predictor(graph, X, threads):
    """onnxruntime takes float32 only, so converting the rows is left out of its time."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return partial(onnxruntime.InferenceSession(graph, options).run, None, {"X": X.astype(np.float32)})


def time_fit(case, dtype, threads, options):
    X, y, _ = make_data(case, dtype)
    make_estimator("tickpack", case, trees=1).fit(X[:100], y[:100])
    contestants = {name: partial(make_estimator(name, case, threads).fit, X, y) for name in libraries()}
    race(f"fit {case} {dtype} x{threads}", contestants, options.repeats, options.clock)


def time_predict(case, dtype, threads, options, rows=PREDICTED_ROWS):
    new = make_data(case, dtype, PREDICTED_ROWS)[2][:rows]
    models = {name: options.fit(name, case).set_params(n_jobs=threads) for name in libraries()}
    contestants = {name: partial(model.predict, new) for name, model in models.items()}
    if (
        installed("skl2onnx")
        and not sparse.issparse(new)
        and len(models["tickpack"].forest_.nodes) <= options.onnx_nodes
    ):
        contestants["onnxruntime"] = onnx_predictor(options.onnx_graph(case, options.fit), new, threads)
    if rows == 1:
        contestants["tickpack"] = partial(models["tickpack"].forest_.predict, new)
    calls = 1000 if rows == 1 else 1
    race(f"predict {rows} rows {case} {dtype} x{threads}", contestants, 3 * options.repeats, options.clock, calls)


def in_new_process(*arguments, **environment):
    command = [sys.executable, __file__, "--child", *arguments]
    output = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stdout
    return [float(word) for word in output.split()]


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def child(library, case, dtype):
    """Print the seconds for a first fit and a first prediction, then a fit's and the process's peak megabytes."""
    X, y, _ = make_data(case, dtype)
    model = make_estimator(library, case, trees=1)
    for step in partial(model.fit, X[:100], y[:100]), partial(model.predict, X[:100]):
        start = time.perf_counter()
        step()
        print(time.perf_counter() - start)
    Path("/proc/self/clear_refs").write_text("5")  # Linux: forget the peak so far
    before = peak_megabytes()
    make_estimator(library, case).fit(X, y)
    print(peak_megabytes() - before, peak_megabytes())


def measure_size(case, dtype, threads, options):
    X, y, _ = make_data(case, dtype)
    ours, theirs = (make_estimator(library, case).fit(X, y) for library in ("tickpack", "sklearn"))
    with tempfile.TemporaryDirectory() as folder:
        ours.save(Path(folder, "model"))
        share = Path(folder, "model").stat().st_size / len(pickle.dumps(theirs))
    peaks = {library: in_new_process(library, case, dtype)[2:] for library in ("tickpack", "sklearn")}
    memory = "  ".join(f"{name} +{fit:.1f} MB ({whole:.0f} in all)" for name, (fit, whole) in peaks.items())
    print(f"size {case} {dtype}: file {share:.3f} of the pickle; peak of a fit: {memory}", flush=True)


def time_jit():
    with tempfile.TemporaryDirectory() as cache:
        for state in "cold", "warm":
            fit, predict, *_ = in_new_process("tickpack", "class-small", "float64", NUMBA_CACHE_DIR=cache)
            print(f"jit, {state} cache: first fit {fit:.2f} s, first prediction {predict:.2f} s", flush=True)


def main():
    parts = {"fit": time_fit, "predict": time_predict, "one-row": partial(time_predict, rows=1), "size": measure_size}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {[*parts, 'jit']}; all by default")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.thread_time,
        default=time.perf_counter,
        help="for one thread on a busy machine",
    )
    parser.add_argument("--onnx-nodes", type=int, default=500_000, help="larger forests take minutes to convert")
    parser.add_argument("--keep", metavar="FOLDER", help="keep the forests that predict here, for the next run")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    kept = joblib.Memory(options.keep, verbose=0)
    options.fit = lru_cache(len(LIBRARIES))(kept.cache(fit_for_prediction))
    options.onnx_graph = kept.cache(onnx_graph, ignore=["fit"])
    if options.child:
        return child(*options.child)
    for part in options.parts or [*parts, "jit"]:
        if part == "jit":
            time_jit()
            continue
        for case in options.cases:
            for dtype in options.dtypes:
                for threads in options.threads if part in ("fit", "predict") else [1]:
                    parts[part](case, dtype, threads, options)
    return None


if __name__ == "__main__":
    main()
