"""Test inputs that meet a kernel's requirements: random words of all 32 bits, and extreme ones."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tickpack.common.errors import TickpackError
from tickpack.vliw.check.requirements import Order, Requirements
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.facts import MASK
from tickpack.vliw.ir.graph import Graph, Repeat, Role
from tickpack.vliw.lang.definition import Instance
from tickpack.vliw.lang.errors import KernelError, blaming
from tickpack.vliw.lang.storage import Storage, as_elements, pack

_EDGES = np.array([0, 1, 2, 31, 32, 2**16 - 1, 2**16, 2**30, 2**31 - 1, 2**31, MASK - 1, MASK], dtype=np.uint32)
_FLOAT_EDGES = np.array([0.0, -0.0, 1, -1, 0.5, 1e-40, 2**24, 3e38, -3e38, np.inf, -np.inf, np.nan], np.float32)
_WORDS_AT_ONCE = 1 << 19  # about what the processor's cache holds
_WORDS_AT_ONCE_IN_LOOPS = 1 << 25  # where the time goes to Python, once for all cases
_MOST_CASES_AT_ONCE = 4096
_BARREN_CASES = 64  # so many failures in a row, and the way of drawing changes
_BARREN_WORDS = 1 << 22
_KEPT_BYTES = 30 << 20


class Cases(NamedTuple):
    """Memory images, one a row, before and after the kernel runs in eager mode."""

    starts: Rows
    ends: Rows


class Fallback(NamedTuple):
    """What to try where a kernel's requirements could not be traced back to its inputs."""

    ceiling: int = MASK
    floor: int = 0
    arrange: str = ""


_FALLBACKS = (
    Fallback(),
    Fallback(arrange="permute"),
    Fallback(arrange="sort"),
    *(Fallback(2**bits - 1, floor) for bits in (24, 16, 12, 8, 6, 4, 3, 2, 1) for floor in (0, 1)),
)
_SMALL_WORDS = _FALLBACKS.index(Fallback(2**12 - 1))


class Sampler:
    """Draws cases. The first is plainly random; `given` fixes buffers' contents.

    With `scramble_outputs`, `Out` buffers start as noise whatever the author's generator says. `graph` spares tracing
    the kernel again.
    """

    def __init__(
        self,
        instance: Instance,
        seed: int = 0,
        given: Mapping[str, Any] | None = None,
        scramble_outputs: bool = True,
        graph: Graph | None = None,
    ) -> None:
        # Once glibc has freed a block this large, it keeps smaller ones. Else half the time goes to page faults.
        np.empty(_KEPT_BYTES, np.uint8)
        graph = graph if graph and not any(each.is_narrow for each in instance.storages) else instance.trace()
        self._instance, self._given, self._scramble_outputs = instance, given or {}, scramble_outputs
        self._rng = np.random.default_rng(seed)
        self._requirements = Requirements(graph)
        for each in instance.storages:
            if each.is_narrow:
                high = self._requirements.high[each.unpacked.address :][: each.length]
                np.minimum(high, (1 << 8 * each.dtype.itemsize) - 1, out=high)
        self._fallback, self._drawn, self._unpacked_size = 0, 0, graph.memory_size
        self._has_loops = any(isinstance(statement, Repeat) for statement in graph.statements)
        self._largest = max([graph.memory_size, *(node.length for node in graph.nodes())])

    def draw(self, count: int) -> Cases:
        return Cases(*map(np.concatenate, zip(*self.batches(count), strict=True)))

    def batches(self, count: int, deadline: float = math.inf) -> Iterator[Cases]:
        """`count` cases in all, a few at a time. After `deadline`, on the monotonic clock, they stop or fail."""
        words_at_once = _WORDS_AT_ONCE_IN_LOOPS if self._has_loops else _WORDS_AT_ONCE
        at_once = min(max(words_at_once // self._largest, 1), _MOST_CASES_AT_ONCE)
        patience = min(max(_BARREN_WORDS // self._largest, 2), _BARREN_CASES)
        first_error, failures, plain = None, 0, self._drawn == 0
        while count > 0 and time.monotonic() < deadline:
            starts = self._images(min(max(count, failures), at_once), plain)
            ends, valid, error, reached_limit = self._instance.attempt(starts, deadline)
            first_error = first_error or error
            if error and self._requirements.add(error.line):
                continue
            if plain and not valid[0]:  # extreme cases alone, such as all zeros, would prove little
                valid[:] = False
            if valid.any():
                kept = np.flatnonzero(valid)[:count] if error or len(valid) > count else slice(None)
                yield Cases(starts[kept], ends[kept])
                count, failures, plain = count - int(valid.sum()), 0, False
                self._drawn += len(starts)
                continue
            if reached_limit and plain:  # each such draw is slow, and small words make most loops short
                self._fall_back(first_error, _SMALL_WORDS)
                continue
            failures += len(starts) if not plain else max(patience // 8, 1)
            if failures >= patience and plain:
                self._fall_back(first_error)
                failures = 0
            plain = plain or failures >= patience

    def _fall_back(self, error: KernelError | None, at_least: int = 0) -> None:
        self._fallback = max(self._fallback + 1, at_least)
        read = {buffer.name for buffer in self._instance.buffers if buffer.role is not Role.OUT}
        if error and read <= self._given.keys():
            raise error
        if self._fallback == len(_FALLBACKS):
            advice = "if some inputs do, give them with @kernel(inputs=generator)"
            raise TickpackError(f"{error}. No input that was drawn meets the kernel's requirements: {advice}")

    def _images(self, count: int, plain: bool) -> Rows:
        """They are drawn with a word for each narrow element, as the requirements have them, and then packed."""
        images = self._random_words(count, self._unpacked_size)
        for each in self._instance.storages:
            if (buffer := each.unpacked).role is not Role.OUT:
                span = slice(buffer.address, buffer.address + buffer.length)
                if each.dtype.kind == "f":
                    images[:, span] = self._floats((count, each.length), self._drawn, plain).view(np.uint32)
                else:
                    self._make_extreme(images[plain:, span], self._drawn + plain, each)
                self._confine(images[:, span], span, each)
        for order in self._requirements.orders:
            self._put_in_order(images, order)
        self._spoil(images[plain:], self._drawn + plain)
        if any(each.is_narrow for each in self._instance.storages):
            images = pack(self._instance.storages, images, self._random_words(count, self._instance.memory_size))
        if (generator := self._instance.definition.inputs) is not None:
            with blaming(self._instance.definition.line.file):
                for image in images:
                    self._fill(image, generator(self._rng, **self._instance.shape))
        self._fill(images, self._given)
        return images

    def _random_words(self, count: int, size: int) -> Rows:
        return self._rng.integers(0, 2**32, (count, size), dtype=np.uint32)

    def _styles(self, count: int, first_number: int) -> NDArray[np.int64]:
        """Cases 1 to 4 take each extreme style in every buffer. Later ones mix the styles, and half are left random."""
        numbers = first_number + np.arange(count)
        return np.where(numbers <= 4, numbers, self._rng.integers(1, 7, count) * (numbers % 2))

    def _floats(self, shape: tuple[int, int], first_number: int, plain: bool) -> NDArray[np.float32]:
        """Random bits would make nearly every sum infinite or NaN, so most cases are normally distributed."""
        floats, styles = self._rng.standard_normal(shape, np.float32), self._styles(shape[0], first_number)
        styles[:plain] = 0
        floats[styles == 1] = self._rng.choice(_FLOAT_EDGES, floats[styles == 1].shape)
        floats[styles == 2] = np.rint(floats[styles == 2] * 4) / 2  # equal numbers, and ties in rounding
        floats[styles == 3] = abs(floats[styles == 3]) * 100
        floats[styles == 4] = 0
        floats[styles == 5] = self._random_words(*floats[styles == 5].shape).view(np.float32)
        return floats

    def _make_extreme(self, words: Rows, first_number: int, storage: Storage) -> None:
        styles, edges = self._styles(len(words), first_number), _EDGES
        if storage.is_narrow:
            most = (1 << 8 * storage.dtype.itemsize) - 1
            edges = np.array([0, 1, 2, most // 2, most // 2 + 1, most - 1, most], np.uint32)
        words[styles == 1] = edges[words[styles == 1] % len(edges)]
        words[styles == 2] %= 16  # equal words, and colliding indices
        words[styles == 3] = MASK
        words[styles == 4] = 0
        words[styles == 5] >>= words[styles == 5] % 32  # every magnitude
        if storage.dtype.itemsize == 8:
            words[styles == 2, 1::2] = 0

    def _spoil(self, images: Rows, first_number: int) -> None:
        """A promise about gathered words does not cover an entry that no index picks, so some cases break one entry.

        They include those in which all indices are equal. Eager mode strikes out any that picks the entry after all.
        """
        limits = self._requirements
        entries = np.flatnonzero(limits.is_gathered)
        numbers = first_number + np.arange(len(images) if entries.size else 0)
        rows = np.flatnonzero((numbers % 4 == 3) | (numbers == 4))
        spoiled = self._rng.choice(entries, len(rows))
        images[rows, spoiled] = np.where(limits.low[spoiled] > 0, 0, MASK)

    def _confine(self, words: Rows, span: slice, storage: Storage) -> None:
        limits, fallback = self._requirements, _FALLBACKS[self._fallback]
        if storage.dtype.kind == "f" and fallback.ceiling < MASK:  # small words would all be nearly 0
            words[:] = (self._rng.random(words.shape, np.float32) * fallback.ceiling + fallback.floor).view(np.uint32)
            return
        high = np.maximum(np.minimum(limits.high[span], fallback.ceiling), limits.low[span])
        low = np.minimum(np.maximum(limits.low[span], fallback.floor), high)
        if low.any() or high.min() < MASK:
            scaled = low + (words * ((high - low).astype(np.uint64) + 1) >> 32)
            words[:] = np.where((low <= words) & (words <= high), words, scaled)
        if limits.mask[span].any():
            words[:] = words & ~limits.mask[span] | limits.bits[span]
        if storage.dtype.itemsize == 8 and fallback.ceiling < MASK:
            words[:, 1::2] = 0
        if fallback.arrange == "sort":
            elements = words if storage.is_narrow else words.view(storage.dtype)
            elements.sort(axis=1)
        elif fallback.arrange == "permute" and high.max() < MASK:
            words[:] = self._rng.random(words.shape).argsort(axis=1) % (int(high.max()) + 1)

    def _put_in_order(self, images: Rows, order: Order) -> None:
        lesser, greater, strict = order
        addresses = np.union1d(lesser, greater)
        if len(addresses) == 2 * len(lesser):
            chains = np.stack([lesser, greater], axis=1)
        elif np.isin(lesser, greater).any():
            chains = addresses[np.newaxis, :: 1 if lesser[0] < greater[0] else -1]
        else:
            chains = np.concatenate([np.unique(lesser), np.unique(greater)])[np.newaxis]
        words = np.sort(images[:, chains], axis=2).astype(np.int64)
        if strict:
            rises = np.arange(chains.shape[1])
            room = self._requirements.high[chains].max(axis=1, keepdims=True).astype(np.int64) - rises[-1]
            words = np.minimum(np.maximum.accumulate(words - rises, axis=2), room) + rises
        images[:, chains] = words

    def _fill(self, images: Rows, contents: Mapping[str, Any]) -> None:
        storages = {each.name: each for each in self._instance.storages}
        for name, array in contents.items():
            if name not in storages:
                raise TickpackError(f"there is no buffer {name!r:.40}; the buffers are {', '.join(storages)}")
            storage = storages[name]
            elements = as_elements(name, array, storage.declared)
            if len(elements) != storage.length:
                unit = "words" if storage.declared is None else "elements"
                raise TickpackError(
                    f"{name} has {storage.length:,} {unit} at this shape, but was given {len(elements):,}"
                )
            if not (self._scramble_outputs and storage.packed.role is Role.OUT):
                storage.elements(images)[...] = elements
