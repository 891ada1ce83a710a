import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support

from tickpack.common.errors import TickpackError
from tickpack.common.tables import read_table
from tickpack.trees import ExtraTreesClassifier, ExtraTreesRegressor, Forest
from tickpack.trees.tabular.columns import Choices, read_dataset, read_rows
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
    data = read_dataset(table, "y", Choices(classify))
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
    features = read_dataset(table, "y", Choices(categorical=["X"])).features
    X, unknown = read_rows(table_of(tmp_path, "x,z\n2,0\n9,0\n,0\n"), features)
    np.testing.assert_array_equal(X[:, 0], [features.codes[0][2], np.nan, np.nan])
    assert unknown == {"x": 1}


def test_only_a_rare_slip_is_read_as_the_usual_spelling(tmp_path):
    usual = "Old town,Aa,AAA,well\nOld town,Aa,Aaa,well\n" * 2
    table = table_of(tmp_path, f"x,gene,rating,y\n{usual}old  town.,AA,AAA,WELL\nNew,Aa,Aaa,ill\n")
    data = read_dataset(table, "y")
    assert list(data.y) == ["well"] * 5 + ["ill"]
    assert list(data.features.categories.values()) == [("New", "Old town"), ("AA", "Aa"), ("AAA", "Aaa")]
    assert data.X[:, 0].tolist() == [1, 1, 1, 1, 1, 0]
    assert data.respellings == {"y": {"WELL": "well"}, "x": {"old  town.": "Old town"}}
    assert not read_dataset(table, "y", Choices(categorical=["x", "y"])).respellings
    assert read_rows(table_of(tmp_path, "x,gene,rating\nNEW,aA,aaa\n"), data.features)[1] == {"gene": 1, "rating": 1}


@pytest.mark.parametrize("spelling", ["0 1", "0.0 1.0", "00 01", "FALSE TRUE"])
def test_a_code_is_one_category_however_it_is_saved(tmp_path, spelling):
    no, yes = spelling.split()
    features = read_dataset(table_of(tmp_path, f"x,y\n{no},a\n{yes},b\n"), "y", Choices(categorical=["x"])).features
    X, unknown = read_rows(table_of(tmp_path, "x,z\n1,0\n0.0,0\ntrue,0\n2,0\n"), features)
    assert (X[:3, 0].tolist(), unknown) == ([1, 0, 1], {"x": 1})
    assert features.encode(pd.DataFrame({"x": [True, False]})).tolist() == [[1], [0]]


def test_na_is_no_class_unless_the_target_is_categorical(tmp_path):
    table = table_of(tmp_path, "x,y\n1,EU\n2,NA\n3,None\n4,\n")
    assert list(read_dataset(table, "y").y) == ["EU", "None"]
    assert list(read_dataset(table, "y", Choices(categorical=["y"])).y) == ["EU", "NA", "None"]


def lines(header, rows):
    return "\n".join([header, *rows]) + "\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,EU\n2,NA\n3,APAC\n", "line 3: 'NA' .* --categorical y"),
        (lines("x,y", [f"{n},{n}.5" for n in range(10)]) + ",50\n", "line 12: .* totals"),
        ("x;y\n900;1\n1.500;2\n", "line 3: '1.500' .* --notation"),
    ],
)
def test_a_doubt_names_its_line_and_its_remedy(tmp_path, text, message):
    with pytest.raises(TickpackError, match=message):
        read_dataset(table_of(tmp_path, text), "y")


@pytest.mark.parametrize(
    ("training", "new", "value"),
    [
        ("x;y\n500;0,5\n1.500;1,5\n", "id;x\na;45.500\n", 45500),
        ("x;y\n500;0,5\n600;1,5\n", "x\n45.500\n", 45500),
        ("x;y\n0,5;0,5\n1,5;1,5\n", "x\n3,5\n", 3.5),
        ("x;y\n0,5;0,5\n1,5;1,5\n", "x\n3.5\n", 3.5),
        ('x,y\n500,0.5\n"1,500",1.5\n', 'x,id\n"45,500",a\n', 45500),
        ("x,y\n01/01/1970,1\n01/13/1970,2\n", "x\n01/02/1970\n", 86400),
        ("x,y\n01/01/1970,1\n13/01/1970,2\n", "x\n02/01/1970\n", 86400),
        ("x,y\n2019-01,1\n2019-02,2\n", "x\n1970-02\n", 31 * 86400),
        ("x,y\n0:20,1\n10:00,2\n", "x\n9:05\n", 9 * 3600 + 300),
    ],
)
def test_predict_reads_as_fit_decided(tmp_path, training, new, value):
    data = read_dataset(table_of(tmp_path, training), "y")
    train(data, 0, 0, print, n_estimators=1).forest.save(tmp_path / "model")
    assert read_rows(table_of(tmp_path, new), Forest.load(tmp_path / "model").features)[0].tolist() == [[value]]


def test_a_table_in_the_other_notation_is_not_read_half_in_each(tmp_path):
    features = read_dataset(table_of(tmp_path, "a,b,y\n0.5,900,1\n1.5,2500,2\n"), "y").features
    assert read_rows(table_of(tmp_path, "a;b\n0,5;2500\n"), features)[0].tolist() == [[0.5, 2500]]
    grouped = table_of(tmp_path, "a;b\n0,5;900\n1,5;2.500\n")
    with pytest.raises(TickpackError, match=r"line 3: 'b' .* --notation"):
        read_rows(grouped, features)
    assert read_rows(grouped, features, ["1.234,5"])[0].tolist() == [[0.5, 900], [1.5, 2500]]


def test_a_notation_can_be_given(tmp_path):
    table = table_of(tmp_path, "x;day;y\n900;02/01/1970;1\n1.500;03/01/1970;2.000\n")
    data = read_dataset(table, "y", Choices(notations=["1.234,5", "31/12/2024"]))
    assert (data.X.tolist(), data.y.tolist()) == ([[900, 86400], [1500, 2 * 86400]], [1, 2000])


@pytest.mark.parametrize(
    "codes", ["02134 00501 10001", "7 07 007", "1E3 10E2 20", "1234567890123456780 1234567890123456781 5", "1_1 11 2"]
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_codes_stay_as_they_are_spelt(tmp_path, codes, suffix):
    cells = codes.split() * 4
    frame = pd.DataFrame({"x": cells, "y": cells}).astype(int if suffix == "parquet" and "678" in codes else str)
    getattr(frame, f"to_{suffix}")(tmp_path / "table", index=False)
    data = read_dataset(read_table(tmp_path / "table"), "y")
    assert data.features.categories[0] == tuple(sorted(codes.split()))
    assert train(data, 0, 0, print, n_estimators=3).forest.predict(data.X).tolist() == cells


def test_padded_amounts_and_nanoseconds_are_quantities(tmp_path):
    table = table_of(tmp_path, lines("a,t,y", [f"{n:05},{1_700_000_000 * 10**9 + 1001 * n},{n**2}" for n in range(40)]))
    assert not read_dataset(table, "y").features.categories


def test_predict_gives_a_row_for_each_row_with_its_id(tickpack, tmp_path):
    (tmp_path / "train.csv").write_text(
        lines("a,b,y", [f"{n},{n},{'rare' if n > 74 else 'usual'}" for n in range(100)])
    )
    fitted = tickpack("trees", "fit", "train.csv", "--target", "y", "--trees", 10, "-o", "model").stdout
    assert re.search(r"Balanced accuracy.*\n.*recall.*\n.*% +\d+  rare\n.*  usual\n", fitted)
    (tmp_path / "new.csv").write_text("ID,a,b\n007,1,1\n,,\n\n=9,99,99\n")
    predicted = tickpack("trees", "predict", "model", "new.csv", "--keep", "id").stdout
    assert predicted == "ID,prediction\n007,usual\n,usual\n'=9,rare\n"


def test_scores_by_class_are_scikit_learns(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.random(400), "y": random.choice(list("abc"), 400, p=[0.6, 0.3, 0.1])})
    data = read_dataset(table_of(tmp_path, frame.to_csv()), "y")
    is_held = np.random.default_rng(0).permutation(400) < 80
    predicted = ExtraTreesClassifier(5, random_state=0).fit(data.X, data.y, ~is_held).predict(data.X[is_held])
    precision, recall, _, rows = precision_recall_fscore_support(data.y[is_held], predicted)
    assert train(data, 0.2, 0, print, n_estimators=5).class_scores == list(
        zip("abc", rows, recall, precision, strict=True)
    )


def test_the_score_gains_nothing_from_categories_that_only_held_out_rows_have(tmp_path):
    table = table_of(tmp_path, "id,y\n" + "".join(f"row{n:03},{n}\n" for n in range(200)))
    assert train(read_dataset(table, "y"), 0.2, 0, lambda done, total: None, n_estimators=10).score < 0.1


def test_a_model_without_names_reads_columns_by_place(tmp_path):
    forest = ExtraTreesRegressor(2).fit([[0, 0], [1, 1]], [[1, 2], [3, 4]]).forest_
    X, _ = read_rows(table_of(tmp_path, "a,b\n1,True\n"), forest.features)
    assert predict_columns(forest, X, Extras(), 1, print) == {"prediction_0": 3, "prediction_1": 4}
    with pytest.raises(TickpackError, match="first line"):
        read_rows(table_of(tmp_path, "0.5,1\n1,1\n"), forest.features)
