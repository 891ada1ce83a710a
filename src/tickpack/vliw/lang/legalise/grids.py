"""Finds `float64` arithmetic that never rounds in `float32` either, such as `pixels * 1.5 + 0.5`."""

import math
from collections.abc import Iterable
from typing import NamedTuple

_MOST_STEPS, _WIDEST_EXPONENT = 1 << 24, 100


class Grid(NamedTuple):
    """Every number is a whole multiple of 2 ** `exponent`, and at most `steps` of those from 0."""

    exponent: int
    steps: int

    def finer(self, exponent: int) -> int:
        """Its steps on a grid with this exponent."""
        return self.steps << self.exponent - exponent


def held(exponent: int, steps: int) -> Grid | None:
    """That grid, if `float32` holds all of its numbers."""
    return Grid(exponent, steps) if steps <= _MOST_STEPS and abs(exponent) <= _WIDEST_EXPONENT else None


def of_numbers(numbers: Iterable[float]) -> Grid | None:
    found = Grid(0, 0)
    for number in numbers:
        if not math.isfinite(number):
            return None
        top, bottom = abs(number).as_integer_ratio()
        zeros = max((top & -top).bit_length() - 1, 0)
        own = Grid(zeros - bottom.bit_length() + 1, top >> zeros)
        if (both := after("fmax", found, own) if found.steps else held(*own)) is None:
            return None
        found = both
    return found


def after(op: str, a: Grid | None, b: Grid | None) -> Grid | None:
    """Of the true result of a float instruction, if that needs no rounding."""
    if a is None or b is None:
        return None
    exponent = min(a.exponent, b.exponent)
    match op:
        case "fadd" | "fsub":
            return held(exponent, a.finer(exponent) + b.finer(exponent))
        case "fmin" | "fmax":
            return held(exponent, max(a.finer(exponent), b.finer(exponent)))
        case "fmul":
            return held(a.exponent + b.exponent, a.steps * b.steps)
        case "fdiv" if b.steps == 1:
            return held(a.exponent - b.exponent, a.steps)
    return None
