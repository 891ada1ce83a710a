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
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification, make_friedman1

LIBRARIES = {"tickpack": "tickpack.trees", "sklearn": "sklearn.ensemble", "intelex": "sklearnex.ensemble"}
# Estimator, rows, features, trees.
CASES = {
    "class-small": ("Classifier", 1_000, 20, 100),
    "class-medium": ("Classifier", 50_000, 50, 20),
    "class-large": ("Classifier", 200_000, 28, 10),
    "class-wide": ("Classifier", 2_000, 2_000, 50),
    "number-small": ("Regressor", 1_000, 10, 100),
    "number-medium": ("Regressor", 20_000, 8, 20),
    "number-large": ("Regressor", 50_000, 50, 6),
    "number-wide": ("Regressor", 2_000, 1_000, 6),
}
PREDICTED_ROWS = 10_000


def installed(module):
    return importlib.util.find_spec(module.partition(".")[0]) is not None


def make_data(case, dtype, extra_rows=0):
    kind, rows, features, _ = CASES[case]
    if kind == "Classifier":
        X, y = make_classification(rows + extra_rows, features, n_informative=min(features // 2, 20), random_state=0)
    else:
        X, y = make_friedman1(rows + extra_rows, features, noise=1.0, random_state=0)
    X = np.ascontiguousarray(X, dtype)
    return X[:rows], y[:rows], X[rows:]


def make_estimator(library, case, threads=1, trees=None):
    kind, _, _, usual_trees = CASES[case]
    estimator = getattr(importlib.import_module(LIBRARIES[library]), f"ExtraTrees{kind}")
    return estimator(trees or usual_trees, n_jobs=threads, random_state=0)


def make_estimators(case, threads, trees=None):
    return {name: make_estimator(name, case, threads, trees) for name in LIBRARIES if installed(LIBRARIES[name])}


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


def onnx_predictor(model, X, threads):
    """onnxruntime on a scikit-learn forest. It takes float32 only, so converting the rows is left out of its time."""
    import onnxruntime
    from skl2onnx import to_onnx

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    rows = X.astype(np.float32)
    graph = to_onnx(model, rows[:1], options={"zipmap": False} if hasattr(model, "classes_") else None)
    return partial(onnxruntime.InferenceSession(graph.SerializeToString(), options).run, None, {"X": rows})


def time_fit(case, dtype, threads, options):
    X, y, _ = make_data(case, dtype)
    make_estimator("tickpack", case, trees=1).fit(X[:100], y[:100])
    contestants = {name: partial(model.fit, X, y) for name, model in make_estimators(case, threads).items()}
    race(f"fit {case} {dtype} x{threads}", contestants, options.repeats, options.clock)


def time_predict(case, dtype, threads, options, rows=PREDICTED_ROWS):
    X, y, new = make_data(case, dtype, rows)
    models = {name: model.fit(X, y) for name, model in make_estimators(case, threads, trees=100).items()}
    contestants = {name: partial(model.predict, new) for name, model in models.items()}
    if installed("skl2onnx") and len(models["tickpack"].forest_.nodes) <= options.onnx_nodes:
        contestants["onnxruntime"] = onnx_predictor(models["sklearn"], new, threads)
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
        const=time.process_time,
        default=time.perf_counter,
        help="for one thread on a busy machine",
    )
    parser.add_argument("--onnx-nodes", type=int, default=500_000, help="larger forests take minutes to convert")
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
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
