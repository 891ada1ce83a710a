"""What a column of a frame means is decided in `fit`, whichever library holds it."""

import io
import pickle
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tickpack.common.errors import TickpackError
from tickpack.trees import ExtraTreesRegressor

NAN = np.nan


def fitted(X, y=None, **parameters):
    return ExtraTreesRegressor(10, random_state=0, **parameters).fit(X, range(len(X)) if y is None else y)


def column(cells):
    return pd.DataFrame({"a": pd.Series(cells, dtype=object)})


@pytest.fixture(params=["pandas", "arrow", "pandas-on-arrow", "polars"])
def convert(request):
    """From a pandas frame to another library's, by way of Parquet as users' do."""

    def run(frame):
        saved = io.BytesIO(frame.to_parquet())
        if request.param == "polars":
            polars = pytest.importorskip("polars")
            ordered = {name: list(c.cat.categories) for name, c in frame.items() if getattr(c.dtype, "ordered", False)}
            return polars.read_parquet(saved).cast({name: polars.Enum(order) for name, order in ordered.items()})
        table = pa.concat_tables([pa.table(pd.read_parquet(saved))[rows] for rows in (slice(2), slice(2, None))])
        return {"pandas": frame, "arrow": table}.get(request.param, table.to_pandas(types_mapper=pd.ArrowDtype))

    return run


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "?", " ", "-", "1,234.5", 7], [1.5, NAN, NAN, NAN, 1234.5, 7]),
        (["1.500", "2,5", 1.125], [1500, 2.5, 1.125]),
        (["1970-01-02", "1970-01-01T00:01:00Z", "n/a"], [86400, 60, NAN]),
        (["01/02/1970", "01/13/1970"], [86400, 12 * 86400]),
        (["0:05", pd.Timestamp("2024-01-01 01:00").time()], [300, 3600]),
    ],
)
def test_numbers_and_times_left_as_text_are_read(cells, values):
    features = fitted(column(cells)).forest_.features
    np.testing.assert_array_equal(features.encode(column(cells))[:, 0], values)
    np.testing.assert_array_equal(features.encode(column(cells[:1]))[:, 0], values[:1])


def test_a_stray_word_is_named_unless_the_column_is_categorical():
    X = column([*map(str, range(30)), "unknown"])
    with pytest.raises(TickpackError, match=r"'a' seems to hold numbers, but 'unknown' in row 30 .* Categorical"):
        fitted(X)
    assert len(fitted(X.astype("category")).forest_.features.categories[0]) == 31


def test_every_library_gives_the_same_matrix(convert):
    frame = pd.DataFrame(
        {
            "tag": pd.Categorical(["a", "b", "c", None]),
            "grade": pd.Categorical(["low", "high", "mid", "low"], ["low", "mid", "high"], ordered=True),
            "cylinders": pd.Categorical([4, 8, None, 6]),
            "count": pd.array([1, None, 3, 4], "Int64"),
            "flag": pd.array([True, None, False, True], "boolean"),
            "account": pd.array([2**62 + 1, 2**62, None, 2**62], "Int64"),
            "day": pd.to_datetime(["1970-01-02", None, "1970-01-01", "1970-01-01"], utc=True),
            "wait": pd.to_timedelta([1, 2, None, 4], "s"),
        }
    )
    expected = [
        [0, 0, 4, 1, 1, 1.5, 86400, 1],
        [1, 2, 8, NAN, NAN, 0.5, NAN, 2],
        [2, 1, NAN, 3, 0, NAN, 0, NAN],
        [NAN, 0, 6, 4, 1, 0.5, 0, 4],
    ]
    for training, new in (frame, convert(frame)), (convert(frame), frame):
        np.testing.assert_array_equal(fitted(training).forest_.features.encode(new), expected)


@pytest.mark.parametrize("cells", [[4, 6, 8], ["4", "6", "8"]])
def test_categories_that_are_numbers_keep_their_values_in_exports(cells):
    X = pd.DataFrame({"cylinders": pd.Categorical(cells * 5)})
    assert fitted(X, [40, 60, 80] * 5).to_sklearn().predict(X[:3]).tolist() == [40, 60, 80]


@pytest.mark.parametrize(
    "names", ["a b c", "1 2 0", "1 2 3+", "7 07 0", "True False x", " ".join(map("{:03}".format, range(40)))]
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_encoded_rows_are_not_encoded_again(names, dtype):
    X = pd.DataFrame({"c": pd.Categorical(names.split() * 12)})
    y = np.tile(np.random.default_rng(0).random(len(X) // 12), 12)
    forest = pickle.loads(pickle.dumps(fitted(X, y))).forest_
    np.testing.assert_allclose(forest.predict(X), y)
    np.testing.assert_allclose(forest.predict(forest.features.encode(X).astype(dtype)), y)


def test_a_code_is_found_after_pandas_made_it_a_number():
    model = fitted(column(["02134", "00501", "1", "x"] * 2), [0, 1, 2, 3] * 2)
    for new in [2134, 501, 1], [2134.0, 501.0, 1.0]:
        assert model.predict(pd.DataFrame({"a": new})).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"a": pd.period_range("2024-01", periods=2, freq="Q")}),
        pd.DataFrame({"a": pd.cut([1, 9], [0, 2, 10])}),
        pd.DataFrame({"a": [uuid.UUID(int=1), uuid.UUID(int=2)]}),
        np.array([[np.datetime64("2024-01-01")], [np.datetime64("2024-01-02")]], object),
        np.array([["a"], ["b"]], np.dtypes.StringDType()),
        np.array([[b"a"], [b"b"]]),
    ],
    ids=["periods", "intervals", "uuids", "times", "strings", "bytes"],
)
def test_other_types_of_cell(X):
    model = fitted(X)
    assert model.predict(X).tolist() == model[0].predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("sign", [1, -1])
def test_long_integers_stay_apart(sign):
    X = sign * (2**62 + np.arange(8) % 4)[:, None]
    assert fitted(X, np.arange(8) % 4).predict(X[:4]).tolist() == [0, 1, 2, 3]
