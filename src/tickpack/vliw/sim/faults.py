"""The error for a program that does what the machine forbids."""

from tickpack.vliw.machine import Program, ProgramError


class Fault(ProgramError):
    """Its message names the bundle, the slot and the cause."""

    run: int | None = None
    """From `simulate_many`: the row of the memory image on which it happened."""


def slot_fault(program: Program, bundle: int, engine: str, position: int, cause: str) -> Fault:
    slot = list(program.bundles[bundle][engine][position])
    return Fault(f"bundle {bundle}, {engine} slot {position} {slot!s:.100}: {cause}")
