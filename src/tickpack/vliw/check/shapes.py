"""Shapes near a given one, on which nothing was tuned."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from tickpack.common.errors import TickpackError
from tickpack.vliw.check.inputs import Sampler
from tickpack.vliw.lang.definition import Instance

_TRIES = 60
_MOST_WORDS = 2000


def other_shapes(instance: Instance, count: int, seed: int = 0) -> Iterator[Instance]:
    """Up to `count` smaller or ragged shapes that the kernel accepts and has inputs for.

    Sizes that were equal usually have to stay equal, and sometimes have to keep their differences or ratios.
    """
    rng = np.random.default_rng(seed)
    sizes = sorted({size for size in instance.shape.values() if _is_size(size)})
    seen, wanted = [instance.shape], count
    for _ in range(_TRIES if sizes and count else 0):
        changes = _changes(sizes, rng)
        shape = {name: changes[size] if _is_size(size) else size for name, size in instance.shape.items()}
        if shape in seen:
            continue
        seen.append(shape)
        other = None
        with suppress(TickpackError):
            candidate = instance.definition.bind(shape)
            Sampler(candidate, seed).draw(1)
            other = candidate
        if other is not None:
            yield other
            wanted -= 1
        if wanted <= 0:
            return


def _is_size(value: Any) -> bool:
    return type(value) is int and value > 0


def _changes(sizes: list[int], rng: np.random.Generator) -> dict[int, int]:
    def other(size: int) -> int:
        return int(rng.integers(1, min(size // 2 + 3, _MOST_WORDS) + 1))  # smaller shapes compile sooner

    match rng.integers(4):
        case 0:
            shift = other(sizes[-1]) - sizes[-1]
            return {size: size + shift if size + shift > 0 and 2 * size > sizes[-1] else size for size in sizes}
        case 1:
            unit = sizes[rng.integers(len(sizes))]
            replacement = other(unit)
            return {size: size // unit * replacement if size % unit == 0 else size for size in sizes}
    return {size: other(size) for size in sizes}
