"""Eager mode's loops and conditionals. Cases run side by side, so each branch is taken with the others masked off."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.ir import arrays
from tickpack.vliw.ir.arrays import Rows
from tickpack.vliw.lang.backend import Result, State
from tickpack.vliw.lang.eager import StraightEager
from tickpack.vliw.lang.errors import KernelError
from tickpack.vliw.lang.limits import MAX_EAGER_ITERATIONS, MAX_REPEATS

Step = Callable[[Rows, State[Rows]], State[Rows]]


class Eager(StraightEager):
    deadline = math.inf
    """On the monotonic clock. After it, a loop that the data steer is an error."""
    reached_limit = False
    """Whether a `while_loop` was stopped at the limit of iterations."""

    def repeat(self, count: int, step: Step, state: State[Rows]) -> State[Rows]:
        for iteration in range(count):
            state = step(arrays.row(iteration), state)
        return state

    @contextmanager
    def _only(self, cases: NDArray[np.bool_]) -> Iterator[NDArray[np.bool_]]:
        """Narrow the cases that run to these, and give those that are left."""
        if time.monotonic() > self.deadline:
            raise KernelError("eager mode has run out of time")
        outer = self._running
        self._running = cases & self.valid[:, np.newaxis] & (True if outer is None else outer)
        try:
            yield self._running
        finally:
            self._running = outer

    def dry_run(self, function: Callable[[], Result]) -> Result:
        with self._only(np.zeros((1, 1), bool)):
            return function()

    def masked(self, masks: Mapping[int, Rows], function: Callable[[], Result]) -> Result:
        outer = self._masks
        self._masks = {length: mask & outer.get(length, mask) for length, mask in masks.items()}
        try:
            return function()
        finally:
            self._masks = outer

    def conditional(self, flag: Rows, function: Callable[[], State[Rows]], default: State[Rows] | None) -> State[Rows]:
        with self._only(flag != 0) as running:
            state = function()
        return _merged(running, state, default) if default and default.forms == state.forms else state

    def repeat_up_to(self, count: Rows, step: Step, state: State[Rows]) -> State[Rows]:
        if count.max() > MAX_REPEATS:
            self._fail(count > MAX_REPEATS, f"{count.max():,} iterations are past repeat's limit of {MAX_REPEATS:,}")
        for iteration in range(MAX_REPEATS):
            with self._only(count > iteration) as running:
                if not running.any():
                    break
                state = _merged(running, step(arrays.row(iteration), state), state)
        return state

    def loop_while(self, step: Callable[[State[Rows]], State[Rows]], state: State[Rows]) -> State[Rows]:
        """A state that comes round again, with no store between, is found by Brent's method."""
        limit = max(MAX_EAGER_ITERATIONS, 4 * sum(buffer.length for buffer in self.contents))
        earlier, stores = state, -1
        for iteration in count():
            with self._only(state.parts[-1].max(axis=1, keepdims=True) != 0) as running:
                if not running.any():
                    break
                if iteration == limit:
                    self.reached_limit = True
                    self._fail(
                        running, f"this while_loop is still running at eager mode's limit of {limit:,} iterations"
                    )
                elif stores == self.stores and (is_back := _are_equal(state, earlier) & running).any():
                    self._fail(is_back, "this while_loop never ends: its state comes round again")
                if iteration & (iteration - 1) == 0:
                    earlier, stores = state, self.stores
                state = _merged(running, step(state), state)
        return state


def _merged(cases: NDArray[np.bool_], chosen: State[Rows], other: State[Rows]) -> State[Rows]:
    if cases.all():
        return chosen
    return chosen._replace(parts=tuple(np.where(cases, *pair) for pair in zip(chosen.parts, other.parts, strict=True)))


def _are_equal(one: State[Rows], other: State[Rows]) -> NDArray[np.bool_]:
    same = np.ones((1, 1), bool)
    for a, b in zip(one.parts, other.parts, strict=True):
        same = same & (a == b).all(axis=1, keepdims=True)
    return same
