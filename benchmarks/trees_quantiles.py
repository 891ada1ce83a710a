"""How many new targets a 5-95% range covers, and the CPU time to fit and to predict it, beside quantile-forest.

python benchmarks/trees_quantiles.py [abalone.csv.gz]
"""

import sys
import time

import numpy as np
from quantile_forest import ExtraTreesQuantileRegressor
from sklearn.datasets import make_friedman1

from tickpack.common.tables import read_table
from tickpack.trees import ExtraTreesRegressor
from tickpack.trees.tabular.columns import read_dataset

LEVELS, REPEATS = [0.05, 0.95], 3
CONTESTANTS = {
    "tickpack": (ExtraTreesRegressor, lambda model, X: model.predict_quantiles(X, LEVELS)),
    "quantile-forest": (ExtraTreesQuantileRegressor, lambda model, X: model.predict(X, quantiles=LEVELS)),
}


def problems(paths):
    random = np.random.default_rng(2027)
    X = random.integers(3, size=(8000, 2)).astype(float)
    yield "nine distinct rows", X, 3 * X[:, 0] + random.normal(size=8000)
    yield "Friedman 1", *make_friedman1(8000, noise=2.0, random_state=0)
    for path in paths:
        table = read_table(path)
        data, order = read_dataset(table, table.names[-1]), random.permutation(len(table))
        yield table.path.name, data.X[order], data.y[order]


def best_time(run, *arguments):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        result = run(*arguments)
        times.append(time.process_time() - start)
    return result, 1e3 * min(times)


def main():
    for title, X, y in problems(sys.argv[1:]):
        half = len(y) // 2
        for leaf in 1, 5, 20:
            results = []
            for name, (kind, predict) in CONTESTANTS.items():
                model, fit_ms = best_time(kind(min_samples_leaf=leaf, random_state=0).fit, X[:half], y[:half])
                ranges, predict_ms = best_time(predict, model, X[half:])
                covered = np.mean((ranges[:, 0] <= y[half:]) & (y[half:] <= ranges[:, 1]))
                results.append(f"{name} {covered:.1%}, fit {fit_ms:.0f} ms, predict {predict_ms:.1f} ms")
            print(f"{title:20} leaf {leaf:2} ", "  |  ".join(results), flush=True)


if __name__ == "__main__":
    main()
