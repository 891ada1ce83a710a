"""Quantiles, against new targets and against a quantile regression forest that keeps every row."""

import numpy as np
import pytest

from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor, Forest

LEVELS = [0.05, 0.5, 0.95]


def problem(is_discrete=False):
    random = np.random.default_rng(0)
    X = random.integers(3, size=(4000, 2)) if is_discrete else random.random((4000, 5))
    return X, 3 * X[:, 0] + random.normal(size=4000) * (0.5 + X[:, 1])


@pytest.mark.parametrize(
    ("is_discrete", "parameters"),
    [
        (True, {}),
        (False, {}),
        (False, {"min_samples_leaf": 20}),
        (False, {"max_depth": 4, "bootstrap": True}),
        (False, {"min_samples_leaf": 20, "monotonic_cst": [1, 1, 0, 0, 0]}),
    ],
    ids=str,
)
def test_a_range_covers_its_share_of_new_targets(is_discrete, parameters):
    """Leaves of one row follow their noise, so a range from them is a little narrow, as quantile-forest's is."""
    X, y = problem(is_discrete)
    model = ExtraTreesRegressor(random_state=0, **parameters).fit(X[:2000], y[:2000])
    low, high = model.predict_quantiles(X[2000:], [0.05, 0.95]).T
    assert np.mean((low <= y[2000:]) & (y[2000:] <= high)) == pytest.approx(
        0.9, abs=0.03 if is_discrete or parameters else 0.06
    )


@pytest.mark.parametrize("is_weighted", [False, True])
def test_quantiles_are_those_of_all_the_rows_in_the_leaves(is_weighted):
    X, y = problem()
    X, y, new = X[:500], np.column_stack([y, -(y**2)])[:500], X[500:540]
    weights = 1 + 9.0 * (y[:, 0] > 2) * is_weighted
    model = ExtraTreesRegressor(150, min_samples_leaf=10, random_state=0, warm_start=True).fit(X, y, weights)
    model.set_params(n_estimators=300).fit(X, y, weights)
    shares = (model.apply(new)[:, None] == model.apply(X)) * weights[:, None]
    shares = (shares / shares.sum(axis=1, keepdims=True)).mean(axis=2)  # for each new row, of each training row
    quantiles = model.predict_quantiles(new, LEVELS)[:, None]
    below, up_to = (
        np.einsum("nt,ntoq->noq", shares, side(y[..., None], quantiles)) for side in (np.less, np.less_equal)
    )
    assert (below < np.add(LEVELS, 0.04)).all()
    assert (up_to > np.subtract(LEVELS, 0.04)).all()


def test_quantiles_survive_saving_and_dropping_trees(tmp_path):
    X, y = problem()
    model = ExtraTreesRegressor(6, min_samples_leaf=5, random_state=0).fit(X, y)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        Forest.load(tmp_path / "model").quantiles(X, LEVELS), model.predict_quantiles(X, LEVELS)
    )
    del model.estimators_[3:]
    fewer = ExtraTreesRegressor(3, min_samples_leaf=5, random_state=0).fit(X, y)
    np.testing.assert_array_equal(model.predict_quantiles(X, LEVELS), fewer.predict_quantiles(X, LEVELS))


def test_spread_stays_the_trees_disagreement():
    X, y = problem(is_discrete=True)
    assert ExtraTreesRegressor(10).fit(X, y).predict_spread(X).max() < 1e-12


def test_a_classifiers_quantiles_are_of_its_trees_probabilities():
    X, y = problem()
    model = ExtraTreesClassifier(10, max_depth=3).fit(X, y > 1)
    expected = np.quantile([tree.predict_proba(X[:9]) for tree in model], LEVELS, axis=0)
    np.testing.assert_allclose(model.predict_quantiles(X[:9], LEVELS), np.moveaxis(expected, 0, -1))
