"""Memory images: arrays of 32-bit words, and JSON lists of them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tickpack.common.errors import TickpackError
from tickpack.common.files import read_json, write_text
from tickpack.vliw.machine import WORD_MASK
from tickpack.vliw.machine.program import MAX_FILE_BYTES

Words = NDArray[np.uint32]


def as_memory(values: ArrayLike, dimensions: int = 1) -> Words:
    """A fresh array of these words. Anything that 32 unsigned bits cannot hold is an error, not wrapped."""
    form = "a list of words" if dimensions == 1 else "a table of words with one image in each row"
    try:
        array = np.asarray(values)
    except ValueError:
        raise TickpackError(f"memory must be {form}") from None
    if array.ndim != dimensions:
        raise TickpackError(f"memory must be {form}")
    if array.dtype != np.uint32 and array.size and not _all_words(array):
        for address, value in enumerate(np.asarray(values, dtype=object).flat):
            if not (
                isinstance(value, int | float | np.integer | np.floating) and 0 <= value <= WORD_MASK and not value % 1
            ):
                raise TickpackError(
                    f"memory word {address % array.shape[-1]} is {value!r:.40}, not an integer from 0 to 2^32 - 1"
                )
    return np.array(array, dtype=np.uint32, order="C")


def with_workspace(images: Words, words: int) -> Words:
    """An image, or a table of them, with so many words of junk at its end."""
    junk = np.arange(1, words + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    return np.concatenate([images, np.broadcast_to(junk, (*images.shape[:-1], words))], axis=-1) if words else images


def _all_words(array: NDArray[Any]) -> bool:
    whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array == np.floor(array)).all())
    return bool(whole and float(array.min()) >= 0 and float(array.max()) <= WORD_MASK)


def load_image(path: str | Path) -> Words:
    values = read_json(path, MAX_FILE_BYTES)
    try:
        has_text = isinstance(values, list) and str in map(type, values)  # NumPy would pad every word to the longest
        return as_memory(np.array(values, dtype=object) if has_text else values)
    except TickpackError as error:
        raise TickpackError(f"{path}: {error}") from None


def save_image(path: str | Path, memory: Words) -> None:
    write_text(path, json.dumps(memory.tolist()) + "\n")
