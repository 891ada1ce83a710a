"""Software pipelining: start each iteration of a loop while the one before drains.

At most two iterations overlap, and no block lives longer than one period, so no value needs a second copy.
"""

from bisect import bisect_left, bisect_right

import numpy as np

from tickpack.vliw.backend.placement import ALU, FLOW, JOIN, Ints, Placement, ordered, place
from tickpack.vliw.backend.problem import RunProblem
from tickpack.vliw.backend.schedule import Schedule
from tickpack.vliw.ir.depend import merge_spans
from tickpack.vliw.ir.words import Access, Loop

_MOST_DELAYS = 6


def overlap(problem: RunProblem, alone: Placement, loop: Loop, room: int) -> Schedule:
    """The period found that ends the loop soonest, or the schedule `alone` as it is."""
    best, soonest = Schedule(problem, alone), (alone.length + 1) * loop.count
    order = ordered(problem.forward.waits, alone.first.astype(np.float64), False)
    carriers = _memory_carriers(problem)
    low = max(problem.resource_bound, (alone.length + 1) // 2, problem.machine.latency("alu", "-"))
    high = alone.length
    while low <= high:
        period = (low + high) // 2
        # Work that runs far ahead fills scratch, and leaves none for the iteration that overlaps it.
        wrapped = filter(None, (_wrap(problem, order, alone, period, limit) for limit in (room, room // 2)))
        if placement := next((each for each in wrapped if _is_safe(problem, each, period, room, carriers)), None):
            high, cycles = period - 1, period * (loop.count - 1) + max(placement.length, period)
            if cycles < soonest:
                best, soonest = Schedule(problem, placement, period), cycles
        else:
            low = period + 1
    return best


def _wrap(problem: RunProblem, order: Ints, alone: Placement, period: int, room: int) -> Placement | None:
    slots = np.repeat(problem.slots[:, None], 2 * period, axis=1)
    slots[np.ix_([ALU, FLOW], [period - 1, 2 * period - 1])] -= 1  # the loop's step and jump
    # The start would take every slot that the drain needs, so it leaves as many as the drain used when alone.
    draining = (alone.first >= period) & (problem.forward.engine != JOIN)
    np.subtract.at(slots, (problem.forward.engine[draining], alone.first[draining] - period), 1)
    release, blocks = problem.forward.release.copy(), problem.forward.touches.targets
    for _ in range(_MOST_DELAYS):
        placement = place(problem.forward._replace(release=release), order, np.maximum(slots, 0), room, period)
        if placement is None or placement.length > 2 * period:
            return None
        # A block that would live into its own next iteration must be started later.
        starts, ends = problem.intervals(placement)
        is_too_old = problem.is_written & (ends - starts > period)
        if not is_too_old.any():
            return placement
        np.maximum.at(release, problem.toucher, np.where(is_too_old, ends - period, 0)[blocks])
    return None


def _is_safe(problem: RunProblem, placement: Placement, period: int, room: int, carriers: list[Ints]) -> bool:
    starts, ends = problem.intervals(placement)
    landing = placement.last + problem.latencies
    if any(landing[nodes].max() - placement.first[nodes].min() > period for nodes in carriers):
        return False
    size, local = problem.forward.size, problem.live_in == 0
    change = np.bincount(starts[local], size[local], 2 * period + 1) - np.bincount(
        ends[local], size[local], 2 * period + 1
    )
    live = np.cumsum(change)
    return bool((live[:period] + live[period : 2 * period]).max() + size[~local].sum() <= room)


def _memory_carriers(problem: RunProblem) -> list[Ints]:
    """Sets of loads and stores through which one iteration may reach the next."""
    accesses = {node: op.access for node, op in enumerate(problem.ops) if op and op.access}
    stores = {node for node, op in enumerate(problem.ops) if op and op.engine == "store"}
    spans = merge_spans(accesses[node].span for node in stores)
    lows, highs = [low for low, _ in spans], [high for _, high in spans]
    near: list[dict[int, Access]] = [{} for _ in spans]
    for node, access in accesses.items():
        for own in near[bisect_left(highs, access.span[0]) : bisect_right(lows, access.span[1])]:
            own[node] = access
    carriers = []
    for own in near:
        advance, *others = {access.advance for access in own.values()}
        if others or any(access.dynamic for access in own.values()):
            carriers.append(list(own))
            continue
        words: dict[int, list[int]] = {}
        for node, access in own.items():
            for word in range(access.low, access.high + 1):
                words.setdefault(word, []).append(node)
        pairs = {(*nodes, *words[word + advance]) for word, nodes in words.items() if word + advance in words}
        carriers += [list(nodes) for nodes in pairs if not stores.isdisjoint(nodes)]
    return [np.array(nodes, np.int32) for nodes in carriers]
