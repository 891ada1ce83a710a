"""The shipped tuning records still replay. After a change to the compiler, make each again:

TICKPACK_RECORDS=src/tickpack/vliw/gallery/tree_hash/records tickpack vliw tune KERNEL --trials 32
"""

import json
from pathlib import Path

import pytest

from tickpack.vliw import gallery
from tickpack.vliw.gallery import tree_hash

RECORDS = sorted(Path(tree_hash.__file__).with_name("records").glob("*.json"))


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: path.stem)
def test_a_shipped_record_gives_its_cycles(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TICKPACK_RECORDS", str(tmp_path))
    record = json.loads(path.read_text())
    build = gallery.kernels()[record["kernel"].replace("_", "-")].build(record["shape"])
    assert (build.record, build.cycles, build.notices) == (path, record["cycles"], ())
