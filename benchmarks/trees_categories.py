"""Scores and fit times on a text column with many categories, beside scikit-learn with its `TargetEncoder`.

python benchmarks/trees_categories.py
python benchmarks/trees_categories.py flights.csv --target air_time --features carrier tailnum origin dest month
"""

import argparse
import time

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, TargetEncoder

from tickpack import trees


def made_up():
    """Each of 300 categories adds its own amount. Ten columns of numbers stand beside them, of which one matters."""
    random = np.random.default_rng(2027)
    category, numbers = random.integers(300, size=4000), random.random((4000, 10))
    y = random.normal(size=300)[category] + numbers[:, 0] + random.normal(0, 0.3, 4000)
    X = pd.DataFrame(numbers).add_prefix("n").assign(c=[f"k{each}" for each in category])
    with_ids = X.assign(id=[f"u{each}" for each in random.integers(2000, size=4000)])
    yield "number", X, y
    yield "number, beside ids", with_ids, y
    yield "2 classes, beside ids", with_ids, y > np.median(y)
    yield (
        "5 classes, beside ids",
        with_ids,
        np.where(random.random(4000) < 0.1, random.integers(5, size=4000), category % 5),
    )


def compare(title, X, y):
    name = "ExtraTreesRegressor" if y.dtype.kind == "f" else "ExtraTreesClassifier"
    is_text, rows = make_column_selector(dtype_exclude="number"), 3 * len(y) // 4
    encoders = {
        "target encoding": TargetEncoder(target_type="continuous" if y.dtype.kind == "f" else "auto"),
        "sorted codes": OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan),
    }
    models = {"tickpack": getattr(trees, name)(random_state=0)} | {
        label: make_pipeline(
            make_column_transformer((encoder, is_text), remainder="passthrough"),
            getattr(ensemble, name)(random_state=0),
        )
        for label, encoder in encoders.items()
    }
    models["tickpack"].fit(X[:100], y[:100])
    results = []
    for label, model in models.items():
        start = time.process_time()
        model.fit(X[:rows], y[:rows])
        seconds = time.process_time() - start
        results.append(f"{label} {model.score(X[rows:], y[rows:]):.3f} in {seconds:.2f} s")
    print(f"{title:24}", "  ".join(results), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", nargs="?", help="a CSV file; made-up data by default")
    parser.add_argument("--target")
    parser.add_argument("--features", nargs="+")
    options = parser.parse_args()
    if options.table:
        frame = pd.read_csv(options.table).dropna(subset=options.target).sample(frac=1, random_state=0)
        compare(options.target, frame[options.features], np.asarray(frame[options.target]))
    else:
        for problem in made_up():
            compare(*problem)


if __name__ == "__main__":
    main()
