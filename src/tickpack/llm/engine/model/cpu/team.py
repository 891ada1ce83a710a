"""Sharing a loop among threads, hundreds of times a step, on cores that other programs want too.

OpenMP, which `prange` and torch use, spins at the end of each loop until every thread has arrived. When two of its
threads land on one core, a step takes a hundred times longer. Here threads claim items from a counter, so only
claimed items are waited for, and whoever waits gives up the core.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tickpack.llm.engine.model.cpu.scalars import OPTIONS, compiled, intrinsic

# The fields of a team's board. The three counts of items run on from loop to loop, so a stale claim always fails.
CLAIMED, POSTED, FIRST, GRAIN, BODY, ARGUMENTS, ACTIVE = range(7)
FINISHED = 16  # in a cache line of its own

_INT64, _POINTER = ir.IntType(64), ir.PointerType()
_BODY_TYPE = ir.FunctionType(ir.VoidType(), [_POINTER, _INT64, _INT64])
_yield_core = types.ExternalFunction("sched_yield", types.intc())


class Team:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.board = np.zeros(2 * FINISHED, np.int64)
        # Not one pool: a helper that is late to leave a step must not meet its own number in the next.
        self._helpers = [ThreadPoolExecutor(1, "kernels") for _ in range(threads - 1)]
        _help(self.board, 0)  # compiles it

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """Inside this block, the other threads help with every loop that this one shares."""
        try:
            self.board[ACTIVE] = 1
            for thread, helper in enumerate(self._helpers, 1):
                helper.submit(_help, self.board, thread)
            yield
        finally:
            self.board[ACTIVE] = 0


def loop_body(function: Callable[..., None]) -> Any:
    """Compile `function(item, thread, arguments)`. Calling the result with `arguments` makes a job for `share`."""
    dispatcher = numba.njit(**OPTIONS)(function)

    def bind(typing: Any, arguments: Any) -> Any:
        body = dispatcher.get_compile_result(types.void(types.int64, types.int64, arguments))

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([body.library])
            entry = ir.Function(builder.module, _BODY_TYPE, builder.module.get_unique_name("loop_body"))
            entry.linkage = "internal"
            inner = ir.IRBuilder(entry.append_basic_block())
            bound = inner.load(entry.args[0], typ=values[0].type)
            context.call_internal_no_propagate(inner, body.fndesc, body.signature, [*entry.args[1:], bound])
            inner.ret_void()
            addresses = [
                builder.ptrtoint(each, _INT64) for each in (entry, cgutils.alloca_once_value(builder, *values))
            ]
            return context.make_tuple(builder, signature.return_type, addresses)

        return types.UniTuple(types.int64, 2)(arguments), emit

    return intrinsic(bind)


@compiled
def share(board: Any, job: tuple[int, int], items: int, grain: int) -> None:
    """Run a job for each of `items`, claimed `grain` at a time, and return when all have finished."""
    board[BODY], board[ARGUMENTS] = job
    board[FIRST], board[GRAIN] = board[POSTED], grain
    _add(board, POSTED, items)
    _work(board, 0)
    while _read(board, FINISHED) < board[POSTED]:
        _yield_core()


@compiled
def _help(board: Any, thread: int) -> None:
    while _read(board, ACTIVE):
        _work(board, thread)
        _yield_core()


@compiled
def _work(board: Any, thread: int) -> None:
    while True:
        start, posted = _read(board, CLAIMED), _read(board, POSTED)
        if start >= posted:
            return
        end = min(start + _read(board, GRAIN), posted)
        if _replace(board, CLAIMED, start, end):
            for item in range(start - board[FIRST], end - board[FIRST]):
                _call(board[BODY], board[ARGUMENTS], item, thread)
            _add(board, FINISHED, end - start)


def _field(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def _read(typing: Any, board: Any, field: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_field(context, builder, signature, values), "acquire", 8)

    return types.int64(board, types.int64), emit


@intrinsic
def _add(typing: Any, board: Any, field: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", _field(context, builder, signature, values), values[2], "release")

    return types.int64(board, types.int64, types.int64), emit


@intrinsic
def _replace(typing: Any, board: Any, field: Any, old: Any, new: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        outcome = builder.cmpxchg(_field(context, builder, signature, values), *values[2:], "acquire", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(board, types.int64, types.int64, types.int64), emit


@intrinsic
def _call(typing: Any, body: Any, arguments: Any, item: Any, thread: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        entry = builder.inttoptr(values[0], _BODY_TYPE.as_pointer())
        builder.call(entry, [builder.inttoptr(values[1], _POINTER), *values[2:]])

    return types.void(*[types.int64] * 4), emit
