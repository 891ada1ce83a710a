"""The machine as data, its instructions, and programs for it."""

from tickpack.vliw.machine.description import DEFAULT_MACHINE, Machine
from tickpack.vliw.machine.files import load_machine
from tickpack.vliw.machine.instructions import (
    BINARY_OPERATIONS,
    ENGINES,
    FLOAT_OPERATIONS,
    INSTRUCTIONS,
    WORD_MASK,
    Instruction,
    Role,
    Slot,
)
from tickpack.vliw.machine.program import Bundle, Origin, Program, ProgramError

__all__ = [
    "BINARY_OPERATIONS",
    "DEFAULT_MACHINE",
    "ENGINES",
    "FLOAT_OPERATIONS",
    "INSTRUCTIONS",
    "WORD_MASK",
    "Bundle",
    "Instruction",
    "Machine",
    "Origin",
    "Program",
    "ProgramError",
    "Role",
    "Slot",
    "load_machine",
]
