"""Turns a program into the steps that the core runs."""

import weakref
from dataclasses import replace

import numpy as np

from tickpack.common.jit import cached_njit
from tickpack.vliw.machine import FLOAT_OPERATIONS, WORD_MASK, Machine, Program
from tickpack.vliw.machine.instructions import DEBUG
from tickpack.vliw.sim import core
from tickpack.vliw.sim.core import Action, Code
from tickpack.vliw.sim.images import Words
from tickpack.vliw.sim.table import KINDS, Flags, Integers, SlotTable, tabulate

_ACTIONS = {
    "+": Action.ADD,
    "-": Action.SUBTRACT,
    "*": Action.MULTIPLY,
    "//": Action.DIVIDE,
    "%": Action.REMAINDER,
    "cdiv": Action.DIVIDE_UP,
    "^": Action.XOR,
    "&": Action.AND,
    "|": Action.OR,
    "<<": Action.SHIFT_LEFT,
    ">>": Action.SHIFT_RIGHT,
    "<": Action.LESS,
    "==": Action.EQUAL,
    "multiply_add": Action.MULTIPLY_ADD,
    "vbroadcast": Action.BROADCAST,
    "add_imm": Action.ADD_CONSTANT,
    "trace_write": Action.TRACE_WRITE,
    "pause": Action.PAUSE,
    "halt": Action.HALT,
    "jump": Action.JUMP,
    "jump_indirect": Action.JUMP_INDIRECT,
    **{operation: Action[operation.upper()] for operation in FLOAT_OPERATIONS},
    **dict.fromkeys(("cond_jump", "cond_jump_rel"), Action.JUMP_IF),
    **dict.fromkeys(("const", "coreid"), Action.CONSTANT),
    **dict.fromkeys(("load", "load_offset", "vload"), Action.LOAD),
    **dict.fromkeys(("store", "vstore"), Action.STORE),
    **dict.fromkeys(("select", "vselect"), Action.SELECT),
}

_encoded: dict[tuple[int, Machine], tuple[SlotTable, Code]] = {}


def encode(program: Program, machine: Machine | None = None) -> tuple[SlotTable, Code]:
    """Encoding costs as much as a hundred runs, so it is kept for as long as the program lives."""
    key = id(program), machine or program.machine
    if key not in _encoded:
        table = tabulate(replace(program, machine=key[1]))  # a copy, which does not keep `program` alive
        _encoded[key] = table, _code(table)
        weakref.finalize(program, _encoded.pop, key)
    return _encoded[key]


def _code(table: SlotTable) -> Code:
    program = table.program
    bundles = np.zeros((len(table.first), 3), dtype=np.uint32)
    bundles[:, core.FIRST_STEP] = table.first
    bundles[:-1, core.COSTS_CYCLE] = table.costs_cycle
    bundles[:-1, core.COMPARES] = [DEBUG in bundle for bundle in program.bundles]
    latencies = {1, *program.machine.latencies.values()}
    return Code(
        _steps(table),
        bundles,
        scratch_size=program.machine.scratch,
        parcel_size=program.machine.lanes + 1,
        queue_depth=1 << (max(latencies) - 1).bit_length(),
        queue_capacity=len(latencies) * int(np.diff(table.first).max(initial=1)),
    )


def _steps(table: SlotTable) -> Words:
    steps = np.zeros((len(table.kind), core.STEP_FIELDS), dtype=np.uint32)
    action = table.by_kind([_ACTIONS[kind.operation] for kind in KINDS])
    steps[:, core.ACTION] = action
    steps[:, core.COUNT] = table.lanes
    steps[:, core.TARGET : core.C + 1] = table.operands & WORD_MASK
    readers = np.flatnonzero(~table.writes)
    steps[readers, core.A : core.B + 1] = steps[readers, core.TARGET : core.A + 1]
    jumps = np.flatnonzero((action == Action.JUMP) | (action == Action.JUMP_IF))
    steps[jumps, core.B] = _jump_targets(table, jumps)
    steps[action == Action.JUMP, core.A] = 0
    if table.program.machine.latencies:  # an older result may land in any cycle, and must not overtake a newer one
        queued = table.writes
    else:
        queued = _clashing_writes(table.first, table.operands, table.widths, table.writes)
    steps[:, core.DELAY] = table.latency * (queued | table.stores)
    return steps


def _jump_targets(table: SlotTable, rows: Integers) -> Integers:
    end = len(table.program)
    given = np.where(table.is_operation("jump")[rows], table.operands[rows, 0], table.operands[rows, 1])
    targets = given.clip(-end - 1, end) + (table.bundle[rows] + 1) * table.is_operation("cond_jump_rel")[rows]
    return np.where(targets < 0, core.NEGATIVE_TARGET, targets)


@cached_njit()
def _clashing_writes(first: Integers, operands: Integers, widths: Integers, writes: Flags) -> Flags:
    """The rows that cannot write at once: their bundle still has to read the old words, or has written them."""
    clashing = np.zeros(len(writes), dtype=np.bool_)
    for bundle in range(len(first) - 1):
        for row in range(first[bundle], first[bundle + 1]):
            if not writes[row]:
                continue
            start, stop = operands[row, 0], operands[row, 0] + widths[row, 0]
            for other in range(first[bundle], first[bundle + 1]):
                # An earlier row has already read its sources.
                for column in range(writes[other] if other < row else operands.shape[1]):
                    low, high = operands[other, column], operands[other, column] + widths[other, column]
                    if max(low, start) < min(high, stop) and (other != row or (low, high) != (start, stop)):
                        clashing[row] = True
    return clashing
