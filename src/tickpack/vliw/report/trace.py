"""What one run executed. Everything that the profiler says comes from this, so it holds for anybody's program."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tickpack.vliw.machine import ENGINES, Machine, Program
from tickpack.vliw.machine.assembly import format_slot
from tickpack.vliw.machine.instructions import DEBUG
from tickpack.vliw.sim import MAX_CYCLES, simulate
from tickpack.vliw.sim.images import Words
from tickpack.vliw.sim.table import KINDS, Integers, SlotTable


@dataclass(frozen=True, eq=False)
class Trace:
    """A slot of the program is a *row* of `table`; each time that one runs is an *issue*, numbered in order."""

    table: SlotTable
    path: Integers
    """The bundle of each cycle."""
    addresses: Integers
    memory: Words
    """As the run left it."""

    @property
    def machine(self) -> Machine:
        return self.table.program.machine

    @property
    def cycles(self) -> int:
        return len(self.path)

    @cached_property
    def runs(self) -> Integers:
        """How often each row issued."""
        return self.runs_between(0, self.cycles)

    @cached_property
    def first_issue(self) -> Integers:
        """The number of each cycle's first issue, then the number of issues."""
        return np.concatenate([[0], np.cumsum(np.diff(self.table.first)[self.path])])

    def runs_between(self, start: int, stop: int) -> Integers:
        return np.bincount(self.path[start:stop], minlength=len(self.table.program))[self.table.bundle]

    def by_cycle(self, weights: NDArray[Any]) -> NDArray[np.float64]:
        """Sum a weight for each row over the rows of each cycle."""
        by_bundle = np.bincount(self.table.bundle, weights, minlength=len(self.table.program))
        return by_bundle.astype(np.float64)[self.path]

    def work(self, runs: Integers) -> Integers:
        """Total a count for each row by kind of instruction."""
        return np.bincount(self.table.kind, runs, minlength=len(KINDS)).astype(np.int64)

    def assembly(self) -> list[str]:
        """The text of each row."""
        slots, lanes = self.table.program.slots(), self.machine.lanes
        return [format_slot(engine, slot, lanes) for _, engine, _, slot in slots if engine != DEBUG]

    def tracks(self) -> tuple[list[str], Integers]:
        """A name for each of the machine's slots, and which of them each row takes."""
        counts = [self.machine.slots[engine] for engine in ENGINES]
        names = [f"{engine} {position}" for engine in ENGINES for position in range(self.machine.slots[engine])]
        return names, np.cumsum([0, *counts])[self.table.engine] + self.table.position


def record(program: Program, memory: ArrayLike, max_cycles: int = MAX_CYCLES) -> Trace:
    run = simulate(program, memory, max_cycles=max_cycles, record=True)
    return Trace(run.table, run.path, run.addresses, run.memory)


def slots_by_engine(work: Integers) -> dict[str, int]:
    slots = dict.fromkeys(ENGINES, 0)
    for kind, count in zip(KINDS, work.tolist(), strict=True):
        slots[kind.engine] += count
    return slots


def engine_use(machine: Machine, slots: dict[str, int], cycles: int) -> dict[str, float]:
    """The share of each engine's slots that were filled."""
    return {engine: count / (machine.slots[engine] * max(cycles, 1)) for engine, count in slots.items()}
