"""A rise in a gallery kernel's cycles fails. To record new figures:

PYTHONPATH=tests python tests/vliw/gallery/test_cycles.py
"""

import json
from pathlib import Path

import pytest
from vliw_support.gallery_builds import default_program

from tickpack.vliw import gallery
from tickpack.vliw.check.differential import compare

FIGURES = Path(__file__).with_name("cycles.json")


def cycles(name):
    verdict = compare(gallery.kernels()[name].bind({}), default_program(name), cases=64)
    assert verdict.mismatch is None
    return verdict.cycles


@pytest.mark.parametrize("name", gallery.kernels())
def test_the_default_shape_is_right_and_no_slower(name):
    assert cycles(name) <= json.loads(FIGURES.read_text())[name]


if __name__ == "__main__":
    FIGURES.write_text(json.dumps({name: cycles(name) for name in gallery.kernels()}, indent=2) + "\n")
