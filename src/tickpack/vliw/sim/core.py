"""The compiled loop that runs encoded bundles.

It runs `width` inputs side by side for as long as they take the same jumps. Word `w` of run `r` is at
`words[w * width + r]`, so a scalar or a vector operation over all the runs is one loop over adjacent elements.
Past the end of scratch, `words` holds the results that have not landed yet.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tickpack.common.jit import cached_njit
from tickpack.vliw.machine.instructions import INVALID_NAN, QUIET_BIT
from tickpack.vliw.sim.images import Words

uint32: Any = np.uint32
uint64: Any = np.uint64
float32: Any = np.float32


class Action(IntEnum):
    """What a step does; the scalar and vector forms of an operation share one."""

    ADD, SUBTRACT, MULTIPLY, XOR, AND, OR, SHIFT_LEFT, SHIFT_RIGHT, LESS, EQUAL = range(10)
    MULTIPLY_ADD, SELECT, BROADCAST, CONSTANT, ADD_CONSTANT, DIVIDE, REMAINDER, DIVIDE_UP, LOAD = range(10, 19)
    STORE, TRACE_WRITE, PAUSE, HALT, JUMP, JUMP_IF, JUMP_INDIRECT = range(19, 26)
    FADD, FSUB, FMUL, FDIV, FMIN, FMAX, FLT, FLE, FEQ, FSQRT, ITOF, FTOI = range(26, 38)


class Stop(IntEnum):
    """Why the loop returned."""

    FINISHED, PAUSED, AT_CYCLE, BREAKPOINT, LOG_FULL, DIVERGED, ZERO_DIVISOR, BAD_ADDRESS, NEGATIVE_JUMP = range(9)


class Event(IntEnum):
    """The high word of an entry in the log; the low word is its value."""

    TRACE_WRITE, BUNDLE, ADDRESS = range(3)


# A step: its action, how many words it works on, its operands, and its latency (0 to write at once).
ACTION, COUNT, TARGET, A, B, C, DELAY = range(7)
STEP_FIELDS = 7

# A bundle: its first step, whether it costs a cycle, and whether it has debug slots.
FIRST_STEP, COSTS_CYCLE, COMPARES = range(3)

# The counters that last from one call to the next.
NEXT_BUNDLE, CYCLE, LOGGED, FAULTY_STEP, FAULTY_ADDRESS, COMPARED = range(6)
COUNTERS = 6

NEGATIVE_TARGET = 0xFFFFFFFF


class Code(NamedTuple):
    steps: Words
    bundles: Words
    scratch_size: int
    parcel_size: int
    """The words set aside for each result in flight: a vector, and a store's address."""
    queue_depth: int
    """A power of two that is at least the longest latency."""
    queue_capacity: int
    """At least the number of results that can land in one cycle, and of steps in a bundle."""


class State(NamedTuple):
    words: Words
    memory: Words
    """One row a run."""
    counters: NDArray[np.int64]
    queues: Words
    """For each coming cycle, how many results land in it, and then their steps."""
    log: NDArray[np.int64]


@njit(forceinline=True)
def _parcel(code: Code, queue: int, entry: int) -> int:
    """The word at which a result in flight is kept."""
    return int(code.scratch_size + (queue * code.queue_capacity + entry) * code.parcel_size)


@njit(forceinline=True)
def _land(code: Code, state: State, cycle: int) -> None:
    """Write the results that are due at the end of this cycle."""
    steps, words, memory, queues = code.steps, state.words, state.memory, state.queues
    width, queue = uint64(len(memory)), cycle & (code.queue_depth - 1)
    for entry in range(queues[queue, 0]):
        step, source = queues[queue, uint64(entry + 1)], uint64(_parcel(code, queue, entry)) * width
        count = uint64(steps[step, COUNT])
        if steps[step, ACTION] == Action.STORE:
            for run in range(width):
                address = words[source + count * width + run]
                for lane in range(count):
                    memory[run, address + lane] = words[source + lane * width + run]
        else:
            target = steps[step, TARGET] * width
            for i in range(count * width):
                words[target + i] = words[source + i]
    queues[queue, 0] = 0


@njit(error_model="numpy")
def _float_result(action: int, a: int, b: int) -> Any:
    """One word of a float instruction."""
    x, y = uint32(a).view(float32), uint32(b).view(float32)
    if action == Action.FLT or action == Action.FLE or action == Action.FEQ:
        return uint32((action != Action.FEQ and x < y) or (action != Action.FLT and x == y))
    if action == Action.FMIN or action == Action.FMAX:
        return uint32(a if np.isnan(x) or (x < y if action == Action.FMIN else x > y) else b)
    if action == Action.ITOF:
        return float32(np.int32(a)).view(uint32)
    if action == Action.FTOI:
        return uint32(np.int32(x) if abs(x) < 2**31 else -(2**31))
    if np.isnan(x) or (np.isnan(y) and action != Action.FSQRT):
        return uint32((a if np.isnan(x) else b) | QUIET_BIT)
    if action == Action.FADD or action == Action.FSUB:
        result = x + y if action == Action.FADD else x - y
    else:
        result = x * y if action == Action.FMUL else x / y if action == Action.FDIV else np.sqrt(x)
    return uint32(INVALID_NAN) if np.isnan(result) else float32(result).view(uint32)


@cached_njit(nogil=True, error_model="numpy")
def advance(code: Code, state: State, until: int, pauses: bool, compares: bool, records: bool) -> int:
    """Run until cycle `until` or another `Stop`. `records` logs each bundle and each memory address."""
    steps, bundles = code.steps, code.bundles
    words, memory, counters, queues, log = state
    # Unsigned indices spare Numba's test for negative ones, which would stop the loops from vectorising.
    width, memory_size = uint64(memory.shape[0]), uint64(memory.shape[1])
    end = len(bundles) - 1
    bundle, cycle, logged = counters[NEXT_BUNDLE], counters[CYCLE], counters[LOGGED]
    stop = Stop.FINISHED

    while bundle < end and stop == Stop.FINISHED:
        if compares and bundles[bundle, COMPARES] and not counters[COMPARED]:
            stop = Stop.BREAKPOINT
            break
        if bundles[bundle, COSTS_CYCLE] and (cycle >= until or logged + code.queue_capacity >= len(log)):
            stop = Stop.AT_CYCLE if cycle >= until else Stop.LOG_FULL
            break
        counters[COMPARED] = 0
        following, halted = bundle + 1, False
        if not bundles[bundle, COSTS_CYCLE]:
            bundle = following
            continue
        if records:
            log[logged] = (Event.BUNDLE.value << 32) | bundle
            logged += 1
        for step in range(uint64(bundles[bundle, FIRST_STEP]), uint64(bundles[following, FIRST_STEP])):
            action, count = steps[step, ACTION], uint64(steps[step, COUNT])
            d, n = steps[step, TARGET] * width, count * width
            a, b = steps[step, A] * width, steps[step, B] * width
            if steps[step, DELAY]:
                queue = (cycle + steps[step, DELAY] - 1) & (code.queue_depth - 1)
                d = uint64(_parcel(code, queue, queues[queue, 0])) * width
                queues[queue, 0] += 1
                queues[queue, queues[queue, 0]] = step
            if action == Action.ADD:
                for i in range(n):
                    words[d + i] = words[a + i] + words[b + i]
            elif action == Action.SUBTRACT:
                for i in range(n):
                    words[d + i] = words[a + i] - words[b + i]
            elif action == Action.MULTIPLY:
                for i in range(n):
                    words[d + i] = words[a + i] * words[b + i]
            elif action == Action.XOR:
                for i in range(n):
                    words[d + i] = words[a + i] ^ words[b + i]
            elif action == Action.AND:
                for i in range(n):
                    words[d + i] = words[a + i] & words[b + i]
            elif action == Action.OR:
                for i in range(n):
                    words[d + i] = words[a + i] | words[b + i]
            elif action == Action.SHIFT_LEFT:
                for i in range(n):
                    words[d + i] = uint32(words[a + i] << (words[b + i] & 31)) * (words[b + i] < 32)
            elif action == Action.SHIFT_RIGHT:
                for i in range(n):
                    words[d + i] = uint32(words[a + i] >> (words[b + i] & 31)) * (words[b + i] < 32)
            elif action == Action.LESS:
                for i in range(n):
                    words[d + i] = words[a + i] < words[b + i]
            elif action == Action.EQUAL:
                for i in range(n):
                    words[d + i] = words[a + i] == words[b + i]
            elif action == Action.MULTIPLY_ADD:
                c = steps[step, C] * width
                for i in range(n):
                    words[d + i] = words[a + i] * words[b + i] + words[c + i]
            elif action == Action.SELECT:
                c = steps[step, C] * width
                for i in range(n):
                    chosen, other = words[b + i], words[c + i]
                    words[d + i] = chosen if words[a + i] else other
            elif action == Action.BROADCAST:
                for lane in range(count):
                    for run in range(width):
                        words[d + lane * width + run] = words[a + run]
            elif action == Action.CONSTANT:
                for i in range(n):
                    words[d + i] = steps[step, A]
            elif action == Action.ADD_CONSTANT:
                for i in range(n):
                    words[d + i] = words[a + i] + steps[step, B]
            elif action == Action.DIVIDE or action == Action.REMAINDER or action == Action.DIVIDE_UP:
                for i in range(n):
                    dividend, divisor = words[a + i], words[b + i]
                    if divisor == 0:
                        counters[FAULTY_STEP], counters[CYCLE] = step, cycle
                        return Stop.ZERO_DIVISOR.value
                    quotient, rest = uint32(dividend // divisor), uint32(dividend % divisor)
                    rounded = uint32(quotient + uint32(action == Action.DIVIDE_UP and rest != 0))
                    words[d + i] = rest if action == Action.REMAINDER else rounded
            elif action == Action.LOAD or action == Action.STORE:
                if records:
                    log[logged] = (Event.ADDRESS.value << 32) | words[a]
                    logged += 1
                for run in range(width):
                    address = words[a + run]
                    if address + count > memory_size:
                        counters[FAULTY_STEP], counters[CYCLE], counters[FAULTY_ADDRESS] = step, cycle, address
                        return Stop.BAD_ADDRESS.value
                    if action == Action.LOAD:
                        for lane in range(count):
                            words[d + lane * width + run] = memory[run, address + lane]
                    else:
                        words[d + n + run] = address
                if action == Action.STORE:
                    for i in range(n):
                        words[d + i] = words[b + i]
            elif action >= Action.FADD:
                for i in range(n):
                    words[d + i] = _float_result(action, words[a + i], words[b + i])
            elif action == Action.TRACE_WRITE:
                log[logged] = (Event.TRACE_WRITE.value << 32) | words[a]
                logged += 1
            elif action == Action.PAUSE:
                if pauses:
                    stop = Stop.PAUSED
            elif action == Action.HALT:
                halted = True
            elif action == Action.JUMP_INDIRECT:
                for run in range(width):
                    if words[a + run] != words[a]:
                        return Stop.DIVERGED.value
                following = words[a]
            else:
                for run in range(width):
                    if action == Action.JUMP_IF and (words[a + run] == 0) != (words[a] == 0):
                        return Stop.DIVERGED.value
                if action == Action.JUMP or words[a]:
                    if steps[step, B] == NEGATIVE_TARGET:
                        counters[FAULTY_STEP], counters[CYCLE] = step, cycle
                        return Stop.NEGATIVE_JUMP.value
                    following = steps[step, B]
        _land(code, state, cycle)
        cycle += 1
        bundle = end if halted else following
    if bundle >= end and stop == Stop.FINISHED:
        for ahead in range(code.queue_depth):
            _land(code, state, cycle + ahead)
    counters[NEXT_BUNDLE], counters[CYCLE], counters[LOGGED] = bundle, cycle, logged
    return stop.value
