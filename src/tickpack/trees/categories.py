"""Categories: what a cell is called, when digits are a code rather than a quantity, and the number that trees read."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.trees.frames import is_missing

MERGED_SHARE = 0.01  # of different cells; a few times in nanoseconds may meet in one float by chance
_DIGITS, _WHOLE = re.compile(r"-?\d+([eE_]\d+)?"), re.compile(r"(\d+)(\.0+)?")
_is_number = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|true|false", re.IGNORECASE).fullmatch


def name_of(cell: Any) -> str:
    """A cell's name, which is empty if it is missing. 1 and 1.0 are one category: a missing value makes ints floats."""
    if is_missing(cell):
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)


def is_spelt_as_code(name: str) -> bool:
    """Like 007 or 1E3, or with more digits than a float keeps."""
    if not _DIGITS.fullmatch(name):
        return False
    return bool(re.match(r"0\d|\d+E", name)) or (name.isdigit() and f"{float(name):.0f}" != name)


def are_codes(cells: Sequence[str]) -> bool:
    """Whether digits name things: floats would merge them, or they are spelt as codes and recur.

    Padded amounts and times in nanoseconds do neither.
    """
    if not all(map(_DIGITS.fullmatch, cells)):
        return False
    names = set(cells)
    merged = len(names) - len(set(map(float, names)))
    return merged > MERGED_SHARE * len(names) or (2 * len(names) <= len(cells) and any(map(is_spelt_as_code, names)))


def plain_codes(categories: Sequence[str], is_ordered: bool = False) -> tuple[float, ...] | None:
    """The numbers that stand for categories, or None if their places will do.

    No number may be one category's name and another's code, or encoded rows could not be told from others. So numbers
    stand for themselves if they can, and otherwise for their places and a half.
    """
    numbers = [float(as_code(name)) for name in filter(_is_number, categories)]
    if not numbers:
        return None
    with np.errstate(over="ignore"):
        narrow = np.array(numbers, np.float32)
    are_apart = len(set(narrow.tolist())) == len(categories) and np.isfinite(narrow).all()
    if are_apart and (not is_ordered or numbers == sorted(numbers)):
        return tuple(numbers)
    return tuple(place + 0.5 for place in range(len(categories)))


class Codebook:
    """From a column's cells to their codes, with NaN for a missing value or an unknown category."""

    def __init__(self, categories: Sequence[str], codes: Sequence[float]) -> None:
        self._codes = dict(zip(categories, codes, strict=True))
        self.has_numbers = any(map(_is_number, categories))

    @cached_property
    def _respell(self) -> Callable[[str], str]:
        return speller(self._codes, as_code)

    @cached_property
    def _fractions(self) -> list[float]:
        """The codes that cannot be taken for names."""
        return [code for code in self._codes.values() if code % 1]

    def encode(self, cells: Sequence[Any]) -> NDArray[np.float64]:
        distinct = set(cells)
        codes = {cell: self._codes[cell] if cell in self._codes else self._code_of(name_of(cell)) for cell in distinct}
        return np.fromiter(map(codes.__getitem__, cells), np.float64, len(cells))

    def _code_of(self, name: str) -> float:
        return self._codes.get(name if name in self._codes or not self.has_numbers else self._respell(name), np.nan)

    def encode_floats(self, cells: NDArray[np.floating]) -> NDArray[np.floating]:
        """Like `encode`, but codes stay as they are."""
        if not self.has_numbers:
            return cells
        codes = self.encode(cells.tolist())
        return np.where(np.isnan(codes) & np.isin(cells, np.array(self._fractions, cells.dtype)), cells, codes)


def speller(categories: Iterable[str], fold: Callable[[str], str]) -> Callable[[str], str]:
    """A function that gives a name the spelling of the only category that folds to the same text, if there is one."""
    folded = {name: fold(name) for name in categories}
    counts = Counter(folded.values())
    known = {text: name for name, text in folded.items() if counts[text] == 1}
    return lambda name: known.get(fold(name), name)


def as_code(name: str) -> str:
    """Files and frames write one code as 1, 1.0, 01 or True."""
    whole = _WHOLE.fullmatch(name)
    return (whole[1].lstrip("0") or "0") if whole else {"false": "0", "true": "1"}.get(name.casefold(), name)
