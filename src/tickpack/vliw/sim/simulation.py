"""Running a program on one memory image, or on many."""

from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tickpack.vliw.machine import Machine, Program
from tickpack.vliw.sim import core
from tickpack.vliw.sim.compares import Expected, check_compares
from tickpack.vliw.sim.core import Code, Event, Stop
from tickpack.vliw.sim.encoder import encode
from tickpack.vliw.sim.faults import Fault
from tickpack.vliw.sim.images import Words, as_memory, with_workspace
from tickpack.vliw.sim.table import Integers, SlotTable

MAX_CYCLES = 100_000_000
_CYCLES_BETWEEN_SIGNALS = 1 << 18  # compiled code cannot see Ctrl-C
_LOG_ENTRIES = 1 << 13
_RUNS_SIDE_BY_SIDE = 64


class _Diverged(Exception):
    """Runs that went side by side took different jumps."""


class Simulation:
    """A run of a program: where it stopped, and the machine's state there. `simulate` makes one."""

    status: Literal["finished", "paused", "stopped"] = "stopped"

    def __init__(
        self,
        table: SlotTable,
        code: Code,
        memories: Words,
        max_cycles: int,
        pauses: bool = False,
        expected: Expected | None = None,
        record: bool = False,
    ) -> None:
        self.table, self._image_size = table, memories.shape[1]
        self._code, self._max_cycles = code, max_cycles
        self._pauses, self._expected, self._record = pauses, expected, record
        self._log: dict[Event, list[Words]] = {event: [] for event in Event}
        in_flight = code.queue_depth * code.queue_capacity * code.parcel_size
        self._state = core.State(
            words=np.zeros((code.scratch_size + in_flight) * len(memories), dtype=np.uint32),
            memory=with_workspace(memories, table.program.workspace),
            counters=np.zeros(core.COUNTERS, dtype=np.int64),
            queues=np.zeros((code.queue_depth, 1 + code.queue_capacity), dtype=np.uint32),
            log=np.empty(_LOG_ENTRIES + code.queue_capacity, dtype=np.int64),
        )

    @property
    def cycles(self) -> int:
        return int(self._state.counters[core.CYCLE])

    @property
    def next_bundle(self) -> int:
        return int(self._state.counters[core.NEXT_BUNDLE])

    @property
    def memory(self) -> Words:
        """As long as the image that the run started from: without a workspace that it added."""
        memory: Words = self.memories[0]
        return memory

    @property
    def memories(self) -> Words:
        """The same for each of the runs that go side by side."""
        memories: Words = self._state.memory[:, : self._image_size]
        return memories

    @property
    def scratch(self) -> Words:
        return self._state.words[: self._code.scratch_size]

    @property
    def trace_writes(self) -> list[int]:
        values: list[int] = self._logged(Event.TRACE_WRITE).tolist()
        return values

    @property
    def path(self) -> Integers:
        """With `record`: the bundle that ran in each cycle."""
        return self._logged(Event.BUNDLE)

    @property
    def addresses(self) -> Integers:
        """With `record`: the memory address of each load and store, in the order of their slots."""
        return self._logged(Event.ADDRESS)

    def resume(self, stop_at: int | None = None) -> "Simulation":
        """Go on to the end, the next pause, or until `stop_at` cycles have run in all."""
        last = self._max_cycles if stop_at is None else min(stop_at, self._max_cycles)
        while True:
            stop = self._advance(min(last, self.cycles + _CYCLES_BETWEEN_SIGNALS))
            if stop in (Stop.FINISHED, Stop.PAUSED):
                self.status = "finished" if stop == Stop.FINISHED else "paused"
                return self
            if stop == Stop.BREAKPOINT:
                check_compares(self.table.program, self.next_bundle, self.scratch, self._expected or {})
                self._state.counters[core.COMPARED] = True
            elif stop not in (Stop.AT_CYCLE, Stop.LOG_FULL):
                raise self._failure(stop)
            elif stop_at is not None and self.cycles >= stop_at:
                self.status = "stopped"
                return self
            elif self.cycles >= self._max_cycles:
                raise Fault(f"bundle {self.next_bundle}: still running at the cycle limit of {self._max_cycles:,}")

    def __repr__(self) -> str:
        return f"<Simulation {self.status} after {self.cycles:,} cycles>"

    def _advance(self, until: int) -> int:
        state = self._state
        stop = core.advance(self._code, state, until, self._pauses, self._expected is not None, self._record)
        if logged := state.counters[core.LOGGED]:
            entries = state.log[:logged]
            for event, chunks in self._log.items():
                chunks.append(entries[entries >> 32 == event].astype(np.uint32))
            state.counters[core.LOGGED] = 0
        return stop

    def _logged(self, event: Event) -> Integers:
        return np.concatenate([np.empty(0, dtype=np.int64), *self._log[event]])

    def _failure(self, stop: int) -> Exception:
        if stop == Stop.DIVERGED:
            return _Diverged()
        counters, size = self._state.counters, self._state.memory.shape[1]
        if stop == Stop.BAD_ADDRESS:
            cause = (
                f"memory address {max(counters[core.FAULTY_ADDRESS], size)} is out of range: memory has {size} words"
            )
        else:
            cause = "division by zero" if stop == Stop.ZERO_DIVISOR else "jump to a negative bundle"
        return self.table.fault(counters[core.FAULTY_STEP], f"{cause} (cycle {self.cycles})")


def simulate(
    program: Program,
    memory: ArrayLike,
    machine: Machine | None = None,
    *,
    max_cycles: int = MAX_CYCLES,
    stop_at: int | None = None,
    pauses: bool = False,
    expected: Expected | None = None,
    record: bool = False,
) -> Simulation:
    """Run `program` on a copy of `memory`, on its own machine unless another is given. It adds its workspace.

    The run stops early after `stop_at` cycles and, with `pauses`, at each pause; `resume` continues it. `expected`
    turns debug compares on, and holds their values by key. `record` keeps the run's `path` and `addresses`.
    """
    table, code = encode(program, machine)
    return Simulation(table, code, as_memory(memory)[np.newaxis], max_cycles, pauses, expected, record).resume(stop_at)


class Batch(NamedTuple):
    """The ends of many runs, one row each."""

    cycles: Integers
    memory: Words


def simulate_many(
    program: Program, memories: ArrayLike, machine: Machine | None = None, *, max_cycles: int = MAX_CYCLES
) -> Batch:
    """Run `program` to its end on a copy of each row of `memories`. A `Fault` gives its row as `run`."""
    table, code = encode(program, machine)
    images = as_memory(memories, dimensions=2)
    cycles = np.zeros(len(images), dtype=np.int64)

    def run_together(rows: slice) -> None:
        ended = Simulation(table, code, images[rows].copy(), max_cycles).resume()
        cycles[rows], images[rows] = ended.cycles, ended.memories

    def run_apart(rows: slice) -> None:
        for row in range(len(images))[rows]:
            try:
                run_together(slice(row, row + 1))
            except Fault as fault:
                fault.run = row
                raise

    run_apart(slice(0, 1))  # a program that never ends reaches its limit much sooner alone
    for start in range(1, len(images), _RUNS_SIDE_BY_SIDE):
        rows = slice(start, start + _RUNS_SIDE_BY_SIDE)
        with suppress(Fault, _Diverged):
            run_together(rows)
            continue
        run_apart(rows)
    return Batch(cycles, images)
