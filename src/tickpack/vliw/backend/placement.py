"""The list scheduler's inner loop: place each node, in the order given, in the first cycle that can take it.

Run on the reversed graph, the same code packs a schedule towards its end.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from tickpack.common.jit import cached_njit

Ints = NDArray[np.int32]

ALU, VALU, LOAD, STORE, FLOW = range(5)  # as in machine.ENGINES
JOIN = -1


class Links(NamedTuple):
    """For node n, `targets[starts[n]:starts[n + 1]]`, each with its weight."""

    starts: Ints
    targets: Ints
    weights: Ints


class Problem(NamedTuple):
    """A run as arrays, in one direction of time."""

    waits: Links  # nodes, and the cycles to wait for each
    touches: Links  # blocks, and the cycles for which each stays occupied after issue
    engine: Ints
    pieces: Ints  # how many slots of its other engine could do the node instead; 0 if none
    release: Ints  # its earliest cycle
    drain: Ints  # the cycles from its issue to the earliest end of the run
    size: Ints  # of each block
    uses: Ints  # of each block; one more if it outlives the run
    open_at_start: Ints


class Placement(NamedTuple):
    length: int
    peak: int  # the most live words
    first: Ints
    last: Ints
    piece_cycles: Ints  # for each node on its other engine, each slot's cycle; else -1 in column 0


@njit(inline="always")
def _next_free(skip: Ints, cycle: int) -> int:
    while skip[cycle] != cycle:
        skip[cycle] = skip[skip[cycle]]
        cycle = skip[cycle]
    return cycle


@njit(inline="always")
def _take(free: Ints, skip: Ints, cycle: int, period: int) -> None:
    free[cycle] -= 1
    if free[cycle] == 0:
        skip[cycle] = cycle + 1
    if period:
        twin = cycle + period if cycle < period else cycle - period
        free[twin] -= 1
        if free[twin] == 0:
            skip[twin] = twin + 1


@cached_njit()
def _add_live(tree: Ints, cycle: int, words: int) -> None:
    """Add to the live words from `cycle` on. Each row of the segment tree holds a sum and its greatest prefix."""
    row = len(tree) // 2 + cycle
    tree[row, 0] += words
    tree[row, 1] = tree[row, 0]
    while row > 1:
        row >>= 1
        left = tree[2 * row, 0]
        tree[row, 0] = left + tree[2 * row + 1, 0]
        tree[row, 1] = max(tree[2 * row, 1], left + tree[2 * row + 1, 1])


@cached_njit()
def _room_from(tree: Ints, allowed: int) -> int:
    """The first cycle from which no more than `allowed` words are live, or as few as will ever be."""
    allowed = max(allowed, tree[1, 0])
    if tree[1, 1] <= allowed:
        return 0
    row, leaves = 1, len(tree) // 2
    while row < leaves:
        row *= 2
        if tree[row, 0] + tree[row + 1, 1] > allowed:
            allowed -= tree[row, 0]
            row += 1
    return row - leaves + 1


def place(problem: Problem, order: Ints, slots: Ints, room: int, period: int = 0) -> Placement | None:
    """Place the nodes. `slots[engine, cycle]` gives the free slots up to the horizon; `room` is the scratch.

    With a `period`, cycles that far apart share their slots, and the horizon is two periods. A vector operation is
    split if that finishes it sooner. None means that the horizon was too near.
    """
    first, last = np.zeros(len(order), np.int32), np.zeros(len(order), np.int32)
    piece_cycles = np.full((len(order), problem.pieces.max(initial=1)), -1, np.int32)
    # Numba can crash if Ctrl-C arrives while it builds a named tuple, so it fills ours in.
    length, peak = _place(problem, order, slots, room, period, Placement(0, 0, first, last, piece_cycles))
    return Placement(length, peak, first, last, piece_cycles) if length >= 0 else None


@cached_njit(nogil=True)
def _place(problem: Problem, order: Ints, slots: Ints, room: int, period: int, out: Placement) -> tuple[int, int]:
    waits, touches = problem.waits, problem.touches
    horizon = slots.shape[1]
    free = np.ones((5, horizon + 1), np.int32)
    skip = np.empty((5, horizon + 1), np.int32)
    for engine in range(5):
        for cycle in range(horizon):
            free[engine, cycle] = slots[engine, cycle]
            skip[engine, cycle] = cycle if slots[engine, cycle] > 0 else cycle + 1
        skip[engine, horizon] = horizon
    leaves = 2
    while leaves <= horizon:
        leaves *= 2
    tree = np.zeros((2 * leaves, 2), np.int32)
    uses = problem.uses.copy()
    born = np.full(len(uses), -1, np.int32)
    needed_until = np.zeros(len(uses), np.int32)
    for block in range(len(uses)):
        if problem.open_at_start[block]:
            born[block] = 0
            _add_live(tree, 0, problem.size[block])

    first, last, piece_cycles = out.first, out.last, out.piece_cycles
    length = 0
    for node in order:
        ready = problem.release[node]
        for link in range(waits.starts[node], waits.starts[node + 1]):
            ready = max(ready, last[waits.targets[link]] + waits.weights[link])

        taken = released = 0
        for link in range(touches.starts[node], touches.starts[node + 1]):
            block = touches.targets[link]
            if born[block] < 0:
                taken += problem.size[block]
            elif born[block] > ready:
                ready = max(ready, min(born[block], _room_from(tree, room - problem.size[block])))
            if born[block] >= 0 and uses[block] == 1 and needed_until[block] <= ready:
                released += problem.size[block]
        if taken > released:
            ready = max(ready, _room_from(tree, room - taken + released))
        if ready >= horizon:
            return -1, 0

        engine, pieces = problem.engine[node], problem.pieces[node]
        start = end = ready if engine == JOIN else _next_free(skip[engine], ready)
        if pieces and start > ready:
            # While it is under way in pieces, its operands and its result are all live.
            other, cycle = (ALU if engine == VALU else FLOW), max(ready, _room_from(tree, room - taken))
            finish, missing = cycle - 1, pieces
            while missing > 0 and finish + 1 < start:
                finish = _next_free(skip[other], finish + 1)
                missing -= free[other, finish]
            if missing <= 0 and finish < start and (not period or finish - cycle < period):
                for piece in range(pieces):
                    end = piece_cycles[node, piece] = cycle = _next_free(skip[other], cycle)
                    _take(free[other], skip[other], cycle, period)
                start, engine = piece_cycles[node, 0], JOIN
        if start >= horizon:
            return -1, 0
        if engine != JOIN:
            _take(free[engine], skip[engine], start, period)
        first[node], last[node] = start, end
        length = max(length, end + problem.drain[node])

        for link in range(touches.starts[node], touches.starts[node + 1]):
            block = touches.targets[link]
            if born[block] < 0 or born[block] > start:
                _add_live(tree, start, problem.size[block])
                if born[block] >= 0:
                    _add_live(tree, born[block], -problem.size[block])
                born[block] = start
            needed_until[block] = max(needed_until[block], min(end + touches.weights[link], horizon))
            uses[block] -= 1
            if uses[block] == 0:
                _add_live(tree, needed_until[block], -problem.size[block])
    return length, 0 + tree[1, 1]  # widened, like the other return's


@cached_njit(nogil=True)
def ordered(waits: Links, keys: NDArray[np.float64], backward: bool) -> Ints:
    """The nodes by rising key, each held back until those that it waits for have gone."""
    count = len(keys)
    raised = keys.copy()
    for step in range(count):
        node = count - 1 - step if backward else step
        for link in range(waits.starts[node], waits.starts[node + 1]):
            raised[node] = max(raised[node], raised[waits.targets[link]])
    # A counting sort: it is stable, and far faster than comparing.
    low, high = raised[0], raised[0]
    for key in raised:
        low, high = min(low, key), max(high, key)
    scale = (4 * count - 1) / max(high - low, 1e-9)
    starts = np.zeros(4 * count + 1, np.int32)
    for key in raised:
        starts[int((key - low) * scale) + 1] += 1
    for bucket in range(4 * count):
        starts[bucket + 1] += starts[bucket]
    order = np.empty(count, np.int32)
    for step in range(count):
        node = count - 1 - step if backward else step
        bucket = int((raised[node] - low) * scale)
        order[starts[bucket]] = node
        starts[bucket] += 1
    return order
