"""Slicing, reshaping and broadcasting as changes of strides, by NumPy's rules."""

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tickpack.vliw.ir.graph import Strided, run
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.limits import MAX_VALUE_WORDS

Shape = tuple[int, ...]


@lru_cache(maxsize=256)
def contiguous(shape: Shape) -> Strided:
    if min(shape, default=0) < 0:
        raise KernelError(f"a shape cannot be negative, as {shape} is")
    if math.prod(shape) > MAX_VALUE_WORDS:
        raise KernelError(f"a value of {math.prod(shape):,} words is past the limit of {MAX_VALUE_WORDS:,}")
    return Strided(0, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def merged(layout: Strided) -> Strided:
    """The same positions with the fewest axes, and at least one."""
    axes: list[tuple[int, int]] = []
    for size, stride in zip(layout.shape, layout.strides, strict=True):
        if axes and axes[-1][1] == size * stride:
            axes[-1] = (axes[-1][0] * size, stride)
        elif size != 1:
            axes.append((size, stride))
    return Strided(layout.start, *zip(*axes, strict=True)) if axes else run(layout.start, 1)


def common_shape(*shapes: Shape) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) <= 1:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise KernelError(f"cannot combine {' with '.join(describe(shape) for shape in shapes if shape)}") from None


def describe(shape: Shape, element: str = "word") -> str:
    return f"{' x '.join(map(str, shape))} {element}s" if shape else f"one {element}"


def broadcast(layout: Strided, shape: Shape) -> Strided:
    """`shape` must be one that the layout's own broadcasts to."""
    own = tuple(0 if size == 1 else stride for size, stride in zip(layout.shape, layout.strides, strict=True))
    return Strided(layout.start, shape, (0,) * (len(shape) - len(own)) + own)


def spread(arguments: Sequence[Any]) -> Shape:
    """Integers that may come as arguments, or as one sequence."""
    given = arguments[0] if len(arguments) == 1 and isinstance(arguments[0], tuple | list) else arguments
    return tuple(map(operator.index, given))


def resolve_shape(sizes: Sequence[Any], length: int) -> Shape:
    """The argument of `reshape`, with its -1 worked out."""
    shape = given = spread(sizes)
    known = math.prod(size for size in shape if size != -1)
    if shape.count(-1) == 1 and known:
        shape = tuple(length // known if size == -1 else size for size in shape)
    if min(shape, default=0) < 0 or math.prod(shape) != length:
        raise KernelError(f"cannot reshape {length} words to {given}")
    return shape


def resolve_axis(axis: int, dimensions: int) -> int:
    if not -dimensions <= axis < dimensions:
        raise KernelError(f"there is no axis {axis} in a value of {dimensions} dimensions")
    return axis % dimensions


def sliced(layout: Strided, key: Sequence[Any]) -> tuple[Strided, dict[int, Any]]:
    """Apply an index's integers, slices and new axes. Anything else keeps its axis, and is returned by that axis."""
    spare = len(layout.shape) - sum(entry is not None and entry is not ... for entry in key)
    ellipses = [place for place, entry in enumerate(key) if entry is ...]
    if spare < 0 or len(ellipses) > 1:
        raise KernelError(f"too many indices for {describe(layout.shape)}")
    gap = ellipses[0] if ellipses else len(key)
    axes = zip(layout.shape, layout.strides, strict=True)
    start, kept, arrays = layout.start, [], {}
    for entry in (*key[:gap], *[slice(None)] * spare, *key[gap + 1 :]):
        size, stride = (1, 0) if entry is None else next(axes)
        if isinstance(entry, slice):
            picked = range(size)[entry]
            start += picked.start * stride
            kept.append((len(picked), picked.step * stride))
        elif isinstance(entry, int | np.integer):
            if not -size <= entry < size:
                raise KernelError(f"index {entry} is out of range for {size} words")
            start += int(entry) % size * stride
        else:
            if entry is not None:
                arrays[len(kept)] = entry
            kept.append((size, stride))
    return Strided(start, tuple(size for size, _ in kept), tuple(stride for _, stride in kept)), arrays
