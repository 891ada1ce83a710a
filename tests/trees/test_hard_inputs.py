"""Inputs that scikit-learn's Extra Trees get wrong or refuse. None needs an option here."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tickpack.common.errors import TickpackError
from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor, Forest

LARGEST = np.finfo(np.float64).max


def classifier(**parameters):
    return ExtraTreesClassifier(**{"n_estimators": 20, "random_state": 0} | parameters)


def regressor(**parameters):
    return ExtraTreesRegressor(**{"n_estimators": 20, "random_state": 0} | parameters)


@pytest.fixture
def wave():
    X = np.random.default_rng(0).random((600, 3))
    return X, np.sin(6 * X[:, 0]) + X[:, 1]


def held_out_score(model, X, y):
    return model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])


@pytest.mark.parametrize(
    "pair",
    [
        (0, 1e-7),
        (1, 1e258),
        (1, np.nextafter(1, 2)),
        (0, 5e-324),
        (-3e38, 3e38),
        (-LARGEST, LARGEST),
        (np.nextafter(LARGEST, 0), LARGEST),
        (np.float32(1), np.nextafter(np.float32(1), np.float32(2))),
        (LARGEST, np.nan),
    ],
    ids=str,
)
def test_any_two_different_values_are_parted(pair):
    X = np.array(pair)[:, None]
    np.testing.assert_array_equal(classifier().fit(X, [0, 1]).predict_proba(X), np.eye(2))


def test_unix_times_are_as_good_as_small_numbers():
    X = np.random.default_rng(0).random((600, 1)) * 60
    y = X[:, 0] // 10 % 2
    assert held_out_score(classifier(), 1.7e9 + X, y) == held_out_score(classifier(), X, y) > 0.97


@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1, 1e8), (1e-300, 0), (8e307, 0)])
def test_the_scale_and_offset_of_targets_do_not_matter(wave, factor, offset):
    X, y = wave
    plain = regressor(min_samples_leaf=2).fit(X[::2], y[::2])
    moved = regressor(min_samples_leaf=2).fit(X[::2], y[::2] * factor + offset)
    np.testing.assert_allclose((moved.predict(X) - offset) / factor, plain.predict(X), atol=1e-6)
    np.testing.assert_allclose(moved.predict_spread(X) / factor, plain.predict_spread(X), atol=1e-6)
    np.testing.assert_allclose(moved.feature_importances_, plain.feature_importances_, atol=1e-6)


def test_quantiles_between_the_largest_targets_are_finite():
    model = regressor(n_estimators=2, random_state=1).fit([[0], [1]], [-LARGEST, LARGEST])
    assert set(model.predict_quantiles(np.linspace(0, 1, 99)[:, None], 0.5)) == {-LARGEST, 0, LARGEST}


@pytest.mark.parametrize("factor", [1e-300, 1e300])
def test_the_scale_of_weights_does_not_matter(wave, factor):
    X, y = wave
    weighted = regressor().fit(X[::2], y[::2], np.full(300, factor))
    np.testing.assert_allclose(weighted.predict(X), regressor().fit(X[::2], y[::2]).predict(X))


def test_an_outlier_does_not_end_a_branch(wave):
    X, y = wave[0][:, :1].copy(), np.sin(6 * wave[0][:, 0])
    X[0] = 1e9
    assert held_out_score(regressor(min_samples_leaf=2), X, y) > 0.99


def test_every_tree_splits_on_missingness():
    X = np.array([[0], [0], [0], [np.nan], [np.nan]])
    np.testing.assert_array_equal(classifier().fit(X, [0, 0, 0, 1, 1]).predict_proba(X)[:, 1], [0, 0, 0, 1, 1])


def test_a_missing_value_unseen_in_training_follows_most_rows():
    assert regressor().fit([[0], [1], [1]], [5, 7, 7]).predict([[np.nan]]) == 7
    assert regressor().fit([[0], [0], [1]], [5, 5, 7]).predict([[np.nan]]) == 5


@pytest.mark.parametrize("filler", [3.0, np.nan])
@pytest.mark.parametrize("max_features", [3, None])
def test_constant_and_empty_columns_are_not_drawn(wave, filler, max_features):
    X, y = wave
    padded = np.hstack([np.full((len(X), 500), filler), X])
    model = regressor(max_features=max_features)
    assert held_out_score(model, padded, y) == pytest.approx(held_out_score(regressor(), X, y), abs=0.005)
    assert not model.feature_importances_[:500].any()


@pytest.mark.parametrize("parameters", [{}, {"bootstrap": True, "min_samples_leaf": 3}])
def test_threads_change_no_digit(parameters):
    X = np.random.default_rng(0).random((4000, 5))
    one, two = (regressor(n_jobs=n_jobs, **parameters).fit(X, X.sum(1)) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.predict(X + 0.01), two.predict(X + 0.01))
    np.testing.assert_array_equal(one.feature_importances_, two.feature_importances_)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_text_columns_fit_and_an_unseen_category_is_missing(dtype):
    frame = pd.DataFrame({"colour": pd.Series(["red", "blue", None] * 5, dtype=dtype), "n": pd.array([1, None, 1] * 5)})
    model = classifier().fit(frame, ["r", "b", "?"] * 5)
    new = pd.DataFrame({"colour": pd.Series(["blue", "green", "red"], dtype=dtype), "n": [np.nan, 1, 1]})
    assert list(model.predict(new)) == ["b", "?", "r"]
    assert list(model.forest_.predict(new[["n", "colour"]])) == ["b", "?", "r"]


def test_lists_of_text_dates_and_coded_categories():
    assert list(classifier().fit([["a", 1.5], ["b", 1.5]], [0, 1]).predict([["b", 2], ["a", 0]])) == [1, 0]
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=4, tz="Europe/Paris")})
    assert list(classifier().fit(days, [0, 0, 1, 1]).predict(days)) == [0, 0, 1, 1]
    model = classifier().fit(pd.DataFrame({"code": pd.Categorical([7, 30, None])}), [0, 1, 2])
    assert list(model.predict(pd.DataFrame({"code": [30.0, 7.0, np.nan]}))) == [1, 0, 2]


DAYS = pd.date_range("2024-01-01", periods=4)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"day": DAYS.date, "n": 1.0}),
        pd.DataFrame({"day": DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo").astype(object), "n": 1.0}),
        pa.table({"day": DAYS.date, "n": [1.0] * 4}),
        pa.table({"day": DAYS, "n": [1] * 4}),
    ],
    ids=["dates", "zoned", "arrow-dates", "arrow-times"],
)
def test_dates_are_the_same_seconds_in_any_frame(X):
    features = regressor().fit(X, range(4)).forest_.features
    assert (features.names, features.times) == (("day", "n"), (0,))
    for rows in X, pd.DataFrame({"n": 1, "day": DAYS.astype(str)}), pa.table({"n": [1] * 4, "day": DAYS}):
        assert features.encode(rows).tolist() == [[1704067200 + 86400 * day, 1] for day in range(4)]


def test_dates_in_a_column_that_held_numbers_are_refused():
    with pytest.raises(TickpackError, match=r"'day' held numbers.*dates"):
        regressor().fit(pd.DataFrame({"day": range(4)}), range(4)).predict(pd.DataFrame({"day": DAYS}))


@pytest.mark.parametrize("gap", [None, pd.NA, ""], ids=repr)
def test_a_gap_does_not_turn_numbers_into_categories(gap):
    X = np.array([["10"], [gap], [9]], object)
    np.testing.assert_array_equal(regressor().fit(X, range(3)).forest_.features.encode(X), [[10], [np.nan], [9]])


def test_text_may_come_to_a_column_that_was_empty():
    X = pd.DataFrame({"n": [1, 2, 1], "note": [None, None, "late"]})
    assert regressor().fit(X[:2], [5, 7]).predict(X[2:]) == 5


def test_a_column_of_other_objects_is_named():
    with pytest.raises(TypeError, match="'tags' must hold numbers, text or dates"):
        regressor().fit(pd.DataFrame({"tags": [["a"], ["b"]]}), [1, 2])


@pytest.mark.parametrize(
    "y",
    [
        ["a", None],
        pd.array(["a", None], "string"),
        pd.array([1, None], "Int64"),
        np.ma.masked_equal([1, 2], 2),
        np.array(["2024-01-01", "NaT"], "datetime64[D]"),
    ],
    ids=["None", "NA", "Int64", "masked", "NaT"],
)
def test_a_missing_label_is_named(y):
    with pytest.raises(TickpackError, match="missing value, first in row 1"):
        classifier().fit([[0], [1]], y)


@pytest.mark.parametrize("weight", [1e-310, 1.7e308])
def test_extreme_weights_are_balanced(weight):
    model = classifier(class_weight="balanced").fit([[0]] * 4, [0, 1, 1, 1], [weight] * 4)
    np.testing.assert_allclose(model.predict_proba([[0]]), 0.5)


def test_a_thousand_outputs_are_balanced():
    model = classifier(n_estimators=1, class_weight="balanced").fit([[0]] * 2, [[0] * 1100, [1] * 1100], [1, 1])
    np.testing.assert_allclose(model.predict_proba([[0]]), 0.5)


def test_nothing_recurses_in_a_very_deep_tree(tmp_path):
    X, y = np.eye(1600)[:, :1500], np.arange(1600) < 1500
    model = pickle.loads(pickle.dumps(classifier(n_estimators=1, max_features=1).fit(X, y)))
    model.save(tmp_path / "deep")
    assert model.forest_.depth == model.estimators_[0].get_depth() == 1500
    np.testing.assert_array_equal(Forest.load(tmp_path / "deep").predict(X), y)
    assert model.decision_path(X[-1:])[0].sum() == 1501


def test_data_with_nothing_to_split():
    assert regressor().fit([[1, 2]], [3]).predict([[0, 0]]) == 3
    assert classifier().fit([[1], [2]], ["a", "a"]).predict_proba([[0]]).tolist() == [[1.0]]
    duplicates = classifier().fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert duplicates.predict_proba([[1, 1]]).tolist() == [[0.25, 0.75]]
    assert not duplicates.feature_importances_.any()


@pytest.mark.parametrize(
    "parameters", [{}, {"bootstrap": True}, {"min_samples_leaf": 0.05, "class_weight": "balanced"}]
)
def test_zero_weights_are_the_same_as_leaving_rows_out(wave, parameters):
    X, y = pd.DataFrame(wave[0]).assign(tag=list("abcdef") * 100).rename(columns=str), wave[1] > 0.5
    kept = np.arange(600) % 3 > 0
    X.loc[~kept, "0"] = 1e6
    weighted, fewer = classifier(**parameters).fit(X, y, kept), classifier(**parameters).fit(X[kept], y[kept])
    np.testing.assert_allclose(weighted.predict_proba(X), fewer.predict_proba(X), atol=1e-12)


def test_a_column_of_targets_is_one_output(wave):
    X, y = wave
    np.testing.assert_array_equal(regressor().fit(X, y[:, None]).predict(X), regressor().fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("X", "y", "weights", "message"),
    [
        (np.empty((0, 2)), [], None, "0 sample"),
        ([1, 2], [1, 2], None, r"X.reshape\(-1, 1\)"),
        ([[1], [2]], [1, 2], [1, -1], "negative, but row 1"),
        ([[1], [2]], [1, 2], [0, 0], "zero"),
        ([[1], [np.inf]], [1, 2], None, "infinity"),
        ([[np.nan], [-np.inf]], [1, 2], None, "infinity"),
        ([[1], [2]], [1], None, "2 rows, but y has 1"),
    ],
)
def test_bad_data_names_its_cause(X, y, weights, message):
    with pytest.raises(TickpackError, match=message):
        regressor().fit(X, y, weights)
