"""Cross-validated scores beside scikit-learn's, on each table in a folder whose last column is the target.

python benchmarks/trees_scores.py FOLDER --seeds 20
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn import ensemble
from sklearn.model_selection import KFold, cross_val_score

from tickpack import trees
from tickpack.common.tables import read_table
from tickpack.trees.tabular.columns import read_dataset


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--min-samples-leaf", type=int, default=1)
    options = parser.parse_args()
    folds = KFold(5, shuffle=True, random_state=0)
    for path in sorted(options.folder.iterdir()):
        table = read_table(path)
        data = read_dataset(table, table.names[-1])
        name = "ExtraTreesClassifier" if data.is_classification else "ExtraTreesRegressor"
        y = np.unique(data.y, return_inverse=True)[1] if data.is_classification else data.y
        scores = np.empty((2, options.seeds))
        for row, library in enumerate((trees, ensemble)):
            for seed in range(options.seeds):
                model = getattr(library, name)(random_state=seed, min_samples_leaf=options.min_samples_leaf)
                scores[row, seed] = cross_val_score(model, data.X, y, cv=folds).mean()
        ours, theirs = scores.mean(axis=1)
        error = np.sqrt(scores.var(axis=1, ddof=1).sum() / options.seeds)
        print(
            f"{path.name:22} tickpack {ours:.4f}  sklearn {theirs:.4f}  lead {ours - theirs:+.4f} ± {error:.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
