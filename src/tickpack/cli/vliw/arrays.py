"""Buffers' contents as NumPy files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tickpack.common.errors import TickpackError
from tickpack.common.files import replacing

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def load_array(path: str, dtype: np.dtype[Any] | None = None) -> NDArray[Any]:
    """The numbers in a `.npy` file, flat and in row-major order: as this type, or else as bare words."""
    from numpy.lib.format import open_memmap

    from tickpack.vliw.lang.limits import MAX_MEMORY_WORDS
    from tickpack.vliw.lang.storage import as_elements

    try:
        array = open_memmap(path, mode="r")  # reads nothing until the size is known, and never unpickles
    except OSError:
        raise
    except Exception as error:  # NumPy parses the header as Python, so it raises errors of many kinds
        raise TickpackError(f"{path} is not an array of numbers as numpy.save writes them: {error!s:.100}") from None
    if array.size * (4 if dtype is None else dtype.itemsize) > 4 * MAX_MEMORY_WORDS:
        raise TickpackError(f"{path} is past the limit of {MAX_MEMORY_WORDS:,} words")
    return as_elements(path, array, dtype)


def save_array(path: str, elements: NDArray[Any]) -> None:
    import numpy as np

    with replacing(path) as temporary, temporary.open("wb") as stream:
        np.save(stream, elements)
