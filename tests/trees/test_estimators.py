"""What a scikit-learn user relies on after changing the import."""

import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import f1_score, mean_absolute_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import export_text
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from tickpack.common.errors import TickpackError
from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor

X, LABELS = make_classification(500, 10, n_informative=5, n_classes=3, weights=[0.7, 0.2], random_state=0)
NUMBERS = X[:, 0] * X[:, 1] + X[:, 2]
PROBLEMS = {
    "classes": (ExtraTreesClassifier, np.array(["a", "b", "c"])[LABELS]),
    "number": (ExtraTreesRegressor, NUMBERS),
    "two-classes": (ExtraTreesClassifier, np.column_stack([LABELS, np.digitize(NUMBERS, [-1, 1])])),
    "two-numbers": (ExtraTreesRegressor, np.column_stack([NUMBERS, X[:, 3]])),
}
each_problem = pytest.mark.parametrize(("kind", "y"), PROBLEMS.values(), ids=PROBLEMS)


def twin(model):
    return getattr(ensemble, type(model).__name__)(**model.get_params())


def outputs(model, X):
    return np.array(getattr(model, "predict_proba", model.predict)(X))


@parametrize_with_checks([ExtraTreesClassifier(5), ExtraTreesRegressor(5)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [ExtraTreesClassifier, ExtraTreesRegressor])
def test_the_parameters_defaults_and_column_checks_are_scikit_learns(kind):
    def described(kind):
        return [(name, each.default, each.kind) for name, each in inspect.signature(kind).parameters.items()]

    assert described(kind) == described(getattr(ensemble, kind.__name__))
    check_dataframe_column_names_consistency(kind.__name__, kind(2))


@each_problem
def test_attributes_and_out_of_bag_scores_match_scikit_learns(kind, y):
    if y.ndim == 2 and kind is ExtraTreesClassifier:
        with pytest.raises(TickpackError, match="oob_score is not supported"):
            kind(bootstrap=True, oob_score=True).fit(X, y)
        y = np.minimum(y, 1)
    ours = kind(60, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    theirs = twin(ours).fit(X, y)
    for name in (name for name in dir(theirs) if name.endswith("_") and not name.startswith(("_", "estimator"))):
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.05)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.05)


def test_out_of_bag_predictions_use_only_trees_that_missed_the_row():
    model = ExtraTreesRegressor(30, bootstrap=True, max_samples=0.5, oob_score=mean_absolute_error, random_state=0)
    model.fit(X, NUMBERS)
    missed = np.array([~np.isin(np.arange(len(X)), rows) for rows in model.estimators_samples_])
    votes = np.array([model.forest_.tree(index).predict(X) for index in range(30)])
    assert {len(rows) for rows in model.estimators_samples_} == {250}
    np.testing.assert_array_equal(votes == NUMBERS, ~missed)
    np.testing.assert_allclose(model.oob_prediction_, np.average(votes, 0, missed))
    assert model.oob_score_ == mean_absolute_error(NUMBERS, model.oob_prediction_)


def test_an_out_of_bag_metric_takes_the_second_class_as_positive():
    model = ExtraTreesClassifier(30, bootstrap=True, oob_score=f1_score, random_state=0).fit(X, 1 + (LABELS > 0))
    assert model.oob_score_ == f1_score(LABELS > 0, model.oob_decision_function_.argmax(axis=1))


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize(
    ("class_weight", "shares"),
    [(None, [0.75, 0.25]), ({"b": 9}, [0.25, 0.75]), ("balanced", [0.5, 0.5]), ("balanced_subsample", [0.5, 0.5])],
)
def test_class_weights(bootstrap, class_weight, shares):
    model = ExtraTreesClassifier(class_weight=class_weight, bootstrap=bootstrap, random_state=0)
    np.testing.assert_allclose(
        model.fit(np.zeros((200, 1)), list("aaab") * 50).predict_proba([[0]])[0], shares, atol=0.02
    )


@each_problem
def test_warm_start_grows_the_same_forest_in_steps(kind, y):
    parameters = {"min_samples_leaf": 2, "bootstrap": True, "random_state": 3}
    stepped = kind(4, warm_start=True, **parameters).fit(X, y)
    assert len(stepped.estimators_) == 4
    stepped.set_params(n_estimators=9).fit(X, y)
    np.testing.assert_array_equal(outputs(stepped, X), outputs(kind(9, **parameters).fit(X, y), X))
    assert len(stepped.estimators_) == len(stepped) == 9
    with pytest.raises(TickpackError, match="below the 9 trees"):
        stepped.set_params(n_estimators=8).fit(X, y)


def test_a_new_fit_drops_what_the_last_one_left_and_nothing_else():
    model = ExtraTreesRegressor(40, bootstrap=True, oob_score=True).fit(pd.DataFrame(X).add_prefix("x"), NUMBERS)
    model.note_ = len(model.estimators_)
    model.set_params(n_estimators=2, oob_score=False).fit(X, NUMBERS)
    assert not {"oob_score_", "oob_prediction_", "feature_names_in_"} & set(dir(model))
    assert (len(model.estimators_), model.note_) == (2, 40)


def test_a_refused_fit_keeps_the_old_forest():
    model = ExtraTreesClassifier(3, warm_start=True).fit(X, LABELS)
    before = outputs(model, X)
    with pytest.raises(TickpackError, match="same outputs and classes"):
        model.set_params(n_estimators=5).fit(X, LABELS + 1)
    with pytest.raises(TypeError, match="Feature names"):
        model.set_params(warm_start=False).fit(pd.DataFrame(X).rename(columns={0: "a"}), LABELS + 1)
    np.testing.assert_array_equal(outputs(model, X), before)


@each_problem
def test_to_sklearn_is_the_same_forest(kind, y):
    rows = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X).astype(np.float32)
    ours = kind(4, min_samples_leaf=2, random_state=0).fit(rows[::2], y[::2], 1 + np.arange(250) % 3)
    theirs = pickle.loads(pickle.dumps(ours.to_sklearn()))
    assert type(theirs) is type(twin(ours))
    assert b"tickpack" not in pickle.dumps(theirs)
    np.testing.assert_allclose(outputs(theirs, rows), outputs(ours, rows), atol=1e-12)
    np.testing.assert_allclose(theirs.feature_importances_, ours.feature_importances_)
    np.testing.assert_array_equal(theirs.apply(rows), ours.apply(rows))
    assert (theirs.decision_path(rows)[0] != ours.decision_path(rows)[0]).nnz == 0
    root = twin(ours).fit(rows[::2], y[::2], 1 + np.arange(250) % 3)[0].tree_
    for name in "impurity", "value", "n_node_samples", "weighted_n_node_samples":
        np.testing.assert_allclose(getattr(theirs[0].tree_, name)[0], getattr(root, name)[0])
    assert "feature_" in export_text(theirs[0])


def test_to_sklearn_takes_large_whole_numbers_that_float32_holds():
    months, y = 202401 + np.arange(120)[:, None] % 12, np.arange(120) % 12
    np.testing.assert_array_equal(ExtraTreesRegressor(4).fit(months, y).to_sklearn().predict(months), y)


@each_problem
def test_the_members_predict_as_the_forest_does_where_float32_could_not(kind, y):
    rows = X + 1.7e9
    model = kind(3, max_depth=4).fit(rows, y)
    np.testing.assert_allclose(np.mean([outputs(tree, rows) for tree in model], axis=0), outputs(model, rows))
    np.testing.assert_array_equal(model[1].apply(rows), model.apply(rows)[:, 1])
    with pytest.warns(UserWarning, match="float32"):
        assert model[0].decision_path(rows).shape == (500, model[0].tree_.node_count)
    assert clone(model[0]).fit(X, y).get_depth() == 4
    np.testing.assert_array_equal(outputs(clone(model[0]).fit(rows, y), rows), outputs(model[0], rows))


@each_problem
def test_the_forest_follows_edits_to_its_trees_as_scikit_learns_does(kind, y):
    rows = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X).astype(np.float32)
    ours = kind(6, min_samples_leaf=3, random_state=0).fit(rows, y)
    theirs, other = ours.to_sklearn(), twin(ours).fit(rows, y)
    assert list(map(list, theirs.estimators_samples_)) == list(map(list, ours.estimators_samples_))

    def drop(model):
        model.estimators_ = model.estimators_[1:5]

    def merge(model):
        model.estimators_ += other.estimators_[:2]

    def change_values(model):
        model.estimators_[1].tree_.value[:] = model.estimators_[1].tree_.value[::-1]

    def prune(model):
        model.estimators_[2].tree_.children_left[1] = model.estimators_[2].tree_.children_right[1] = -1

    for edit in drop, merge, change_values, prune:
        before = outputs(ours, rows)
        edit(ours), edit(theirs)
        np.testing.assert_allclose(outputs(ours, rows), outputs(theirs, rows), atol=1e-12)
        assert not np.allclose(outputs(ours, rows), before)
    np.testing.assert_array_equal(outputs(pickle.loads(pickle.dumps(ours)), rows), outputs(ours, rows))


def test_an_edit_that_breaks_a_tree_is_refused():
    model = ExtraTreesRegressor(2).fit(X, NUMBERS)
    with pytest.raises(TickpackError, match="own columns"):
        model.estimators_ = ExtraTreesRegressor(2).fit(X[:, :3], NUMBERS).estimators_
    assert model.predict(X).shape == (500,)
    model[0].tree_.children_left[1] = 0
    with pytest.raises(TickpackError, match="do not form a tree"):
        model.predict(X)


@pytest.mark.parametrize("problem", ["classes", "number"])
def test_shap_and_skl2onnx_take_the_estimator_as_it_is(problem):
    shap, skl2onnx, onnxruntime = map(pytest.importorskip, ["shap", "skl2onnx", "onnxruntime"])
    kind, y = PROBLEMS[problem]
    rows = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X).astype(np.float32)
    model = kind(3, max_depth=5, random_state=0).fit(rows, y)
    explainer = shap.TreeExplainer(model)
    explained = explainer.shap_values(rows[:20]).sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(explained, outputs(model, rows[:20]), atol=1e-6)
    options = {"zipmap": False} if problem == "classes" else None
    graph = skl2onnx.to_onnx(model, rows[:1], options=options).SerializeToString()
    converted = onnxruntime.InferenceSession(graph).run(None, {"X": rows})[-1]
    np.testing.assert_allclose(converted.squeeze(), outputs(model, rows), atol=1e-5)
    with pytest.raises(TickpackError, match="float32"):
        skl2onnx.to_onnx(model.fit(X + 1.7e9, y), rows[:1])


def test_an_out_of_bag_score_does_not_leave_out_a_class_in_silence():
    model = ExtraTreesClassifier(20, bootstrap=True, oob_score=True, class_weight="balanced", random_state=0)
    with pytest.warns(UserWarning, match="Some inputs"), pytest.warns(UserWarning, match=r"classes \[True\]"):
        assert np.isnan(model.fit(X, np.arange(500) < 10).oob_score_)


def test_a_share_that_draws_too_few_rows_is_warned_of():
    with pytest.warns(UserWarning, match=r"low number \(1\)"):
        ExtraTreesRegressor(2, bootstrap=True, max_samples=0.8).fit(X, NUMBERS, np.full(500, 1 / 500))


def test_to_sklearn_refuses_what_float32_would_ruin():
    times = pd.DataFrame({"when": 1.7e9 + np.arange(60)})
    with pytest.raises(TickpackError, match=r"float32.*'when'"):
        ExtraTreesRegressor(2).fit(times, np.arange(60)).to_sklearn()


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson", "absolute_error"])
def test_monotonic_constraints_hold_and_fit_as_well_as_scikit_learns(criterion):
    random = np.random.default_rng(0)
    rows = random.random((1200, 3))
    y = 6 + 3 * rows[:, 0] - 2 * rows[:, 1] + np.sin(9 * rows[:, 2]) + random.normal(0, 0.5, 1200)
    kind, y = (ExtraTreesClassifier, y > 6.5) if criterion in ("gini", "entropy") else (ExtraTreesRegressor, y)
    model = kind(10, criterion=criterion, monotonic_cst=[1, -1, 0], random_state=0, warm_start=True)
    model.fit(rows[:600], y[:600]).set_params(n_estimators=30).fit(rows[:600], y[:600])
    before = outputs(model, rows).reshape(1200, -1)[:, -1]
    for step in [0.02, 0, 0], [0, -0.02, 0]:
        assert (outputs(model, rows + step).reshape(1200, -1)[:, -1] >= before).all()
    theirs = twin(model).fit(rows[:600], y[:600])
    assert model.score(rows[600:], y[600:]) > theirs.score(rows[600:], y[600:]) - 0.02


@pytest.mark.parametrize("problem", ["classes", "two-numbers"])
def test_monotonic_constraints_need_one_order(problem):
    kind, y = PROBLEMS[problem]
    with pytest.raises(TickpackError, match="monotonic_cst needs one output"):
        kind(monotonic_cst=[1] * 10).fit(X, y)


def test_a_back_end_that_cannot_stream_results_grows_the_same_forest():
    with joblib.parallel_config(backend="multiprocessing", n_jobs=1):
        model = ExtraTreesRegressor(5, random_state=0).fit(X, NUMBERS)
    np.testing.assert_array_equal(model.forest_.nodes, clone(model).fit(X, NUMBERS).forest_.nodes)


def test_a_grid_search_over_a_pipeline():
    rows, y = make_friedman1(200, random_state=0)
    pipeline = make_pipeline(StandardScaler(), ExtraTreesRegressor(10, random_state=0))
    search = GridSearchCV(pipeline, {"extratreesregressor__max_depth": [1, None]}, cv=2).fit(rows, y)
    assert search.best_params_ == {"extratreesregressor__max_depth": None}


@pytest.mark.parametrize(
    "parameters",
    [
        {"monotonic_cst": [1] * 9},
        {"monotonic_cst": [2] * 10},
        {"criterion": "gini"},
        {"n_estimators": 0},
        {"max_features": 1.5},
        {"min_samples_split": 1},
        {"oob_score": True},
        {"max_samples": 0.5},
        {"criterion": "poisson"},
    ],
    ids=str,
)
def test_no_parameter_is_ignored(parameters):
    with pytest.raises(TickpackError, match=next(iter(parameters))):
        ExtraTreesRegressor(**parameters).fit(X, NUMBERS)
