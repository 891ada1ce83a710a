"""Why an engine's empty slots were empty.

An empty slot is first matched with a later operation whose operands were ready, each operation being used once; the
reason is then whatever held that operation back. With no such operation, the engine was waiting or had finished.
"""

from dataclasses import dataclass

import numpy as np

from tickpack.common.jit import cached_njit
from tickpack.vliw.machine import ENGINES
from tickpack.vliw.report.dataflow import Dataflow
from tickpack.vliw.report.trace import Trace
from tickpack.vliw.sim.table import Flags, Integers

ORDER = "ready work was scheduled later"
SCRATCH = "ready work waited for its destination to be free"
JUMP = "ready work lay beyond a jump"
FINISHED = "no work was left for this engine"
WAITING = "waiting for operands from "


@dataclass(frozen=True)
class EmptySlots:
    engine: str
    reason: str
    slots: int
    cycles: float
    """The slots, over the number that the engine has."""


def explain_empty_slots(trace: Trace, dataflow: Dataflow, engine: str) -> list[EmptySlots]:
    """Account for every empty slot of `engine` in the detailed cycles, the commonest reason first."""
    table, issues, cycles = trace.table, dataflow.issues, dataflow.detailed_cycles
    capacity, engines = trace.machine.slots[engine], table.engine[issues.row]
    own = np.flatnonzero(engines == ENGINES.index(engine))
    issued, ready = issues.cycle[own].astype(np.int64), issues.ready[own].astype(np.int64)
    empty = capacity - np.bincount(issued, minlength=cycles)
    jumped = trace.by_cycle(table.jumps)[:cycles] > 0
    stretch_start = np.concatenate([[0], np.maximum.accumulate(np.arange(1, cycles + 1) * jumped)])
    reachable = np.maximum(ready, stretch_start[issued])
    unmatched = np.ones(len(own), dtype=np.bool_)
    earliest = {ORDER: np.maximum(reachable, issues.free[own]), SCRATCH: reachable, JUMP: ready}
    counts = {reason: _match(empty, start, issued, unmatched) for reason, start in earliest.items()}

    idle = np.flatnonzero(empty)
    awaited = issues.awaited[own]
    blocked = np.flatnonzero(awaited >= 0)
    # The next operation that was not ready yet says which engine was being waited for.
    following = np.searchsorted(np.maximum.accumulate(ready[blocked]), idle, side="right")
    suppliers = np.append(engines[awaited[blocked]], len(ENGINES))[following]
    totals = np.bincount(suppliers, empty[idle], minlength=len(ENGINES) + 1).astype(np.int64).tolist()
    counts.update(zip([*(WAITING + supplier for supplier in ENGINES), FINISHED], totals, strict=True))
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return [EmptySlots(engine, reason, slots, slots / capacity) for reason, slots in ranked if slots]


@cached_njit()
def _match(empty: Integers, earliest: Integers, issued: Integers, unmatched: Flags) -> int:
    """Give each unmatched operation the first empty slot from `earliest` on, if that is before it issued."""
    onward = np.arange(len(empty) + 1)  # a union-find forest that skips full cycles
    matches = 0
    for operation in range(len(issued)):
        cycle = earliest[operation]
        while unmatched[operation] and cycle < issued[operation]:
            if empty[cycle]:
                empty[cycle] -= 1
                unmatched[operation] = False
                matches += 1
            else:
                onward[cycle] = onward[max(onward[cycle], cycle + 1)]
                cycle = onward[cycle]
    return matches
