"""The SIMD grower against the definitions, worked out node by node in plain NumPy."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn import ensemble

from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor
from tickpack.trees.fit import data

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]


def make_model(criterion, **parameters):
    kind = ExtraTreesClassifier if criterion in ("gini", "entropy") else ExtraTreesRegressor
    return kind(**{"n_estimators": 2, "criterion": criterion, "random_state": 0} | parameters)


def naive_loss(criterion, y, weights):
    """Impurity times weight, averaged over the columns of y."""
    losses = []
    for column in y.T:
        shares = np.bincount(np.unique(column, return_inverse=True)[1], weights) / weights.sum()
        mean = np.average(column, weights=weights)
        impurity = {
            "gini": 1 - shares @ shares,
            "entropy": stats.entropy(shares, base=2),
            "squared_error": np.average((column - mean) ** 2, weights=weights),
            "poisson": np.average(column * np.log(column / mean), weights=weights),
            "absolute_error": min(np.average(abs(column - centre), weights=weights) for centre in column),
        }
        losses.append(impurity[criterion] * weights.sum())
    return np.mean(losses)


def naive_gain(criterion, y, weights, right):
    sides = naive_loss(criterion, y[right], weights[right]) + naive_loss(criterion, y[~right], weights[~right])
    return naive_loss(criterion, y, weights) - sides


def visit(forest, X, rows):
    """Each node, the rows that reach it, and which of those go right."""
    stack, left = [(root, rows) for root in forest.roots], forest.left
    while stack:
        node, rows = stack.pop()
        column = X[rows, forest.feature[node]]
        right = np.where(np.isnan(column), forest.missing_right[node], column > forest.threshold[node])
        yield node, rows, right
        if left[node] != node:
            stack += [(left[node], rows[~right]), (left[node] + 1, rows[right])]


def has_a_cut(X, weights, min_rows, min_weight):
    for column in X.T:
        for threshold in column[~np.isnan(column)]:
            for right in column > threshold, ~(column <= threshold):
                sides = weights[right], weights[~right]
                if all(len(side) >= min_rows and side.sum() >= min_weight * (1 + 1e-9) for side in sides):
                    return True
    return False


@settings(max_examples=80)
@given(
    seed=st.integers(0, 1000),
    criterion=st.sampled_from(CRITERIA),
    n_features=st.sampled_from([1, 3, 8, 19]),
    max_features=st.sampled_from([1, 5, None]),
    n_outputs=st.integers(1, 2),
    missing=st.sampled_from([0, 0.3]),
    min_rows=st.sampled_from([1, 1, 4]),
    min_share=st.sampled_from([0, 0, 0.08]),
    weighted=st.booleans(),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_every_node_is_what_the_definitions_say(
    seed, criterion, n_features, max_features, n_outputs, missing, min_rows, min_share, weighted, dtype
):
    random = np.random.default_rng(seed)
    X = np.round(random.normal(size=(30, n_features)) * random.choice([0, 0.5, 50], n_features)).astype(dtype)
    X[random.random(X.shape) < missing] = np.nan
    y = random.integers(1, 5, (30, n_outputs))
    weights = random.choice([0, 0.3, 1, 2.5], 30) if weighted else np.ones(30)
    limits = {"min_samples_leaf": min_rows, "min_weight_fraction_leaf": min_share}
    model = make_model(criterion, n_estimators=1, max_features=max_features, random_state=seed, **limits)
    known, forest = model.fit(X, y, weights)._fitted.statistics, model.forest_
    for node, rows, right in visit(forest, X.astype(np.float64), np.flatnonzero(weights)):
        assert known[node]["rows"] == len(rows) >= min_rows
        assert known[node]["weight"] == pytest.approx(weights[rows].sum())
        assert known[node]["weight"] >= min_share * weights.sum() * (1 - 1e-9)
        if not forest.is_leaf[node]:
            assert known[node]["loss"] == pytest.approx(naive_gain(criterion, y[rows], weights[rows], right), abs=1e-9)
            continue
        assert known[node]["loss"] == pytest.approx(naive_loss(criterion, y[rows], weights[rows]), abs=1e-9)
        is_pure = (y[rows] == y[rows[0]]).all()
        assert is_pure or not has_a_cut(X[rows], weights[rows], min_rows, min_share * weights.sum())
        one_hot = [y[rows, output, None] == labels for output, labels in enumerate(forest.classes)]
        if criterion != "absolute_error":
            mean = np.average(np.hstack(one_hot) if one_hot else y[rows], 0, weights[rows])
            np.testing.assert_allclose(forest.values[forest.value_index[node]], mean)


def binary_problem(criterion, n_rows=60, n_features=11):
    """Each feature has only one cut, so a tree that tries them all is not random."""
    random = np.random.default_rng(1)
    X = random.integers(0, 2, (n_rows, n_features)).astype(float)
    y = 1 + X[:, :3].sum(1) + random.random(n_rows) * 2
    return X, y.astype(int) if criterion in ("gini", "entropy") else y, random.random(n_rows) + 0.1


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_best_candidate_wins(criterion):
    X, y, weights = binary_problem(criterion, 30)
    model = make_model(criterion, n_estimators=1, max_features=None).fit(X, y, weights)
    for node, rows, _ in visit(model.forest_, X, np.arange(len(X))):
        if not model.forest_.is_leaf[node]:
            cuts = [column > 0 for column in X[rows].T if np.ptp(column)]
            best = max(naive_gain(criterion, y[rows, None], weights[rows], right) for right in cuts)
            assert model._fitted.statistics[node]["loss"] == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize(
    "limit",
    [
        {"max_depth": 3},
        {"max_leaf_nodes": 9},
        {"max_leaf_nodes": 25},
        {"min_impurity_decrease": 0.01},
        {"min_samples_split": 0.2},
        {"ccp_alpha": 0.01},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_limits_give_scikit_learns_tree_where_chance_has_no_part(criterion, limit):
    X, y, weights = binary_problem(criterion, 400, 6)
    ours = make_model(criterion, max_features=None, **limit).fit(X, y, weights)
    theirs = getattr(ensemble, type(ours).__name__)(**ours.get_params()).fit(X, y, weights)
    method = "predict_proba" if hasattr(ours, "classes_") else "predict"
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-12)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


def test_absolute_error_predicts_each_outputs_median():
    model = make_model("absolute_error").fit([[0]] * 4, [[1, 9], [2, -50], [4, 7], [100, 3]])
    assert model.predict([[0]]).tolist() == [[3, 5]]


def test_a_pruned_branch_predicts_the_median_of_its_rows():
    X, y, _ = binary_problem("absolute_error", 400, 6)
    model = make_model("absolute_error", n_estimators=1, ccp_alpha=0.01).fit(X, y)
    leaves = model.apply(X)[:, 0]
    assert 2 < len(set(leaves)) < 20
    np.testing.assert_allclose(model.predict(X), [np.median(y[leaves == leaf]) for leaf in leaves])


@pytest.mark.parametrize(("min_rows", "low", "high"), [(1, 0, 19**2), (4, 3**2, 16**2)])
def test_thresholds_are_uniform_over_the_cuts_that_fit(min_rows, low, high):
    X = np.arange(20.0)[:, None] ** 2
    forest = ExtraTreesRegressor(3000, max_depth=1, min_samples_leaf=min_rows, random_state=0).fit(X, X[:, 0]).forest_
    assert stats.kstest(forest.threshold[forest.roots], stats.uniform(low, high - low).cdf).pvalue > 0.001


@pytest.mark.parametrize("max_features", [1, 3, 9, None])
def test_equal_features_are_chosen_equally_often(max_features):
    X = np.tile([[0, 0], [1, 0]], 12)
    forest = ExtraTreesClassifier(3000, max_features=max_features, random_state=0).fit(X, [0, 1]).forest_
    assert stats.chisquare(np.bincount(forest.feature[forest.roots], minlength=24)[::2]).pvalue > 0.001


def test_exactly_max_features_candidates_compete():
    X = np.hstack([[[0], [0], [1], [1]], np.tile([[0, 5], [1, 5], [0, 5], [1, 5]], 19)])
    for max_features in 2, 7, 11:
        model = ExtraTreesClassifier(4000, max_features=max_features, max_depth=1, random_state=0)
        forest = model.fit(X, [0, 0, 1, 1]).forest_
        assert np.mean(forest.feature[forest.roots] == 0) == pytest.approx(max_features / 20, abs=0.025)


def awkward_columns(random, n_rows):
    normal = random.normal(size=(n_rows, 11))
    changes = [
        *(np.round, np.sign, np.zeros_like),
        lambda x: np.round(x, 1),
        lambda x: np.maximum(x, 0),
        lambda x: np.exp(8 * x),
        lambda x: np.round(x * 1e5),
        lambda x: 1 + np.round(x) * 2.0**-22,
        lambda x: np.tanh(x) * 3e38,
        lambda x: np.where(x > 2.5, 1e9, x),
    ]
    return np.column_stack([normal[:, -1], *(change(x) for change, x in zip(changes, normal.T, strict=False))])


@settings(max_examples=60)
@given(
    seed=st.integers(0, 1000),
    criterion=st.sampled_from(CRITERIA),
    max_features=st.sampled_from([1, 3, 6, 10, None]),
    missing=st.sampled_from([0, 0.01, 0.9]),
    min_rows=st.sampled_from([1, 2, 9]),
    bootstrap=st.booleans(),
    size=st.sampled_from([np.float32(1), np.float64(1e-315), np.float64(5e269)]),
)
def test_codes_change_no_digit(seed, criterion, max_features, missing, min_rows, bootstrap, size):
    random = np.random.default_rng(seed)
    X, y = awkward_columns(random, 1500).astype(size.dtype) * size, random.integers(1, 4, 1500)
    X[random.random(X.shape) < missing] = np.nan
    model = make_model(criterion, max_features=max_features, min_samples_leaf=min_rows, bootstrap=bootstrap)
    plain = model.fit(X, y).forest_
    encode = mock.Mock(wraps=data.encode)
    limits = {"MIN_CODED_ROWS": 10, "MIN_CODED_BYTES": 0, "MIN_CODED_SHARE": 0, "MIN_CODED_LEAVES": 0}
    with mock.patch.multiple(data, encode=encode, **limits):
        coded = model.fit(X, y).forest_
    assert encode.called
    np.testing.assert_array_equal(coded.nodes, plain.nodes)
    np.testing.assert_array_equal(coded.missing_right, plain.missing_right)


@pytest.mark.parametrize("limit", [{}, {"max_leaf_nodes": 300}, {"max_features": None}], ids=str)
def test_wide_sparse_rows_grow_right_trees_without_becoming_dense(limit):
    X = sparse.random_array((200, 3000), density=0.004, rng=0, format="csr")
    X.data -= 0.5
    X.data[::50] = np.nan
    dense, y = X.toarray(), 1 + np.arange(200) % 3
    model = make_model("gini", **limit).fit(X, y)
    for node, rows, right in visit(model.forest_, dense, np.arange(200)):
        assert model._fitted.statistics[node]["rows"] == len(rows)
        if not model.forest_.is_leaf[node]:
            assert model._fitted.statistics[node]["loss"] == pytest.approx(
                naive_gain("gini", y[rows, None], np.ones(len(rows)), right)
            )
    np.testing.assert_array_equal(model.predict(X), y)
    np.testing.assert_array_equal(model.apply(X.tocsc()), model.apply(dense))


@pytest.mark.parametrize(("min_rows", "min_share"), [(4, 0), (1, 0.03)])
def test_sparse_rows_split_until_no_cut_leaves_enough(min_rows, min_share):
    X = sparse.random_array((300, 250), density=0.03, rng=0, format="csr")
    X.data -= 0.4
    X.data[::9] = np.nan
    dense, weights = X.toarray(), 1.0 + np.arange(300) % 3
    model = make_model("squared_error", n_estimators=1, min_samples_leaf=min_rows, min_weight_fraction_leaf=min_share)
    forest, min_weight = model.fit(X, np.arange(300), weights).forest_, min_share * weights.sum()
    for node, rows, _ in visit(forest, dense, np.arange(300)):
        assert len(rows) >= min_rows and weights[rows].sum() >= min_weight
        assert not (forest.is_leaf[node] and has_a_cut(dense[rows], weights[rows], min_rows, min_weight))


@pytest.mark.parametrize(("last", "is_narrowed"), [(7, True), (np.nan, True), (1 + 1e-12, False), (1e300, False)])
def test_float64_is_read_as_float32_only_if_every_value_stays(last, is_narrowed, monkeypatch):
    X, y, _ = binary_problem("gini", 400)
    X[-1, 0] = last
    plain = make_model("gini").fit(X, y).forest_
    monkeypatch.setattr(data, "MIN_NARROWED_BYTES", 0)
    assert bool(data.make_inputs(X, y > 0).float32.size) == is_narrowed
    np.testing.assert_array_equal(make_model("gini").fit(X, y).forest_.nodes, plain.nodes)
