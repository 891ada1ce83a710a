import pytest

from tickpack.common.errors import TickpackError
from tickpack.common.files import read_json, replacing


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "it is empty"),
        ("[1,\n 2,]", r"line 2, column \d, near '\[1,\\n 2,\]'"),
        ("[" * 2000, "not valid JSON"),
        ("[0]" + " " * 2048, "limit of 2 kB"),
    ],
    ids=["empty", "trailing comma", "deep", "large"],
)
def test_bad_json_gets_its_cause(tmp_path, text, message):
    (tmp_path / "file.json").write_text(text)
    with pytest.raises(TickpackError, match=message):
        read_json(tmp_path / "file.json", limit=2048)


def test_an_interrupted_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "file.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half of the n")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
