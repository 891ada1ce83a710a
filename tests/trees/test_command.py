import io
import json

import numpy as np
import pandas as pd
import pytest

from tickpack.common.errors import TickpackError
from tickpack.common.tables import read_table
from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor, Forest
from tickpack.trees.tabular.columns import read_dataset, read_rows
from tickpack.trees.tabular.predictions import Extras, predict_columns
from tickpack.trees.tabular.training import train


@pytest.fixture
def houses():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": random.uniform(30, 200, 300).round(2),
            "town": random.choice(["Aix", "Béziers", "=Caen"], 300),
            "garden": random.random(300) < 0.5,
            "sold": pd.date_range("2024-01-01", periods=300),
        }
    )
    return frame.assign(price=frame.area * 2 + 50 * (frame.town == "Aix"))


def table_of(tmp_path, text):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    return read_table(tmp_path / "table.csv")


def test_fit_on_a_spreadsheets_csv_and_predict_on_parquet(tickpack, tmp_path, houses):
    saved = houses.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", lineterminator="\r\n")
    (tmp_path / "houses.csv").write_text("\ufeffHouses sold\r\n\r\n" + saved, encoding="utf-8", newline="")
    result = json.loads(tickpack("trees", "fit", "houses.csv", "--target", "PRICE", "-o", "model", "--json").stdout)
    assert (result["task"], result["rows"], result["held_out_rows"]) == ("regression", 300, 60)
    assert 0.98 < result["score"] < 1
    assert list(result["importances"])[:2] == ["area", "town"]
    assert len(result["importances"]) == 4

    houses.iloc[:, ::-1].rename(columns=str.upper).to_parquet(tmp_path / "new.parquet")
    done = tickpack("trees", "predict", "model", "new.parquet", "--spread", "--quantile", "0.9")
    predicted = pd.read_csv(io.StringIO(done.stdout))
    assert list(predicted) == ["prediction", "spread", "q0.9"]
    np.testing.assert_allclose(predicted.prediction, houses.price)
    np.testing.assert_allclose(Forest.load(tmp_path / "model").predict(houses), houses.price)
    refusal = tickpack("trees", "predict", "model", "new.parquet", "-o", "new.parquet", ok=False)
    assert "would overwrite an input" in refusal.stderr


def test_classes_stay_text_in_the_output(tickpack, tmp_path, houses):
    houses.to_csv(tmp_path / "houses.csv", index=False)
    fitted = tickpack("trees", "fit", "houses.csv", "--target", "town", "--trees", 10, "-o", "model")
    assert "classification into 3 classes" in fitted.stdout
    tickpack("trees", "predict", "model", "houses.csv", "--proba", "-o", "out.csv")
    predicted = pd.read_csv(tmp_path / "out.csv")
    assert list(predicted) == ["prediction", "proba_=Caen", "proba_Aix", "proba_Béziers"]
    assert list(predicted.prediction) == list(houses.town.replace("=Caen", "'=Caen"))


@pytest.mark.parametrize(
    ("cells", "classify", "is_classification"),
    [
        ("0 1", None, True),
        ("yes no", None, True),
        ("0.5 1.5", None, False),
        ("0 1", False, False),
        ("0.5 1", True, True),
    ],
)
def test_the_target_decides_the_task(tmp_path, cells, classify, is_classification):
    table = table_of(tmp_path, "x,y\n0,\n" + "".join(f"1,{cell}\n" for cell in cells.split() * 3))
    data = read_dataset(table, "y", classify)
    assert (data.is_classification, len(data.y), data.rows_without_target) == (is_classification, 6, 1)


def test_the_score_is_on_rows_that_the_forest_never_saw(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).random((400, 2)), columns=["x", "y"])
    data = read_dataset(table_of(tmp_path, noise.to_csv()), "y")
    training = train(data, 0.2, 0, lambda done, total: None, n_estimators=10)
    assert training.score < 0.1
    np.testing.assert_allclose(training.forest.predict(data.X), data.y)


@pytest.mark.parametrize(("target", "kind"), [("price", ExtraTreesRegressor), ("town", ExtraTreesClassifier)])
def test_the_forest_and_its_score_are_the_estimators(tmp_path, houses, target, kind):
    data = read_dataset(table_of(tmp_path, houses.to_csv()), target)
    training, model = train(data, 0.2, 7, lambda done, total: None, n_estimators=5), kind(5, random_state=7)
    np.testing.assert_array_equal(training.forest.nodes, model.fit(data.X, data.y).forest_.nodes)
    is_held = np.random.default_rng(7).permutation(300) < 60
    assert training.score == pytest.approx(model.fit(data.X, data.y, ~is_held).score(data.X[is_held], data.y[is_held]))


def test_a_stray_word_among_numbers_is_named_unless_the_column_is_text(tmp_path):
    table = table_of(tmp_path, "x,y\n1,a\n2,b\n#REF!,a\n4,b\n")
    with pytest.raises(TickpackError, match="line 4: '#REF!'"):
        read_dataset(table, "y")
    features = read_dataset(table, "y", categorical=["X"]).features
    X, unknown = read_rows(table_of(tmp_path, "x,z\n2,0\n9,0\n,0\n"), features)
    np.testing.assert_array_equal(X[:, 0], [2, np.nan, np.nan])
    assert unknown == {"x": 1}


def test_a_rare_spelling_is_read_as_the_usual_one_unless_the_column_is_categorical(tmp_path):
    table = table_of(tmp_path, "x,gene,y\nOld town,Aa,well\nold  town.,AA,WELL\nOld town,aa,well\nNew,Aa,ill\n")
    data = read_dataset(table, "y")
    assert list(data.y) == ["well", "well", "well", "ill"]
    assert data.X.tolist() == [[1, 1], [1, 0], [1, 2], [0, 1]]
    assert data.respellings == {"y": {"WELL": "well"}, "x": {"old  town.": "Old town"}}
    assert not read_dataset(table, "y", categorical=["x", "y"]).respellings
    assert read_rows(table_of(tmp_path, "x,gene\nNEW,aA\n"), data.features)[1] == {"gene": 1}


@pytest.mark.parametrize("spelling", ["0 1", "0.0 1.0", "00 01", "FALSE TRUE"])
def test_a_code_is_one_category_however_it_is_saved(tmp_path, spelling):
    no, yes = spelling.split()
    features = read_dataset(table_of(tmp_path, f"x,y\n{no},a\n{yes},b\n"), "y", categorical=["x"]).features
    X, unknown = read_rows(table_of(tmp_path, "x,z\n1,0\n0.0,0\ntrue,0\n2,0\n"), features)
    assert (X[:3, 0].tolist(), unknown) == ([1, 0, 1], {"x": 1})
    assert features.encode(pd.DataFrame({"x": [True, False]})).tolist() == [[1], [0]]


def test_na_is_no_class_unless_the_target_is_categorical(tmp_path):
    table = table_of(tmp_path, "x,y\n1,EU\n2,NA\n3,None\n4,\n")
    assert list(read_dataset(table, "y").y) == ["EU", "None"]
    assert list(read_dataset(table, "y", categorical=["y"]).y) == ["EU", "NA", "None"]


def test_the_score_gains_nothing_from_categories_that_only_held_out_rows_have(tmp_path):
    table = table_of(tmp_path, "id,y\n" + "".join(f"row{n:03},{n}\n" for n in range(200)))
    assert train(read_dataset(table, "y"), 0.2, 0, lambda done, total: None, n_estimators=10).score < 0.1


def test_a_model_without_names_reads_columns_by_place(tmp_path):
    forest = ExtraTreesRegressor(2).fit([[0, 0], [1, 1]], [[1, 2], [3, 4]]).forest_
    X, _ = read_rows(table_of(tmp_path, "a,b\n1,True\n"), forest.features)
    assert predict_columns(forest, X, Extras(), 1, print) == {"prediction_0": 3, "prediction_1": 4}
    with pytest.raises(TickpackError, match="first line"):
        read_rows(table_of(tmp_path, "0.5,1\n1,1\n"), forest.features)
