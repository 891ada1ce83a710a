"""Cut strided positions into pieces that each stay in one plane."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from typing import NamedTuple

from tickpack.vliw.ir.graph import Strided
from tickpack.vliw.opt.strides import compose, tidy

_SHORT_ROW = 8  # elements; each becomes a column of its own


class Piece(NamedTuple):
    positions: Strided
    """Every stride is a multiple of the number of planes."""
    elements: Strided
    """Which of the original positions these are, counted in row-major order."""


def cut(where: Strided, planes: int, blocks: Iterable[int] = ()) -> Iterator[Piece]:
    """Pieces that together have each position once. Those that share words have equal shapes wherever they can.

    `blocks` are the lengths of the rows, and of the larger units, of an array that is to be read at `elements`.
    """
    where = _in_blocks(tidy(where), sorted(blocks) if any(block % planes for block in blocks) else [])
    counting = [math.prod(where.shape[axis + 1 :]) for axis in range(len(where.shape))]
    innermost = min(range(len(counting)), key=lambda axis: abs(where.strides[axis]))
    outer = [_classes(size, stride, planes) for size, stride in zip(*where[1:], strict=True)]
    size, stride = where.shape[innermost], where.strides[innermost]
    for chosen in product(*outer[:innermost], [range(1)], *outer[innermost + 1 :]):
        first = where.start + sum(each.start * step for each, step in zip(chosen, where.strides, strict=True))
        head = (-first if stride > 0 else first + 1) % planes if abs(stride) == 1 else 0
        for inner in _classes(size, stride, planes, head, is_short=size < _SHORT_ROW):
            ranges = [*chosen[:innermost], inner, *chosen[innermost + 1 :]]
            yield Piece(_picked(where.start, where.strides, ranges), _picked(0, counting, ranges))


def _classes(size: int, stride: int, planes: int, head: int = 0, is_short: bool = False) -> list[range]:
    """An axis as classes of equal length, with single positions before and after them."""
    period = planes // math.gcd(stride, planes)
    stop = size - (size - head) % period
    if period > 1 and (is_short or stop <= head):
        return [range(at, at + 1) for at in range(size)]
    singles = [range(at, at + 1) for at in (*range(head), *range(stop, size))]
    return [*(range(head + offset, stop, period) for offset in range(period)), *singles]


def _picked(start: int, strides: Iterable[int], ranges: list[range]) -> Strided:
    axes = list(zip(ranges, strides, strict=True))
    steps = tuple(each.step * stride if len(each) > 1 else 0 for each, stride in axes)
    return Strided(start + sum(each.start * stride for each, stride in axes), tuple(map(len, ranges)), steps)


def _in_blocks(where: Strided, blocks: list[int]) -> Strided:
    """The same positions, with an axis split wherever it holds a whole number of blocks."""
    axes: list[tuple[int, int]] = []
    inside = 1
    for size, stride in zip(where.shape[::-1], where.strides[::-1], strict=True):
        bounds = [inside]
        for block in blocks:
            if bounds[-1] < block < inside * size and block % bounds[-1] == inside * size % block == 0:
                bounds.append(block)
        axes += [(high // low, stride * low // inside) for low, high in pairwise([*bounds, inside * size])]
        inside *= size
    return Strided(where.start, *zip(*axes[::-1], strict=True))


def in_words(positions: Strided, planes: int) -> Strided | None:
    """The words that hold these positions, if they all lie in one plane."""
    start, shape, strides = tidy(positions)
    if positions.length == 1:
        return Strided(start // planes, shape, strides)
    if any(stride % planes for stride in strides):
        return None
    return Strided(start // planes, shape, tuple(stride // planes for stride in strides))


def in_a_plane(where: Strided, length: int, row: int, planes: int) -> tuple[Strided, Strided] | None:
    """Every `planes`-th column of an array with such rows, and where these positions lie among those, if they do."""
    column = where.start % row % planes
    width = len(range(column, row, planes))
    padded = compose(Strided(-column, (length // row, row), (width * planes, 1)), where)
    inside = padded and in_words(padded, planes)
    return inside and (Strided(column, (length // row, width), (row, planes)), inside)
