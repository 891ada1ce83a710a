"""The flat forest's walk against a naive one, and its file."""

import contextlib
import subprocess
import sys
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from tickpack.common.errors import TickpackError
from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor, Forest, walk

VERSION_1 = Path(__file__).with_name("version_1.forest")
ANIMALS = pd.DataFrame({"legs": [2, 4, np.nan, 4], "coat": ["feathers", "fur", "scales", None]})


def rows(count, missing=0.0):
    random = np.random.default_rng(count)
    return np.where(random.random((count, 6)) < missing, np.nan, random.random((count, 6)))


@pytest.fixture(scope="module")
def forest():
    X = rows(400, missing=0.1)
    return ExtraTreesRegressor(70, min_samples_leaf=2, random_state=0).fit(X, np.nansum(X, axis=1)).forest_


def naive_leaves(forest, X):
    at = np.tile(forest.roots, (len(X), 1))
    for _ in range(forest.depth):
        value = np.take_along_axis(X, forest.feature[at], axis=1)
        at = forest.left[at] + np.where(np.isnan(value), forest.missing_right[at], value > forest.threshold[at])
    return at


@pytest.mark.parametrize("count", [0, 1, 5, 255, 257, 1500])
@pytest.mark.parametrize(
    ("missing", "dtype", "threads"), [(0, np.float64, 1), (0.2, np.float64, 2), (0.2, np.float32, 1)]
)
def test_the_walk_follows_the_documented_arrays(forest, count, missing, dtype, threads):
    X = rows(count, missing).astype(dtype)
    leaves = naive_leaves(forest, X)
    votes = forest.values[forest.value_index[leaves], 0]
    np.testing.assert_array_equal(forest.apply(X, threads), leaves)
    np.testing.assert_array_equal(forest.predict(X, threads), votes.cumsum(axis=1)[:, -1] / 70)
    np.testing.assert_allclose(forest.spread(X, threads), votes.std(axis=1))
    targets = forest.values[forest.leaf_targets[forest.value_index[leaves]], 0]
    expected = np.quantile(targets.reshape(count, 70 * targets.shape[2]), [0.1, 0.5], axis=1).T
    np.testing.assert_allclose(forest.quantiles(X, [0.1, 0.5], threads), expected)


@pytest.mark.parametrize(("count", "missing", "dtype"), [(2048, 0, float), (2500, 0.02, float), (26_000, 0.02, "f4")])
def test_crowds_reach_the_leaves_that_single_rows_do(count, missing, dtype, monkeypatch):
    X = np.exp(1 / (0.05 + rows(count, missing))).round(1).astype(dtype)  # a long tail, and many ties
    forest = ExtraTreesRegressor(5, max_features=1, random_state=0).fit(X[:2000], np.arange(2000)).forest_
    splits = np.flatnonzero(forest.threshold < 1e30)[:300]
    X[np.arange(300), forest.feature[splits]] = forest.threshold[splits]
    spy = mock.Mock(wraps=walk.head_starts)
    monkeypatch.setattr(walk, "head_starts", spy)
    monkeypatch.setattr(walk, "STARTS_PER_CHUNK", 5 * 25_000)
    monkeypatch.setattr(walk, "crowds_pay", lambda trees, X: True)
    leaves = naive_leaves(forest, X)
    np.testing.assert_array_equal(forest.apply(X), leaves)
    np.testing.assert_allclose(forest.predict(X), forest.values[forest.value_index[leaves], 0].mean(axis=1))
    assert spy.called


@pytest.mark.parametrize(("tail", "pays"), [(0, False), (3, True)])
def test_only_lopsided_trees_are_walked_in_crowds(tail, pays):
    X = rows(4000) * np.exp(tail * np.random.default_rng(0).normal(size=(4000, 6)))
    forest = ExtraTreesRegressor(30, max_features=1, random_state=0).fit(X, np.arange(4000)).forest_
    assert walk.crowds_pay((forest.nodes, None, None, forest.roots, None), X) == pays


@pytest.mark.parametrize("count", [1, 64, 200])
@pytest.mark.parametrize("density", [0.01, 0.3])
def test_sparse_rows_reach_the_leaves_that_dense_ones_do(count, density):
    X = sparse.random_array((400, 300), density=density, rng=0, format="csr")
    X.data -= 0.5
    X.data[::20], X.data[1::20] = np.nan, 0
    forest = ExtraTreesRegressor(70, max_features=5, random_state=0).fit(X[200:], np.arange(200)).forest_
    np.testing.assert_array_equal(forest.apply(X[:count]), naive_leaves(forest, X[:count].toarray()))
    np.testing.assert_array_equal(forest.predict(X[:count]), forest.predict(X[:count].toarray()))
    with pytest.raises(TickpackError, match="infinity"):
        forest.predict(sparse.vstack([X, sparse.csr_array([[np.inf] + [0] * 299])]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda forest: forest.predict(np.zeros((1, 5))), "5 features"),
        (lambda forest: forest.predict(np.zeros(6)), "Reshape"),
        (lambda forest: forest.predict(np.full((1, 6), np.inf)), "infinity"),
        (lambda forest: forest.predict([["a"] * 6]), "'x0' held numbers"),
        (lambda forest: forest.predict_proba(rows(1)), "regression"),
        (lambda forest: forest.quantiles(rows(1), 50), "from 0 to 1"),
    ],
)
def test_a_bad_request_names_its_cause(forest, call, message):
    with pytest.raises(TickpackError, match=message):
        call(forest)


@pytest.mark.parametrize(
    "y",
    [
        ["hen", "cat", "cod", "cat"],
        np.array(["hen", "cat", "cod", "cat"], object),
        [True, False, False, True],
        [[1, 5], [2, 5], [3, 6], [1, 6]],
    ],
    ids=str,
)
def test_a_saved_classifier_predicts_the_same(tmp_path, y):
    model = ExtraTreesClassifier(5, max_depth=1, random_state=0).fit(ANIMALS, y)
    model.save(tmp_path / "model")
    loaded = Forest.load(tmp_path / "model")
    assert loaded.features == model.forest_.features
    np.testing.assert_array_equal(loaded.mean(ANIMALS), model.forest_.mean(ANIMALS))
    np.testing.assert_array_equal(loaded.predict(ANIMALS), model.predict(ANIMALS), strict=True)


def test_a_saved_forest_predicts_without_scikit_learn(forest, tmp_path):
    forest.save(tmp_path / "model")
    script = """import sys, numpy
from tickpack.trees import Forest
forest = Forest.load(sys.argv[1])
print("numba" in sys.modules, forest.predict(numpy.full((1, 6), 0.5))[0], "sklearn" in sys.modules)"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"], text=True)
    assert output.split() == ["False", str(forest.predict(np.full((1, 6), 0.5))[0]), "False"]


def test_version_1_keeps_opening():
    assert list(Forest.load(VERSION_1).predict(ANIMALS)) == ["hen", "cat", "cod", "cat"]


@pytest.mark.parametrize(
    ("version", "predictions", "quantiles"),
    [
        (
            1,
            [17.958333333333332, 47.0, 36.83333333333333, 56.166666666666664],
            [17.25, 42.06666666666666, 23.766666666666662, 24.333333333333332],
        ),
        (2, [35.333333333333336, 23.0, 17.916666666666668, 38.5], [2.0, 8.0, 8.0, 8.0]),
    ],
)
def test_a_stored_regression_gives_the_numbers_that_it_gave(tmp_path, version, predictions, quantiles):
    forest = Forest.load(VERSION_1.with_name(f"version_{version}_regression.forest"))
    forest.save(tmp_path / "again")
    days = [f"2024-01-0{day}" for day in (4, 5, 6, 7)]
    new = pd.DataFrame({"code": [7, 30, 0, 1], "town": ["b", "a", "z", None], "day": days, "km": "2.000"})
    for each in forest, Forest.load(tmp_path / "again"):
        assert each.predict(new).tolist() == predictions
        assert each.quantiles(new, 0.3).tolist() == quantiles


def test_every_cut_and_flipped_bit_is_noticed(tmp_path):
    content = VERSION_1.read_bytes()
    for place in range(len(content)):
        for damaged in content[:place], content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]:
            (tmp_path / "model").write_bytes(damaged)
            with pytest.raises(TickpackError, match=r"damaged|not a tickpack forest|format version"):
                Forest.load(tmp_path / "model")


@settings(max_examples=300)
@given(st.data())
def test_a_wrong_file_with_a_right_checksum_is_refused_or_safe(tmp_path_factory, data):
    body = bytearray(data.draw(st.sampled_from(sorted(VERSION_1.parent.glob("*.forest")))).read_bytes()[:-4])
    for _ in range(data.draw(st.integers(1, 3))):
        body[data.draw(st.integers(20, len(body) - 1))] = data.draw(st.integers(0, 255) | st.sampled_from(b"0129-"))
    path = tmp_path_factory.getbasetemp() / "mutated"
    path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    with contextlib.suppress(TickpackError):
        forest = Forest.load(path)
        X = np.ones((1, forest.n_features))
        leaves = naive_leaves(forest, X)  # NumPy checks each index that the compiled walk would trust
        assert forest.is_leaf[leaves].all()
        assert np.isfinite(forest.values[forest.leaf_targets]).all()
        assert np.isfinite(forest.values[forest.value_index[leaves]]).all()
