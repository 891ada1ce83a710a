import csv
import gzip
import io
import json
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickpack.common import table_formats
from tickpack.common.errors import TickpackError
from tickpack.common.tables import read_table, write_csv

CLEAN = "size,weight,kind\n1200,1.5,a\n3,,b c\n4,1234.5,é\n"
FRAME = pd.read_csv(io.StringIO(CLEAN))


@pytest.fixture
def table(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def assert_clean(table):
    np.testing.assert_array_equal(table.numbers("size"), [1200, 3, 4])
    np.testing.assert_array_equal(table.numbers("weight"), [1.5, np.nan, 1234.5])
    assert list(table.text("kind")) == ["a", "b c", "é"]
    assert [table.kind(name) for name in ("size", "weight", "kind")] == ["number", "number", "text"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n  \n,,\n"),
        CLEAN.replace(",,", ",n/a,").replace("size", "SIZE "),
        "\ufeff" + CLEAN,
        "Weights, by size\n\n" + CLEAN,
        "Weights,,\n,,\n" + CLEAN,
        "Exported by,Nobody\n" + CLEAN,
        "# made by us, in May, 2024\n# size: mm, weight: g, kind: any, or none\n" + CLEAN,
        "# saved by NumPy\n# " + CLEAN,
        "size;weight;kind\n1'200;1.5;a\n3;;b c\n4;1\u2019234.5;é\n",
        "```csv\n" + CLEAN + "```\n",
        CLEAN.replace("1200", '"$1,200.00"').replace("1.5", "150%"),
        "size;weight;kind\n1.200 €;150,0 %;a\n3 €;;b c\n4 €;1.234,5;é\n",
        '// saved\n{"size":1200,"weight":1.5,"kind":"a"}\n# b\n{"kind":"b c","size":3}\n'
        '{"size":4,"weight":1234.5,"kind":"é"}',
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        "size;weight;kind\n1.200;1,5;a\n3;;b c\n4;1.234,5;é\n",
        'size,weight,kind\n"1,200",1.5,a\n3,,b c\n4,"1,234.5",é\n',
        gzip.compress(CLEAN.encode()),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("é", "e\u0301"),
        "Exported by,Nobody,\nOn,Monday,\n" + CLEAN,
        *(FRAME.to_json(orient=orient, indent=2) for orient in ("columns", "index", "split", "records")),
        json.dumps(FRAME.replace(np.nan, None).to_dict("list")),
        FRAME.set_index([[0, 0, 1], [0, 1, 0]]).to_csv(),
        '{"size":1200,"weight":1.5,"kind":"a"}\n\n{"kind":"b c","size":3}\n{"size":4,"weight":1234.5,"kind":"é"}',
        '[{"size":1200,"weight":1.5,"kind":"a"},\n{"kind":"b c","size":3},{"size":4,"weight":1234.5,"kind":"é"}]',
        FRAME.to_parquet(),
    ],
    ids=lambda content: ascii(content[:24]) if isinstance(content, str) else "binary",
)
def test_a_table_reads_the_same_however_it_was_saved(table, content):
    assert_clean(table(content))


def test_a_wide_table_keeps_its_columns_apart(table):
    frame = pd.DataFrame({f"n{i}": [i, np.nan] if i % 3 else [f"t{i}", "NA"] for i in range(70)})
    wide = table(frame.to_csv(index=False))
    assert [
        wide.numbers(name)[0] if wide.kind(name) == "number" else wide.text(name)[0] for name in wide.names
    ] == list(frame.iloc[0])


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ("a,b\n1.234,x\n5,y\n", [1.234, 5]),
        ("a\tb\n1.500\tx\n2.250\ty\n", [1.5, 2.25]),
        ("a;b\n1.500;0.5\n900;1\n", [1.5, 900]),
        ("a;b\n1.500;0,5\n900;1\n", [1500, 900]),
        ("a;b\n1.500;x\n1.000.000;y\n", [1500, 1e6]),
        ("a ;b\n1.500 ;0,5\n900 ;1\n", [1500, 900]),
        ('{"a": {"1": 2, "0": 1}, "b": {"0": 0}}', [2, 1]),
        ("a\n3,5\n40,5\n", [3.5, 40.5]),
        ("# a,b\n1,2\n3,4\n", [1, 3]),
    ],
)
def test_a_column_or_its_table_settles_the_decimal_mark(table, content, numbers):
    assert list(table(content).numbers("a")) == numbers


def test_a_given_notation_is_never_overruled(table):
    assert list(table("a,b\n45.500,0.5\n").values("a", "number", "1.234,5")) == [45500]
    assert list(table("a,b\n45.5,1\n").values("a", "number", "1.234,5")) == [45.5]
    assert list(table('{"a": 45.125}').values("a", "number", "1.234,5")) == [45.125]
    with pytest.raises(TickpackError, match=r"line 3: '25/04/2024' .* in the notation 12/31/2024"):
        table("a\n03/04/2024\n25/04/2024\n").values("a", "time", "12/31/2024")


def test_a_name_may_start_like_a_comment(table):
    assert table("# of rooms,y\nfew,a\nmany,b\nfew,a\n").names == ["# of rooms", "y"]


@pytest.mark.parametrize("content", ["a,b\n1,1\n,\n\n3,3\n\n", "a\n1\n\n3\n\n", 'a\n1\n""\n3', '{"a":1}\n{}\n{"a":3}'])
def test_empty_rows_can_be_kept(table, content):
    np.testing.assert_array_equal(table(content, keep_empty_rows=True).numbers("a"), [1, np.nan, 3])


def test_negative_numbers_as_accounts_write_them(table):
    accounts = table("a;b\n(1.5);x\n1.5-;x\n\u22121.5;x\n-$1.5;x\n($1.5);x\n")
    assert (accounts.kind("a"), list(accounts.numbers("a"))) == ("number", [-1.5] * 5)


def test_lakhs(table):
    assert list(table('a,b\n"12,34,567",2\n"12,000",2\n').numbers("a")) == [1234567, 12000]


def test_a_mark_in_a_whole_number_marks_thousands(table):
    assert list(table('a,b\n"1,313",2\n').numbers("a", whole=True)) == [1313]
    assert list(table("a;b\n1.313;2\n").numbers("a", whole=True)) == [1313]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([f"{n} kg" for n in range(30)], "number"),
        ([*range(30), *["unknown"] * 9], "number"),
        (["36 months", "60 months"] * 15, "text"),
        ([f"A{n}" for n in range(30)], "text"),
        ([f"{n}{seat}" for n in range(30) for seat in "ABCD"], "text"),
        (["1/31/24"], "time"),
        (["2024-01", "Feb 2024", "3/2024"], "time"),
        (["9:05", "18:05:30", "1:05 PM"], "clock"),
        (["1_1", "1_2", "2_1"], "text"),
        (["2011-12", "2012-13", "2013-14", "2014-15"], "text"),
        (["2024-01-31 13:05 EST"], "time"),
        (["1", "2", "x"] * 400, "text"),
        (["1.2.3", "1.10.2"], "text"),
    ],
)
def test_numbers_and_dates_that_cannot_be_read_are_not_taken_for_text(table, cells, kind):
    assert table("a,b\n" + "".join(f"{cell},0\n" for cell in cells)).kind("a") == kind


def test_a_path_is_only_a_path(table):
    table("other\n1\n", "it's a.csv")
    assert_clean(table(CLEAN, "it's [a]*.csv"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n\n3,4,5\n6,7\n", "line 4: 3 cells"),
        ("a,b\n1,2\n3\n6,7\n", "line 3: 1 cells"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n9,1,2\n3,4,5\n", "line 3: 3 cells"),
        ("a,b\n0,p\n1,p\n2,q,r\n3,q,r\n4,q,r\n5,q,r\n", "line 4: 3 cells"),
        ("b,a\nx,1\nb,a\ny,2\n", "line 3: this repeats the header"),
        ("n,b,a\n1,x,1\n2,y,2\n,Total,3\n", "line 4: .* totals"),
        ("a;b\n1.234;x\n", "line 2: '1.234' .* decimals or thousands"),
        ("a,b\n900,x\n1.500,y\n", "line 3: '1.500' .* decimals or thousands"),
        ('a,b\n1,"2\n3,4\n', "quotation mark"),
        ('b,a\n"two\nlines",1\n\nz,#REF!\n', "line 5: '#REF!' in column 'a' is not a number"),
        ('a,b\n"1,234",2\n', "line 2: '1,234' .* decimals or thousands"),
        ("b,a\nx,1\ny,2\nTotal,3\n", "line 4: .* totals"),
        ("a,b\n$1,2\n$2,2\n€3,2\n", "line 4: '€3'"),
        ('# one\n{"a":1}\n{"a"\n', "line 3: not a JSON object"),
        ("a,a\n1,2\n", "2 columns named 'a'"),
        ("b,c\n1,2\n", "no column 'a'; it has 'b', 'c'"),
        ('{"a":1}\n\n{"a":\n{"a":2}\n', "line 3: not a JSON object"),
        (b"PK\x03\x04\x81", "workbook"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged gzip"),
        (b"PAR1 and no more", "cannot read"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "binary",
)
def test_a_bad_table_names_its_cause(table, content, message):
    with pytest.raises(TickpackError, match=message):
        table(content).numbers("a")


def test_the_size_limit_counts_unzipped_bytes(table, monkeypatch):
    monkeypatch.setattr(table_formats, "MAX_BYTES", 1000)
    with pytest.raises(TickpackError, match="larger than the limit"):
        table(gzip.compress(b"a\n" + b"1\n" * 1000))


def test_the_limit_on_cells_holds_for_csv(table, monkeypatch):
    monkeypatch.setattr(table_formats, "MAX_CELLS", 1000)
    assert len(table("a,b\n" + "1,2\n" * 490)) == 490
    with pytest.raises(TickpackError, match="1,000 cells"):
        table("a,b\n" + "1,2\n" * 510)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 13:05:00.0000000",
        "2024-01-31T14:05:00+01:00",
        "2024/01/31 13:05",
        "31/01/2024 13:05:00",
        "1/31/2024 1:05 PM",
        "31.01.2024 13:05",
        "31 Jan 2024 13:05:00.000",
        "January 31, 2024 1:05 pm",
        "2024-01-31 13:05:00 UTC",
        "31/Jan/2024:09:35:00 -0330",
    ],
)
def test_date_spellings(table, cell):
    dated = table(f"when;n\n{cell};1\n;2\n")
    assert dated.kind("when") == "time"
    np.testing.assert_array_equal(dated.times("when"), np.array(["2024-01-31T13:05", "NaT"], "datetime64[us]"))


@pytest.mark.parametrize(("cell", "message"), [("01/02/2024", "day or its month first"), ("01/02/24", "not a date")])
def test_an_ambiguous_date_is_refused(table, cell, message):
    with pytest.raises(TickpackError, match=f"line 2: .*{message}"):
        table(f"when,n\n{cell},1\n").times("when")


def test_ctrl_c_in_a_query_is_an_interrupt(table, monkeypatch):
    def slow(database, *arguments):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        database.execute("SELECT sum(hash(i)) FROM range(3_000_000_000) AS numbers(i)")

    monkeypatch.setattr(table_formats, "load", slow)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        table(CLEAN)
    signal.signal(signal.SIGINT, usual)


def test_lists(table):
    values, starts = table(f'{{"ids":[1,2]}}\n{{"ids":[]}}\n{{"n":1}}\n{{"ids":[{2**64 - 1}]}}\n').lists("ids")
    assert (list(values), list(starts)) == ([1, 2, -1], [0, 2, 2, 2, 3])
    with pytest.raises(TickpackError, match=r"line 2: .* whole numbers"):
        table('{"ids":[1]}\n{"ids":[1.5]}\n').lists("ids")


def test_written_text_is_never_a_formula():
    stream = io.StringIO()
    write_csv(stream, ["=name", "n"], [["@SUM(A1)", -1.5], [" +cmd", "-1"], ["a\r=b", None]])
    assert list(csv.reader(io.StringIO(stream.getvalue()))) == [
        ["'=name", "n"],
        ["'@SUM(A1)", "-1.5"],
        ["' +cmd", "-1"],
        ["a\n=b", ""],
    ]


@settings(max_examples=60)
@given(st.lists(st.text('ab1,;" \n', max_size=5), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_no_row_of_a_well_formed_file_is_lost(tmp_path_factory, cells, separator):
    path = tmp_path_factory.mktemp("fuzz") / "table.csv"
    with path.open("w", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows([["n", "text"], *enumerate(cells)])
    assert list(read_table(path).numbers("n")) == list(range(len(cells)))


@settings(max_examples=100)
@given(st.text('a1.,;"{}[]:\0 \n', max_size=30))
def test_any_text_reads_or_gives_a_clear_error(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("fuzz") / "table.csv"
    path.write_text(content)
    try:
        table = read_table(path)
        assert all(len(table.numbers(name)) == len(table) for name in table.names)
    except TickpackError as error:
        assert "table.csv" in str(error)
