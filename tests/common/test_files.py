import pytest

from tickpack.common.errors import TickpackError
from tickpack.common.files import read_json, replacing, write_text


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


@pytest.mark.parametrize("mode", [0o600, 0o755])
def test_a_replaced_file_keeps_its_mode_and_is_private_meanwhile(tmp_path, mode):
    path = tmp_path / ("long" * 63)
    path.touch()
    path.chmod(mode)
    with replacing(path) as temporary:
        assert temporary.stat().st_mode & 0o077 == 0
        temporary.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)


def test_a_failed_write_names_its_file():
    with pytest.raises(OSError, match="cannot write /dev/full: No space left"):
        write_text("/dev/full", "text")
