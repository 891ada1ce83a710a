"""Arithmetic on strided positions."""

import math

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.graph import Strided, run


def tidy(where: Strided) -> Strided:
    """The same positions on the fewest axes."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(where.shape, where.strides, strict=True):
        if axes and axes[-1][1] == size * stride:
            axes[-1] = (axes[-1][0] * size, stride)
        elif size > 1:
            axes.append((size, stride))
    if not axes:
        return run(where.start, 1)
    return Strided(where.start, tuple(size for size, _ in axes), tuple(stride for _, stride in axes))


def compose(inner: Strided, outer: Strided) -> Strided | None:
    """The positions that `outer` picks among those of `inner`, unless its steps carry from axis to axis."""
    inner = tidy(inner)
    for axis in reversed(range(1, len(inner.shape))):
        outer = _in_rows(outer, math.prod(inner.shape[axis:]))
    origin = _digits(outer.start, inner.shape)
    steps = [_digits(stride, inner.shape) for stride in outer.strides]
    for axis, size in enumerate(inner.shape):
        low, high = Strided(origin[axis], outer.shape, tuple(step[axis] for step in steps)).extent
        if low < 0 or high >= size:
            return None
    strides = (sum(digit * stride for digit, stride in zip(step, inner.strides, strict=True)) for step in steps)
    return tidy(Strided(inner.at(outer.start), outer.shape, tuple(strides)))


def _in_rows(where: Strided, row: int) -> Strided:
    """The same positions, with an axis for the rows if its first axis steps evenly through several."""
    start, (size, *shape), (stride, *strides) = where
    if 0 < stride < row < size * stride and row % stride == size * stride % row == 0:
        return Strided(start, (size * stride // row, row // stride, *shape), (row, stride, *strides))
    return where


def as_grid(positions: NDArray[np.int64]) -> Strided | None:
    """These positions, if they are evenly spaced along each of some axes."""
    step = int(positions[1] - positions[0]) if len(positions) > 1 else 1
    uneven = np.flatnonzero(np.diff(positions) != step)
    if not len(uneven):
        return run(int(positions[0]), len(positions), step)
    width = int(uneven[0]) + 1
    if len(positions) % width or (np.diff(positions.reshape(-1, width)) != step).any():
        return None
    rows = as_grid(positions[::width])
    return rows and Strided(rows.start, (*rows.shape, width), (*rows.strides, step))


def as_runs(positions: NDArray[np.int64], most: int) -> list[Strided] | None:
    """These positions as evenly spaced runs, if that many will do."""
    runs: list[Strided] = []
    while len(positions) and len(runs) < most:
        steps = np.diff(positions)
        length = int(np.append(steps != steps[:1], True).argmax()) + 1
        runs.append(run(int(positions[0]), length, int(steps[0]) if length > 1 else 1))
        positions = positions[length:]
    return None if len(positions) else runs


def _digits(number: int, shape: tuple[int, ...]) -> list[int]:
    """`number` in the mixed radix of `shape`; every digit takes its sign."""
    rest, digits = abs(number), []
    for size in reversed(shape[1:]):
        rest, digit = divmod(rest, size)
        digits.append(digit)
    return [-digit if number < 0 else digit for digit in (rest, *reversed(digits))]
