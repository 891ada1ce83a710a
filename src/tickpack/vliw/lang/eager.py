"""The back end that computes at once with NumPy, on many cases side by side."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir import arrays
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.ir.graph import Buffer, Line, Role, Strided
from tickpack.vliw.lang.backend import Backend, Scope, unwritten_read, unwritten_word
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.layout import contiguous, merged

_ONE = arrays.row(1)


class StraightEager(Backend[Rows]):
    """Runs on a copy of each row of `memories`.

    A case that breaks a requirement of the kernel raises a `KernelError`. With `tolerant`, it is instead struck from
    `valid` while any other is left, and the first such error is kept in `error`.
    """

    def __init__(self, buffers: Sequence[Buffer], memories: Rows, tolerant: bool = False) -> None:
        self.contents = {b: memories[:, b.address : b.address + b.length].copy() for b in buffers}
        self.valid = np.ones(len(memories), dtype=bool)
        self.error: KernelError | None = None
        self._tolerant = tolerant
        self._temporaries: dict[Buffer, Scope] = {}
        self._running: NDArray[np.bool_] | None = None
        """In control flow that depends on the data: a column that says which cases get here."""
        self._masks: Mapping[int, Rows] = {}
        self._written = {b: np.zeros_like(self.contents[b]) for b in buffers if b.role is Role.OUT}

    def finish(self, line: Line) -> Rows:
        """The memory at the end."""
        for buffer, written in self._written.items():
            if not written.all():
                self._fail(written == 0, unwritten_word(buffer, int(written.argmin()) % buffer.length), line)
        return np.concatenate([words for b, words in self.contents.items() if b not in self._temporaries], axis=1)

    def _fail(self, broken: NDArray[np.bool_], message: str, line: Line | None = None) -> None:
        if not (broken := self._live(broken)).any():
            return
        self.error = self.error or KernelError(message, line)
        self.valid &= ~broken.any(axis=1)
        if not (self._tolerant and self.valid.any()):
            raise self.error

    def _live(self, words: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Those of these words that are really computed: in a case that gets here, and an element that goes on."""
        if (mask := self._masks.get(words.shape[1])) is not None:
            words = words & (mask != 0)
        return words if self._running is None else words & self._running

    def _stored(self, words: Rows, old: Callable[[], Rows]) -> Rows:
        """What to store, so that the cases that do not get here keep the words that they have."""
        self.stores += 1
        return words if self._running is None or self._running.all() else np.where(self._running, words, old())

    def _in_range(self, index: Rows, length: int, name: str, advice: str = "") -> Rows:
        if index.max() < length:
            return index
        outside = index >= length
        if (live := self._live(outside)).any():
            first = np.broadcast_to(index, live.shape)[live][0]
            self._fail(live, f"index {first} is out of range for the {length} words of {name}{advice}")
        return np.where(outside, 0, index)

    def _one_word(self, buffer: Buffer, index: Rows) -> slice | None:
        """A shortcut for a long loop's counter: one index for all cases, with nothing to check or to record."""
        if index.size == 1 and (position := index.item()) < buffer.length and buffer not in self._written:
            return slice(position, position + 1)
        return None

    def _check_written(self, buffer: Buffer, pick: Callable[[Rows], Rows]) -> None:
        if buffer in self._written and not (written := pick(self._written[buffer])).all():
            self._fail(written == 0, unwritten_read(buffer))

    def constant(self, word: int) -> Rows:
        return arrays.row(word)

    def literal(self, words: NDArray[Any]) -> Rows:
        return arrays.row(words)

    def arange(self, length: int) -> Rows:
        return arrays.row(np.arange(length))

    def binary(self, op: str, a: Rows, b: Rows) -> Rows:
        if op in ("//", "%") and not b.all():
            self._fail(b == 0, "division by zero (where evaluates both arms: divide by maximum(divisor, 1))")
        result: Rows = arrays.BINARY[op](a, b)
        return result

    def select(self, condition: Rows, a: Rows, b: Rows) -> Rows:
        return arrays.select(condition, a, b)

    def reduce(self, op: str, words: Rows, totals: int) -> Rows:
        return arrays.reduce(op, words, totals)

    def view(self, words: Rows, where: Strided) -> Rows:
        return words if where == (0, words.shape[1:], (1,)) else arrays.read(words, where)

    def take(self, words: Rows, positions: NDArray[Any]) -> Rows:
        return arrays.gather(words, arrays.row(positions))

    def concatenate(self, parts: Sequence[Rows]) -> Rows:
        return arrays.concatenate(parts)

    def regroup(self, words: Rows, old_bits: int, new_bits: int) -> Rows:
        return np.ascontiguousarray(words, f"<u{old_bits // 8}").view(f"<u{new_bits // 8}").astype(np.uint32)

    def gather(self, table: Rows, index: Rows, name: str = "value") -> Rows:
        advice = f" (where evaluates both arms: {name}.get(indices, default) is the guarded gather)"
        return arrays.gather(table, self._in_range(index, table.shape[1], name, advice))

    def temporary(self, length: int) -> Buffer:
        """Those of scopes that have ended are dropped, so that a loop does not pile them up."""
        for buffer in [buffer for buffer, scope in self._temporaries.items() if scope.ended]:
            del self._temporaries[buffer], self.contents[buffer]
        buffer = Buffer("temporary", Role.TEMPORARY, self.stores, length)
        self.contents[buffer], self._temporaries[buffer] = np.zeros((len(self.valid), length), np.uint32), self.scope
        return buffer

    def read(self, buffer: Buffer, layout: Strided) -> tuple[Rows, Strided]:
        if buffer.role is Role.IN:
            return self.contents[buffer], layout
        self._check_written(buffer, lambda written: arrays.read(written, merged(layout)))
        return arrays.read(self.contents[buffer], merged(layout)), contiguous(layout.shape)

    def look_up(self, buffer: Buffer, index: Rows | NDArray[Any], constant: bool) -> Rows:
        rows = arrays.row(index) if constant else index
        if word := self._one_word(buffer, rows):
            return self.contents[buffer][:, word].copy()
        words = self.gather(self.contents[buffer], rows, buffer.name)
        self._check_written(buffer, lambda written: arrays.gather(written, np.minimum(rows, buffer.length - 1)))
        return words

    def write(self, buffer: Buffer, where: Strided, words: Rows) -> None:
        if where.length == buffer.length and (self._running is None or self._running.all()):
            self._written.pop(buffer, None)
        for target, new in self._targets(buffer, words):
            arrays.write(target, where, self._stored(new, partial(arrays.read, target, where)))

    def scatter(self, buffer: Buffer, index: Rows, words: Rows) -> None:
        if word := self._one_word(buffer, index):
            self.contents[buffer][:, word] = self._stored(words, lambda: self.contents[buffer][:, word])
            return
        index = self._in_range(index, buffer.length, buffer.name)
        for target, new in self._targets(buffer, words):
            arrays.scatter(target, index, self._stored(new, partial(arrays.gather, target, index)))

    def _targets(self, buffer: Buffer, words: Rows) -> list[tuple[Rows, Rows]]:
        """The buffer's contents and, if it is kept, the record of which words are written; with what each gets."""
        return [(self.contents[buffer], words), *([(self._written[buffer], _ONE)] if buffer in self._written else [])]

    def assume(self, condition: Rows, complaint: str) -> None:
        if not condition.all():
            self._fail(condition == 0, f"{complaint}, at position {int(condition.argmin()) % condition.shape[1]}")

    def peek(self, words: Rows) -> Rows:
        first: Rows = words[0]
        return first
