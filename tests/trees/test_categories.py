"""Columns with many categories. scikit-learn's `TargetEncoder` is the oracle."""

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import TargetEncoder

from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor, Forest

TRAIN, NEW = slice(3000), slice(3000, None)


def problem(target, levels=300, ids=None):
    random = np.random.default_rng(0)
    level, noise = random.integers(levels, size=4500), random.random((4500, 5))
    number = random.normal(size=levels)[level] + noise[:, 0] + random.normal(0, 0.3, 4500)
    y = {
        "number": number,
        "two-numbers": np.column_stack([-number, 2 * number]),
        "two-classes": number > 0.5,
        "five-classes": np.where(noise[:, 1] < 0.1, random.integers(5, size=4500), level % 5),
        "noise": random.normal(size=4500),
    }[target]
    X = pd.DataFrame(noise).add_prefix("n").assign(c=[f"k{each}" for each in level])
    X = X.assign(id=[f"u{each}" for each in random.integers(ids, size=4500)]) if ids else X
    return (ExtraTreesClassifier if "classes" in target else ExtraTreesRegressor), X, y


@pytest.mark.parametrize("ids", [None, 1500, 10**9])
@pytest.mark.parametrize("target", ["number", "two-numbers", "two-classes", "five-classes"])
def test_many_categories_score_well_beside_meaningless_ids(target, ids):
    kind, X, y = problem(target, ids=ids)
    model = kind(20, random_state=0).fit(X[TRAIN], y[TRAIN])
    assert model.score(X[NEW], y[NEW]) > 0.83
    assert list(model.forest_.features.codes) == [5]


def test_rare_categories_score_as_with_target_encoding():
    kind, X, y = problem("number", levels=1000)
    encoder = TargetEncoder()
    training, new = X[TRAIN].assign(c=encoder.fit_transform(X[TRAIN][["c"]], y[TRAIN])), X[NEW]
    theirs = kind(20, random_state=0).fit(training, y[TRAIN]).score(new.assign(c=encoder.transform(new[["c"]])), y[NEW])
    assert kind(20, random_state=0).fit(X[TRAIN], y[TRAIN]).score(new, y[NEW]) > theirs - 0.01


@pytest.mark.parametrize(
    ("target", "levels"),
    [("number", 300), ("number", 1500), ("two-classes", 1000), ("five-classes", 800), ("noise", 300)],
)
def test_no_target_leaks_into_the_out_of_bag_score(target, levels):
    kind, X, y = problem(target, levels, ids=1500)
    model = kind(40, bootstrap=True, oob_score=True, random_state=0).fit(X[TRAIN], y[TRAIN])
    assert -0.12 < model.oob_score_ - model.score(X[NEW], y[NEW]) < 0.02


def test_the_out_of_bag_score_gains_nothing_from_ids_in_the_order_of_the_target():
    X = pd.DataFrame({"id": [f"row{n:03}" for n in range(200)]})
    assert ExtraTreesRegressor(40, bootstrap=True, oob_score=True, random_state=0).fit(X, range(200)).oob_score_ < 0.1


def test_scores_survive_saving_exporting_and_a_warm_start(tmp_path):
    kind, X, y = problem("number")
    model = kind(2, warm_start=True, random_state=0).fit(X[TRAIN], y[TRAIN])
    model.set_params(n_estimators=4).fit(X[TRAIN], y[TRAIN]).save(tmp_path / "model")
    expected = kind(4, random_state=0).fit(X[TRAIN], y[TRAIN]).predict(X[NEW])
    np.testing.assert_array_equal(Forest.load(tmp_path / "model").predict(X[NEW]), expected)
    encoded = pd.DataFrame(model.forest_.features.encode(X[NEW]), columns=X.columns)
    assert np.isclose(model.to_sklearn().predict(encoded), expected).mean() > 0.99
    model.set_params(n_estimators=8).fit(X[NEW], y[NEW])
    assert model.forest_.features == Forest.load(tmp_path / "model").features
    assert model.score(X[TRAIN], y[TRAIN]) > 0.85


def test_zero_weights_leave_rows_out_of_the_scores():
    kind, X, y = problem("number")
    weighted = kind(3, random_state=0).fit(X, np.where(np.arange(4500) < 3000, y, 1e9), np.arange(4500) < 3000)
    np.testing.assert_allclose(weighted.predict(X), kind(3, random_state=0).fit(X[TRAIN], y[TRAIN]).predict(X))


def test_an_order_that_the_user_gave_is_kept():
    kind, X, y = problem("number")
    assert not kind(1).fit(X.assign(c=pd.Categorical(X.c, ordered=True)), y).forest_.features.codes
    assert not kind(1, monotonic_cst=[0] * 5 + [1]).fit(X, y).forest_.features.codes
