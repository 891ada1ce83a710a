"""Scatters in which equal indices accumulate: `np.add.at` and its kin, and `np.bincount`."""

from functools import partial
from typing import Any

import numpy as np

from tickpack.vliw.lang import indexing
from tickpack.vliw.lang.arithmetic import assume, binary, fitted, ordered, where
from tickpack.vliw.lang.backend import current
from tickpack.vliw.lang.buffers import Buffer, stored
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.legalise.numbers import UINT32, limits
from tickpack.vliw.lang.loops import repeat
from tickpack.vliw.lang.making import arange, full, stack, zeros
from tickpack.vliw.lang.reductions import as_count, reduce
from tickpack.vliw.lang.values import Operand, Value, as_value, lifted

_FEW_BINS = {"min": 4, "max": 4}  # so few are quicker to total one by one; a select is dearer than a product
_FEW_BINS_BY_PRODUCTS = 16
_FEW_WRITES = 16
_BANKS, _MOST_ROWS = 2, 16  # one bank can be read while another is written
_CYCLES_AN_UPDATE, _CYCLES_A_COPIED_WORD = 3, 1 / 8


def accumulate_at(op: str, target: Value, key: Any, operand: Operand) -> None:
    """`target[key] = op(target[key], operand)`, one index after another."""
    if not isinstance(target, Value):
        raise KernelError("NumPy's own array cannot hold kernel values: start from tickpack's zeros")
    places = indexing.positions(target.shape, key)
    if target.dtype.kind != "f" and lifted(operand).dtype.kind == "f":
        raise KernelError(f"cannot put a float in {target.dtype} in place: convert with .astype")
    terms = (
        fitted(operand, target.dtype)
        if op not in ("min", "max") and target.dtype.kind != "f"
        else _of_the_same_type(target, operand)
    )
    if not places.size:
        return
    terms = terms.reshape(()) if terms.size == 1 else terms.broadcast_to(places.shape).ravel()
    index = as_value(places, UINT32).ravel()
    if not current().for_cpu or target.size <= _FEW_BINS_BY_PRODUCTS:  # else the plain loop checks it
        assume(index < target.size, f"an index is out of range for {target.size} words")
    rows = 0 if current().for_cpu else _rows(len(index), target.size)
    is_whole = target.dtype.kind in "iu"  # floats are added in NumPy's order
    if is_whole and len(index) > _FEW_WRITES and target.size <= _FEW_BINS.get(op, _FEW_BINS_BY_PRODUCTS):
        totals = stack([reduce(op, _only(op, index == bin_, terms), dtype=terms.dtype) for bin_ in range(target.size)])
    elif is_whole and rows:
        totals = _in_private_copies(op, index, terms, target.size, rows)
    else:
        memory = target if isinstance(target, Buffer) else stored(target)
        repeat(len(index), lambda i: _update(op, memory.ravel(), index[i], terms[i] if terms.shape else terms))
        if memory is not target:
            target[...] = memory
        return
    target[...] = binary(op, target, totals.reshape(target.shape))


def _of_the_same_type(target: Value, operand: Operand) -> Value:
    terms = ordered(zeros((), target.dtype), operand)[1]
    if terms.dtype != target.dtype:
        raise KernelError(f"NumPy would work in {terms.dtype}, not in {target.dtype}: convert with .astype")
    return terms


def _identity(op: str, dtype: np.dtype[Any]) -> Value:
    least, most = limits(dtype)
    return as_value({"min": most, "max": least, "&": -1, "*": 1}.get(op, 0), dtype)


def _only(op: str, chosen: Value, terms: Value) -> Value:
    return chosen * terms if op in ("+", "|", "^") else where(chosen, terms, _identity(op, terms.dtype))


def _rows(updates: int, bins: int) -> int:
    """How many copies of the bins in each bank save more time than it takes to clear and total them."""

    def cycles(rows: int) -> float:
        return (
            updates * _CYCLES_AN_UPDATE / max(rows, 1) + (_BANKS * rows + 2 * bool(rows)) * bins * _CYCLES_A_COPIED_WORD
        )

    return min((0, *(1 << power for power in range(1, _MOST_ROWS.bit_length()))), key=cycles)


def _update(op: str, memory: Value, index: Value, terms: Value) -> None:
    memory[index] = binary(op, memory[index], terms)


def _in_private_copies(op: str, index: Value, terms: Value, bins: int, rows: int) -> Value:
    """Neighbouring updates go to different copies of the bins, so they never meet and can go side by side."""
    wide = terms if terms.itemsize >= 4 else terms.astype(f"{terms.dtype.kind}4")
    banks = [stored(full(rows * bins, _identity(op, terms.dtype), wide.dtype)) for _ in range(_BANKS)]

    def update(bank: Value, picked: Any) -> None:
        own = index[picked]
        assume(own < bins)
        _update(op, bank, arange(len(own)) * bins + own, wide[picked] if wide.shape else wide)

    def update_block(i: Value) -> None:
        for number, bank in enumerate(banks):
            update(bank, i * (_BANKS * rows) + number * rows + arange(rows))

    blocks = len(index) // (_BANKS * rows)
    repeat(blocks, update_block)
    for bank, start in zip(banks, range(blocks * _BANKS * rows, len(index), rows), strict=False):
        update(bank, slice(start, start + rows))
    return reduce(op, stack([reduce(op, bank.reshape(rows, bins), 0) for bank in banks]), 0).converted(terms.dtype)


def bincount(x: Value, weights: Operand | None = None, minlength: int = 0) -> Value:
    """The result has `minlength` bins, so every element is promised to be less."""
    if minlength < 1 or x.ndim != 1:
        raise KernelError(
            "np.bincount takes one dimension, and needs minlength=, since a length cannot depend on the data"
        )
    if weights is not None:
        raise KernelError("np.bincount's weights give float64: use np.add.at(totals, x, weights) on zeros(n, dtype)")
    counts = zeros(minlength)
    accumulate_at("+", counts, x.converted(UINT32) if x.dtype == bool else x, 1)
    return as_count(counts).copy()


def _scattered(old: Value, new: Value, places: Value) -> Value:
    """A value has no addresses: each element compares its position with a few places, or else all go to memory."""
    if len(places) > _FEW_WRITES:
        memory = stored(old)
        memory[places] = new
        return memory[...]
    assume(places < len(old), f"an index is out of range for {len(old)} words")
    for place, element in zip(places, new, strict=True):
        old = where(arange(len(old)) == place, element, old)
    return old


write_value = partial(indexing.write, scattered=_scattered)
