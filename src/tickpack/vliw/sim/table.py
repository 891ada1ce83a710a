"""A program as arrays with one row a slot, checked for every fault that shows without running it."""

import operator
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tickpack.vliw.machine import ENGINES, FLOAT_OPERATIONS, INSTRUCTIONS, WORD_MASK, Instruction, Program, Role, Slot
from tickpack.vliw.machine.instructions import DEBUG
from tickpack.vliw.sim.faults import Fault, slot_fault

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

OPERANDS = 4
KINDS = tuple(INSTRUCTIONS.values())
"""The instructions, in the order in which `SlotTable.kind` numbers them."""

_ROW_FORMATS = {
    engine: {
        kind.operation: (number, struct.Struct(f"{1 + len(kind.roles)}q{8 * (OPERANDS - len(kind.roles))}x").pack)
        for number, kind in enumerate(KINDS)
        if kind.engine == engine
    }
    for engine in ENGINES
}
_FAR = 1 << 40


@dataclass(frozen=True, eq=False)
class SlotTable:
    """Every slot but the debug ones, in the order in which their writes land."""

    program: Program
    first: Integers
    """The row at which each bundle starts, then the number of rows."""
    costs_cycle: Flags
    """By bundle."""
    kind: Integers
    operands: Integers
    """With `load_offset`'s offset added in."""
    widths: Integers
    """How many scratch words each operand names; 0 for a constant, a target or an absent operand."""

    @cached_property
    def bundle(self) -> Integers:
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    @cached_property
    def engine(self) -> Integers:
        return self.by_kind([ENGINES.index(kind.engine) for kind in KINDS])

    @cached_property
    def position(self) -> Integers:
        """Among the slots of the same engine in the same bundle."""
        rows = np.arange(len(self.kind))
        starts = np.diff(self.bundle * len(ENGINES) + self.engine, prepend=-1) != 0
        return rows - np.maximum.accumulate(rows * starts)

    @cached_property
    def writes(self) -> Flags:
        """Whether the first operand is a destination. All other scratch operands are read."""
        return self._where(lambda kind: any(role.is_write for role in kind.roles))

    @cached_property
    def latency(self) -> Integers:
        return self.by_kind([self.program.machine.latency(kind.engine, kind.operation) for kind in KINDS])

    @cached_property
    def lanes(self) -> Integers:
        """How many words each row works on."""
        return self.by_kind([self.program.machine.lanes if kind.is_vector else 1 for kind in KINDS])

    @cached_property
    def loads(self) -> Flags:
        return self.is_operation("load", "load_offset", "vload")

    @cached_property
    def stores(self) -> Flags:
        return self.is_operation("store", "vstore")

    @cached_property
    def jumps(self) -> Flags:
        return self._where(lambda kind: "jump" in kind.operation)

    def by_kind(self, values: list[int]) -> Integers:
        """Spread one value for each of `KINDS` over the rows."""
        return np.array(values, dtype=np.int64)[self.kind]

    def is_operation(self, *operations: str) -> Flags:
        return self._where(lambda kind: kind.operation in operations)

    def place(self, row: int) -> tuple[int, str, int]:
        """The bundle, engine and position of a row."""
        return int(self.bundle[row]), ENGINES[self.engine[row]], int(self.position[row])

    def fault(self, row: int, cause: str) -> Fault:
        return slot_fault(self.program, *self.place(row), cause)

    def _where(self, holds: Callable[[Instruction], bool]) -> Flags:
        return self.by_kind([holds(kind) for kind in KINDS]).astype(np.bool_)


def tabulate(program: Program) -> SlotTable:
    rows: list[bytes] = []
    first, costs_cycle = [0], []
    limits = dict(program.machine.slots)
    for index, bundle in enumerate(program.bundles):
        for engine, slots in bundle.items():
            if engine == DEBUG:
                continue
            if engine not in limits:
                raise Fault(f"bundle {index}: unknown engine {engine!r:.40}; the engines are {', '.join(ENGINES)}")
            if len(slots) > limits[engine]:
                cause = f"too many slots: {len(slots)}, but the machine has {limits[engine]}"
                raise slot_fault(program, index, engine, limits[engine], cause)
            formats = _ROW_FORMATS[engine]
            for position, slot in enumerate(slots):
                try:
                    number, pack = formats[slot[0]]
                    rows.append(pack(number, *slot[1:]))
                except (KeyError, struct.error):
                    if flaw := _malformation(engine, slot):
                        raise slot_fault(program, index, engine, position, flaw) from None
                    rows.append(pack(number, *map(_shrunk, slot[1:])))
        first.append(len(rows))
        costs_cycle.append(len(bundle) > (DEBUG in bundle))
    packed = np.frombuffer(b"".join(rows), dtype=np.int64).reshape(-1, 1 + OPERANDS)
    kind = packed[:, 0].copy()
    table = SlotTable(
        program,
        np.array(first),
        np.array(costs_cycle, dtype=np.bool_),
        kind,
        packed[:, 1:].copy(),
        _widths_by_kind(program.machine.lanes)[kind],
    )
    offset_rows = np.flatnonzero(table.by_kind([Role.OFFSET in kind.roles for kind in KINDS]))
    table.operands[offset_rows, :2] += table.operands[offset_rows, 2:3].clip(-_FAR, _FAR)
    _check_scratch_addresses(table)
    if not program.machine.float32 and (floats := table.is_operation(*FLOAT_OPERATIONS)).any():
        raise table.fault(int(floats.argmax()), "this machine has no float instructions; dsp has")
    return table


def _malformation(engine: str, slot: Slot) -> str | None:
    instruction = INSTRUCTIONS.get((engine, slot[0]))
    if instruction is None:
        return f"unknown operation; {engine} has {' '.join(_ROW_FORMATS[engine])}"
    if len(slot) - 1 != len(instruction.roles):
        return f"{slot[0]} takes {len(instruction.roles)} operands, not {len(slot) - 1}"
    for operand in slot[1:]:
        if not isinstance(operand, int | np.integer):
            return f"the operand {operand!r:.40} is not an integer"
    return None


def _shrunk(operand: int) -> int:
    """Fit any integer into 64 bits. It keeps its low word and its sign, and stays out of range as an address."""
    value = operator.index(operand)
    return value if abs(value) < _FAR else (value & WORD_MASK) + (_FAR if value > 0 else -_FAR)


def _widths_by_kind(lanes: int) -> Integers:
    widths = np.zeros((len(KINDS), OPERANDS), dtype=np.int64)
    for row, kind in zip(widths, KINDS, strict=True):
        row[: len(kind.roles)] = [lanes if role.is_vector else role.is_read or role.is_write for role in kind.roles]
    return widths


def _check_scratch_addresses(table: SlotTable) -> None:
    size = table.program.machine.scratch
    outside = (table.widths > 0) & ((table.operands < 0) | (table.operands > size - table.widths))
    if outside.any():
        row, column = np.argwhere(outside)[0]
        start = int(table.operands[row, column])
        address = start if start < 0 else max(start, size)
        raise table.fault(row, f"scratch address {address} is out of range: scratch has {size} words")
