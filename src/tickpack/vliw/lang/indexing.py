"""Indices that hold arrays, and writes to values. NumPy itself says where each axis of the result goes."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.lang import layout as layouts
from tickpack.vliw.lang.arithmetic import assume, fitted, where
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.constants import as_constant
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import Shape, contiguous
from tickpack.vliw.lang.legalise import bits
from tickpack.vliw.lang.legalise.numbers import BOOL, UINT32
from tickpack.vliw.lang.making import arange, concatenate, stack
from tickpack.vliw.lang.selections import Selection
from tickpack.vliw.lang.values import Operand, Value, as_value, holds_values

Positions = Value | NDArray[Any]
"""Flat positions, in the shape of what they pick: computed words, or constants."""

_MOST_PIECES = 256
_MOST_CHANNELS = 8


def read(x: Value, key: Any) -> Value | Selection:
    if isinstance(key, Value) and key.dtype == BOOL and len(key) > 2 and key.shape == x.shape[: key.ndim]:
        return Selection(x[...], key[...])
    if channels := as_channels(x, key):
        return stack([x[each] for each in channels[1]], channels[0])
    index = positions(x.shape, key)
    return Value.holding(x.gather(index) if index.size else bits.unknown(x.dtype), index.shape)


def as_channels(x: Value, key: Any) -> tuple[int, list[tuple[Any, ...]]] | None:
    """An index such as `[:, [2, 0]]` on narrow elements, as its axis and a slice for each entry: those stay packed."""
    if x.itemsize >= 4 or not isinstance(key, tuple) or len(key) < 2:
        return None
    others = [place for place, entry in enumerate(key) if not (isinstance(entry, slice) or entry is ...)]
    if len(others) != 1 or holds_values(key) or np.ndim(entries := key[place := others[0]]) != 1:
        return None
    if np.asarray(entries).dtype.kind not in "iu" or not 0 < len(entries) <= _MOST_CHANNELS:
        return None
    return _first_axis(key, place, x.ndim, {}), [(*key[:place], int(each), *key[place + 1 :]) for each in entries]


def get(x: Value, indices: Operand, default: Operand) -> Value:
    if x.ndim != 1:
        raise KernelError("get works on one dimension")
    index = as_value(indices)
    inside = index < len(x) if index.dtype.kind != "i" else (index >= 0) & (index < len(x))
    return where(inside, x[inside * index] if x.size else as_value(0, x.dtype), default)


def positions(shape: Shape, key: Any) -> Positions:
    if type(key) is Value and key.dtype is UINT32 and len(shape) == 1 and shape[0]:
        return key  # the usual gather, often in a long loop
    entries = _entries(shape, key)
    layout, arrays = layouts.sliced(contiguous(shape), entries)
    indices = {axis: _axis_index(entry, layout.shape[axis], len(shape) > 1) for axis, entry in arrays.items()}
    is_computed = any(isinstance(index, Value) for index in indices.values())
    depth = len(layouts.common_shape(*(index.shape for index in indices.values())))
    sliced_axes = [axis for axis in range(len(layout.shape)) if axis not in indices]
    before = _axes_before_arrays(entries, len(shape))
    terms = []
    for axis, (size, stride) in enumerate(zip(layout.shape, layout.strides, strict=True)):
        if axis in indices:
            index, behind = indices[axis], len(sliced_axes) - before
        else:
            index, place = arange(size) if is_computed else np.arange(size), sliced_axes.index(axis)
            behind = len(sliced_axes) - 1 - place + (depth if place < before else 0)
        term = (index if stride == 1 else index * stride).reshape(index.shape + (1,) * behind)
        terms.append(term.astype(np.uint32) if is_computed and isinstance(term, np.ndarray) else term)
    total: Positions = sum(terms[1:], terms[0])
    return total + layout.start if layout.start else total


def _axes_before_arrays(entries: Sequence[Any], dimensions: int) -> int:
    """Where NumPy puts the index arrays' axes: it indexes a single element, with two entries in each array."""

    def stand_in(entry: Any) -> Any:
        if isinstance(entry, slice | int | np.integer):
            return slice(None) if isinstance(entry, slice) else 0
        return entry if entry is None or entry is ... else [0, 0]

    return int(np.empty((1,) * dimensions)[tuple(map(stand_in, entries))].shape.index(2))


def _entries(shape: Shape, key: Any) -> list[Any]:
    """The entries of an index, with each constant mask as the positions that it picks along its axes."""
    given = list(key) if isinstance(key, tuple) else [key]
    masks = {place: np.asarray(entry) for place, entry in enumerate(given) if _is_constant_mask(entry)}
    for place, mask in masks.items():
        axis = _first_axis(given, place, len(shape), {place: mask.ndim for place, mask in masks.items()})
        if mask.shape != shape[axis : axis + mask.ndim]:
            wanted = " x ".join(map(str, shape[axis : axis + mask.ndim]))
            raise KernelError(f"a constant mask needs one entry for each of the {wanted} words of its axes")
    return [
        each for place, entry in enumerate(given) for each in (masks[place].nonzero() if place in masks else [entry])
    ]


def _is_constant_mask(entry: Any) -> bool:
    is_array = isinstance(entry, np.ndarray | list | tuple) and not holds_values(entry)
    return is_array and np.ndim(entry) > 0 and np.asarray(entry).dtype == BOOL


def _first_axis(entries: Sequence[Any], place: int, dimensions: int, widths: dict[int, int]) -> int:
    """The axis that an entry indexes. `widths` has the places of those that index several."""
    taken = [0 if entry is None or entry is ... else widths.get(at, 1) for at, entry in enumerate(entries)]
    is_after_ellipsis = any(entry is ... for entry in entries[:place])
    return dimensions - sum(taken[place:]) if is_after_ellipsis else sum(taken[:place])


def _axis_index(entry: Any, size: int, is_one_of_several: bool) -> Any:
    if not holds_values(entry):
        constants = as_constant(entry)
        if constants.dtype.kind == "f" and constants.array.size:
            raise KernelError("an index must be an integer")
        for end in constants.span if constants.array.size else ():
            if not -size <= end < size:
                raise KernelError(f"index {end} is out of range for {size} words")
        return constants.array.astype(np.int64) % max(size, 1)
    index = as_value(entry)
    if index.dtype.kind == "f":
        raise KernelError("an index must be an integer: convert it with .astype")
    if index.dtype == BOOL and index.shape[:1] == (size,) and size > 2:
        raise KernelError("a mask would pick a number of elements that is not known: use where(mask, a, b)")
    if index.size and not size:
        raise KernelError("no index is in range for 0 words")
    if len(index.outline.limbs) > 1 and current().for_cpu:  # then it fails the check of its lower word
        index = where(index >> 32 == 0, index.converted(UINT32), MASK)
    elif len(index.outline.limbs) > 1:
        assume(index >> 32 == 0, f"an index is out of range for its axis of {size}")
    words = index.converted(UINT32)
    if is_one_of_several:  # the flat position alone could be in range by accident
        assume(words < size, f"an index is out of range for its axis of {size}")
    return words


def write_under_mask(x: Value, key: Any, value: Operand | Selection) -> bool:
    """If the index holds a computed mask, do `x[key] = value` and say so."""
    entries = list(key) if isinstance(key, tuple) else [key]
    for place, mask in enumerate(entries):
        if not (isinstance(mask, Value) and mask.dtype == BOOL and mask.ndim):
            continue
        axis = _first_axis(entries, place, x.ndim, {place: mask.ndim})
        if mask.shape != x.shape[axis : axis + mask.ndim]:
            continue
        around = (*entries[:place], *[slice(None)] * mask.ndim, *entries[place + 1 :])
        is_selection = isinstance(value, Selection)
        new = fitted(value.under(mask) if isinstance(value, Selection) else value, x.dtype)
        fits = new.ndim == x.ndim if is_selection else new.ndim <= x.ndim - mask.ndim
        if x.sliced(around) is None or (new.size > 1 and (len(entries) > 1 or not fits)):
            raise KernelError("under a mask, write one number, one row or y[mask]; for more, use where(mask, a, b)")
        spread = mask[(..., *[None] * (x.ndim - axis - mask.ndim))].broadcast_to(x.shape)[around]
        x[around] = where(spread, new.reshape(()) if new.size == 1 else new, x[around])
        return True
    return False


def shaped_for(value: Value, shape: Shape) -> Value:
    """As NumPy broadcasts what is written, which may have more axes if they are of one element."""
    spare = max(value.ndim - len(shape), 0)
    return (value.reshape(value.shape[spare:]) if spare and set(value.shape[:spare]) == {1} else value).broadcast_to(
        shape
    )


def write(x: Value, key: Any, value: Operand, scattered: Callable[[Value, Value, Value], Value]) -> None:
    """`scattered(old, new, positions)` does a write at computed positions, which may need memory."""
    x.use()
    if x.is_slice:
        raise KernelError(
            "this is a snapshot of another array, so writing it would not change that one: "
            "index the array itself once, as in a[i, j] = x, or write to a .copy()"
        )
    if x.scope is not current().scope:
        raise KernelError("repeat's body cannot write a value from outside it: pass it in the state")
    if write_under_mask(x, key, value):
        return
    if x.dtype == BOOL and not current().has_typed_buffers and as_value(value).dtype != BOOL:
        x.become(x.converted(UINT32))  # among bare words, a comparison counts as a word
    places = positions(x.shape, key) if x.sliced(key) is None else np.arange(x.size).reshape(x.shape)[key]
    new = shaped_for(fitted(value, x.dtype), places.shape)
    if not places.size:
        return
    if isinstance(places, Value):
        x.become(scattered(x.ravel(), new.ravel(), places.ravel()))
    elif isinstance(key, tuple) and all(isinstance(entry, slice) and entry.step is None for entry in key):
        x.become(_framed(x[...], new, key))
    else:
        sources = np.arange(x.size)
        sources[places.ravel()] = x.size + np.arange(places.size)
        x.become(_merged(x.ravel(), new.ravel(), sources))


def _framed(old: Value, new: Value, block: tuple[slice, ...], axis: int = 0) -> Value:
    """`old` with `new` in this block. Joined axis by axis, all rows are alike, so they can be a loop."""
    if axis == len(block):
        return new
    start, stop, _ = block[axis].indices(old.shape[axis])
    before, own, after = (old[(slice(None),) * axis + (slice(*ends),)] for ends in pairwise((0, start, stop, None)))
    return concatenate([before, _framed(own, new, block, axis + 1), after], axis)


def _merged(old: Value, new: Value, sources: NDArray[Any]) -> Value:
    """Pick from `old` and `new` as if they were end to end: as a few long runs if it can, which vectorise."""
    is_new = sources >= len(old)
    starts = np.flatnonzero(np.diff(sources - np.arange(len(old)), prepend=len(old) * -2) | np.diff(is_new, prepend=0))
    if len(starts) > _MOST_PIECES:
        return concatenate([old, new])[sources]
    runs = zip(is_new[starts], sources[starts].tolist(), np.diff(starts, append=len(old)).tolist(), strict=True)
    return concatenate([(new[at - len(old) :] if fresh else old[at:])[:length] for fresh, at, length in runs])
