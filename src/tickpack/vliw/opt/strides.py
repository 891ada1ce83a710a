"""Arithmetic on strided positions."""

from collections.abc import Sequence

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
    origin = _digits(outer.start, inner.shape)
    steps = [_digits(stride, inner.shape) for stride in outer.strides]
    for axis, size in enumerate(inner.shape):
        low, high = Strided(origin[axis], outer.shape, tuple(step[axis] for step in steps)).extent
        if low < 0 or high >= size:
            return None
    strides = (sum(digit * stride for digit, stride in zip(step, inner.strides, strict=True)) for step in steps)
    return tidy(Strided(inner.at(outer.start), outer.shape, tuple(strides)))


def as_run(positions: Sequence[int]) -> Strided | None:
    """These positions, if they are evenly spaced."""
    step = positions[1] - positions[0] if len(positions) > 1 else 1
    even = all(position == positions[0] + step * k for k, position in enumerate(positions))
    return run(positions[0], len(positions), step) if even else None


def _digits(number: int, shape: tuple[int, ...]) -> list[int]:
    """`number` in the mixed radix of `shape`; every digit takes its sign."""
    rest, digits = abs(number), []
    for size in reversed(shape[1:]):
        rest, digit = divmod(rest, size)
        digits.append(digit)
    return [-digit if number < 0 else digit for digit in (rest, *reversed(digits))]
