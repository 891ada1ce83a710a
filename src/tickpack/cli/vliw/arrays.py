"""Buffers' contents as NumPy files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tickpack.common.errors import TickpackError
from tickpack.common.files import replacing

if TYPE_CHECKING:
    from tickpack.vliw.ir.arrays import Rows


def load_array(path: str) -> Rows:
    """The integers in a `.npy` file, as flat words in row-major order."""
    from numpy.lib.format import open_memmap

    from tickpack.vliw.lang.definition import as_words
    from tickpack.vliw.lang.limits import MAX_MEMORY_WORDS

    try:
        array = open_memmap(path, mode="r")  # reads nothing until the size is known, and never unpickles
    except OSError:
        raise
    except Exception as error:  # NumPy parses the header as Python, so it raises errors of many kinds
        raise TickpackError(f"{path} is not an array of integers as numpy.save writes them: {error!s:.100}") from None
    if array.size > MAX_MEMORY_WORDS:
        raise TickpackError(f"{path} is past the limit of {MAX_MEMORY_WORDS:,} words")
    return as_words(path, array)


def save_array(path: str, words: Rows) -> None:
    import numpy as np

    with replacing(path) as temporary, temporary.open("wb") as stream:
        np.save(stream, words)
