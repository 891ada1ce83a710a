"""Two writes to one word in one bundle. The machine lets the later win, so no simulator complains."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tickpack.vliw.machine import Program
from tickpack.vliw.sim import simulate
from tickpack.vliw.sim.table import Integers


class DoubleWrite(NamedTuple):
    bundle: int
    space: Literal["scratch", "memory"]
    address: int


def double_writes(program: Program, memory: ArrayLike) -> list[DoubleWrite]:
    """The first of each bundle: to scratch anywhere in the program, and to memory when it runs on this image."""
    run = simulate(program, memory, record=True)
    table = run.table
    rows = np.flatnonzero(table.writes)
    in_scratch = _overlaps(table.bundle[rows], table.operands[rows, 0], table.widths[rows, 0])

    accesses = np.flatnonzero(table.loads | table.stores)
    firsts = np.searchsorted(accesses, table.first)
    counts = np.diff(firsts)[run.path]
    cycles = np.repeat(np.arange(len(counts)), counts)
    executed = accesses[np.arange(len(cycles)) + (firsts[run.path] - (np.cumsum(counts) - counts))[cycles]]
    stores = table.stores[executed]
    by_cycle = _overlaps(cycles[stores], run.addresses[stores], table.widths[executed[stores], 1])
    in_memory = {int(run.path[cycle]): address for cycle, address in reversed(by_cycle.items())}

    return [
        *(DoubleWrite(bundle, "scratch", address) for bundle, address in in_scratch.items()),
        *(DoubleWrite(bundle, "memory", address) for bundle, address in sorted(in_memory.items())),
    ]


def _overlaps(groups: Integers, starts: Integers, widths: Integers) -> dict[int, int]:
    """For each group in which two runs of words overlap, the lowest word that they share."""
    order = np.lexsort((starts, groups))
    groups, starts, stops = groups[order], starts[order], (starts + widths)[order]
    clashes = 1 + np.flatnonzero((groups[1:] == groups[:-1]) & (starts[1:] < stops[:-1]))
    found, first = np.unique(groups[clashes], return_index=True)
    return dict(zip(found.tolist(), starts[clashes[first]].tolist(), strict=True))
