"""The one table of instructions: each one's operands, and so the scratch words that it reads and writes."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Any

ENGINES = ("alu", "valu", "load", "store", "flow")
DEBUG = "debug"
BINARY_OPERATIONS = ("+", "-", "*", "//", "%", "cdiv", "^", "&", "|", "<<", ">>", "<", "==")
FLOAT_OPERATIONS = ("fadd", "fsub", "fmul", "fdiv", "fmin", "fmax", "flt", "fle", "feq", "fsqrt", "itof", "ftoi")
"""Only on machines with `float32`. All have two operands, and the last three ignore the second."""
WORD_MASK = 0xFFFFFFFF
QUIET_BIT, INVALID_NAN = 0x00400000, 0xFFC00000

Slot = tuple[Any, ...]
"""An operation's name, then its operands."""


class Role(Enum):
    """What an operand means. Each value is the letter that stands for it in the table; capitals are vectors."""

    WRITE = "w"
    WRITE_VECTOR = "W"
    READ = "r"
    READ_VECTOR = "R"
    CONSTANT = "k"
    OFFSET = "o"  # added to the slot's other scratch addresses
    TARGET = "t"
    RELATIVE_TARGET = "j"

    def __init__(self, letter: str) -> None:
        self.is_write, self.is_read, self.is_vector = letter in "wW", letter in "rR", letter.isupper()


@dataclass(frozen=True)
class Instruction:
    engine: str
    operation: str
    roles: tuple[Role, ...]

    @cached_property
    def is_vector(self) -> bool:
        return any(role.is_vector for role in self.roles)

    @property
    def is_float(self) -> bool:
        return self.operation in FLOAT_OPERATIONS

    @cached_property
    def has_latency(self) -> bool:
        """Whether it has a result that could land late."""
        return self.engine == "store" or any(role.is_write for role in self.roles)

    def reads(self, slot: Slot, lanes: int) -> list[range]:
        """The scratch words that `slot` reads, one range an operand."""
        return [words for role, words in self._scratch_operands(slot, lanes) if role.is_read]

    def writes(self, slot: Slot, lanes: int) -> list[range]:
        """The scratch words that `slot` writes: one range, or none."""
        return [words for role, words in self._scratch_operands(slot, lanes) if role.is_write]

    def _scratch_operands(self, slot: Slot, lanes: int) -> list[tuple[Role, range]]:
        offset = slot[-1] if Role.OFFSET in self.roles else 0
        return [
            (role, range(operand + offset, operand + offset + (lanes if role.is_vector else 1)))
            for role, operand in zip(self.roles, slot[1:], strict=True)
        ]


_SIGNATURES = {
    "alu": dict.fromkeys(BINARY_OPERATIONS + FLOAT_OPERATIONS, "wrr"),
    "valu": {**dict.fromkeys(BINARY_OPERATIONS + FLOAT_OPERATIONS, "WRR"), "multiply_add": "WRRR", "vbroadcast": "Wr"},
    "load": {"const": "wk", "load": "wr", "load_offset": "wro", "vload": "Wr"},
    "store": {"store": "rr", "vstore": "rR"},
    "flow": {
        "select": "wrrr",
        "vselect": "WRRR",
        "add_imm": "wrk",
        "coreid": "w",
        "trace_write": "r",
        "pause": "",
        "halt": "",
        "jump": "t",
        "jump_indirect": "r",
        "cond_jump": "rt",
        "cond_jump_rel": "rj",
    },
}

INSTRUCTIONS: dict[tuple[str, str], Instruction] = {
    (engine, operation): Instruction(engine, operation, tuple(map(Role, signature)))
    for engine, signatures in _SIGNATURES.items()
    for operation, signature in signatures.items()
}
"""Every instruction, by engine and operation."""
